"""The types that all readers share: each takes a `Reading` and yields `Example` objects."""

import hashlib
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from dgflow.core.errors import DgflowError
from dgflow.core.names import normalise_name, tidy
from dgflow.data.columns import Column
from dgflow.data.label_types import LabelType
from dgflow.data.messages import Messages

OverridableError = Literal[
    "no_shared_class",
    "small_domains",
    "split_names",
    "equal_numbers",
    "unlabelled",
    "huge_values",
    "passed_over",
    "dark_images",
    "images_unused",
    "label_in_features",
    "masks",
    "class_numbers",
    "extra_pages",
    "two_readings",
    "missing_codes",
    "short_rows",
]
"""These errors stop a run, unless the user lists them in the dataset's `accept` setting."""

MAX_PROBLEMS_SHOWN = 10
# This key of the option `missing` stands for every feature column.
EVERY_COLUMN = "*"


@dataclass(frozen=True, slots=True)
class Example:
    """One labelled image. Examples that have ready features come in batches, as `Rows`.

    Attributes
    ----------
    domain, label : str
        The names of its domain and its class.
    id : str
        The name by which messages and predictions refer to it.
    content : Path or bytes
        The path of an image relative to the dataset's folder, or an encoded image.
    group : str
        Examples of one group, such as one patient, always fall on the same side of a split.
        The empty string means that the example is in no group.
    """

    domain: str
    label: str
    id: str
    content: Path | bytes
    group: str = ""

    def load(self, folder: Path) -> bytes:
        """Return the content as bytes, which are empty if its file cannot be opened."""
        if isinstance(self.content, Path):
            try:
                return (folder / self.content).read_bytes()
            except OSError:
                return b""
        return self.content


def content_digest(content: bytes | memoryview) -> str:
    """Return the 128-bit hash by which copies and changes of an example are recognised."""
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class UnreadableImageRecord:
    """A record of an unreadable image: what was wrong, and what was done about it.

    The `action` is "skipped" or "salvaged".
    """

    id: str
    fault: str
    action: str


@dataclass(frozen=True)
class TableOptions:
    """The reading options that a saved model keeps, to read new tables as it read its own.

    `text_columns` names the columns of free text, whether the user named them or they were found.
    """

    columns: dict[str, str] = field(default_factory=dict)
    ignore_columns: list[str] = field(default_factory=list)
    decimal: str | None = None
    encoding: str | None = None
    layout: str | None = None
    missing: dict[str, list[str]] = field(default_factory=dict)
    text_columns: list[str] = field(default_factory=list)


