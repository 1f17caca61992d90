"""A summary of what a dataset holds, made in one pass over it and in constant memory."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from json.encoder import encode_basestring_ascii as to_json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgflow.core.digest import digest
from dgflow.core.names import natural_order
from dgflow.data.column_summary import ColumnSummary
from dgflow.data.columns import Column, needs_encoding
from dgflow.data.example import Example, Reading, content_digest
from dgflow.data.images import UnreadableImage, read_image_header
from dgflow.data.label_types import LabelType, common_label_type
from dgflow.data.links import LinkedSet
from dgflow.data.pixels import PixelTally
from dgflow.data.readers import base_folder, read_examples
from dgflow.data.rows import Rows

Inspect = Callable[[Example, bytes], object]
"""This function is called with an image's example and its content as bytes."""
InspectRows = Callable[[Rows], object]
"""This function is called with each batch of a table's rows."""

# A run stops if more than this share of a domain's high-bit-depth images misfit the pixel range.
MAX_MISFIT_SHARE = 0.1
# Pictures from the web include a few animations, for which the first frame can stand. A run stops
# if more than this share of a domain's images are animated, as their motion may then be the point.
MAX_ANIMATED_SHARE = 0.1


@dataclass
class DomainSummary:
    """A running summary of one domain's examples.

    Attributes
    ----------
    counts : dict
        The number of examples of each class. In regression they are all counted under "".
    fingerprint : int
        A hash of all the examples. It is the sum of their hashes, so their order does not matter.
    first_groups : list of str
        The first two groups that were seen, which is enough to tell that the domain can be split.
        Each example without a group counts as a new group.
    label_range : list of float
        In regression, the lowest, the mean and the highest label.
    """

    counts: dict[str, int] = field(default_factory=dict)
    fingerprint: int = 0
    first_groups: list[str] = field(default_factory=list)
    label_range: list[float] = field(default_factory=list)

    def add(self, example: Example, content_hash: str) -> None:
        """Add an example, given the hash of its content."""
        self.counts[example.label] = self.counts.get(example.label, 0) + 1

        path = example.content.as_posix() if isinstance(example.content, Path) else None
        example_hash = digest(example.id, example.label, example.group, path, content_hash)
        self.fingerprint = (self.fingerprint + int(example_hash, 16)) % 2**128

        self._note_group(example.group)

    def add_rows(self, rows: Rows, positions: NDArray[np.intp]) -> None:
        """Add the rows at these positions, which must be the domain's own."""
        labels = rows.label[positions].tolist()
        groups = rows.group[positions].tolist()
        for label, count in Counter(labels).items():
            self.counts[label] = self.counts.get(label, 0) + count

        # This is the hash that `add` takes, with its JSON written out because that is much faster.
        ids = rows.id[positions].tolist()
        content_hashes = map(rows.digests.__getitem__, positions.tolist())
        total = self.fingerprint
        for name, label, group, content_hash in zip(
            ids, labels, groups, content_hashes, strict=True
        ):
            text = f'[{to_json(name)},{to_json(label)},{to_json(group)},null,"{content_hash}"]'
            total += int.from_bytes(hashlib.sha256(text.encode()).digest())
        self.fingerprint = total % 2**128

        for group in groups:
            if self.can_be_split:
                break
            self._note_group(group)

    def _note_group(self, group: str) -> None:
        is_new_group = not group or group not in self.first_groups
        if is_new_group and not self.can_be_split:
            self.first_groups.append(group)

    @property
    def size(self) -> int:
        """Return the number of examples."""
        return sum(self.counts.values())

    @property
    def can_be_split(self) -> bool:
        """Return whether there are enough groups for a train part and a test part."""
        return len(self.first_groups) == 2


@dataclass
class Survey:
    """A summary of a whole dataset, from which a run is planned.

    Attributes
    ----------
    domains : dict
        The summary of each domain, keyed by its name.
    small_domains : list of str
        The domains that are too small to test on, which `checks.check_dataset` fills in.
    width : int or None
        The number of features, or None for a dataset of images or of texts alone.
    feature_names : list of str
        The names of the features, if they have any.
    feature_columns : list of Column
        The same features with their types.
    text_columns : list of str
        The names of the columns of free text, which are not among the features.
    n_text_characters : int
        The total length of those texts, from which the time to encode them is estimated.
    n_categories : dict
        The number of different values in each categorical feature, keyed by its name.
    is_mixed : bool
        Whether the table has a category, a date or a missing value.
    column_summaries : list of ColumnSummary
        How each named column was read, including those that are not features.
    is_off_centre : bool
        Whether the table, or one of its domains, needs standardising only because of its means.
    image_sizes : list of [width, height]
        The first two different image sizes. A single entry means that all images have that size.
    grey : bool
        Whether all images are greyscale.
    label_type : str
        The type in which the user gave the labels: "text", "integer", "float" or "boolean".
    task : {"classification", "regression"}
    decimal_mark : str
        In regression, the decimal mark with which the labels are written.
    links : list
        The sets of examples that are linked as copies, or by a group that spans domains.
    warnings, notes : list of str
        The messages for the user, which `checks.check_dataset` fills in.
    """

    domains: dict[str, DomainSummary] = field(default_factory=dict)
    small_domains: list[str] = field(default_factory=list)
    width: int | None = None
    feature_names: list[str] = field(default_factory=list)
    feature_columns: list[Column] = field(default_factory=list)
    text_columns: list[str] = field(default_factory=list)
    n_text_characters: int = 0
    n_categories: dict[str, int] = field(default_factory=dict)
    is_mixed: bool = False
    column_summaries: list[ColumnSummary] = field(default_factory=list)
    is_off_centre: bool = False
    image_sizes: list[list[int]] = field(default_factory=list)
    grey: bool = True
    label_type: LabelType = "text"
    task: str = "classification"
    decimal_mark: str = "."
    links: list[LinkedSet] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_text(self) -> bool:
        """Return whether the examples are free texts, with or without features beside them."""
        return bool(self.text_columns)

    @property
    def testable_domains(self) -> list[str]:
        """Return the names of the domains that are large enough to test on."""
        small_domains = set(self.small_domains)
        return [name for name in self.domains if name not in small_domains]

    @property
    def classes(self) -> list[str]:
        """Return the sorted names of the classes that occur in any domain. Regression has none."""
        if self.task == "regression":
            return []
        labels: set[str] = set()
        for domain in self.domains.values():
            labels.update(domain.counts)
        return sorted(labels, key=natural_order)


