"""Say which copy of a benchmark is in use, if it has been published in several sizes."""

from collections.abc import Sequence

from dgflow.core.names import join_names
from dgflow.inputs.jobs import Manifest


def describe_copy(manifests: Sequence[Manifest], published_totals: Sequence[int]) -> str:
    """Return a note on which published copy the manifests list, or "" if it is none of them."""
    n_examples = 0
    for manifest in manifests:
        n_skipped = sum(image.action == "skipped" for image in manifest.mended)
        n_examples += manifest.rows + n_skipped
    if n_examples not in published_totals:
        return ""

    note = f"this is the copy with {n_examples:,} examples"
    if other_totals := [f"{total:,}" for total in published_totals if total != n_examples]:
        note += f", not the one with {join_names(other_totals)}"
    return note


def is_about_domain_size(warning: str) -> bool:
    """Return whether a download's warning is that a domain lacks its published size."""
    return warning.startswith("its checksum is right, but domain ")
