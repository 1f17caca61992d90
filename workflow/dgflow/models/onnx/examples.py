"""Generates the examples that an ONNX file is checked on, since a model holds none of its own."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.data.columns import Column
from dgflow.data.parsing.column import missing_numbers
from dgflow.data.readers.tables.features import missing_values_of
from dgflow.models.loading import LoadedModel
from dgflow.models.onnx.cells import MATRIX_INPUT, named_columns
from dgflow.models.onnx.images import IMAGE_INPUT

N_ROWS = 300
N_COMPLETE_ROWS = 200
SHARE_OF_ODD_CELLS = 0.2
"""This share of the cells after the complete rows are zero, missing or unknown."""
IMAGE_BATCHES = ((3, 300, 411), (1, 500, 230), (2, 57, 20))
"""Each batch has a number of images, a height and a width."""
HOURS_IN_CENTURY = 100 * 365 * 24


class Batch(NamedTuple):
    """The same examples twice: as the inputs of a graph, and as `Model.predict` takes them."""

    for_onnx: dict[str, NDArray[Any]]
    for_dgflow: Any


def generate_batches(model: LoadedModel) -> Iterator[Batch]:
    """Yield examples of the kind that a model takes. They are the same every time."""
    rng = np.random.default_rng(0)
    if model.saved.takes_images:
        for n_images, height, width in IMAGE_BATCHES:
            images = [_image(rng, height, width) for _ in range(n_images)]
            yield Batch({IMAGE_INPUT: np.array(images)}, images)
        return

    numbers = _numbers(rng, model)
    if columns := named_columns(model.saved):
        import pandas as pd

        table = {}
        for column, own_numbers in zip(columns, numbers.T, strict=True):
            missing = missing_values_of(column.name, model.saved.table.missing)
            table[column.name] = _column(rng, column, own_numbers, missing)
        yield Batch(table, pd.DataFrame(table))
    else:
        matrix = _with_odd_cells(rng, numbers, [0, np.nan]).astype(np.float32)
        yield Batch({MATRIX_INPUT: matrix}, matrix)


def _image(rng: np.random.Generator, height: int, width: int) -> Image.Image:
    """Return patches of colour under some noise."""
    patches = Image.fromarray(rng.integers(0, 200, (4, 4, 3), np.uint8)).resize((width, height))
    noise = rng.integers(0, 56, (height, width, 3), np.uint8)
    return Image.fromarray(np.asarray(patches) + noise)


def _numbers(rng: np.random.Generator, model: LoadedModel) -> NDArray[np.float64]:
    """Return rows that lie from very near to far from the middle of the training data."""
    centre = model.preprocessing.arrays.get("centre", np.zeros(model.n_columns))
    middle = np.array(model.saved.table_encoding.medians or centre)
    row_spreads = 10 ** rng.uniform(-2, 0.5, (N_ROWS, 1))
    column_spreads = np.where(middle == 0, 1, np.abs(middle))
    return middle + row_spreads * column_spreads * rng.normal(size=(N_ROWS, model.n_columns))


def _column(
    rng: np.random.Generator, column: Column, numbers: NDArray[Any], missing: Collection[str]
) -> NDArray[Any]:
    """Return the cells of one column of a table."""
    if column.type == "category":
        unknown = "a category that is new"
        names = rng.choice(np.array(column.categories or [unknown], object), N_ROWS)
        return _with_odd_cells(rng, names, ["", unknown, *missing])
    if column.type == "date":
        times = rng.integers(HOURS_IN_CENTURY, size=N_ROWS).astype("datetime64[h]")
        texts = np.datetime_as_string(times, unit="m").astype(object)
        return _with_odd_cells(rng, texts, ["", "2024-02-29", *missing])
    if column.type == "boolean":
        return _with_odd_cells(rng, rng.choice([0.0, 1.0], N_ROWS), [np.nan])
    return _with_odd_cells(rng, numbers, [0, np.nan, *missing_numbers(missing)])


def _with_odd_cells(
    rng: np.random.Generator, cells: NDArray[Any], odd_values: list[Any]
) -> NDArray[Any]:
    is_odd = rng.random(cells.shape) < SHARE_OF_ODD_CELLS
    is_odd[:N_COMPLETE_ROWS] = False
    return np.where(is_odd, rng.choice(np.array(odd_values, cells.dtype), cells.shape), cells)