def take_survey(
    files: Sequence[Path], reading: Reading, inspect: Inspect, inspect_rows: InspectRows
) -> Survey:
    """Read every example of a dataset, and summarise them.

    Parameters
    ----------
    files : sequence of Path
        The dataset's folder or files.
    reading : Reading
        The options for reading. Problems are added to `reading.problems` and are not raised.
    inspect : callable
        A function that is called with every image's example and its content as bytes.
    inspect_rows : callable
        A function that is called with every batch of examples that have ready features.

    Returns
    -------
    Survey
        The summary, without its warnings and notes.
    """
    survey = Survey()
    folder = base_folder(files)
    domains: dict[str, DomainSummary] = defaultdict(DomainSummary)
    tallies: dict[str, PixelTally] = defaultdict(lambda: PixelTally(reading.pixel_range))

    for item in read_examples(files, reading):
        if isinstance(item, Rows):
            for domain, positions in item.positions_by_domain.items():
                domains[domain].add_rows(item, positions)
            if item.texts is not None:
                survey.n_text_characters += sum(map(len, item.texts))
            if _has_usual_width(survey, item, reading):
                inspect_rows(item)
            continue
        content = item.load(folder)
        domains[item.domain].add(item, content_digest(content))
        inspect(item, content)
        tally = tallies[item.domain]
        # An unreadable image is reported later, when its domain's manifest is written.
        with suppress(UnreadableImage):
            _record_image(survey, tally, item.id, content)

    if (survey.width or reading.text_columns) and tallies:
        reading.problems.add(
            "some files hold images and others hold tabular features, but a dataset must hold "
            "only one kind"
        )
    for domain, tally in tallies.items():
        _report_lost_pixels(domain, tally, reading)
    survey.domains = {name: domains[name] for name in sorted(domains, key=natural_order)}
    survey.feature_names = reading.feature_names
    survey.feature_columns = reading.feature_columns
    survey.text_columns = reading.text_columns
    survey.n_categories = reading.n_categories
    survey.is_mixed = reading.has_missing_values or needs_encoding(reading.feature_columns)
    survey.label_type = common_label_type(reading.label_types, survey.classes)
    return survey


def count_mismatches(survey: Survey, reading: Reading) -> list[str]:
    """Return a message for each domain of a benchmark that is absent or has the wrong size."""
    has_every_domain = survey.domains.keys() == reading.domains.keys()
    n_examples = sum(summary.size for summary in survey.domains.values())
    if has_every_domain and n_examples in reading.other_totals:
        return []

    mismatches = []
    for name, published_size in reading.domains.items():
        is_present = name in survey.domains
        size = survey.domains[name].size if is_present else 0
        if is_present and published_size in (None, size):
            continue
        expected = f"{published_size:,}" if published_size else "some"
        mismatches.append(f"domain '{name}' has {size:,} examples, and should have {expected}")
    return mismatches


def _has_usual_width(survey: Survey, rows: Rows, reading: Reading) -> bool:
    """Record the first rows' number of features, and report later rows that differ from it."""
    width = rows.features.shape[1]
    if width and not survey.width:
        survey.width = width
    is_usual = width == (survey.width or 0)
    if not is_usual:
        message = f"{rows.id[0]} has {width} features, but the first example has {survey.width}"
        reading.problems.add(message, topic="width")
    return is_usual


def _record_image(survey: Survey, tally: PixelTally, example_id: str, content: bytes) -> None:
    """Record an image's size, colour mode and pixel values."""
    # Finding the upright size can be slow, and is pointless once the sizes are known to vary.
    needs_size = len(survey.image_sizes) < 2
    header = read_image_header(content, upright=needs_size)
    if not header.is_grey:
        survey.grey = False
    size = list(header.size)
    if needs_size and size not in survey.image_sizes:
        survey.image_sizes.append(size)
    tally.add(example_id, content, header)


def _report_lost_pixels(domain: str, tally: PixelTally, reading: Reading) -> None:
    """Report the images of a domain that lose pages or contrast when they are decoded."""
    if tally.with_pages:
        message = f"in '{domain}', {tally.about_pages()}"
        has_stacks = tally.with_pages > tally.n_animations
        has_clips = tally.n_animations > MAX_ANIMATED_SHARE * tally.n_images
        if (has_stacks or has_clips) and not reading.is_benchmark:
            remedy = (
                "Combine channels into one RGB image, and save each slice or frame as a separate "
                "file."
            )
            reading.add_overridable_error("extra_pages", message, remedy)
        else:
            reading.warnings.add(message)
    if tally.misfits:
        message = f"in '{domain}', {tally.about_range()}"
        remedy = (
            "Give the pixel values of black and white, such as `pixel_range: "
            f"{tally.suggest_range()}`."
        )
        if tally.misfits > MAX_MISFIT_SHARE * tally.n_high_depth:
            reading.add_overridable_error("dark_images", message, remedy)
        else:
            reading.warnings.add(message)
