"""Read the inputs of a prediction from Python objects: images, texts, arrays, paths or tables."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.data.images import PixelRange, to_8_bit
from dgflow.data.readers.formats import DataFrameTable
from dgflow.data.readers.prediction.matching import InputSchema, Warn, match_columns
from dgflow.data.readers.prediction.unlabelled import (
    Unlabelled,
    describe_lost_content,
    read_text_file,
    read_unlabelled_rows,
)
from dgflow.data.readers.tables.arrays import NUMERIC_KINDS
from dgflow.data.readers.tables.data_files import is_data_file
from dgflow.data.readers.tables.table import count_known_columns
from dgflow.data.readers.walking import is_file, printable

# An image is grey, RGB or RGBA.
CHANNEL_COUNTS = (1, 3, 4)
WHITE_8_BIT = 255
WHITE_16_BIT = 65535


def read_in_memory(inputs: Any, input_schema: InputSchema, warn: Warn) -> Iterator[Unlabelled]:
    """Yield the examples in a Python object, for a model to label.

    Parameters
    ----------
    inputs : object
        A data frame, one example, or an iterable of examples. An example is a path, a Pillow
        image, an encoded image, an array of pixels, or a vector of features. For a model of text,
        it is a string, or a `Path` of a `.txt` file.
    input_schema : InputSchema
        The inputs that the model takes.
    warn : callable
        Receives each warning as a sentence.

    Yields
    ------
    Unlabelled
        The examples in order. One that has no path or id is named by its position, from 1.
    """
    if _is_named_row(inputs, input_schema):
        inputs = inputs.to_frame().T
    # This recognizes a data frame without importing pandas.
    if hasattr(inputs, "itertuples"):
        matched = match_columns(DataFrameTable(inputs), input_schema)
        yield from read_unlabelled_rows(matched, input_schema, Path(), warn)
        return

    if input_schema.takes_text:
        yield from _read_texts(inputs, input_schema)
        return

    for position, item in enumerate(_as_batch(inputs), start=1):
        if isinstance(item, str | os.PathLike):
            yield Unlabelled(printable(str(item)), Path(item).expanduser())
            continue
        if isinstance(item, bytes | Image.Image):
            yield Unlabelled(str(position), item)
            continue

        array = _to_array(item)
        if array.dtype.kind not in NUMERIC_KINDS or array.ndim == 0:
            raise DgflowError(
                f"example {position} is not a path, an image or an array of numbers: {item!r}"
            )
        if array.ndim > 1:
            yield _read_pixels(position, array, input_schema)
            continue
        yield Unlabelled(str(position), input_schema.take_unnamed_features(array, "the array"))


def is_path(inputs: Any, input_schema: InputSchema) -> bool:
    """Return whether the inputs are one path, and not examples in memory.

    For a model of text, a string is a text unless it names a folder, or is named like a data file.
    """
    if not (isinstance(inputs, str) and input_schema.takes_text):
        return isinstance(inputs, str | os.PathLike)
    path = os.path.expanduser(inputs)  # noqa: PTH111
    is_one_word = len(inputs.split()) == 1
    if is_data_file(inputs):
        # A misspelt file name must be an error, and must not be labelled as a text.
        return is_one_word or is_file(Path(path))
    is_folder = os.path.isdir(path)  # noqa: PTH112
    return is_folder or (is_one_word and inputs.endswith("/") and "://" not in inputs)


def _read_texts(inputs: Any, input_schema: InputSchema) -> Iterator[Unlabelled]:
    """Yield the examples for a model of text. A missing value is an empty text, as in a table."""
    input_schema.require_only_text("the input")
    if isinstance(inputs, Mapping):
        raise DgflowError("the model takes strings or a data frame, not a dict.")
    if _is_series(inputs):
        inputs = inputs.astype(object).where(inputs.notna(), None)
    elif hasattr(inputs, "__array__"):
        inputs = np.asarray(inputs)
        is_one_column = inputs.ndim == 2 and inputs.shape[1] == 1
        inputs = inputs.ravel() if is_one_column or inputs.ndim == 0 else inputs
    elif isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
        inputs = [inputs]

    for position, item in enumerate(inputs, start=1):
        if isinstance(item, os.PathLike):
            yield read_text_file(Path(item).expanduser(), printable(str(item)), input_schema)
        elif isinstance(item, str):
            # Half of an emoji, which a cut-off string may end with, is no valid Unicode.
            yield Unlabelled.of_text(str(position), item.encode(errors="replace").decode())
        elif item is None or (isinstance(item, float) and math.isnan(item)):
            yield Unlabelled.of_text(str(position), "")
        else:
            kind = type(item).__name__
            raise DgflowError(f"the model takes text, but example {position} is of type {kind}.")


def pandas_index(inputs: Any, input_schema: InputSchema) -> Any:
    """Return the index of a data frame or series that has an example in each row, or else None."""
    if hasattr(inputs, "itertuples"):
        return inputs.index
    if not _is_series(inputs) or _is_named_row(inputs, input_schema):
        return None
    is_one_vector = np.asarray(inputs).dtype.kind in NUMERIC_KINDS
    return None if is_one_vector else inputs.index


def _is_series(inputs: Any) -> bool:
    return hasattr(inputs, "to_frame") and hasattr(inputs, "index")


def _is_named_row(inputs: Any, input_schema: InputSchema) -> bool:
    """Return whether the inputs are one row of a data frame, indexed by the features' names."""
    column_names = [*input_schema.feature_names, *input_schema.table.text_columns]
    if not (_is_series(inputs) and column_names):
        return False
    names = [str(name) for name in inputs.index]
    return count_known_columns(column_names)(names) > 0


