"""Extraction and fine-tuning with an untrained ResNet-50, beside plain PyTorch."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision.models import resnet50
from torchvision.transforms import v2

from dgflow.backbones.extractor import BATCH_SIZES, Extractor
from dgflow.backbones.loading import Images
from dgflow.backbones.networks import Backbone
from dgflow.backbones.preprocessing import IMAGENET
from dgflow.gpu_check.samples import CLASSES, DOMAINS, Search, built_in, labels_of
from dgflow.gpu_check.timing import Timing, seconds_of
from dgflow.jobs.device import choose_kernels, precision_on
from dgflow.training.loop import train
from dgflow.training.network import Classifier

WIDTH, SETTLING_STEPS = 2048, 4


@dataclass
class Photos(Dataset[tuple[Tensor, int]]):
    """As PyTorch's users load them. The files are used in turn until there are `count`."""

    files: Sequence[bytes]
    count: int
    size: int
    augments: bool = False

    def __post_init__(self) -> None:
        steps = domainbed_steps(self.size) if self.augments else [v2.Resize([self.size] * 2)]
        self._transform = v2.Compose([*steps, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        image = Image.open(io.BytesIO(self.read(row))).convert("RGB")
        return self._transform(image).as_subclass(Tensor), row % CLASSES

    def read(self, row: int) -> bytes:
        return self.files[row % len(self.files)]


def domainbed_steps(size: int) -> list[Any]:
    return [
        v2.RandomResizedCrop(size, scale=(0.7, 1.0)),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(0.3, 0.3, 0.3, 0.3),
        v2.RandomGrayscale(),
    ]


def extraction(photos: Photos, device: torch.device, workers: int) -> Iterator[Timing]:
    """Milliseconds an image."""
    batch_size, network = BATCH_SIZES[device.type], _backbone(photos.size).to(device)

    @torch.inference_mode()
    def plain(rows: range) -> None:
        for x, _ in _loader(photos, rows, batch_size, device, workers):
            network(x.to(device, non_blocking=True)).cpu()

    def milliseconds(work: Any) -> float:
        work(range(min(batch_size, photos.count)))
        return 1000 * seconds_of(partial(work, range(photos.count)), device) / photos.count

    _as_torch_has_it(device)
    theirs = milliseconds(plain)
    torch.backends.cudnn.allow_tf32 = False
    choose_kernels(device, deterministic=True)
    for precision in dict.fromkeys(["float32", precision_on(device, "auto")]):
        extractor = Extractor(_backbone(photos.size), device.type, workers, None, None, precision)
        ours = milliseconds(partial(extractor, load=photos.read, advance=lambda count: None))
        yield Timing(precision, theirs, ours)


def fine_tuning(
    photos: Photos, device: torch.device, workers: int, batch_size: int, steps: int
) -> Iterator[Timing]:
    """Milliseconds a step of ERM, once dgflow has decoded each photo."""

    def milliseconds(each_step: Iterator[object]) -> float:
        deque(islice(each_step, SETTLING_STEPS), maxlen=0)
        return 1000 * seconds_of(partial(deque, islice(each_step, steps), 0), device) / steps

    def new_model(is_mixed: bool) -> Classifier:
        body = _backbone(photos.size).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Classifier(body, WIDTH, CLASSES, is_mixed).to(device)

    rows, every = DOMAINS * batch_size, range(SETTLING_STEPS + 2 * steps)
    _as_torch_has_it(device)
    loader = _loader(photos, range(rows * len(every)), rows, device, workers - 1)
    loading = milliseconds(_plain_steps(loader, photos.size, device))
    ready = [each.to(device) for each in next(iter(_loader(photos, range(rows), rows, device, 0)))]
    bare = milliseconds(_plain_steps(repeat(ready), photos.size, device))

    torch.backends.cudnn.allow_tf32 = False
    images = Images(photos.read, labels_of(photos.count), photos.size, device, workers - 1, 4e9)
    deque(images.load((part, 0) for part in np.array_split(np.arange(photos.count), DOMAINS)), 0)
    precision = precision_on(device, "auto")
    model = partial(new_model, precision == "bfloat16")
    search = Search(built_in("erm"), images, model, {"batch_size": batch_size})
    for deterministic in (True, False):
        choose_kernels(device, deterministic)
        ours = milliseconds(train([search.trial(0)], every))
        yield Timing(f"{precision}, deterministic: {str(deterministic).lower()}", loading, ours)
    yield Timing("the same, against batches that are ready", bare, ours)


def _plain_steps(batches: Iterable[Any], size: int, device: torch.device) -> Iterator[None]:
    model = nn.Sequential(_backbone(size), nn.Linear(WIDTH, CLASSES)).to(device).eval()
    optimiser = torch.optim.Adam(model.parameters(), 5e-5)
    for batch in batches:
        x, y = (each.to(device, non_blocking=True) for each in batch)
        optimiser.zero_grad()
        cross_entropy(model(x), y).backward()
        optimiser.step()
        yield


def _loader(
    photos: Photos, rows: range, batch_size: int, device: torch.device, workers: int
) -> Iterable[Any]:
    pins = device.type == "cuda"
    return DataLoader(photos, batch_size, sampler=rows, num_workers=workers, pin_memory=pins)


def _as_torch_has_it(device: torch.device) -> None:
    choose_kernels(device, deterministic=False)
    torch.backends.cudnn.allow_tf32 = True


def _backbone(size: int) -> Backbone:
    # Without its batch statistics, an untrained network of this depth would overflow.
    network = resnet50(zero_init_residual=True)
    network.fc = nn.Identity()
    return Backbone(network, IMAGENET, size).eval()