@dataclass
class ReadingOptions:
    """The settings of a dataset that decide how its files are read.

    Attributes
    ----------
    format : str
        The name of a benchmark's special reader, or "auto" to choose one from the files.
    folder : str or None
        The subfolder that holds a benchmark's domains.
    domains : dict
        A benchmark's domains, each with its published number of examples if that is known.
        It is empty for a user's own dataset.
    other_totals : list of int
        The number of examples in each other published copy of the benchmark.
    columns : dict
        The name of the column that has each role, as in ``{"domain": "hospital"}``.
    ignore_columns : list of str
        The columns that are not features.
    keep_columns : list of str
        The columns that are features, whatever they look like.
    categorical : list of str
        The columns that are categories, even if they hold numbers.
    missing : dict
        The values that mean "missing", keyed by the name of their column or by `EVERY_COLUMN`.
    day_first : bool or None
        Whether a date such as 01/02/2024 is the first of February. None lets the dates show it.
    ignore_files : list of str
        Patterns for the names of the files and folders that are left out, such as "*_mask.png".
    decimal, encoding : str or None
        A text table's decimal mark and character encoding. None lets the reader detect them.
    rename : dict
        New names for classes and domains, keyed by the names in the files.
    layout : str or None
        The pattern that says which part of an image's path is its domain and which its class.
    ignore_classes, ignore_domains : list of str
        The classes and domains whose examples are left out.
    duplicates : str
        What to do with copies: "keep" them without a leak, "drop" identical ones, or "allow" leaks.
    pixel_range : tuple of float or None
        The values of black and white in images of more than 8 bits.
    accept : list of str
        The kinds of `OverridableError` that are to be warnings only.
    task : str
        "classification", "regression", or "auto" to choose from the labels.
    period : str or None
        "year", "quarter" or "month", if the domains are cut from a column of dates.
    """

    format: str = "auto"
    folder: str | None = None
    domains: dict[str, int | None] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    ignore_columns: list[str] = field(default_factory=list)
    decimal: str | None = None
    rename: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    layout: str | None = None
    ignore_classes: list[str] = field(default_factory=list)
    ignore_domains: list[str] = field(default_factory=list)
    duplicates: str = "keep"
    pixel_range: tuple[float, ...] | None = None
    accept: list[str] = field(default_factory=list)
    keep_columns: list[str] = field(default_factory=list)
    ignore_files: list[str] = field(default_factory=list)
    other_totals: list[int] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    missing: dict[str, list[str]] = field(default_factory=dict)
    day_first: bool | None = None
    task: str = "auto"
    period: str | None = None

    @property
    def published_totals(self) -> list[int]:
        """Return the number of examples in each published copy, if there are several copies."""
        sizes = [size for size in self.domains.values() if size]
        if self.other_totals and len(sizes) == len(self.domains):
            return [sum(sizes), *self.other_totals]
        return self.other_totals

    @property
    def is_benchmark(self) -> bool:
        """Return whether the dataset is a published one, whose examples are taken as they are."""
        return bool(self.domains)

    def ignores_file(self, parts: Sequence[str]) -> bool:
        """Return whether `ignore_files` names any part of a path, in upper or lower case."""
        return any(
            fnmatchcase(tidy(name).casefold(), tidy(pattern).casefold())
            for pattern in self.ignore_files
            for name in parts
        )

    @property
    def table(self) -> TableOptions:
        """Return the options that also apply to a table of new examples."""
        return TableOptions(
            columns=self.columns,
            ignore_columns=self.ignore_columns,
            decimal=self.decimal,
            encoding=self.encoding,
            layout=self.layout,
            missing=self.missing,
        )


class NameReading(NamedTuple):
    """The value that a layout finds in a path for a role, and the one that it could also find.

    The two are equal if the path is unambiguous.
    """

    role: str
    chosen: str
    alternative: str


def _no_layout_hint() -> str:
    return ""


