"""Infer from a table's values what its header leaves open.

This decides which columns are features and which only number the rows, and where the labels are
in a table without a header. It also reports settings that name no column, and columns that only
some of the files have.
"""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import join_names, normalise_name, quoted
from dgflow.data.example import EVERY_COLUMN, Reading
from dgflow.data.images import is_image
from dgflow.data.messages import list_setting
from dgflow.data.parsing.cells import cell_text, distinct_values, to_numbers
from dgflow.data.parsing.dates import is_date
from dgflow.data.readers.formats import TableFile
from dgflow.data.readers.tables.features import holds_lists
from dgflow.data.readers.tables.nearby_images import guess_layout_from_columns
from dgflow.data.readers.tables.table import (
    MAX_COLUMNS_SUGGESTED,
    ExampleTable,
    column_key,
    column_keys,
)
from dgflow.data.rows import Names

# Most columns are ruled out as row numbers by this many first rows.
ROWS_SCREENED = 50
# In a shorter table, a real feature could look like row numbers by chance.
MIN_NUMBERED_ROWS = 8
# The row numbers of a filtered table are taken to rise by less than this on average.
MAX_MEAN_STEP = 4
# The last column is the label if it has at most this share of the first one's number of values.
MAX_RELATIVE_CLASSES = 0.25
# A name that is this similar to a column's, on difflib's scale, is taken for a misspelling.
MIN_SIMILARITY = 0.8

BOOKKEEPING = "has a name that suggests metadata rather than a feature"

# A column with such a name probably describes the example, and is not a measurement.
_METADATA_KEY = re.compile(r"(split|fold|label|class|target|domain)(e?s|_?(id|idx|index|code))?")
# A column with such a name is an index, provided that its values count the rows too.
_INDEX_NAME = re.compile(
    r"(row|record|line|case|sample|serial|obs|observation|s|sl|sr)?(no|nr|num|number|index|idx|id)"
    r"|row|record|serial|obs"
)
_NO_REAL_NAME = re.compile(r"|unnamed:_[\d.]+|__index_level_\d+__")
_ID_ENDING = re.compile(r"([\W_](?i:id)|[a-z](Id|ID))$")


def infer_label_column(file: TableFile) -> str:
    """Return the name of the label column in a table whose columns have no real names.

    It is the last or the first column, provided that only one of those two could hold labels.
    """
    end_columns = (len(file.header) - 1, 0)
    n_classes = {}
    if block := next(file.blocks(), None):
        for index in end_columns:
            numbers = to_numbers(block.columns[index], ".,")
            n_values = len(distinct_values(block.columns[index])[0])
            if n_values < len(numbers) and not _has_fractions(numbers):
                n_classes[file.header[index]] = n_values
    names = list(n_classes)
    # If both could, the last wins by having far fewer values. The first does not, because it is
    # as likely to be a patient's sex as the class.
    if len(names) == 2:
        last, first = names
        if n_classes[last] <= MAX_RELATIVE_CLASSES * n_classes[first]:
            names = [last]
    if len(names) != 1:
        settings = [f"`columns: {{label: {quoted(file.header[index])}}}`" for index in end_columns]
        raise DgflowError(
            f"{file.path} has no column names, so it is unclear which column is the label. Set "
            f"{' or '.join(settings)}."
        )
    return names[0]


def candidate_features(table: ExampleTable, reading: Reading) -> list[int]:
    """Return the columns that the user keeps, and those whose names allow them to be features."""
    kept = table.columns_named(reading.keep_columns) - {table.role_columns.get("label")}
    kept |= table.columns_named(reading.categorical) - set(table.role_columns.values())
    return sorted({*table.possible_features(), *(kept - table.ignored_columns)})


