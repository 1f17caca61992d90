"""Loads images for fine-tuning: augmented as in DomainBed for training, and plain for scoring."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.backbones.augmentation import augmented
from dgflow.backbones.augmentation_draws import LEAST_AREA, Augmentation, Box, Dice, reach
from dgflow.backbones.encoder import resized
from dgflow.backbones.pixel_store import PixelStore, StoredPixels
from dgflow.core.transfer import sent_to
from dgflow.data.images import PixelRange, decode

Request = tuple[NDArray[np.intp], int | None]
Finish = Callable[[], Tensor]
"""What is left to do for a batch once a worker has prepared it."""

ROWS_PER_EVALUATION = {"cpu": 32, "cuda": 128}


class Decoded(NamedTuple):
    pixels: NDArray[np.uint8]
    size: tuple[int, int]
    """Of the original."""
    part: Box
    """Of the original that `pixels` shows."""

    def augmentation(self, dice: Dice) -> Augmentation:
        """Drawn for the original, with its crop then found in `pixels`."""
        drawn, part = dice.augmentation(*self.size), self.part
        left, top, width, height = drawn.crop
        x, y = self.pixels.shape[1] / part.width, self.pixels.shape[0] / part.height
        crop = Box((left - part.left) * x, (top - part.top) * y, width * x, height * y)
        return drawn._replace(crop=crop)


class Images:
    """A request's seed alone decides its augmentation; neither the workers nor the cache do."""

    def __init__(
        self,
        read: Callable[[int], bytes],
        labels: Tensor,
        size: int,
        device: torch.device,
        workers: int,
        cache_bytes: float,
        pixel_range: PixelRange = None,
    ) -> None:
        self.read, self.labels, self.size = read, labels, size
        self.device, self.workers, self.pixel_range = device, workers, pixel_range
        self.rows_per_evaluation = ROWS_PER_EVALUATION[device.type]
        self._store = PixelStore(cache_bytes)
        self._cache: dict[tuple[int, bool], tuple[StoredPixels, tuple[int, int], Box]] = {}

    def load(self, requests: Iterable[Request]) -> Iterator[Tensor]:
        if not self.workers:
            yield from (self._prepare(request)() for request in requests)
            return
        with ThreadPoolExecutor(
            self.workers, initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            waiting = deque[Future[Finish]]()
            for request in requests:
                waiting.append(pool.submit(self._prepare, request))
                if len(waiting) > self.workers:
                    yield waiting.popleft().result()()
            while waiting:
                yield waiting.popleft().result()()

    def _prepare(self, request: Request) -> Finish:
        rows, seed = request
        images = [self._decoded(row, is_plain=seed is None) for row in rows.tolist()]
        if seed is None:
            plain = self._joined(images)
            return lambda: sent_to(self.device, plain).permute(0, 3, 1, 2) / 255
        dice = Dice(seed)
        drawn = [image.augmentation(dice) for image in images]
        if self.device.type == "cuda":
            pixels = self._joined(images)
            return lambda: _channels_last(augmented(sent_to(self.device, pixels), drawn, self.size))
        # One at a time, which stays in a CPU's cache.
        batch = torch.empty(len(rows), self.size, self.size, 3).permute(0, 3, 1, 2)
        for place, image, own in zip(batch.split(1), images, drawn, strict=True):
            place.copy_(augmented(self._joined([image]), [own], self.size))
        return lambda: batch

    def _decoded(self, row: int, is_plain: bool) -> Decoded:
        if cached := self._cache.get((row, is_plain)):
            return Decoded(cached[0].pixels(), *cached[1:])
        image = decode(self.read(row), self.pixel_range).convert("RGB")
        part = Box(0, 0, *image.size) if is_plain else reach(*image.size)
        # No crop has less than this share of a side, and each should still have `size` pixels.
        most = math.ceil(self.size / LEAST_AREA)
        kept = [self.size] * 2 if is_plain else [min(int(side), most) for side in part[2:]]
        shown = image.crop((part.left, part.top, part.left + part.width, part.top + part.height))
        found = Decoded(resized(shown, (kept[0], kept[1])), image.size, part)
        if place := self._store.keep(found.pixels):
            self._cache[row, is_plain] = place, found.size, found.part
        return found

    def _joined(self, images: Sequence[Decoded]) -> Tensor:
        """Each in the top left corner of its place."""
        shapes = {image.pixels.shape for image in images}
        shape = len(images), *map(max, zip(*shapes, strict=True))
        batch = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        places = (batch.zero_() if len(shapes) > 1 else batch).numpy()
        for place, (pixels, _, _) in zip(places, images, strict=True):
            place[: pixels.shape[0], : pixels.shape[1]] = pixels
        return batch


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)
