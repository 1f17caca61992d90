"""Room for decoded images, apart from the heap.

Even the few bytes of an array's shape, if they stay, pin the gap that an activation has left. With
an array for each image, a job would take several times the images' size.
"""

from math import prod
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Larger than anything that glibc serves from its heap.
BLOCK_BYTES = 64 << 20


class StoredPixels(NamedTuple):
    block: NDArray[np.uint8]
    start: int
    shape: tuple[int, ...]

    def pixels(self) -> NDArray[np.uint8]:
        return self.block[self.start : self.start + prod(self.shape)].reshape(self.shape)


class PixelStore:
    def __init__(self, capacity: float) -> None:
        self._room, self._lock = capacity, Lock()
        self._block, self._used = np.empty(0, np.uint8), 0

    def keep(self, pixels: NDArray[np.uint8]) -> StoredPixels | None:
        """Copies them in, if there is room."""
        with self._lock:
            if pixels.size > self._room:
                return None
            if self._used + pixels.size > len(self._block):
                self._block, self._used = np.empty(max(BLOCK_BYTES, pixels.size), np.uint8), 0
            place = StoredPixels(self._block, self._used, pixels.shape)
            self._used += pixels.size
            self._room -= pixels.size
        place.pixels()[:] = pixels
        return place
