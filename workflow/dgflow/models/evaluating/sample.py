"""Chooses the examples that a model may be judged on, and scores them."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.names import format_count, join_names
from dgflow.core.progress import progress
from dgflow.data.parsing.cells import parse_number
from dgflow.data.parsing.misfits import abbreviate
from dgflow.data.readers.prediction.digests import NO_DIGEST
from dgflow.data.readers.prediction.label_matching import LabelMatcher
from dgflow.data.readers.prediction.labelled import LabelledInput
from dgflow.data.readers.tables.row_selection import is_among, map_names
from dgflow.data.rows import Names
from dgflow.evaluation.temperature import Floats
from dgflow.models.scorer import Scorer

Mask = NDArray[np.bool_]

N_FAULTS_SHOWN = 3


@dataclass
class Sample:
    """The examples that count, with the model's scores, and an account of those that do not.

    Attributes
    ----------
    scores : array of shape (examples, outputs)
    labels : array of str, or None
        Each example's class, which the model may not know, or its true value. It is None if the
        input has no labels.
    domains, groups : array of str
        An example that has none has "".
    counts : dict
        The numbers of examples that were left out, by the reason, and of those that are unusual.
        A number is None if the model cannot tell.
    shift_warnings : list of str
        The ways in which the examples differ from the training data.
    is_shifted : bool
        Whether they differ as a whole, and not just in a few examples.
    warnings, notes : list of str
    """

    scores: Floats = field(init=False)
    labels: Names | None = None
    domains: Names = field(init=False)
    groups: Names = field(init=False)
    counts: dict[str, int | None] = field(default_factory=dict)
    shift_warnings: list[str] = field(default_factory=list)
    is_shifted: bool = False
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def take_sample(scorer: Scorer, labelled: LabelledInput, matcher: LabelMatcher) -> Sample:
    """Leave out the examples that have no label or were trained on, and score the others."""
    sample = Sample()
    labels = map_names(matcher.name, labelled.values("label"))
    domains = map_names(lambda name: matcher.rename.get(name, name), labelled.values("domain"))
    groups = labelled.values("group")

    has_labels = bool((labels != "").any())
    is_kept = np.ones(len(labels), bool)
    if has_labels:
        is_kept = _have_usable_labels(labels, matcher, sample)
    sample.counts["without_label"] = int(np.count_nonzero(~is_kept if has_labels else is_kept))
    is_kept[is_kept] = _are_new(
        scorer, labelled.digests[is_kept], domains[is_kept], groups[is_kept], sample
    )

    scores = _score(scorer, labelled, is_kept, sample)
    is_scored = ~np.isnan(scores[:, 0])
    rows = np.flatnonzero(is_kept)[is_scored]
    sample.scores = scores[is_scored]
    sample.labels = labels[rows] if has_labels else None
    sample.domains = domains[rows]
    sample.groups = groups[rows]
    return sample


def _have_usable_labels(labels: Names, matcher: LabelMatcher, sample: Sample) -> Mask:
    """Return a mask of the examples with a label, or raise an error if none suits the model."""
    names = [name for name in dict.fromkeys(labels.tolist()) if name]
    shown = join_names([f"'{abbreviate(name)}'" for name in names])
    unusable = [name for name in names if matcher.is_ignored(name)]
    reason = "which was also ignored in training"
    if matcher.classes and not any(name in matcher.classes for name in names):
        classes = join_names([f"'{name}'" for name in matcher.classes])
        raise DgflowError(
            f"no label matches a class of the model. The labels are {shown}, but the model's "
            f"classes are {classes}. Write the labels as they were in training."
        )
    if not matcher.classes:
        unusable = [name for name in names if name in unusable or not _is_finite_number(name)]
        reason = "which is not a usable number"
        if len(unusable) == len(names):
            raise DgflowError(
                f"the model predicts a number, but the labels are {shown}. Give it numeric labels."
            )

    is_unusable = is_among(labels, set(unusable))
    is_missing = labels == ""
    if is_missing.any():
        sample.notes.append(f"Left out {format_count(is_missing.sum(), 'example')} with no label.")
    if unusable:
        sample.warnings.append(
            f"Left out {format_count(is_unusable.sum(), 'example')} with a label such as "
            f"'{abbreviate(unusable[0])}', {reason}."
        )
    return ~is_missing & ~is_unusable


def _is_finite_number(text: str) -> bool:
    return bool(np.isfinite(parse_number(text)))


def _are_new(scorer: Scorer, digests: Names, domains: Names, groups: Names, sample: Sample) -> Mask:
    """Return a mask of the examples that were not trained on, and are in no group that was."""
    seen = scorer.seen_examples
    if seen is None:
        sample.counts |= {"seen_in_training": None, "in_training_groups": None}
        sample.warnings.append(
            "This model is from an earlier release of dgflow. It cannot recognise its training "
            "examples, so its score is too good if any of them are among these. It also has no "
            f"constant baseline. {scorer.saved.how_to_remake}"
        )
        return np.ones(len(digests), bool)

    is_equal, is_seen = seen.recognise(digests, domains)
    in_seen_group = seen.have_group(groups) & ~is_seen
    n_seen = int(is_seen.sum())
    is_unchecked = digests == NO_DIGEST
    has_only_pixels = scorer.saved.takes_images and bool(is_unchecked.all())
    sample.counts["seen_in_training"] = None if has_only_pixels else n_seen
    sample.counts["in_training_groups"] = int(in_seen_group.sum())

    if n_seen:
        sample.notes.append(
            f"Left out {format_count(n_seen, 'example')} that the model was trained on."
        )
    if seen.repeats_by_chance and is_equal.any():
        sample.notes.append(_describe_chance(seen.repeat_rate, int(is_equal.sum()), n_seen))
    if in_seen_group.any():
        names = join_names(list(dict.fromkeys(groups[in_seen_group])), 3)
        sample.warnings.append(
            f"Left out {format_count(in_seen_group.sum(), 'example')} from groups that the model "
            f"was trained on ({names}). If these are different groups that only have the same "
            "names, rename them."
        )
    if scorer.saved.takes_images and is_unchecked.any():
        sample.warnings.append(
            "Could not check whether the model was trained on "
            f"{format_count(is_unchecked.sum(), 'example')}. dgflow recognises a training image "
            "by its file, and cannot do so from pixels or features alone."
        )
    return ~is_seen & ~in_seen_group


def _describe_chance(repeat_rate: float, n_equal: int, n_seen: int) -> str:
    cause = (
        f"Rows of this data are often identical by chance: {repeat_rate:.0%} of the training rows "
        "were."
    )
    if n_seen == n_equal:
        return f"{cause} Some of the rows that were left out may therefore be new."
    return (
        f"{cause} dgflow therefore kept {format_count(n_equal - n_seen, 'example')} identical to "
        "a training row."
    )


def _score(scorer: Scorer, labelled: LabelledInput, is_kept: Mask, sample: Sample) -> Floats:
    """Return the scores of the kept examples, which are NaN for any that cannot be scored."""
    n_kept = int(is_kept.sum())
    examples = compress(labelled.read(labelled.schema, sample.warnings.append), is_kept)
    chunks = [np.empty((0, scorer.saved.task.n_outputs))]
    faults = []
    n_unusual = 0
    shift_check = scorer.new_shift_check()
    with progress("Evaluating", n_kept, "examples", after=1) as bar:
        for chunk in scorer.score(examples, shift_check):
            chunks.append(chunk.scores)
            faults += chunk.faults
            n_unusual += int(chunk.is_unusual.sum())
            bar.update(len(chunk.ids))

    if faults and len(faults) == n_kept:
        raise DgflowError(f"no example can be scored: {faults[0]}")
    if faults:
        shown = "; ".join(fault.removesuffix(".") for fault in faults[:N_FAULTS_SHOWN])
        sample.warnings.append(
            f"Left out {format_count(len(faults), 'example')} that the model could not predict. "
            f"For example, {shown}."
        )
    sample.counts |= {"not_scored": len(faults), "unusual": n_unusual}
    if not scorer.checks_shift:
        sample.counts["unusual"] = None
        sample.notes.append(
            "This model cannot tell whether examples differ from its training data."
        )
    sample.shift_warnings = [text[0].upper() + text[1:] for text in shift_check.warnings()]
    sample.is_shifted = shift_check.is_shifted
    return np.concatenate(chunks)
