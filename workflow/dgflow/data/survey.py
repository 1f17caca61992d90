"""What a dataset holds, from one pass over it in constant memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dgflow.core.digest import digest
from dgflow.core.names import natural_order
from dgflow.data.example import Example, Reading, content_digest
from dgflow.data.images import UnreadableImage, size_and_greyness
from dgflow.data.readers import base_folder, read_examples


@dataclass
class DomainSummary:
    counts: dict[str, int] = field(default_factory=dict)
    """Examples of each class."""
    fingerprint: int = 0
    """A sum of the examples' hashes, which their order cannot change."""

    def add(self, example: Example, content_hash: str) -> None:
        self.counts[example.label] = self.counts.get(example.label, 0) + 1
        path = example.content.as_posix() if isinstance(example.content, Path) else None
        hashed = digest(example.id, example.label, example.group, path, content_hash)
        self.fingerprint = (self.fingerprint + int(hashed, 16)) % 2**128

    @property
    def size(self) -> int:
        return sum(self.counts.values())


@dataclass
class Survey:
    domains: dict[str, DomainSummary] = field(default_factory=dict)
    width: int | None = None
    """The number of ready features; None for images."""
    feature_names: list[str] = field(default_factory=list)
    image_sizes: list[list[int]] = field(default_factory=list)
    """The first two different sizes that were seen."""
    grey: bool = True
    notes: list[str] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        labels = {label for domain in self.domains.values() for label in domain.counts}
        return sorted(labels, key=natural_order)


def take_survey(
    files: Sequence[Path],
    reading: Reading,
    inspect: Callable[[Example, bytes], None] = lambda example, content: None,
) -> Survey:
    """Reads every example and shows it to `inspect`. Faults are left in `reading.problems`."""
    survey, folder = Survey(), base_folder(files)
    domains: dict[str, DomainSummary] = defaultdict(DomainSummary)
    for example in read_examples(files, reading):
        content = example.load(folder)
        domains[example.domain].add(example, content_digest(content))
        inspect(example, content)
        if isinstance(example.content, np.ndarray):
            survey.width = survey.width or len(example.content)
            if len(example.content) != survey.width:
                reading.problems.add(
                    f"{example.id} has {len(example.content)} features, the first {survey.width}"
                )
        elif survey.grey or len(survey.image_sizes) < 2:
            _note_shape(survey, content)
    survey.domains = {name: domains[name] for name in sorted(domains, key=natural_order)}
    survey.feature_names = reading.feature_names
    _check_names(survey, reading)
    survey.notes = reading.notes.lines()
    return survey


def count_mismatches(survey: Survey, reading: Reading) -> list[str]:
    """How the dataset differs from its benchmark's published counts."""
    sizes = {name: domain.size for name, domain in survey.domains.items()}
    return [
        f"domain '{name}' has {sizes.get(name, 0):,} examples, and should have "
        + (f"{expected:,}" if expected else "some")
        for name, expected in reading.domains.items()
        if name not in sizes or expected not in (None, sizes[name])
    ]


def _note_shape(survey: Survey, content: bytes) -> None:
    try:
        size, grey = size_and_greyness(content)
    except UnreadableImage:
        return  # Named when its domain's manifest is made.
    survey.grey &= grey
    if list(size) not in survey.image_sizes and len(survey.image_sizes) < 2:
        survey.image_sizes.append(list(size))


def _check_names(survey: Survey, reading: Reading) -> None:
    if not survey.domains:
        if not reading.problems.kept:
            wanted = f" with the domains {', '.join(reading.domains)}" if reading.domains else ""
            reading.problems.add(
                f"no examples found. Expected domain/class/image{wanted}, or a table with rows."
            )
        return
    classes = survey.classes
    if len(classes) < 2 and not reading.problems.kept:
        reading.problems.add(f"there is only one class, '{classes[0]}'")
    for kind, names in (("classes", classes), ("domains", list(survey.domains))):
        for first, second in _alike(names):
            reading.problems.add(
                f"the {kind} '{first}' and '{second}' differ only in case. Merge them with the "
                f"dataset's `rename: {{{first}: {second}}}`, or give one another name."
            )
    for name, domain in survey.domains.items():
        if missing := [label for label in classes if label not in domain.counts]:
            reading.notes.add(f"domain '{name}' has no example of: {', '.join(missing[:20])}")
    for mismatch in count_mismatches(survey, reading):
        reading.notes.add(f"not the published benchmark: {mismatch}")


def _alike(names: Iterable[str]) -> list[tuple[str, str]]:
    first_spelling: dict[str, str] = {}
    pairs = [(first_spelling.setdefault(name.casefold(), name), name) for name in names]
    return [(first, second) for first, second in pairs if first != second]
