"""The one way from images to features, for extraction and for prediction."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.backbones.description import Encoding, Weights
from dgflow.data.images import decode

Load = Callable[[Any], bytes | Image.Image]
Advance = Callable[[int], object]
Encode = Callable[[Sequence[Any], Load, Advance], NDArray[np.float32]]
"""Takes items, a function that loads one's image, and one to tell how many more are done."""


def encoder(
    encoding: Encoding,
    weights: Weights | None,
    local: Path | None,
    device: str,
    threads: int,
    batch_size: int | None = None,
    precision: str = "float32",
) -> Encode:
    if weights is not None:
        from dgflow.backbones.extractor import Extractor
        from dgflow.backbones.networks import load_backbone

        backbone = load_backbone(encoding, weights, local)
        return Extractor(backbone, device, threads, batch_size, encoding.pixel_range, precision)

    def encode(items: Sequence[Any], load: Load, advance: Advance) -> NDArray[np.float32]:
        width, height, channels = encoding.shape or ()
        mode = "L" if channels == 1 else "RGB"
        images = (decode(load(item), encoding.pixel_range).convert(mode) for item in items)
        pixels = np.stack([resized(image, (width, height)).ravel() for image in images])
        advance(len(items))
        return np.divide(pixels, 255, dtype=np.float32)

    return encode


def resized(image: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))
