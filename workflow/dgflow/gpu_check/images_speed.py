"""Time feature extraction and fine-tuning of a ResNet-50, in dgflow and in plain PyTorch."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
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
from dgflow.gpu_check.photo_files import extract_to_file, write_manifest, write_photos
from dgflow.gpu_check.samples import N_CLASSES, N_DOMAINS, Search, built_in, make_labels
from dgflow.gpu_check.timing import Timing, milliseconds_on
from dgflow.jobs.device import choose_kernels, precision_on
from dgflow.training.loop import train
from dgflow.training.network import Classifier

RESNET50_WIDTH = 2048
WARMUP_STEPS = 4
CACHE_BYTES = 4e9


@dataclass
class Photos(Dataset[tuple[Tensor, int]]):
    """A plain PyTorch dataset, which decodes and transforms a file each time that it is used.

    Parameters
    ----------
    files : sequence of bytes or Path
        The image files, or their contents. They are repeated as often as is needed for `count`.
    count : int
        The length of the dataset.
    size : int
        The width and height of the transformed images.
    augments : bool
        Whether to apply DomainBed's augmentation. Otherwise the images are only resized.
    """

    files: Sequence[bytes | Path]
    count: int
    size: int
    augments: bool = False

    def __post_init__(self) -> None:
        if self.augments:
            transforms = domainbed_steps(self.size)
        else:
            transforms = [v2.Resize([self.size, self.size])]
        to_tensor = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
        self._transform = v2.Compose(transforms + to_tensor)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        image = Image.open(io.BytesIO(self.read(row))).convert("RGB")
        return self._transform(image).as_subclass(Tensor), row % N_CLASSES

    def read(self, row: int) -> bytes:
        """Return the contents of an example's file."""
        file = self.files[row % len(self.files)]
        return file.read_bytes() if isinstance(file, Path) else file


def domainbed_steps(size: int) -> list[Any]:
    """Return the torchvision transforms that DomainBed augments training images with."""
    return [
        v2.RandomResizedCrop(size, scale=(0.7, 1.0)),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3, hue=0.3),
        v2.RandomGrayscale(),
    ]


def extraction(photos: Photos, device: torch.device, workers: int) -> Iterator[Timing]:
    """Yield the milliseconds to extract one image's features, in each precision that dgflow has.

    The photos are written to a temporary folder, from which plain PyTorch reads them. dgflow does
    all that its extraction job does, from a manifest to a file of features. It reads that folder,
    and then a manifest that holds the images themselves, as that of an archive does.
    """
    batch_size = BATCH_SIZES[device.type]
    network = _make_backbone(photos.size).to(device)

    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        paths = write_photos(map(photos.read, range(photos.count)), folder)
        stored_photos = replace(photos, files=paths)

        @torch.inference_mode()
        def extract_plainly(rows: range) -> None:
            for x, _ in _make_loader(stored_photos, rows, batch_size, device, workers):
                network(x.to(device, non_blocking=True)).cpu()

        _use_plain_kernels(device)
        warmup_rows = range(min(batch_size, photos.count))
        extract_plainly(warmup_rows)
        plain_time = milliseconds_on(device, partial(extract_plainly, range(photos.count)))

        manifests = {
            "a folder": write_manifest(paths, folder / "folder.parquet", embed=False),
            "an archive": write_manifest(paths, folder / "archive.parquet", embed=True),
        }
        _use_dgflow_kernels(device, deterministic=True)
        for precision in dict.fromkeys(["float32", precision_on(device, "auto")]):
            backbone = _make_backbone(photos.size)
            extractor = Extractor(backbone, device.type, workers, None, precision=precision)
            extractor(warmup_rows, photos.read, lambda count: None)
            for source, manifest in manifests.items():
                our_time = milliseconds_on(device, partial(extract_to_file, extractor, manifest))
                title = f"{precision}, from {source}"
                yield Timing(title, plain_time / photos.count, our_time / photos.count)


