"""Report the cells that do not fit their column, with one message for each cause."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from dgflow.core.limits import FEATURE_MAGNITUDE
from dgflow.core.names import join_names
from dgflow.data.columns import Column
from dgflow.data.example import EVERY_COLUMN, Reading
from dgflow.data.messages import list_setting, missing_setting
from dgflow.data.parsing.cells import MISSING_AMONG_NUMBERS, cell_text
from dgflow.data.parsing.column import ColumnParser, type_of_text

MAX_CHARACTERS_SHOWN = 40
# Up to this many different words in a column of numbers may all stand for a missing value.
MAX_MARKERS = 3
# Beyond this share of a column, several words are more likely a second spelling of its values.
MAX_SHARE_MARKED = 0.25
# A column with more different numbers than this is a measurement, and not a rating or a code.
MAX_NUMBERS_OF_SCALE = 12
# For more columns than this, a missing value is suggested for the whole table.
MAX_COLUMNS_LISTED = 5


@dataclass
class Misfits:
    """The cells of a column of numbers or dates that hold something else.

    Attributes
    ----------
    column : Column
    first_row : str
        The place of the first such cell, such as "north.csv, row 7", or "" if it is not known.
    texts : list of str
        The different texts of those cells. One more than `MAX_MARKERS` is kept, which shows that
        there are too many for all to be markers.
    n_cells : int
    """

    column: Column
    first_row: str = ""
    texts: list[str] = field(default_factory=list)
    n_cells: int = 0

    def add(self, text: str) -> None:
        """Record one more cell."""
        self.n_cells += 1
        if text not in self.texts and len(self.texts) <= MAX_MARKERS:
            self.texts.append(text)

    def may_be_missing(self, n_rows: int) -> bool:
        """Return whether the cells, in a table of so many rows, could mark missing values."""
        if len(self.texts) > MAX_MARKERS:
            return False
        has_digits = any(character.isdigit() for text in self.texts for character in text)
        is_one_word = len(self.texts) == 1 and not has_digits
        return is_one_word or self.n_cells <= MAX_SHARE_MARKED * n_rows


def find_numbers_among_categories(parser: ColumnParser) -> Misfits | None:
    """Return the words in a categorical column, if it looks like numbers or dates after all.

    The first block decides a column's type, so a column that starts with words becomes a category.
    """
    if parser.is_declared:
        return None
    words: Counter[str] = Counter()
    numbers_and_dates: Counter[str] = Counter()
    column = parser.column
    for name, count in parser.category_counts.items():
        text_type = type_of_text(name, ".,")
        if text_type in ("number", "date"):
            numbers_and_dates[name] = count
            column = replace(column, type=text_type)
        else:
            words[name] = count
    if not words or not numbers_and_dates:
        return None

    words_are_rarer = words.total() < numbers_and_dates.total()
    words_are_few = len(words) <= MAX_MARKERS and len(numbers_and_dates) > MAX_NUMBERS_OF_SCALE
    words_mark_missing = MISSING_AMONG_NUMBERS.issuperset(words)
    if words_are_rarer or words_are_few or words_mark_missing:
        return Misfits(column, texts=list(words)[: MAX_MARKERS + 1], n_cells=words.total())
    return None


def report_misfits(columns: Sequence[Misfits], n_rows: int, reading: Reading) -> None:
    """Record a problem for each reason why these columns have cells that do not fit."""
    if _is_one_row_of_descriptions(columns):
        reading.problems.add(
            f"{columns[0].first_row} looks like a second header row: it has words such as "
            f"'{abbreviate(columns[0].texts[0])}' in place of numbers",
            "Delete that row.",
        )
        return

    if marked := [misfits for misfits in columns if misfits.may_be_missing(n_rows)]:
        words_by_column = {misfits.column.name: misfits.texts for misfits in marked}
        to_categorise = list_setting("categorical", reading.categorical, list(words_by_column))
        if len(marked) > MAX_COLUMNS_LISTED:
            words_by_column = {EVERY_COLUMN: [text for misfits in marked for text in misfits.texts]}
        to_mask = missing_setting(reading.missing, words_by_column)
        reading.problems.add(
            _describe(marked),
            f"If those are missing values, set {to_mask}. If the values are categories, set "
            f"{to_categorise}.",
        )
    others = [misfits for misfits in columns if misfits not in marked]
    if dated := [misfits for misfits in others if misfits.column.type == "date"]:
        names = [misfits.column.name for misfits in dated]
        to_ignore = list_setting("ignore_columns", reading.ignore_columns, names)
        reading.problems.add(
            _describe(dated),
            f"Write every date in the same format, such as 2024-01-31, or set {to_ignore}.",
        )
    if mixed := [misfits for misfits in others if misfits not in dated]:
        names = [misfits.column.name for misfits in mixed]
        to_categorise = list_setting("categorical", reading.categorical, names)
        reading.problems.add(
            _describe(mixed),
            f"If the values are categories or codes, set {to_categorise}. Otherwise write those "
            "cells as plain numbers, without units.",
        )


def report_huge_values(
    features: NDArray[np.float32],
    names: Sequence[str],
    locate: Callable[[int], str],
    reading: Reading,
) -> None:
    """Report the features that are infinite or huge, and replace infinite ones with NaN.

    `names` is empty if the features have none, and `locate` gives the place of a row for a message.
    """
    is_huge = np.abs(features) >= FEATURE_MAGNITUDE
    if not is_huge.any():
        return
    for row, position in np.argwhere(is_huge).tolist():
        value = features[row, position]
        name = names[position] if names else EVERY_COLUMN
        cell = f"{locate(row)}, column {name!r}" if names else f"{locate(row)}, column {position}"
        to_mask = missing_setting(reading.missing, {name: [str(value)]})
        remedy = (
            f"If it is a code for a missing value, set {to_mask}. Otherwise rescale the column."
        )
        if np.isinf(value):
            message = f"{cell} is infinite, or too large for a 32-bit float"
            reading.problems.add(message, remedy, topic="infinite")
        else:
            message = f"{cell}: {value!s} is large enough to cause numerical overflow"
            reading.add_overridable_error("huge_values", message, remedy, topic="huge")
    features[np.isinf(features)] = np.nan


def abbreviate(cell: object) -> str:
    """Return a cell as text that is short enough for a message."""
    text = cell_text(cell)
    return text if len(text) <= MAX_CHARACTERS_SHOWN else text[:MAX_CHARACTERS_SHOWN] + "…"


def _is_one_row_of_descriptions(columns: Sequence[Misfits]) -> bool:
    """Return whether several columns each have their own single word, all in the same row."""
    rows = {misfits.first_row for misfits in columns}
    texts = {text for misfits in columns for text in misfits.texts}
    has_one_each = all(misfits.n_cells == 1 for misfits in columns)
    return has_one_each and len(texts) > 1 and len(rows) == 1 and rows != {""}


def _describe(columns: Sequence[Misfits]) -> str:
    """Return a message that these columns mix types, with the first cell that shows it."""
    first = columns[0]
    names = join_names([f"'{misfits.column.name}'" for misfits in columns])
    subject = f"the column {names} holds" if len(columns) == 1 else f"the columns {names} hold"
    kind = "dates" if first.column.type == "date" else "numbers"
    place = f" in {first.first_row}" if first.first_row else ""
    return f"{subject} {kind}, but also other values, such as '{abbreviate(first.texts[0])}'{place}"
