"""The steps of `data/table_encoding.py` and `data/preprocessing.py`, on matrices of float64."""

from collections.abc import Sequence

import numpy as np

from dgflow.data.columns import UNSEEN, Column
from dgflow.data.preprocessing import Preprocessing
from dgflow.data.table_encoding import TableEncoding
from dgflow.models.onnx.dates import CALENDAR_SHAPE, add_calendar_parts
from dgflow.models.onnx.graph import Graph, Tensor


def add_preprocessing(graph: Graph, cells: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Return the encoded and scaled features, as `Preprocessing.transform_columns` does."""
    features = _add_encoding(graph, cells, preprocessing.table_encoding)
    if preprocessing.kind == "standard" and "centre" in preprocessing.arrays:
        features = graph.op("Sub", features, preprocessing.arrays["centre"].astype(np.float64))
        features = graph.op("Div", features, preprocessing.arrays["scale"].astype(np.float64))
    if preprocessing.kind == "l2":
        features = add_unit_rows(graph, features)
    return features


def add_unit_rows(graph: Graph, features: Tensor) -> Tensor:
    """Scale each row to length 1, as `normalise_rows` does."""
    lengths = graph.op("ReduceL2", features, [1])
    divisors = graph.op("Where", graph.op("Greater", lengths, 0.0), lengths, 1.0)
    return graph.op("Div", features, divisors)


def add_recoding(
    graph: Graph, cells: Tensor, encoding: TableEncoding, columns: Sequence[Column]
) -> Tensor:
    """Change indices into the categories of `columns` to its own, like `TableEncoding.recode`."""
    n_categories = np.array([len(column.categories) for column in columns])
    if not (encoding.columns and n_categories.any()):
        return cells
    # Row i of this table has what the index i becomes in each column.
    indices = np.arange(n_categories.max())[:, None]
    old_codes = np.where(indices < n_categories, indices, UNSEEN).astype(np.float32)
    table = encoding.recode(old_codes, columns).astype(np.float64)

    has_category = graph.op("And", graph.op("GreaterOrEqual", cells, 0.0), n_categories > 0)
    rows = graph.cast(graph.op("Where", has_category, cells, 0.0), np.int64)
    return graph.op("Where", has_category, graph.op("GatherElements", table, rows), cells)


def _add_encoding(graph: Graph, cells: Tensor, encoding: TableEncoding) -> Tensor:
    """Fill in missing numbers and one-hot encode, as `TableEncoding.transform` does."""
    if encoding.keeps_cells or not encoding.medians:
        return cells
    is_missing = graph.op("IsNaN", cells)
    filled = graph.op("Where", is_missing, np.array(encoding.medians, np.float64), cells)
    if not encoding.is_mixed:
        return filled

    number_positions = list(range(len(encoding.medians)))
    one_hots = []
    for position, column in enumerate(encoding.columns):
        if column.type == "category":
            levels = np.array([*range(len(column.categories)), UNSEEN], np.float64)
            one_hots.append(graph.op("Equal", graph.columns(cells, [position]), levels))
            number_positions.remove(position)
        elif column.type == "date":
            parts = add_calendar_parts(graph, graph.columns(cells, [position]))
            for part, n_levels in zip(parts, CALENDAR_SHAPE, strict=True):
                one_hots.append(graph.op("Equal", part, np.arange(n_levels, dtype=np.float64)))
            number_positions.remove(position)

    indicators = graph.cast(graph.side_by_side([*one_hots, is_missing]), np.float64)
    possible_features = graph.side_by_side([graph.columns(filled, number_positions), indicators])
    return graph.columns(possible_features, encoding.kept)
