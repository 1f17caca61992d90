"""Feature extraction, which runs a backbone over many images in batches and on several threads."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from dgflow.backbones.encoder import Encoder, FeatureStream, LoadImage, resized
from dgflow.backbones.networks import Backbone
from dgflow.backbones.probe import PROBE_IMAGE, to_probe
from dgflow.core.errors import DgflowError
from dgflow.core.gpu_memory import within_gpu_memory
from dgflow.core.gpus import BoundedWait
from dgflow.data.images import PixelRange, decode

T = TypeVar("T")

# A CPU is fastest with small batches, because they stay in its cache.
BATCH_SIZES = {"cpu": 8, "cuda": 128}

# These limit the batches that are under way at once, and so the memory that extraction takes.
BATCHES_AHEAD_PER_THREAD = 2
MAX_BATCHES_AHEAD_OF_GPU = 8

MEMORY_REMEDY = "Use a larger GPU, or set the device to `cpu`."


class _DecodingBatch(NamedTuple):
    """The pixels of a batch, which are complete once all the tasks that decode it have ended."""

    pixels: torch.Tensor
    tasks: list[Future[None]]


class Extractor(Encoder):
    """An encoder that runs a frozen backbone.

    All threads decode, one image at a time, and work a few batches ahead. On a CPU they also run
    the network, each on a whole batch, so the features do not depend on the number of threads.

    Parameters
    ----------
    backbone : Backbone
        The network, which is moved to the device.
    device : str
        Either "cpu" or "cuda".
    threads : int
        The number of threads.
    batch_size : int or None
        The number of images in a batch, or None for the device's entry in `BATCH_SIZES`.
    pixel_range : sequence of float, optional
        The values of black and white in images of more than 8 bits.
    precision : str, optional
        Either "float32", or "bfloat16" for mixed precision.
    """

    def __init__(
        self,
        backbone: Backbone,
        device: str,
        threads: int,
        batch_size: int | None,
        pixel_range: PixelRange = None,
        precision: str = "float32",
    ) -> None:
        within_gpu_memory(
            work=partial(backbone.to, device, memory_format=torch.channels_last),
            failure=f"the GPU has too little memory for the backbone. {MEMORY_REMEDY}",
        )
        self.backbone = backbone.eval()
        self.device = device
        self.threads = threads
        self.batch_size = batch_size or BATCH_SIZES[device]
        self.pixel_range = pixel_range
        self.mixed_precision = precision == "bfloat16"
        # This is halved whenever the GPU runs out of memory.
        self._images_per_forward = self.batch_size
        self._wait_for_gpu = BoundedWait()

    def stream(self, batches: Iterable[Sequence[Any]], load: LoadImage) -> FeatureStream:
        workers = thread_pool(self.threads)
        network_pool = workers
        n_ahead = BATCHES_AHEAD_PER_THREAD * self.threads
        if self.device != "cpu":
            # A thread of its own waits for the GPU, so that the workers never stop decoding.
            network_pool = thread_pool(1)
            n_ahead = min(n_ahead, MAX_BATCHES_AHEAD_OF_GPU)

        decoding = (self._start_decoding(items, load, workers) for items in batches)
        # A pool takes tasks in order. With the next batch's images queued before this batch's
        # forward pass, that pass seldom has to wait for its own images.
        passes = (network_pool.submit(self._extract, batch) for batch in _ahead(decoding, 1))
        try:
            for forward_pass in _ahead(passes, n_ahead):
                yield forward_pass.result()
        finally:
            workers.shutdown(cancel_futures=True)
            network_pool.shutdown(cancel_futures=True)

    def probe(self) -> list[float]:
        pixels = torch.tensor(self._decode(PROBE_IMAGE.read_bytes())[None])
        # The probe is always in float32, because the noise of bfloat16 would hide real differences.
        features = self._forward_within_memory(pixels, mixed_precision=False)
        return to_probe(features[0])

    def _start_decoding(
        self, items: Sequence[Any], load: LoadImage, workers: ThreadPoolExecutor
    ) -> _DecodingBatch:
        """Give the workers one task for each image of a batch."""
        size = self.backbone.image_size
        pixels = torch.empty(
            (len(items), size, size, 3), dtype=torch.uint8, pin_memory=self.device == "cuda"
        )
        slots = pixels.numpy()

        def fill_slot(index: int, item: Any) -> None:
            slots[index] = self._decode(load(item))

        tasks = [workers.submit(fill_slot, index, item) for index, item in enumerate(items)]
        return _DecodingBatch(pixels, tasks)

    def _decode(self, content: bytes | Image.Image) -> NDArray[np.uint8]:
        """Return an image's pixels at the backbone's size, with the shape (size, size, 3)."""
        size = self.backbone.image_size
        return resized(decode(content, self.pixel_range).convert("RGB"), (size, size))

    def _extract(self, batch: _DecodingBatch) -> NDArray[np.float32]:
        """Wait until a batch is decoded, and return its features."""
        for task in batch.tasks:
            task.result()
        return self._forward_within_memory(batch.pixels, self.mixed_precision)

    def _forward_within_memory(
        self, pixels: torch.Tensor, mixed_precision: bool
    ) -> NDArray[np.float32]:
        """Return a batch's features, retrying in smaller parts if the GPU runs out of memory."""
        return within_gpu_memory(
            work=partial(self._forward, pixels, mixed_precision),
            failure=f"the GPU is out of memory even for one image. {MEMORY_REMEDY}",
            use_less_memory=partial(self._halve_forward_passes, len(pixels)),
            wait=self._wait_for_gpu,
        )

    def _halve_forward_passes(self, batch_size: int) -> bool:
        """Halve the number of images in a forward pass, and return False if it is one already."""
        n_images = min(batch_size, self._images_per_forward)
        if n_images == 1:
            # If the job now waits for other programs to leave, it starts afresh afterwards.
            self._images_per_forward = self.batch_size
            return False
        self._images_per_forward = n_images // 2
        print(
            f"Out of GPU memory; continuing with batches of {self._images_per_forward}",
            file=sys.stderr,
        )
        return True

    @torch.inference_mode()
    def _forward(self, pixels: torch.Tensor, mixed_precision: bool) -> NDArray[np.float32]:
        """Run the backbone on a batch, in parts of at most `_images_per_forward` images."""
        parts = []
        with torch.autocast(self.device, torch.bfloat16, enabled=mixed_precision):
            for part in pixels.permute(0, 3, 1, 2).split(self._images_per_forward):
                part_on_device = part.to(self.device, non_blocking=True)
                parts.append(self.backbone(part_on_device / 255))
        return join_features(parts)


def join_features(parts: list[torch.Tensor]) -> NDArray[np.float32]:
    """Return the features of a batch's parts as one array, or stop if any is not finite."""
    features = torch.cat(parts).float().cpu().numpy()
    if not np.isfinite(features).all():
        raise DgflowError("the backbone gave features that are not finite. Check its weights.")
    return features


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """Return a pool in each of whose threads torch computes on one core."""
    return ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))


def _ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """Yield the items in order, each only after `count` later ones have been taken."""
    waiting: deque[T] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting
