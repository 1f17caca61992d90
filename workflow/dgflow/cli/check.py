"""`dgflow check`: what a dataset holds, and everything that is wrong with it."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from dgflow.core.progress import progress
from dgflow.data.example import Example, Messages, Reading, content_digest
from dgflow.data.images import UnreadableImage, decode
from dgflow.data.readers import locate
from dgflow.data.survey import Survey, take_survey
from dgflow.pipeline.config import load_config


def check(given: str) -> int:
    """Returns 1 if there are problems that would stop a run."""
    path, reading, stops_at_bad_images = _dataset(given)
    copies: dict[str, list[tuple[str, str]]] = defaultdict(list)
    domains_of_group: dict[str, set[str]] = defaultdict(set)

    def inspect(example: Example, content: bytes) -> None:
        bar.update()
        domains_of_group[example.group].add(example.domain)
        try:
            if not isinstance(example.content, np.ndarray):
                decode(content)
        except UnreadableImage as fault:
            (reading.problems if stops_at_bad_images else reading.notes).add(
                f"{example.id}: {fault}"
            )
        else:
            copies[content_digest(content)].append((example.domain, example.id))

    with progress(f"Checking {path}", None, "examples") as bar:
        survey = take_survey(locate(path, reading), reading, inspect)
    shared = [group for group, domains in domains_of_group.items() if group and len(domains) > 1]
    if named := ", ".join(shared[:20]):
        reading.notes.add(f"these groups link a held-out domain to the sources: {named}")
    if len(survey.domains) == 1:
        reading.problems.add("there is only one domain, and every study needs two")
    elif len(survey.domains) == 2:
        reading.notes.add("domain-wise selection and the variance study need three domains")

    within, across = Messages(), Messages()
    for same in copies.values():
        if len(same) > 1:
            leaks_across = len({domain for domain, _ in same}) > 1
            (across if leaks_across else within).add(" = ".join(name for _, name in same))
    _print_counts(survey)
    _print_list("Problems", reading.problems)
    _print_list("Identical across domains, which leaks the held-out domain", across)
    _print_list("Identical within a domain, which can leak its test split", within)
    _print_list("Notes", reading.notes)
    if not reading.problems.kept:
        print("\nNothing here would stop a run.")
    return int(bool(reading.problems.kept))


def _dataset(given: str) -> tuple[Path, Reading, bool]:
    """A path is read as it stands; a name, with the settings that the config gives it."""
    dataset = None if Path(given).exists() else load_config().datasets.get(given)
    if dataset and (path := dataset.site().path):
        return path, Reading.of(dataset.site().reading), dataset.bad_images == "stop"
    return Path(given), Reading(), True


def _print_counts(survey: Survey) -> None:
    domains = survey.domains.values()
    content = f"{survey.width} features" if survey.width else "images"
    total = sum(domain.size for domain in domains)
    print(f"{total:,} examples ({content}), {len(domains)} domains, {len(survey.classes)} classes")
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


def _print_list(title: str, messages: Messages) -> None:
    if messages.kept:
        print(f"\n{title} ({len(messages.kept) + messages.more}):", *messages.lines(), sep="\n  ")
