"""Feature extraction, which runs a backbone over many images in batches and on several threads."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dgflow.backbones.encoder import LoadImage, OnProgress, resized
from dgflow.backbones.networks import Backbone
from dgflow.core.errors import DgflowError
from dgflow.data.images import PixelRange, decode

# A CPU is fastest with small batches, because they stay in its cache.
BATCH_SIZES = {"cpu": 8, "cuda": 128}


class Extractor:
    """A function from images to their features under a frozen backbone.

    Each thread takes whole batches, so the features do not depend on the number of threads.

    Parameters
    ----------
    backbone : Backbone
        The network, which is moved to the device.
    device : str
        Either "cpu" or "cuda".
    threads : int
        The number of batches that are worked on at once.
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
        backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.backbone = backbone.eval()
        self.device = device
        self.threads = threads
        self.batch_size = batch_size or BATCH_SIZES[device]
        self.pixel_range = pixel_range
        self.mixed_precision = precision == "bfloat16"
        # This is halved whenever the GPU runs out of memory.
        self._images_per_forward = self.batch_size
        # The threads decode in parallel, but take turns on a GPU.
        self._device_lock = threading.Lock() if device == "cuda" else nullcontext()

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

        def extract_batch(start: int) -> NDArray[np.float32]:
            pixels = self._load_batch(items[start : start + self.batch_size], load)
            with self._device_lock:
                batch_features = self._forward_within_memory(pixels)
            advance(len(batch_features))
            return batch_features

        starts = range(0, len(items), self.batch_size)
        # The batches already run in parallel, so torch gets one thread for each.
        pool = ThreadPoolExecutor(self.threads, initializer=torch.set_num_threads, initargs=(1,))
        with pool:
            features = np.concatenate(list(pool.map(extract_batch, starts)))
        if not np.isfinite(features).all():
            raise DgflowError("the backbone gave features that are not finite. Check its weights.")
        return features

    def _load_batch(self, items: Sequence[Any], load: LoadImage) -> torch.Tensor:
        """Decode and resize images into a tensor of bytes of shape (n_items, 3, size, size)."""
        size = self.backbone.image_size
        pixels = torch.empty(
            (len(items), size, size, 3), dtype=torch.uint8, pin_memory=self.device == "cuda"
        )
        for slot, item in zip(pixels.numpy(), items, strict=True):
            image = decode(load(item), self.pixel_range).convert("RGB")
            slot[:] = resized(image, (size, size))
        return pixels.permute(0, 3, 1, 2)

    def _forward_within_memory(self, pixels: torch.Tensor) -> NDArray[np.float32]:
        """Return a batch's features, retrying in smaller parts if the GPU runs out of memory."""
        while True:
            try:
                return self._forward(pixels)
            except torch.OutOfMemoryError as error:
                if self._images_per_forward == 1:
                    raise DgflowError("the GPU is out of memory even for one image.") from error
            # This follows the `except` block, because the exception keeps the failed tensors alive.
            self._images_per_forward //= 2
            torch.cuda.empty_cache()
            print(
                f"Out of GPU memory; going on with batches of {self._images_per_forward}",
                file=sys.stderr,
            )

    @torch.inference_mode()
    def _forward(self, pixels: torch.Tensor) -> NDArray[np.float32]:
        """Run the backbone on a batch, in parts of at most `_images_per_forward` images."""
        features = []
        with torch.autocast(self.device, torch.bfloat16, enabled=self.mixed_precision):
            for part in pixels.split(self._images_per_forward):
                part_on_device = part.to(self.device, non_blocking=True)
                features.append(self.backbone(part_on_device / 255))
        return torch.cat(features).float().cpu().numpy()