def fine_tuning(
    photos: Photos, device: torch.device, workers: int, batch_size: int, steps: int
) -> Iterator[Timing]:
    """Yield the milliseconds of one step of ERM, with deterministic kernels and without.

    dgflow is timed after it has decoded and cached every photo, as it is for most of a real run.
    The last timing compares it with a plain loop that has no images to load at all.

    Parameters
    ----------
    photos : Photos
        The training images.
    device : torch.device
        The device to train on.
    workers : int
        The number of cores. One runs the training loop, and the others load images.
    batch_size : int
        The number of images from each of the three domains in one step.
    steps : int
        The number of steps to time.
    """
    n_loaders = workers - 1
    images_per_step = N_DOMAINS * batch_size
    # Training could go on past the timed steps, so that loading ahead continues during all of them.
    total_steps = WARMUP_STEPS + 2 * steps

    _use_plain_kernels(device)
    rows = range(images_per_step * total_steps)
    loader = _make_loader(photos, rows, images_per_step, device, n_loaders)
    plain_time = _time_step(_train_plainly(loader, photos.size, device), steps, device)

    one_batch = _make_loader(photos, range(images_per_step), images_per_step, device, workers=0)
    x, y = next(iter(one_batch))
    ready_batches = repeat((x.to(device), y.to(device)))
    ready_time = _time_step(_train_plainly(ready_batches, photos.size, device), steps, device)

    precision = precision_on(device, "auto")
    images = _cache_images(photos, device, n_loaders)
    new_model = partial(_make_classifier, photos.size, device, precision)
    search = Search(built_in("erm"), images, new_model, overrides={"batch_size": batch_size})
    for deterministic in (True, False):
        _use_dgflow_kernels(device, deterministic)
        our_time = _time_step(train([search.trial(0)], range(total_steps)), steps, device)
        title = f"{precision}, deterministic: {str(deterministic).lower()}"
        yield Timing(title, plain_time, our_time)
    yield Timing("the same, against preloaded batches", ready_time, our_time)


def _time_step(training: Iterator[object], steps: int, device: torch.device) -> float:
    """Return the mean milliseconds of a step of a training loop, once it has warmed up."""

    def take_steps(count: int) -> None:
        for _ in range(count):
            next(training)

    take_steps(WARMUP_STEPS)
    return milliseconds_on(device, partial(take_steps, steps)) / steps


def _train_plainly(batches: Iterable[Any], size: int, device: torch.device) -> Iterator[None]:
    """Fine-tune with ERM in plain PyTorch, and yield after each step."""
    model = nn.Sequential(_make_backbone(size), nn.Linear(RESNET50_WIDTH, N_CLASSES))
    # Evaluation mode freezes the batch-norm statistics, as in DomainBed and dgflow.
    model.to(device).eval()
    optimiser = torch.optim.Adam(model.parameters(), lr=5e-5)
    for x, y in batches:
        x = x.to(device, non_blocking=True)
        y = y.to(device, non_blocking=True)
        optimiser.zero_grad()
        cross_entropy(model(x), y).backward()
        optimiser.step()
        yield


def _make_loader(
    photos: Photos, rows: range, batch_size: int, device: torch.device, workers: int
) -> Iterable[Any]:
    return DataLoader(
        photos, batch_size, sampler=rows, num_workers=workers, pin_memory=device.type == "cuda"
    )


def _cache_images(photos: Photos, device: torch.device, workers: int) -> Images:
    """Return dgflow's loader for the photos, with all of them decoded into its cache."""
    labels = make_labels(photos.count)
    images = Images(photos.read, labels, photos.size, device, workers, CACHE_BYTES)
    augmentation_seed = 0
    parts = np.array_split(np.arange(photos.count), N_DOMAINS)
    for _ in images.load((rows, augmentation_seed) for rows in parts):
        pass
    return images


def _use_plain_kernels(device: torch.device) -> None:
    """Let a GPU use its fastest kernels and TF32 convolutions, as a plain script would."""
    choose_kernels(device, deterministic=False)
    torch.backends.cudnn.allow_tf32 = True


def _use_dgflow_kernels(device: torch.device, deterministic: bool) -> None:
    """Set a GPU up as a dgflow job does."""
    torch.backends.cudnn.allow_tf32 = False
    choose_kernels(device, deterministic)


def _make_classifier(size: int, device: torch.device, precision: str) -> Classifier:
    body = _make_backbone(size).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    mixed_precision = precision == "bfloat16"
    return Classifier(body, RESNET50_WIDTH, N_CLASSES, mixed_precision).to(device)


def _make_backbone(size: int) -> Backbone:
    """Return an untrained ResNet-50 for images of this size."""
    # With batch norm frozen, an untrained network this deep would overflow without this option.
    network = resnet50(zero_init_residual=True)
    network.fc = nn.Identity()
    return Backbone(network, IMAGENET, size).eval()
