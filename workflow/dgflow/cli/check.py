"""`dgflow check`: what a dataset holds, and everything that is wrong with it."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from dgflow.cli.dataset_flags import AS_FLAGS, Settings, entry_for
from dgflow.core.errors import DgflowError
from dgflow.core.names import listed
from dgflow.core.progress import progress
from dgflow.data.checks import examine
from dgflow.data.copies import KINDS, Copies, kinds_of
from dgflow.data.example import Example, Reading
from dgflow.data.images import UnreadableImage, decode, salvage
from dgflow.data.messages import Messages
from dgflow.data.readers import locate
from dgflow.data.survey import DomainSummary, Survey
from dgflow.inputs.settings import DatasetEntry
from dgflow.pipeline.config import load_config

FEATURES_NAMED = 40


def check(given: str, settings: Settings) -> int:
    """Returns 1 if there are problems that would stop a run."""
    entry = entry_for(Path(given), settings, _configured(given))
    site, copies = entry.runtime(), Copies()
    path, reading = site.path or Path(given), Reading.of(site.reading)
    usable: dict[str, DomainSummary] = defaultdict(DomainSummary)

    def inspect(example: Example, content: bytes) -> None:
        bar.update()
        try:
            if not isinstance(example.content, np.ndarray):
                decode(content)
        except UnreadableImage as fault:
            if entry.bad_images == "stop":
                reading.problems.add(f"{example.id}: {fault}")
            else:
                reading.notes.add(f"{example.id}: {fault}")
                with suppress(UnreadableImage):
                    if entry.bad_images == "salvage" and salvage(content):
                        usable[example.domain].add(example, "")
        else:
            usable[example.domain].add(example, "")

    with progress(f"Checking {path}", None, "examples") as bar:
        survey = examine(locate(path, reading), reading, inspect, copies)
    for name, domain in survey.domains.items():
        if domain.can_be_split and not usable[name].can_be_split:
            reading.problems.add(f"the domain '{name}' has too few images that can be read")
    if len(survey.domains) == 2:
        reading.notes.add("domain-wise selection and the variance study need three domains")

    _print_counts(survey)
    _print_list("Problems", reading.problems.lines())
    _print_list("Warnings", survey.warnings)
    _print_copies(copies)
    _print_list("Notes", reading.notes.lines())
    if reading.problems:
        print(f"\n{AS_FLAGS}")
    else:
        print(
            "\nNothing here would stop a run"
            + ", but see the warnings" * bool(survey.warnings)
            + "."
        )
    return int(bool(reading.problems))


def _configured(given: str) -> DatasetEntry | None:
    """The config's dataset with this name or else this path, as a run would read it."""
    path = Path(given)
    try:
        datasets = {name: each for name, each in load_config().datasets.items() if each.path}
    except DgflowError:
        if path.exists():  # The config may well be another program's.
            return None
        raise
    if not path.exists():
        return datasets.get(given)
    here = [
        n
        for n, each in datasets.items()
        if Path(str(each.runtime().path)).resolve() == path.resolve()
    ]
    name = given if given in here else here[0] if len(here) == 1 else None
    if name:
        print(f"With the settings of '{name}' in config.yaml:")
    return datasets.get(name or "")


def _print_counts(survey: Survey) -> None:
    domains = survey.domains.values()
    width = survey.width or len(survey.feature_names)
    content = f"{width} features" if width else "images"
    total = sum(domain.size for domain in domains)
    print(f"{total:,} examples ({content}), {len(domains)} domains, {len(survey.classes)} classes")
    if names := survey.feature_names:
        ends = [*names[: FEATURES_NAMED - 5], "...", *names[-5:]]
        print("Features:", listed(names if len(names) <= FEATURES_NAMED else ends, len(names) + 1))
    if not domains:
        return
    rows = [["", *survey.domains]]
    rows += [
        [label, *(str(domain.counts.get(label, 0)) for domain in domains)]
        for label in survey.classes
    ]
    rows.append(["(all)", *(str(domain.size) for domain in domains)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for name, *counts in rows:
        print(name.ljust(widths[0]), *map(str.rjust, counts, widths[1:]), sep="  ")


def _print_copies(copies: Copies) -> None:
    by_kind = {kind: Messages() for kind in KINDS}
    for same in copies.sets():
        for kind in kinds_of(same):
            by_kind[kind].add(" = ".join(copy.id for copy in same[:20]))
    for kind, messages in by_kind.items():
        _print_list(KINDS[kind].capitalize(), messages.lines())


def _print_list(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title}:", *lines, sep="\n  ")
