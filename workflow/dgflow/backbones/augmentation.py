"""Loads images for fine-tuning: augmented as in DomainBed for training, and plain for scoring."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from dgflow.backbones.encoder import resized
from dgflow.data.images import PixelRange, decode


class Images(Dataset[Tensor]):
    """Indexed by a whole request, so that its seed alone decides the augmentation."""

    rows_per_evaluation = 32

    def __init__(
        self,
        read: Callable[[int], bytes],
        labels: Tensor,
        size: int,
        device: torch.device,
        workers: int,
        pixel_range: PixelRange = None,
    ) -> None:
        self.read, self.labels, self.size = read, labels, size
        self.device, self.workers, self.pixel_range = device, workers, pixel_range
        self.augment = v2.Compose(
            [
                v2.RandomResizedCrop(size, scale=(0.7, 1.0)),
                v2.RandomHorizontalFlip(),
                v2.ColorJitter(0.3, 0.3, 0.3, 0.3),
                v2.RandomGrayscale(),
            ]
        )

    def __getitem__(self, request: Any) -> Tensor:
        rows, seed = request
        images = [decode(self.read(row), self.pixel_range).convert("RGB") for row in rows]
        if seed is not None:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                images = [self.augment(image) for image in images]
        return torch.from_numpy(
            np.stack([resized(image, (self.size, self.size)) for image in images])
        )

    def load(self, requests: Iterable[tuple[NDArray[np.intp], int | None]]) -> Iterator[Tensor]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=requests,
            num_workers=self.workers,
            multiprocessing_context="fork" if self.workers else None,
            # Its own generator, or it would draw from the one that users' algorithms see.
            generator=torch.Generator(),
        )
        for pixels in loader:
            yield pixels.to(self.device).permute(0, 3, 1, 2) / 255
