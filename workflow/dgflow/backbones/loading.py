"""Loading of image batches for fine-tuning: augmented for training, and plain for evaluation."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.backbones.augmentation import (
    MIN_CROP_AREA,
    Augmentation,
    AugmentationSampler,
    Box,
    augment,
    croppable_region,
)
from dgflow.backbones.encoder import resized
from dgflow.core.transfer import to_device
from dgflow.data.images import PixelRange, decode

Request = tuple[NDArray[np.intp], int | None]
"""A request names a batch's rows and the seed of its augmentation, or None for no augmentation."""

FinishBatch = Callable[[], Tensor]
"""This function does the part of a batch's work that needs the device, and returns the batch."""

ROWS_PER_EVALUATION = {"cpu": 32, "cuda": 128}

# This is larger than any allocation that glibc serves from its heap.
BLOCK_BYTES = 64 * 2**20


class StoredPixels(NamedTuple):
    """The location of one image in a `PixelStore`."""

    block: NDArray[np.uint8]
    start: int
    shape: tuple[int, ...]

    def pixels(self) -> NDArray[np.uint8]:
        """Return the image as a view of its block."""
        stop = self.start + math.prod(self.shape)
        return self.block[self.start : stop].reshape(self.shape)


class PixelStore:
    """Thread-safe storage that packs up to `capacity` bytes of images into a few large blocks.

    Keeping one array for each image would fragment the heap. Even the few bytes that hold an
    array's shape can land in the gap that a freed activation has left, and keep it from being
    reused. A job would then take several times as much memory as its images.
    """

    def __init__(self, capacity: float) -> None:
        self._free_bytes = capacity
        self._block = np.empty(0, np.uint8)
        self._used_in_block = 0
        self._lock = Lock()

    def add(self, pixels: NDArray[np.uint8]) -> StoredPixels | None:
        """Copy an image into the store and return its location, or None if there is no room."""
        with self._lock:
            if pixels.size > self._free_bytes:
                return None
            if self._used_in_block + pixels.size > len(self._block):
                self._block = np.empty(max(BLOCK_BYTES, pixels.size), np.uint8)
                self._used_in_block = 0
            stored = StoredPixels(self._block, self._used_in_block, pixels.shape)
            self._used_in_block += pixels.size
            self._free_bytes -= pixels.size
        stored.pixels()[:] = pixels
        return stored


class DecodedImage(NamedTuple):
    """A region of an image, decoded and reduced to the resolution that is needed.

    Attributes
    ----------
    pixels : ndarray of shape (height, width, 3)
        The resized region.
    original_size : tuple of int
        The width and height of the whole image before resizing.
    region : Box
        The part of the original image that `pixels` shows.
    """

    pixels: NDArray[np.uint8]
    original_size: tuple[int, int]
    region: Box

    def sample_augmentation(self, sampler: AugmentationSampler) -> Augmentation:
        """Draw an augmentation for the original image, and map its crop onto `pixels`."""
        augmentation = sampler.sample(*self.original_size)
        height, width, _ = self.pixels.shape
        x_scale = width / self.region.width
        y_scale = height / self.region.height
        crop = augmentation.crop
        scaled_crop = Box(
            left=(crop.left - self.region.left) * x_scale,
            top=(crop.top - self.region.top) * y_scale,
            width=crop.width * x_scale,
            height=crop.height * y_scale,
        )
        return augmentation._replace(crop=scaled_crop)


class _CachedImage(NamedTuple):
    """A `DecodedImage` whose pixels are in a `PixelStore`."""

    stored: StoredPixels
    original_size: tuple[int, int]
    region: Box


