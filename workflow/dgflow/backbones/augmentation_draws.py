"""Each image's own crop, flip and changes of colour, from DomainBed's distribution."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

LEAST_AREA, WIDEST = 0.7, 4 / 3
JITTER, GREY_SHARE = 0.3, 0.1
CROP_ATTEMPTS = 10
BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Augmentation(NamedTuple):
    crop: Box
    is_flipped: bool
    order: list[int]
    """Of the four changes of colour."""
    amounts: list[float]
    """Three factors, and the hue's shift as a share of the circle."""
    is_grey: bool


class Dice:
    """Gives what torchvision's transforms draw after `torch.manual_seed`, but far faster.

    So a trial sees the same augmentations as it would through them.
    """

    def __init__(self, seed: int) -> None:
        self._words = _words_of(np.random.RandomState(seed % 2**32))

    def augmentation(self, width: int, height: int) -> Augmentation:
        crop, is_flipped, order = self._crop(width, height), self._uniform() < 0.5, [*range(4)]
        for place in range(3):
            other = place + self._below(4 - place)
            order[place], order[other] = order[other], order[place]
        amounts = [self._uniform(usual - JITTER, usual + JITTER) for usual in (1, 1, 1, 0)]
        return Augmentation(crop, is_flipped, order, amounts, self._uniform() < GREY_SHARE)

    def _crop(self, width: int, height: int) -> Box:
        for _ in range(CROP_ATTEMPTS):
            area = width * height * self._uniform(LEAST_AREA, 1)
            ratio = WIDEST ** self._uniform(-1, 1)
            across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < across <= width and 0 < down <= height:
                top = self._below(height - down + 1)
                return Box(self._below(width - across + 1), top, across, down)
        return _middle(width, height)

    def _uniform(self, low: float = 0, high: float = 1) -> float:
        return low + (high - low) * (next(self._words) % 2**24) / 2**24

    def _below(self, limit: int) -> int:
        return next(self._words) % limit


def reach(width: int, height: int) -> Box:
    """The part of an image that a crop can fall in. A long one has room for no random crop."""
    short, long = sorted((width, height))
    # A crop's sides are rounded, so half a pixel more would still fit.
    is_long = LEAST_AREA * long * short / WIDEST > (short + 0.5) ** 2
    return _middle(width, height) if is_long else Box(0, 0, width, height)


def _middle(width: int, height: int) -> Box:
    across, down = min(width, round(height * WIDEST)), min(height, round(width * WIDEST))
    return Box((width - across) // 2, (height - down) // 2, across, down)


def _words_of(twister: np.random.RandomState) -> Iterator[int]:
    while True:
        yield from twister.randint(2**32, size=1024, dtype=np.uint32).tolist()
