"""The inputs of a model of a table or of ready features, and their conversion to cells.

The cells are those of `data/columns.py`, except that a date is a code from `dates.py`.
"""

import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from dgflow.core.limits import FEATURE_MAGNITUDE
from dgflow.data.columns import UNSEEN, Column
from dgflow.data.example import EVERY_COLUMN
from dgflow.data.parsing.cells import BOOLEANS, MISSING_MARKERS
from dgflow.data.parsing.column import category_name, missing_numbers
from dgflow.data.readers.tables.features import missing_values_of
from dgflow.models.loading import LoadedModel
from dgflow.models.onnx.dates import add_date_codes
from dgflow.models.onnx.graph import EXAMPLES, Graph, Shape, Tensor
from dgflow.models.record import SavedModel

MATRIX_INPUT = "features"
MEANINGS = {
    "number": "a number",
    "boolean": "1 for true, 0 for false",
    "category": "a category",
    "date": "a date, as 2024-01-31 or 2024-01-31 13:45",
}
# A float64 holds every whole number of up to 15 digits.
WHOLE_NUMBER = r"(0+|-?0*[1-9]\d{0,14})(\.0*)?"


class Cells(NamedTuple):
    """Examples as they are before the preprocessing.

    Attributes
    ----------
    values : tensor of float64, of shape (examples, columns)
    is_usable : boolean tensor of shape (examples, 1), or None
        Whether each example can be labelled. None means that all can.
    """

    values: Tensor
    is_usable: Tensor | None = None


def named_columns(saved: SavedModel) -> list[Column]:
    """Return a table's columns with their types. Features without names have none."""
    return list(saved.table_encoding.columns or map(Column, saved.feature_names))


def add_cells(graph: Graph, model: LoadedModel) -> Cells:
    """Declare an input for each named column, or else one matrix, and return their cells."""
    saved = model.saved
    if columns := named_columns(saved):
        cells = graph.side_by_side([_add_column(graph, column, saved) for column in columns])
    else:
        shape: Shape = [EXAMPLES, model.n_columns]
        matrix = graph.add_input(MATRIX_INPUT, np.float32, shape, "a row for each example")
        cells = _mask_missing_codes(graph, matrix, saved.table.missing.get(EVERY_COLUMN, []))
    cells = graph.cast(cells, np.float64)

    is_valid = graph.op("Less", graph.op("Abs", cells), float(FEATURE_MAGNITUDE))
    if saved.table_encoding.medians:
        is_valid = graph.op("Or", is_valid, graph.op("IsNaN", cells))
    is_usable = graph.op("ReduceMin", is_valid, [1])
    # Zeros keep an unusable row from failing its whole batch.
    return Cells(graph.op("Where", is_usable, cells, 0.0), is_usable)


def _add_column(graph: Graph, column: Column, saved: SavedModel) -> Tensor:
    """Declare a column's input, and return its cells as float32, with the shape (examples, 1)."""
    missing = missing_values_of(column.name, saved.table.missing)
    is_text = column.type in ("category", "date")
    dtype = object if is_text else np.float64
    values = graph.add_input(column.name, dtype, [EXAMPLES], MEANINGS[column.type])
    if column.type == "category":
        cells = _add_category_codes(graph, _strip(graph, values), column, missing)
    elif column.type == "date":
        cells = add_date_codes(graph, _strip(graph, values), missing)
    else:
        cells = _mask_missing_codes(graph, graph.cast(values, np.float32), missing)
    return graph.op("Unsqueeze", cells, [1])


def _mask_missing_codes(graph: Graph, numbers: Tensor, missing: Collection[str]) -> Tensor:
    """Replace the numbers that mean "missing" by NaN, as `mask_missing_codes` does."""
    for code in missing_numbers(missing):
        is_code = graph.op("Equal", numbers, np.array(code))
        numbers = graph.op("Where", is_code, np.array(np.nan, np.float32), numbers)
    return numbers


def _strip(graph: Graph, texts: Tensor) -> Tensor:
    """Remove the spaces around each string. A blank one becomes "NA"."""
    is_blank = graph.op("RegexFullMatch", texts, pattern=r"\s*")
    texts = graph.op("Where", is_blank, graph.constant("NA"), texts)
    return graph.op("Reshape", graph.op("StringSplit", texts, maxsplit=0), [-1])


def _add_category_codes(
    graph: Graph, texts: Tensor, column: Column, missing: Collection[str]
) -> Tensor:
    """Return each string's index among the categories, as `FeatureColumns.read` does."""
    codes: dict[str, float] = {name: code for code, name in enumerate(column.categories)}
    for name in (*MISSING_MARKERS, *missing, *map(category_name, missing)):
        codes[name] = np.nan
    table: dict[str, float] = {}
    for name in sorted(codes):
        table |= dict.fromkeys(_spellings(name), codes[name])
    # A name that is spelt exactly outranks another name's variant.
    table |= codes

    # As in `category_name`, 007 and 7.0 both become 7.
    is_whole = graph.op("RegexFullMatch", texts, pattern=WHOLE_NUMBER)
    numbers = graph.cast(graph.op("Where", is_whole, texts, graph.constant("0")), np.float64)
    digits = graph.cast(graph.cast(numbers, np.int64), object)
    return graph.look_up(graph.op("Where", is_whole, digits, texts), table, default=UNSEEN)


def _spellings(name: str) -> list[str]:
    """Return the usual ways of writing a category that dgflow reads as this one."""
    if name in BOOLEANS:
        return [name, name.title(), name.upper()]
    no_break = "\N{NO-BREAK SPACE}"
    with_other_spaces = [name.replace(no_break, " "), name.replace(" ", no_break), name + no_break]
    return [name, unicodedata.normalize("NFD", name), *with_other_spaces]