@dataclass
class Reading(ReadingOptions):
    """The state of one pass over a dataset: its options, and what the readers have noticed.

    Readers record problems here instead of raising them, so that one pass reports them all.

    Attributes
    ----------
    only_domains : container of str or None
        The domains to read, or None to read them all.
    feature_names : list of str
        The names of a table's feature columns, which its reader fills in.
    feature_columns : list of Column
        The same columns with their types, which are final only after the last row.
    text_columns : list of str
        The names of the columns of free text, which the reader fills in.
    column_roles : dict
        The role of each column in any table, keyed by its name and in the tables' order. Besides
        those of the setting `columns`, the roles are "feature", "ignored" and "row number".
        A column that the user has to decide about is "unclear".
    n_categories : dict
        The number of different values in each categorical feature, keyed by its name.
    has_missing_values : bool
        Whether any feature is missing in any row.
    name_readings : dict
        Each `NameReading` that a layout gave, with the first path that had it.
    label_types : set of str
        The types of the labels in tables and arrays, which their readers fill in.
    has_decimal_commas : bool
        Whether a table's features are written with decimal commas, as its labels then may be.
    problems : Messages
        The faults that stop a run.
    warnings : Messages
        The faults that let a run go on, but may make its results misleading.
    notes : Messages
        The observations that need no action.
    layout_hint : callable
        A function that returns a sentence with other layouts that the files would fit. It is
        called when the present reading makes no sense, and may return an empty string.
    """

    only_domains: Container[str] | None = None
    feature_names: list[str] = field(default_factory=list)
    feature_columns: list[Column] = field(default_factory=list)
    text_columns: list[str] = field(default_factory=list)
    column_roles: dict[str, str] = field(default_factory=dict)
    n_categories: dict[str, int] = field(default_factory=dict)
    has_missing_values: bool = False
    name_readings: dict[NameReading, str] = field(default_factory=dict)
    label_types: set[LabelType] = field(default_factory=set)
    has_decimal_commas: bool = False
    problems: Messages = field(default_factory=Messages)
    warnings: Messages = field(default_factory=Messages)
    notes: Messages = field(default_factory=Messages)
    layout_hint: Callable[[], str] = _no_layout_hint

    @classmethod
    def of(cls, options: ReadingOptions, only_domains: Container[str] | None = None) -> "Reading":
        """Start a new pass with these options and no messages."""
        settings = {option.name: getattr(options, option.name) for option in fields(ReadingOptions)}
        return cls(**settings, only_domains=only_domains)

    def name(self, written: object) -> str:
        """Return a class or domain name from the files, tidied and renamed as the user asked."""
        name = tidy(written)
        return self.rename.get(name, name)

    def known_domain(self, written: object) -> str | None:
        """Return the benchmark's spelling of a domain, or None if it has no such domain."""
        key = normalise_name(self.name(written))
        for name in self.domains:
            if normalise_name(name) == key:
                return name
        return None

    def domain(self, written: object) -> str:
        """Return the name to use for a domain, preferring the benchmark's spelling."""
        if not self.domains:
            return self.name(written)
        return self.known_domain(written) or self.name(written)

    def wants(self, domain: str, label: str, where: str = "an example") -> bool:
        """Return whether to read an example, and record a message if it is ignored or faulty.

        Parameters
        ----------
        domain, label : str
            The example's domain and class after renaming. Either is empty if it is missing.
        where : str, optional
            The words by which a message refers to the example, such as "row 7".
        """
        if domain in self.ignore_domains or label in self.ignore_classes:
            self.notes.add(
                f"left out by `ignore_domains` or `ignore_classes`: {where}", topic="ignored"
            )
            return False
        if not domain:
            self._report_missing("domain", "ignore_domains", where)
            return False
        if not label:
            self._report_missing("label", "ignore_classes", where)
            return False
        return self.only_domains is None or domain in self.only_domains

    def _report_missing(self, role: str, setting: str, where: str) -> None:
        """Record that an example lacks its domain or label, naming the setting that skips it."""
        remedy = f'Fill it in, or leave such rows out with `{setting}: [""]`.'
        self.problems.add(f"{where} has no {role}", remedy, topic=f"no {role}")

    def add_overridable_error(
        self, kind: OverridableError, message: str, remedy: str, topic: str = ""
    ) -> None:
        """Record a problem, or only a warning if the user has listed its kind in `accept`.

        The parameters after `kind` are those of `Messages.add`.
        """
        if kind in self.accept:
            self.warnings.add(message, topic=topic)
        else:
            remedy += f" If the data is right as it is, set {self.accept_setting(kind)}."
            self.problems.add(message, remedy.strip(), topic)

    def accept_setting(self, kind: OverridableError) -> str:
        """Return the line of config that adds a kind of error to `accept`, for a message."""
        return f"`accept: [{', '.join([*self.accept, kind])}]`"

    def raise_problems(self, subject: str) -> None:
        """Raise a `DgflowError` that starts with `subject` and lists the problems, if any."""
        lines = self.problems.lines(MAX_PROBLEMS_SHOWN)
        if len(lines) == 1:
            raise DgflowError(f"{subject}: {lines[0]}")
        if lines:
            raise DgflowError("\n  ".join([f"{subject}:", *lines]))
