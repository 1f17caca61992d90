"""Finds images that lose their content in decoding: to the pixel range, or with their pages."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from dgflow.data.images import Outline, PixelRange, deep_levels, range_of

MOST_CLIPPED = 0.1


@dataclass
class PixelTally:
    """Of one domain's images, or of some that are to be labelled."""

    pixel_range: PixelRange
    deep: int = 0
    misfits: int = 0
    first_misfit: str = ""
    least: float = math.inf
    most: float = -math.inf
    are_whole_numbers: bool = True
    with_pages: int = 0
    first_with_pages: str = ""

    def add(self, name: str, content: bytes | Image.Image, found: Outline) -> None:
        if found.has_pages:
            self.with_pages += 1
            self.first_with_pages = self.first_with_pages or name
        if not found.is_deep:
            return
        levels = deep_levels(content)
        levels, (black, white) = levels[np.isfinite(levels)], range_of(levels, self.pixel_range)
        if not levels.size or (least := float(levels.min())) == (most := float(levels.max())):
            return
        clipped = np.mean((levels < black) | (levels > white))
        is_whole = levels.dtype.kind != "f"
        # A range that the user chose may be a window that is meant to clip.
        is_flat = clipped > (0.99 if self.pixel_range else MOST_CLIPPED)
        # Sensors fill up to 14 of a file's 16 bits.
        is_dark = most - black <= (white - black) / (4 if is_whole and not self.pixel_range else 16)
        self.deep += 1
        self.least, self.most = min(self.least, least), max(self.most, most)
        self.are_whole_numbers &= is_whole
        if is_flat or is_dark:
            self.misfits += 1
            self.first_misfit = self.first_misfit or name

    def about_range(self) -> str:
        return (
            f"{self.misfits:,} of {self.deep:,} images with more than 8 bits decode flat or nearly "
            f"black, such as {self.first_misfit}. Their values run from {self.least:.4g} to "
            f"{self.most:.5g}"
        )

    def about_pages(self) -> str:
        return (
            f"pages after the first are dropped from {self.with_pages:,} of the images, such as "
            f"{self.first_with_pages}"
        )

    def fitting_range(self) -> list[float]:
        if self.are_whole_numbers and self.least >= 0:
            return [0, 2 ** int(self.most).bit_length() - 1]
        unit = 10.0 ** math.floor(math.log10(self.most - self.least) - 1)
        ends = math.floor(self.least / unit) * unit, math.ceil(self.most / unit) * unit
        return [float(f"{end:.6g}") for end in ends]