def select_features(
    table: ExampleTable, candidates: list[int], decimal_marks: str, reading: Reading
) -> list[int]:
    """Return the features of a dataset's first table, and ask about columns that may be none.

    A column is dropped unasked only if both its name and its values show that it is an index. One
    that is asked about is left out too, as the run then stops anyway.
    """
    kept = table.columns_named([*reading.keep_columns, *reading.categorical])
    undecided = [index for index in candidates if index not in kept]
    counting_columns = _find_counting_columns(table, undecided, decimal_marks)
    features = set(candidates) & kept
    names_by_doubt: dict[str, list[str]] = {}
    for index in undecided:
        name = table.header[index]
        if index in counting_columns and is_named_like_index(name):
            reading.column_roles[name] = "row number"
        elif index in counting_columns:
            names_by_doubt.setdefault("looks like row numbers", []).append(name)
        elif _METADATA_KEY.fullmatch(column_key(name)):
            names_by_doubt.setdefault(BOOKKEEPING, []).append(name)
        elif problem := _describe_content_column(table, index, reading):
            reading.problems.add(*problem)
            reading.column_roles[name] = "unclear"
        else:
            features.add(index)
    if features and (names := _find_misnamed_measurements(table, kept, decimal_marks)):
        names_by_doubt[("is named like a row index, but holds other numbers")] = names
    _report_unnamed_measurements(table, kept, decimal_marks, reading)

    for doubt, names in names_by_doubt.items():
        to_ignore = list_setting("ignore_columns", reading.ignore_columns, names)
        to_keep = list_setting("keep_columns", reading.keep_columns, names)
        columns = join_names([f"'{name}'" for name in names])
        subject = f"the column {columns}" if len(names) == 1 else f"each of the columns {columns}"
        # The likelier answer comes first.
        if doubt == BOOKKEEPING:
            remedy = f"Set {to_ignore}, or {to_keep} if it is a feature."
        else:
            remedy = f"Set {to_keep} if it is a feature, or else {to_ignore}."
        reading.problems.add(f"{subject} {doubt}", remedy)
        reading.column_roles.update(dict.fromkeys(names, "unclear"))
    return sorted(features)


def is_named_like_index(name: str) -> bool:
    """Return whether a name such as "Row No." or "PassengerId" is that of an index."""
    return bool(_INDEX_NAME.fullmatch(normalise_name(name)) or _ID_ENDING.search(name))


def _describe_content_column(
    table: ExampleTable, index: int, reading: Reading
) -> tuple[str, str] | None:
    """Return a problem and its remedy if a column holds lists, records, images or their paths."""
    cells = table.first_block.columns[index].drop_null()
    first = _first_value(cells)
    name = table.header[index]
    to_ignore = list_setting("ignore_columns", reading.ignore_columns, [name])
    if isinstance(first, dict) and not first.keys() & {"bytes", "path"}:
        remedy = (
            "Give each field its own column, for example with `pandas.json_normalize`, or set "
            f"{to_ignore}."
        )
        return f"the column '{name}' holds nested records", remedy
    if holds_lists(cells):
        role, content = "features", "lists"
    elif isinstance(first, dict | bytes):
        role, content = "image", "images or other objects"
    elif is_image(cell_text(first)):
        role, content = "path", "the names of images"
    else:
        return None
    entries = [f"{key}: {quoted(value)}" for key, value in (reading.columns | {role: name}).items()]
    remedy = (
        f"To use only this column as the input, set `columns: {{{', '.join(entries)}}}`. To leave "
        f"it out, set {to_ignore}."
    )
    return f"the column '{name}' holds {content}", remedy


def _first_value(cells: pa.Array) -> object:
    return cells[0].as_py() if len(cells) else None


def _find_misnamed_measurements(table: ExampleTable, kept: set[int], marks: str) -> list[str]:
    """Return the columns named like `index` whose numbers are fractions or mostly repeat."""
    # A person may give a real feature one of these names, but hardly one such as "level_0".
    suspects = table.columns_named(["index", "idx", "#"]) - kept - table.ignored_columns
    names = []
    for index in sorted(suspects - set(table.role_columns.values())):
        numbers = to_numbers(table.first_block.columns[index], marks)
        domains = table.role_texts(table.first_block, "domain")
        is_number = ~np.isnan(numbers)
        n_different = len(set(zip(domains[is_number], numbers[is_number], strict=True)))
        if _has_fractions(numbers) or n_different < is_number.sum() / 2:
            names.append(table.header[index])
    return names


def _report_unnamed_measurements(
    table: ExampleTable, kept: set[int], marks: str, reading: Reading
) -> None:
    """Report a column without a name of its own that holds fractions or dates."""
    settled = kept | table.ignored_columns | set(table.role_columns.values())
    for index, name in enumerate(table.header):
        if index in settled or not _NO_REAL_NAME.fullmatch(column_key(name)):
            continue
        cells = table.first_block.columns[index].drop_null()
        has_dates = is_date(cell_text(_first_value(cells)))
        if has_dates or _has_fractions(to_numbers(cells, marks)):
            to_ignore = list_setting("ignore_columns", reading.ignore_columns, [name])
            reading.problems.add(
                f"column {index + 1} has no name, but holds "
                f"{'dates' if has_dates else 'fractions'} rather than row numbers",
                f"Name it in the file if it is a feature, or else set {to_ignore}.",
            )
            reading.column_roles[name] = "unclear"