def _to_array(values: Any) -> NDArray[Any]:
    """Return values as a plain array, with NaN for any that a masked array hides."""
    if np.ma.is_masked(values) and values.dtype.kind in NUMERIC_KINDS:
        return values.astype(np.float64).filled(np.nan)
    return np.asarray(values)


def _as_batch(inputs: Any) -> Iterable[Any]:
    """Return the inputs as an iterable of examples, putting a single example in a list."""
    if isinstance(inputs, bytes | Image.Image) or not isinstance(inputs, Iterable):
        return [inputs]
    if isinstance(inputs, list | tuple):
        is_one_vector = len(inputs) > 0 and isinstance(inputs[0], Number)
        return [inputs] if is_one_vector else inputs
    if not hasattr(inputs, "__array__"):
        return inputs

    array = _to_array(inputs)
    if array.dtype.kind not in NUMERIC_KINDS:
        return inputs if array.ndim > 0 else [array.item()]
    is_one_vector = array.ndim <= 1
    return [array] if is_one_vector or _has_channel_axis(array) else array


def _has_channel_axis(array: NDArray[Any]) -> bool:
    """Return whether an array has the shape of one image, as (height, width, channels)."""
    return array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS


def _read_pixels(position: int, pixels: NDArray[Any], input_schema: InputSchema) -> Unlabelled:
    """Return the example for pixels of shape (height, width) or (height, width, channels)."""
    if pixels.ndim > 2 and not _has_channel_axis(pixels):
        raise DgflowError(
            "an image array must have the shape (height, width) or (height, width, channels), not "
            f"{pixels.shape}."
        )
    image = _array_to_image(pixels, input_schema.pixel_range)
    # Without a pixel range, only unsigned 16-bit integers are scaled down.
    is_scaled = input_schema.pixel_range or pixels.dtype == np.uint16
    if is_scaled and _has_high_bit_depth(pixels):
        # Pillow has no colour mode of more than 8 bits, so the channels are laid side by side.
        colours = np.atleast_3d(pixels)[:, :, :3].reshape(len(pixels), -1)
        levels = colours.astype(np.float32 if pixels.dtype.kind == "f" else np.int32)
        fault = describe_lost_content(str(position), Image.fromarray(levels), input_schema)
        if fault:
            return Unlabelled(str(position), None, fault)
    return Unlabelled(str(position), image)


def _array_to_image(pixels: NDArray[Any], pixel_range: PixelRange) -> Image.Image:
    """Convert an array of pixels to an 8-bit image."""
    if pixel_range and _has_high_bit_depth(pixels):
        pixels = to_8_bit(pixels, pixel_range)

    white = _white_level(pixels)
    is_in_range = pixels.size > 0 and pixels.min() >= 0 and pixels.max() <= white
    if not is_in_range:
        raise DgflowError(
            f"the pixels of a {pixels.dtype} image must be from 0 to {white}. Do not normalise "
            "them, because the model does that itself."
        )
    levels = np.rint(pixels.astype(np.float32) * (WHITE_8_BIT / white)).astype(np.uint8)
    if levels.ndim == 3 and levels.shape[2] == 1:
        levels = levels[:, :, 0]  # Pillow takes a grey image without a channel axis.
    return Image.fromarray(levels)


def _has_high_bit_depth(pixels: NDArray[Any]) -> bool:
    """Return whether pixels are 16-bit integers, or floats that are not scaled to at most 1."""
    if pixels.dtype.kind == "f":
        return bool(np.abs(pixels).max(initial=0) > 1)
    return pixels.dtype in (np.uint16, np.int16)


def _white_level(pixels: NDArray[Any]) -> int:
    """Return the value that stands for white in pixels of this type."""
    if pixels.dtype.kind in ("f", "b"):  # These are floats and booleans.
        return 1
    if pixels.dtype == np.uint16:
        return WHITE_16_BIT
    return WHITE_8_BIT
