"""The single route from images to features, which both extraction and prediction take."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.probe import PROBE_IMAGE, to_probe
from dgflow.data.images import decode

LoadImage = Callable[[Any], bytes | Image.Image]
"""This function returns the image of an item, such as a row of a manifest."""

OnProgress = Callable[[int], object]
"""This function is called with the number of items that have just been finished."""

FeatureStream = Generator[NDArray[np.float32], None, None]
"""This yields the features of one batch after another, with the shape (n_items, n_features)."""

RAW_BATCH_SIZE = 64


class Encoder(ABC):
    """A function from images to their features.

    Attributes
    ----------
    batch_size : int
        The largest number of images that should be in one batch.
    """

    batch_size: int

    @abstractmethod
    def stream(self, batches: Iterable[Sequence[Any]], load: LoadImage) -> FeatureStream:
        """Yield the features of each batch in order, holding only a few batches in memory.

        Parameters
        ----------
        batches : iterable of sequences
            Each batch has one item of any type for each image.
        load : callable
            A function that returns an item's image, either encoded or open.
        """

    @abstractmethod
    def probe(self) -> list[float]:
        """Return the probe of this environment, as `dgflow.backbones.probe` describes it."""

    def __call__(
        self, items: Sequence[Any], load: LoadImage, advance: OnProgress
    ) -> NDArray[np.float32]:
        """Compute the features of some images.

        Parameters
        ----------
        items : sequence
            One entry of any type for each image.
        load : callable
            A function that returns an item's image, either encoded or open.
        advance : callable
            A function that is called with the size of each batch when it is finished.

        Returns
        -------
        ndarray of shape (n_items, n_features)
            The features, in the order of the items.
        """
        starts = range(0, len(items), self.batch_size)
        batches = (items[start : start + self.batch_size] for start in starts)
        finished = []
        for features in self.stream(batches, load):
            finished.append(features)
            advance(len(features))
        return np.concatenate(finished)


class RawPixels(Encoder):
    """An encoder that brings images to one shape, and scales their pixels to the range 0 to 1."""

    batch_size = RAW_BATCH_SIZE

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding

    def stream(self, batches: Iterable[Sequence[Any]], load: LoadImage) -> FeatureStream:
        for items in batches:
            pixels = np.stack([self._flat_pixels(load(item)) for item in items])
            yield np.divide(pixels, 255, dtype=np.float32)

    def probe(self) -> list[float]:
        (features,) = self.stream([[PROBE_IMAGE]], Path.read_bytes)
        return to_probe(features[0])

    def _flat_pixels(self, content: bytes | Image.Image) -> NDArray[np.uint8]:
        assert self.encoding.shape is not None
        width, height, channels = self.encoding.shape
        image = decode(content, self.encoding.pixel_range).convert("L" if channels == 1 else "RGB")
        return resized(image, (width, height)).ravel()


def encoder(
    encoding: Encoding,
    weights: Weights | None,
    local: Path | None,
    device: str,
    threads: int,
    batch_size: int | None = None,
    precision: str = "float32",
) -> Encoder:
    """Return the encoder that computes a backbone's features.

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
    Encoder
    """
    if weights is None:
        return RawPixels(encoding)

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


def resized(image: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Return the pixels of an image after resizing it bilinearly to (width, height)."""
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))
