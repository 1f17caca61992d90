"""Detection of images that lose their content when they are decoded to a single 8-bit picture.

There are two ways to lose it. An image of more than 8 bits comes out flat or nearly black if its
values do not fit the pixel range. An image with several pages keeps only its first.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.data.images import ImageHeader, PixelRange, black_and_white, read_levels

# An image is flat if more than this share of its values lies outside the pixel range.
MAX_CLIPPED_SHARE = 0.1
# A range that the user chose may be a window that is meant to clip most values.
MAX_CLIPPED_SHARE_OF_CHOSEN_RANGE = 0.99

# An image is dark if its brightest value reaches no more than this share of the pixel range.
DARK_SHARE = 1 / 16
# Sensors often fill only 14 of a file's 16 bits, which is a quarter of the default range.
DARK_SHARE_OF_16_BITS = 1 / 4


@dataclass
class PixelTally:
    """A running count of such images, in one domain or among the inputs of a prediction.

    Attributes
    ----------
    pixel_range : sequence of float or None
        The values of black and white that the user chose, if any.
    n_high_depth : int
        The number of images that have more than 8 bits and more than one value.
    misfits : int
        The number of those that decode flat or nearly black.
    lowest, highest : float
        The extreme values among the images of more than 8 bits.
    all_integers : bool
        Whether all of those images store integers.
    n_images : int
        The number of images of any kind.
    with_pages : int
        The number of images that have several pages or frames.
    n_animations : int
        The number of those that are animations.
    first_misfit, first_with_pages : str
        The name of the first image of each kind, for messages.
    """

    pixel_range: PixelRange
    n_high_depth: int = 0
    misfits: int = 0
    first_misfit: str = ""
    lowest: float = math.inf
    highest: float = -math.inf
    all_integers: bool = True
    n_images: int = 0
    with_pages: int = 0
    n_animations: int = 0
    first_with_pages: str = ""

    def add(self, name: str, content: bytes | Image.Image, header: ImageHeader) -> None:
        """Count an image, given its name, its content and its header."""
        self.n_images += 1
        if header.is_animation:
            self.n_animations += 1
        if header.has_pages:
            self.with_pages += 1
            if not self.first_with_pages:
                self.first_with_pages = name
        if header.is_high_depth:
            self._add_levels(name, read_levels(content))

    def _add_levels(self, name: str, levels: NDArray[Any]) -> None:
        """Count an image of more than 8 bits, given the values that it stores."""
        levels = levels[np.isfinite(levels)]
        if levels.size == 0:
            return
        lowest = float(levels.min())
        highest = float(levels.max())
        if lowest == highest:
            # A blank image has no content to lose.
            return

        self.n_high_depth += 1
        self.lowest = min(self.lowest, lowest)
        self.highest = max(self.highest, highest)
        if levels.dtype.kind == "f":
            self.all_integers = False
        if self._is_flat(levels) or self._is_dark(levels, highest):
            self.misfits += 1
            if not self.first_misfit:
                self.first_misfit = name

    def _is_flat(self, levels: NDArray[Any]) -> bool:
        """Return whether too many values would be clipped to black or white."""
        black, white = black_and_white(levels, self.pixel_range)
        clipped_share = np.mean((levels < black) | (levels > white))
        limit = MAX_CLIPPED_SHARE_OF_CHOSEN_RANGE if self.pixel_range else MAX_CLIPPED_SHARE
        return bool(clipped_share > limit)

    def _is_dark(self, levels: NDArray[Any], highest: float) -> bool:
        """Return whether even the highest value would be close to black."""
        black, white = black_and_white(levels, self.pixel_range)
        assumes_16_bits = levels.dtype.kind != "f" and not self.pixel_range
        dark_share = DARK_SHARE_OF_16_BITS if assumes_16_bits else DARK_SHARE
        return highest - black <= (white - black) * dark_share

    def about_range(self) -> str:
        """Return a message about the images that do not fit the pixel range."""
        return (
            f"{self.misfits:,} of {self.n_high_depth:,} images with more than 8 bits would be "
            f"nearly black or of one flat colour when decoded, such as {self.first_misfit}. Their "
            f"values run from {self.lowest:.4g} to {self.highest:.5g}"
        )

    def about_pages(self) -> str:
        """Return a message about the images that have several pages."""
        return (
            f"{self.with_pages:,} of the images, such as {self.first_with_pages}, have several "
            "pages or frames, and only the first is read"
        )

    def suggest_range(self) -> list[float]:
        """Return a `pixel_range` of round numbers that covers all the values seen."""
        if self.all_integers and self.lowest >= 0:
            bits = int(self.highest).bit_length()
            return [0, 2**bits - 1]
        # Round outwards, to the second significant digit of the range's width.
        step = 10.0 ** math.floor(math.log10(self.highest - self.lowest) - 1)
        black = math.floor(self.lowest / step) * step
        white = math.ceil(self.highest / step) * step
        # Formatting removes rounding errors, as in 0.30000000000000004.
        return [float(f"{black:.6g}"), float(f"{white:.6g}")]
