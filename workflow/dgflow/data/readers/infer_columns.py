"""Infer from a table's values what its header leaves open.

This decides which columns are features and which only number the rows, where the labels are in a
table without a header, and which folder of the listed paths is the domain.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names, normalise_name, quoted
from dgflow.data.example import Reading
from dgflow.data.messages import list_setting
from dgflow.data.readers.nearby_images import guess_layout_from_columns
from dgflow.data.readers.numbers import parse_number
from dgflow.data.readers.table import ExampleTable, column_key, column_keys, make_feature_filter
from dgflow.data.readers.table_formats import TableFile
from dgflow.data.readers.words import common_prefix, strip_split_name

ROWS_SAMPLED = 1000
# In a shorter table, a real feature could look like row numbers by chance.
MIN_NUMBERED_ROWS = 8
# A column that repeats a value from this many first rows is ruled out as row numbers at once.
ROWS_REMEMBERED = 20
# The row numbers of a filtered table are taken to rise by less than this on average.
MAX_MEAN_STEP = 4
# A name that is this similar to a column's, on difflib's scale, is taken for a misspelling.
MIN_SIMILARITY = 0.8

# A column with such a name probably describes the example, and is not a measurement.
_METADATA_KEY = re.compile(r"(split|fold|label|class|target|domain)(e?s|_?(id|idx|index|code))?")
# A column with such a name is an index, provided that its values count the rows too.
_INDEX_NAME = re.compile(
    r"(row|record|line|case|sample|serial|obs|observation|s|sl|sr)?(no|nr|num|number|index|idx|id)"
    r"|row|record|serial|obs"
)
_ID_ENDING = re.compile(r"([\W_](?i:id)|[a-z](Id|ID))$")


def is_positional_name(name: str) -> bool:
    """Return whether a column is known only by its position, as "3" or "column 3" is."""
    return re.fullmatch(r"(column )?\d+", name) is not None


def infer_label_column(file: TableFile) -> str:
    """Return the name of the label column in a table whose columns have no real names.

    It is the last or the first column, provided that only one of those two could hold labels.
    """
    width = len(file.header)
    rows = [cells for _, cells in islice(file.rows(), ROWS_SAMPLED)]
    complete_rows = [cells for cells in rows if len(cells) >= width]
    decimal_mark = file.decimal_mark(list(range(width)))

    end_columns = (width - 1, 0)
    candidates = []
    for index in end_columns:
        if _could_be_labels([cells[index] for cells in complete_rows], decimal_mark):
            candidates.append(file.header[index])
    if len(candidates) != 1:
        settings = [f"`columns: {{label: {quoted(file.header[index])}}}`" for index in end_columns]
        raise DgflowError(
            f"{file.path} does not name its column of labels. Set {' or '.join(settings)}."
        )
    return candidates[0]


def _could_be_labels(column: list[str], decimal_mark: str) -> bool:
    """Return whether a column repeats a value, and holds only words and whole numbers."""
    if len(set(column)) == len(column):
        return False
    numbers = (parse_number(cell, decimal_mark) for cell in column)
    return all(math.isnan(number) or number.is_integer() for number in numbers)


def infer_domain_level(table: ExampleTable) -> int | None:
    """Return the first level at which the listed paths' folders differ, other than by split.

    For "data/train/photo/1.jpg" and "data/test/sketch/2.jpg" this is 2. It is None if the folders
    do not differ, or if some path is too short to have that level.
    """
    folders = set()
    for _, cells in table.rows():
        parts = table.role_text(cells, "path").replace("\\", "/").split("/")
        folders.add(tuple(strip_split_name(name) for name in parts[:-1]))
    level = len(common_prefix(folders))
    if folders and all(level < len(folder) for folder in folders):
        return level
    return None


def select_features(table: ExampleTable) -> None:
    """Drop the row numbers from the features of a dataset's first table, and check the rest.

    A column is dropped only if both its name and its values show that it is an index. The
    dataset's later tables must have the same features.
    """
    reading = table.reading
    kept_keys = column_keys(reading.keep_columns)
    undecided = [
        index for index in table.feature_columns if column_key(table.header[index]) not in kept_keys
    ]
    counting_columns = _find_row_number_columns(table, undecided)
    for index in undecided:
        name = table.header[index]
        if index in counting_columns and _is_named_like_index(name):
            reading.notes.add(
                f"'{name}' numbers the rows of {table.file.path.name}, and is no feature"
            )
            table.set_feature_columns([other for other in table.feature_columns if other != index])
        elif index in counting_columns:
            _ask_whether_feature(name, "counts up as row numbers do", reading)
        elif _METADATA_KEY.fullmatch(column_key(name)):
            _ask_whether_feature(name, "is named like bookkeeping, and not a measurement", reading)
    for name in _find_misnamed_measurements(table):
        _ask_whether_feature(name, "is named like row numbers, but holds other numbers", reading)

    if "features" in table.role_columns:
        return
    # A user who ignores the column `path` knows of the images, and has chosen not to use them.
    ignores_images = any(column_key(name) == "path" for name in reading.ignore_columns)
    if not ignores_images:
        _report_unused_images(table)
    if not table.feature_columns:
        raise DgflowError(f"{table.file.path} has neither a 'path' column nor feature columns.")


def _is_named_like_index(name: str) -> bool:
    """Return whether a name such as "Row No." or "PassengerId" is that of an index."""
    return bool(_INDEX_NAME.fullmatch(normalise_name(name)) or _ID_ENDING.search(name))


def _find_misnamed_measurements(table: ExampleTable) -> list[str]:
    """Return the columns named like `index` whose numbers are fractions or mostly repeat."""
    reading = table.reading
    decided_keys = column_keys([*reading.keep_columns, *reading.ignore_columns])
    names = []
    for index, name in enumerate(table.header):
        # Only people choose these names. Others, such as "Unnamed: 0", prove that it is an index.
        is_ambiguous = column_key(name) in {"index", "idx", "#"} - decided_keys
        if not is_ambiguous or index in table.role_columns.values() or not table.feature_columns:
            continue
        values = []
        for _, cells in islice(table.rows(), ROWS_SAMPLED):
            number = parse_number(cells[index], table.decimal_mark)
            if not math.isnan(number):
                values.append((table.role_text(cells, "domain"), number))
        has_fractions = any(not number.is_integer() for _, number in values)
        if has_fractions or len(set(values)) < len(values) / 2:
            names.append(name)
    return names


def _ask_whether_feature(name: str, doubt: str, reading: Reading) -> None:
    """Record the problem that a column may or may not be a feature, with both answers."""
    to_ignore = list_setting("ignore_columns", reading.ignore_columns, [name])
    to_keep = list_setting("keep_columns", reading.keep_columns, [name])
    reading.problems.add(
        f"the column '{name}' {doubt}", f"Set {to_keep} if it is a feature, or else {to_ignore}."
    )


def report_extra_columns(table: ExampleTable) -> None:
    """Report the columns of a later table that could be features, but that the first one lacks."""
    reading = table.reading
    could_be_feature = make_feature_filter(reading.table)
    feature_columns = set(table.feature_columns)
    names = [
        name
        for index, name in enumerate(table.header)
        if could_be_feature(name)
        and index not in feature_columns
        and not _is_named_like_index(name)
    ]
    if not names:
        return

    message = f"{table.file.path.name} has columns that the first file lacks: {join_names(names)}"
    remedy = ""
    # Without real names, nothing shows that the other columns are the same as before.
    if not is_positional_name(names[0]):
        to_ignore = list_setting("ignore_columns", reading.ignore_columns, names)
        remedy = f"Add them to every file, or set {to_ignore}."
    reading.problems.add(message, remedy, topic=f"extra {names}")


def check_column_settings(reading: Reading) -> None:
    """Report the names in `ignore_columns` and `keep_columns` that had no effect on any table."""
    feature_keys = column_keys(reading.feature_names)
    for name in reading.keep_columns:
        if column_key(name) not in feature_keys:
            message = f"`keep_columns` names '{name}', which is not among the features"
            reading.problems.add(message, "Correct the name, or remove it.")

    known_keys = column_keys(reading.column_names)
    for name in reading.ignore_columns:
        if column_key(name) in known_keys:
            continue
        message = f"`ignore_columns` names '{name}', which no table has"
        # After a slip of the keyboard, the column that was meant would still be a feature.
        similar_keys = get_close_matches(column_key(name), feature_keys, n=1, cutoff=MIN_SIMILARITY)
        if similar_keys:
            reading.problems.add(message, f"Correct it to '{similar_keys[0]}', or remove it.")
        else:
            reading.notes.add(message)


def _report_unused_images(table: ExampleTable) -> None:
    """Tell the user if a table that is read as features seems to describe the images near it."""
    layout = guess_layout_from_columns(table)
    if layout is None:
        return
    reading = table.reading
    message = f"the columns of {table.file.path.name} name the images beside it, which are not used"
    remedy = f"To use them, set `layout: {quoted(layout.pattern)}`."
    if not table.feature_columns:
        raise DgflowError(f"{message}. {remedy}")
    if any(field in reading.feature_names for field in layout.fields):
        reading.add_overridable_error(
            "images_unused", f"{message}: the columns are taken as features", remedy
        )
    elif "index" not in layout.fields:
        reading.notes.add(message, remedy)


@dataclass
class _IntegerSummary:
    """Running statistics of a column of whole numbers, which show whether it counts the rows."""

    count: int = 0
    total: float = 0
    minimum: float = math.inf
    maximum: float = -math.inf
    is_increasing: bool = True

    def add(self, value: float) -> None:
        """Include the next number."""
        if value <= self.maximum:
            self.is_increasing = False
        self.count += 1
        self.total += value
        self.minimum = min(self.minimum, value)
        self.maximum = max(self.maximum, value)

    @property
    def is_consecutive(self) -> bool:
        """Return whether the numbers have the range and sum of consecutive ones, in any order."""
        range_fits = self.maximum - self.minimum + 1 == self.count
        sum_fits = 2 * self.total == self.count * (self.minimum + self.maximum)
        return range_fits and sum_fits

    @property
    def rises_in_small_steps(self) -> bool:
        """Return whether the numbers rise as row numbers do after some rows are filtered out."""
        return self.is_increasing and self.maximum - self.minimum < MAX_MEAN_STEP * self.count


class _RowNumberDetector:
    """A test of whether a column only numbers the rows, which is fed one value at a time.

    Its memory does not grow with the number of rows.
    """

    def __init__(self) -> None:
        self._overall = _IntegerSummary()
        self._by_domain: dict[str, _IntegerSummary] = defaultdict(_IntegerSummary)
        self._first_values: set[tuple[str, float]] = set()

    def is_ruled_out_by(self, domain: str, value: float) -> bool:
        """Return whether a value is no whole number, or repeats an early one of its domain."""
        return not value.is_integer() or (domain, value) in self._first_values

    def add(self, domain: str, value: float) -> None:
        """Include the next row's value."""
        if self._overall.count < ROWS_REMEMBERED:
            self._first_values.add((domain, value))
        self._overall.add(value)
        self._by_domain[domain].add(value)

    def numbers_the_rows(self) -> bool:
        """Return whether the values count all rows, or count each domain's rows from 0 or 1."""
        if self._overall.count < MIN_NUMBERED_ROWS:
            return False
        if self._overall.is_consecutive or self._overall.rises_in_small_steps:
            return True
        return all(
            summary.is_consecutive and summary.minimum in (0, 1)
            for summary in self._by_domain.values()
        )


def _find_row_number_columns(table: ExampleTable, columns: list[int]) -> list[int]:
    """Return those of the columns whose values look like row numbers."""
    if not columns:
        return []
    detectors = {column: _RowNumberDetector() for column in columns}
    for _, cells in table.rows():
        domain = table.role_text(cells, "domain")
        for column, detector in list(detectors.items()):
            value = parse_number(cells[column], table.decimal_mark)
            if detector.is_ruled_out_by(domain, value):
                del detectors[column]
            else:
                detector.add(domain, value)
        # Real features are usually ruled out within a few rows, and the rest need not be read.
        if not detectors:
            break
    return [column for column, detector in detectors.items() if detector.numbers_the_rows()]