class Images:
    """A loader of a dataset's images, which caches them once they are decoded.

    A request's seed alone decides its augmentation. Neither the number of workers nor the size of
    the cache changes a batch.

    Parameters
    ----------
    read : callable
        A function that returns the encoded image of a row, given its number.
    labels : Tensor of shape (n_examples,)
        The class of each row.
    size : int
        The width and height of the images in a batch.
    device : torch.device
        The device on which batches are returned.
    workers : int
        The number of threads that prepare batches in advance. With 0, the caller's thread does.
    cache_bytes : float
        The memory for decoded images. Images that do not fit are decoded again on every use.
    pixel_range : sequence of float, optional
        The values of black and white in images of more than 8 bits.
    """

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
        self.read = read
        self.labels = labels
        self.size = size
        self.device = device
        self.workers = workers
        self.pixel_range = pixel_range
        self.rows_per_evaluation = ROWS_PER_EVALUATION[device.type]
        self._store = PixelStore(cache_bytes)
        # The key is the row, and whether the image was decoded for augmentation.
        self._cache: dict[tuple[int, bool], _CachedImage] = {}

    def load(self, requests: Iterable[Request]) -> Iterator[Tensor]:
        """Yield a batch for each request, of shape (n_rows, 3, size, size) and from 0 to 1."""
        for finish_batch in self._prepare_in_advance(requests):
            yield finish_batch()

    def _prepare_in_advance(self, requests: Iterable[Request]) -> Iterator[FinishBatch]:
        """Yield the prepared requests in order, while each worker prepares a later one."""
        if not self.workers:
            for request in requests:
                yield self._prepare(request)
            return

        # The workers already run in parallel, so torch gets one thread in each.
        pool = ThreadPoolExecutor(self.workers, initializer=torch.set_num_threads, initargs=(1,))
        with pool:
            pending: deque[Future[FinishBatch]] = deque()
            for request in requests:
                pending.append(pool.submit(self._prepare, request))
                if len(pending) > self.workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _prepare(self, request: Request) -> FinishBatch:
        """Do a batch's work on the CPU, and return a function that does the rest.

        This may run in a worker. The returned function runs in the thread that uses the device.
        """
        rows, seed = request
        if seed is None:
            images = [self._get_image(row, for_augmentation=False) for row in rows.tolist()]
            pixels = self._stack(images)
            return lambda: to_device(self.device, pixels).permute(0, 3, 1, 2) / 255

        images = [self._get_image(row, for_augmentation=True) for row in rows.tolist()]
        sampler = AugmentationSampler(seed)
        augmentations = [image.sample_augmentation(sampler) for image in images]
        if self.device.type == "cuda":
            pixels = self._stack(images)
            return lambda: self._augment_on_gpu(pixels, augmentations)
        batch = self._augment_on_cpu(images, augmentations)
        return lambda: batch

    def _augment_on_gpu(self, pixels: Tensor, augmentations: Sequence[Augmentation]) -> Tensor:
        """Copy a batch to the GPU, and augment all its images at once."""
        batch = augment(to_device(self.device, pixels), augmentations, self.size)
        return batch.contiguous(memory_format=torch.channels_last)

    def _augment_on_cpu(
        self, images: Sequence[DecodedImage], augmentations: Sequence[Augmentation]
    ) -> Tensor:
        """Augment the images one at a time, so that the work stays in the CPU's cache."""
        # Permuting gives the batch the channels-last layout that it has on a GPU.
        batch = torch.empty(len(images), self.size, self.size, 3).permute(0, 3, 1, 2)
        for slot, image, augmentation in zip(batch.split(1), images, augmentations, strict=True):
            slot.copy_(augment(self._stack([image]), [augmentation], self.size))
        return batch

    def _get_image(self, row: int, for_augmentation: bool) -> DecodedImage:
        """Return a row's image from the cache, or decode it and cache it if there is room."""
        key = (row, for_augmentation)
        cached = self._cache.get(key)
        if cached is not None:
            return DecodedImage(cached.stored.pixels(), cached.original_size, cached.region)

        image = self._decode(row, for_augmentation)
        stored = self._store.add(image.pixels)
        if stored is not None:
            self._cache[key] = _CachedImage(stored, image.original_size, image.region)
        return image

    def _decode(self, row: int, for_augmentation: bool) -> DecodedImage:
        """Decode a row's image, keeping only the region and the resolution that will be used."""
        image = decode(self.read(row), self.pixel_range).convert("RGB")
        if for_augmentation:
            region = croppable_region(image.width, image.height)
            # A crop spans at least MIN_CROP_AREA of each side, and should still have `size` pixels.
            max_side = math.ceil(self.size / MIN_CROP_AREA)
            width = min(int(region.width), max_side)
            height = min(int(region.height), max_side)
        else:
            region = Box(0, 0, image.width, image.height)
            width = self.size
            height = self.size

        right = region.left + region.width
        bottom = region.top + region.height
        cropped = image.crop((region.left, region.top, right, bottom))
        return DecodedImage(resized(cropped, (width, height)), image.size, region)

    def _stack(self, images: Sequence[DecodedImage]) -> Tensor:
        """Stack images into one tensor of bytes, padding smaller ones at the right and bottom."""
        shapes = {image.pixels.shape for image in images}
        max_height = max(height for height, _, _ in shapes)
        max_width = max(width for _, width, _ in shapes)
        batch = torch.empty(
            (len(images), max_height, max_width, 3),
            dtype=torch.uint8,
            pin_memory=self.device.type == "cuda",
        )
        if len(shapes) > 1:
            batch.zero_()
        for slot, image in zip(batch.numpy(), images, strict=True):
            height, width, _ = image.pixels.shape
            slot[:height, :width] = image.pixels
        return batch