def _find_counting_columns(table: ExampleTable, columns: list[int], marks: str) -> list[int]:
    """Return those of the columns whose values look like row numbers."""
    first_domains = table.role_texts(table.first_block, "domain")[:ROWS_SCREENED]
    parts: dict[int, list[NDArray[np.float64]]] = {}
    for index in columns:
        numbers = to_numbers(table.first_block.columns[index][:ROWS_SCREENED], marks)
        n_different = len(set(zip(first_domains, numbers.tolist(), strict=True)))
        if _are_whole(numbers) and n_different == len(numbers) >= MIN_NUMBERED_ROWS:
            parts[index] = []
    if not parts:
        return []

    domain_parts = []
    for block in table.file.blocks():
        domain_parts.append(table.role_texts(block, "domain"))
        for index, numbers_so_far in parts.items():
            numbers_so_far.append(to_numbers(block.columns[index], marks))
    return [
        index
        for index, numbers in parts.items()
        if _counts_rows(np.concatenate(numbers), np.concatenate(domain_parts))
    ]


def _counts_rows(numbers: NDArray[np.float64], domains: Names) -> bool:
    """Return whether numbers count all rows, or count each domain's rows from 0 or 1."""
    if not _are_whole(numbers):
        return False
    steps = np.diff(numbers)
    if np.all(steps > 0) and steps.sum() < MAX_MEAN_STEP * len(numbers):
        return True
    if np.all(np.diff(np.sort(numbers)) == 1):
        return True
    for domain in set(domains):
        ascending = np.sort(numbers[domains == domain])
        if ascending[0] not in (0, 1) or np.any(np.diff(ascending) != 1):
            return False
    return True


def _has_fractions(numbers: NDArray[np.float64]) -> bool:
    return bool(np.any(np.floor(numbers) < numbers))


def _are_whole(numbers: NDArray[np.float64]) -> bool:
    return bool(np.isfinite(numbers).all()) and not _has_fractions(numbers)


def report_extra_columns(table: ExampleTable, features: Sequence[int], reading: Reading) -> None:
    """Report the columns of a later table that could be features, but that the first one lacks."""
    extra = sorted(set(table.possible_features()).difference(features))
    names = [table.header[index] for index in extra]
    names = [
        name
        for name in names
        if not is_named_like_index(name) and reading.column_roles.get(name) != "unclear"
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


def is_positional_name(name: str) -> bool:
    """Return whether a column is known only by its position, as "3" or "column 3" is."""
    return re.fullmatch(r"(column )?\d+", name) is not None


def check_column_settings(reading: Reading) -> None:
    """Report the names in the settings about columns that had no effect on any table."""
    feature_keys = column_keys(reading.feature_names)
    for name in reading.keep_columns:
        if column_key(name) not in feature_keys:
            message = f"`keep_columns` names '{name}', which is not among the features"
            reading.problems.add(message, "Correct the name, or remove it.")

    known_keys = column_keys(reading.column_roles)
    choices = reading.feature_names[:MAX_COLUMNS_SUGGESTED]
    for setting in ("categorical", "missing"):
        for name in getattr(reading, setting):
            if column_key(name) not in known_keys and name != EVERY_COLUMN:
                has_near_miss = get_close_matches(column_key(name), feature_keys)
                advice = suggest(name, reading.feature_names if has_near_miss else choices)
                reading.problems.add(
                    f"`{setting}` names the column '{name}', which no table has", advice
                )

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


def report_unused_images(table: ExampleTable, reading: Reading) -> None:
    """Tell the user if a table that is read as features seems to describe the images near it."""
    # A user who ignores the column `path` knows of the images, and has chosen not to use them.
    if "path" in column_keys(reading.ignore_columns):
        return
    layout = guess_layout_from_columns(table)
    if layout is None:
        return
    message = (
        f"the columns of {table.file.path.name} seem to refer to the images beside it, but those "
        "images are not used"
    )
    remedy = f"To use them, set `layout: {quoted(layout.pattern)}`."
    if not (reading.feature_names or reading.text_columns):
        raise DgflowError(f"{message}. {remedy}")
    if any(field in reading.feature_names for field in layout.fields):
        reading.add_overridable_error(
            "images_unused", f"{message}. The columns are read as features instead", remedy
        )
    elif "index" not in layout.fields:
        reading.notes.add(message, remedy)
