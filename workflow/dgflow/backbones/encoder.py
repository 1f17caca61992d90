"""The single route from images to features, which both extraction and prediction take."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.backbones.description import Encoding, Weights
from dgflow.data.images import decode

LoadImage = Callable[[Any], bytes | Image.Image]
"""This function returns the image of an item, such as a row of a manifest."""

OnProgress = Callable[[int], object]
"""This function is called with the number of items that have just been finished."""

Encode = Callable[[Sequence[Any], LoadImage, OnProgress], NDArray[np.float32]]
"""This function returns the features of some items, with the shape (n_items, n_features)."""


def encoder(
    encoding: Encoding,
    weights: Weights | None,
    local: Path | None,
    device: str,
    threads: int,
    batch_size: int | None = None,
    precision: str = "float32",
) -> Encode:
    """Return a function that computes the features of images.

    Parameters
    ----------
    encoding : Encoding
        The network and its preprocessing.
    weights : Weights or None
        The record of the network's weights. With None, the features are the raw pixels.
    local : Path or None
        The user's own file or folder of weights, if any.
    device, threads, batch_size, precision
        These say how the network is run, as in `Extractor`.

    Returns
    -------
    callable
        A function ``encode(items, load, on_progress)``, as described by `Encode`.
    """
    if weights is None:
        return partial(_encode_raw_pixels, encoding)

    # These modules import torch, which is slow and which raw pixels do not need.
    from dgflow.backbones.extractor import Extractor
    from dgflow.backbones.networks import load_backbone

    return Extractor(
        backbone=load_backbone(encoding, weights, local),
        device=device,
        threads=threads,
        batch_size=batch_size,
        pixel_range=encoding.pixel_range,
        precision=precision,
    )


def _encode_raw_pixels(
    encoding: Encoding, items: Sequence[Any], load: LoadImage, on_progress: OnProgress
) -> NDArray[np.float32]:
    """Return each image at the encoding's shape, flattened and scaled to the range 0 to 1."""
    assert encoding.shape is not None
    width, height, channels = encoding.shape
    mode = "L" if channels == 1 else "RGB"
    pixels = np.empty((len(items), width * height * channels), np.uint8)
    for index, item in enumerate(items):
        image = decode(load(item), encoding.pixel_range).convert(mode)
        pixels[index] = resized(image, (width, height)).ravel()
    on_progress(len(items))
    return np.divide(pixels, 255, dtype=np.float32)


def resized(image: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Return the pixels of an image after resizing it bilinearly to (width, height)."""
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))
