"""Reads the examples that a Python caller holds: images, arrays, paths or a data frame."""

import os
from collections.abc import Iterable, Iterator
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.data.images import PixelRange, eight_bit
from dgflow.data.readers.matching import InputSchema, Warn, matched
from dgflow.data.readers.unlabelled import Unlabelled, rows_of
from dgflow.data.readers.words import printable

CHANNELS = (1, 3, 4)


class Frame:
    """A pandas data frame, with the face of a table's file."""

    path = Path("the data frame")

    def __init__(self, frame: Any) -> None:
        self._frame, self.header = frame, list(map(str, frame.columns))

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        for number, cells in enumerate(self._frame.itertuples(index=False, name=None), start=1):
            yield number, [c.tolist() if isinstance(c, np.ndarray) else c for c in cells]

    def decimal_mark(self, columns: list[int]) -> str:
        return "."


def read_in_memory(inputs: Any, input_schema: InputSchema, warn: Warn) -> Iterator[Unlabelled]:
    if hasattr(inputs, "itertuples"):
        yield from rows_of(matched(input_schema, Frame(inputs), warn), Path())
        return
    for number, item in enumerate(_each(inputs), start=1):
        if isinstance(item, str | os.PathLike):
            yield Unlabelled(printable(str(item)), Path(item).expanduser())
        elif isinstance(item, bytes | Image.Image):
            yield Unlabelled(str(number), item)
        elif (array := np.asarray(item)).dtype.kind not in "fiub" or not array.ndim:
            raise DgflowError(f"example {number} is no path, image or array of numbers: {item!r}")
        elif array.ndim > 1:
            yield Unlabelled(str(number), _image(array, input_schema.pixel_range))
        else:
            if number == 1:
                input_schema.warn_of_unnamed("the array", warn)
            with np.errstate(over="ignore"):
                vector = array.astype(np.float32)
            yield Unlabelled(str(number), vector)


def _each(inputs: Any) -> Iterable[Any]:
    if isinstance(inputs, bytes | Image.Image) or not isinstance(inputs, Iterable):
        return [inputs]
    if isinstance(inputs, list | tuple):
        return [inputs] if inputs and isinstance(inputs[0], Number) else inputs
    if not hasattr(inputs, "__array__") or (array := np.asarray(inputs)).dtype.kind not in "fiub":
        return inputs
    is_one = array.ndim <= 1 or (array.ndim == 3 and array.shape[2] in CHANNELS)
    return [array] if is_one else array


def _image(pixels: NDArray[Any], pixel_range: PixelRange) -> Image.Image:
    if pixels.ndim > 3 or (pixels.ndim == 3 and pixels.shape[2] not in CHANNELS):
        raise DgflowError(
            f"an image's array must be height × width, or that × channels, not {pixels.shape}."
        )
    is_deep = pixels.dtype in (np.uint16, np.int16) or (
        pixels.dtype.kind == "f" and np.abs(pixels).max(initial=0) > 1
    )
    pixels = eight_bit(pixels, pixel_range) if pixel_range and is_deep else pixels
    white = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype == np.uint16 else 255
    if not (pixels.size and 0 <= pixels.min() <= pixels.max() <= white):
        raise DgflowError(
            f"the pixels of an image of {pixels.dtype} must be from 0 to {white}. "
            "Give them as they were before any normalising, which the model does itself."
        )
    levels = np.rint(pixels.astype(np.float32) * (255 / white)).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)
