"""What a dataset holds, from one pass over it in constant memory."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dgflow.core.digest import digest
from dgflow.core.names import natural_order
from dgflow.data.example import Example, Reading, content_digest
from dgflow.data.images import UnreadableImage, outline
from dgflow.data.pixels import PixelTally
from dgflow.data.readers import base_folder, read_examples

Inspect = Callable[[Example, bytes], object]

MOST_MISFITS = 0.1


@dataclass
class DomainSummary:
    counts: dict[str, int] = field(default_factory=dict)
    """Examples of each class."""
    fingerprint: int = 0
    """A sum of the examples' hashes, which their order cannot change."""
    first_groups: list[str] = field(default_factory=list)
    """Up to two; an example without a group counts as one."""

    def add(self, example: Example, content_hash: str) -> None:
        self.counts[example.label] = self.counts.get(example.label, 0) + 1
        path = example.content.as_posix() if isinstance(example.content, Path) else None
        hashed = digest(example.id, example.label, example.group, path, content_hash)
        self.fingerprint = (self.fingerprint + int(hashed, 16)) % 2**128
        if not self.can_be_split and not (example.group and example.group in self.first_groups):
            self.first_groups.append(example.group)

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def can_be_split(self) -> bool:
        return len(self.first_groups) == 2


@dataclass
class Survey:
    domains: dict[str, DomainSummary] = field(default_factory=dict)
    width: int | None = None
    """The number of ready features; None for images."""
    feature_names: list[str] = field(default_factory=list)
    image_sizes: list[list[int]] = field(default_factory=list)
    """The first two different sizes that were seen."""
    grey: bool = True
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        labels = {label for domain in self.domains.values() for label in domain.counts}
        return sorted(labels, key=natural_order)


def take_survey(files: Sequence[Path], reading: Reading, inspect: Inspect | None = None) -> Survey:
    """Reads every example and shows it to `inspect`. Faults are left in `reading.problems`."""
    survey, folder, kinds = Survey(), base_folder(files), set()
    domains: dict[str, DomainSummary] = defaultdict(DomainSummary)
    pixels: dict[str, PixelTally] = defaultdict(lambda: PixelTally(reading.pixel_range))
    for example in read_examples(files, reading):
        content = example.load(folder)
        domains[example.domain].add(example, content_digest(content))
        if inspect:
            inspect(example, content)
        kinds.add(isinstance(example.content, np.ndarray))
        if isinstance(example.content, np.ndarray):
            survey.width = survey.width or len(example.content)
            if len(example.content) != survey.width:
                fault = (
                    f"{example.id} has {len(example.content)} features, the first {survey.width}"
                )
                reading.problems.add(fault, topic="width")
        else:
            with suppress(UnreadableImage):  # Named when its domain's manifest is made.
                _note_image(survey, pixels[example.domain], example.id, content)
    if len(kinds) > 1:
        reading.problems.add("some files hold images, and others ready features")
    survey.domains = {name: domains[name] for name in sorted(domains, key=natural_order)}
    survey.feature_names = reading.feature_names
    for name, tally in pixels.items():
        _judge_pixels(name, tally, reading)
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


def _note_image(survey: Survey, tally: PixelTally, name: str, content: bytes) -> None:
    wants_size = len(survey.image_sizes) < 2
    found = outline(content, upright=wants_size)
    survey.grey &= found.is_grey
    if wants_size and list(found.size) not in survey.image_sizes:
        survey.image_sizes.append(list(found.size))
    tally.add(name, content, found)


def _judge_pixels(domain: str, tally: PixelTally, reading: Reading) -> None:
    if tally.with_pages:
        remedy = "If those are channels, save them as one RGB image."
        reading.warnings.add(f"in '{domain}', {tally.about_pages()}", remedy)
    if tally.misfits:
        fault = f"in '{domain}', {tally.about_range()}"
        remedy = f"Say what black and white are: `pixel_range: {tally.fitting_range()}`."
        if tally.misfits > MOST_MISFITS * tally.deep:
            reading.doubt("dark_images", fault, remedy)
        else:
            reading.warnings.add(fault)
