"""Check that the features of a dataset's domains come from environments that compute alike."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dgflow.backbones.probe import probe_distance, probes_agree
from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names, slug
from dgflow.inputs.jobs import Extraction, ListDomains
from dgflow.jobs.index import Index
from dgflow.jobs.record import Provenance


class _Environment(NamedTuple):
    """Some domains whose probes agree, with the probe, libraries and device of the first."""

    domains: list[str]
    probe: list[float]
    details: dict[str, str]


def require_one_environment(dataset: str, files_by_domain: Mapping[str, Path]) -> None:
    """Raise a `DgflowError` if the probes in these files of features differ beyond rounding.

    Files without a probe, such as manifests, are passed over.
    """
    environments = _group_by_probe(files_by_domain)
    if len(environments) < 2:
        return

    first, *others = environments
    distance = max(probe_distance(first.probe, other.probe) for other in others)
    files = list(files_by_domain.values())
    command = ["dgflow", "run", "--forcerun", *map(str, _files_of_all_domains(dataset, files))]
    lines = [
        f"the features in {files[0].parent} were extracted in different environments, whose "
        f"features for the same test input differ by {distance:.1%}. That would look like a "
        "domain shift.",
        *_describe_differences(environments),
        "To extract them all again in one environment, run the command below. Add your usual "
        "options, such as --use-conda or --profile, but not --cache:",
        f"  {shlex.join(command)}",
    ]
    raise DgflowError("\n".join(lines))


def _group_by_probe(files_by_domain: Mapping[str, Path]) -> list[_Environment]:
    environments: list[_Environment] = []
    for domain, file in files_by_domain.items():
        provenance = Provenance.read(file)
        probe = Extraction.read(file).probe if provenance.kind == "features" else []
        if not probe:
            continue
        for environment in environments:
            if probes_agree(environment.probe, probe):
                environment.domains.append(domain)
                break
        else:
            details = provenance.versions | {"device": provenance.device}
            environments.append(_Environment([domain], probe, details))
    return environments


def _describe_differences(environments: Sequence[_Environment]) -> list[str]:
    """Return a line for each environment, with its domains and the details that set it apart."""
    names = sorted({name for environment in environments for name in environment.details})
    differing = [
        name
        for name in names
        if len({environment.details.get(name) for environment in environments}) > 1
    ]
    lines = []
    for environment in environments:
        details = [f"{name} {environment.details.get(name, 'not used')}" for name in differing]
        description = ", ".join(details) or (
            "the same device and library versions, but perhaps another build"
        )
        lines.append(f"  {join_names(environment.domains)}: {description}")
    return lines


def _files_of_all_domains(dataset: str, files: list[Path]) -> list[Path]:
    """Return the files of features of a whole dataset, given those of some of its domains."""
    manifest_index = Path(ListDomains.OUTPUTS[0].format(dataset=slug(dataset)))
    if not manifest_index.exists():
        return files
    return [files[0].with_name(manifest.name) for manifest in Index.read(manifest_index).files]
