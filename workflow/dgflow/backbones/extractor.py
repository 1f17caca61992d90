"""Runs a backbone over images in batches, on several threads."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dgflow.backbones.encoder import Advance, Load, resized
from dgflow.backbones.networks import Backbone
from dgflow.core.errors import DgflowError
from dgflow.data.images import PixelRange, decode

# Small batches stay in the CPU's cache.
BATCH_SIZES = {"cpu": 8, "cuda": 128}


class Extractor:
    """Each thread takes whole batches, so that the features do not depend on how many there are."""

    def __init__(
        self,
        backbone: Backbone,
        device: str,
        threads: int,
        batch_size: int | None,
        pixel_range: PixelRange = None,
        precision: str = "float32",
    ) -> None:
        self.backbone = backbone.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self.device, self.threads, self.pixel_range = device, threads, pixel_range
        self.is_mixed = precision == "bfloat16"
        self.batch_size = self._fits = batch_size or BATCH_SIZES[device]
        # Threads decode side by side, but take turns on a GPU.
        self._turn = threading.Lock() if device == "cuda" else nullcontext()

    def __call__(self, items: Sequence[Any], load: Load, advance: Advance) -> NDArray[np.float32]:
        size = (self.backbone.image_size, self.backbone.image_size)

        def batch_from(start: int) -> NDArray[np.float32]:
            own = items[start : start + self.batch_size]
            images = (decode(load(item), self.pixel_range) for item in own)
            pixels = torch.empty(
                len(own), *size, 3, dtype=torch.uint8, pin_memory=self.device == "cuda"
            )
            np.stack([resized(image.convert("RGB"), size) for image in images], out=pixels.numpy())
            with self._turn:
                features = self._forward(pixels.permute(0, 3, 1, 2))
            advance(len(features))
            return features

        with ThreadPoolExecutor(
            self.threads, initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            features = np.concatenate(
                list(pool.map(batch_from, range(0, len(items), self.batch_size)))
            )
        if not np.isfinite(features).all():
            raise DgflowError("the backbone gave features that are not finite. Check its weights.")
        return features

    @torch.inference_mode()
    def _forward(self, pixels: torch.Tensor) -> NDArray[np.float32]:
        while True:
            try:
                parts = (
                    part.to(self.device, non_blocking=True) for part in pixels.split(self._fits)
                )
                with torch.autocast(self.device, torch.bfloat16, enabled=self.is_mixed):
                    features = [self.backbone(part / 255) for part in parts]
                return torch.cat(features).float().cpu().numpy()
            except torch.OutOfMemoryError as error:
                if self._fits == 1:
                    raise DgflowError("the GPU is out of memory even for one image.") from error
            self._fits //= 2
            torch.cuda.empty_cache()
            print(f"Out of GPU memory; going on with batches of {self._fits}", file=sys.stderr)
