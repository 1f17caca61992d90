"""The mean and s.d. by which a backbone's pixels are normalised."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.hub import PROCESSOR_NAMES, hub_file
from dgflow.backbones.weights import config_folder, timm_config, torchvision_weights, weights_path
from dgflow.core.errors import DgflowError

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

Statistics = tuple[Sequence[float], Sequence[float]]


def pixel_statistics(encoding: Encoding, path: Path, revision: str) -> Statistics:
    """The user's own, or else those that the weights at `path` were trained with."""
    if encoding.mean and encoding.std:
        return encoding.mean, encoding.std
    if encoding.library == "transformers":
        mean, std = _of_processor(encoding, config_folder(encoding, path, revision), revision)
    else:
        is_timm = encoding.library == "timm"
        own = timm_config(encoding.model) if is_timm else torchvision_weights(encoding).transforms()
        mean, std = own.mean, own.std
    return encoding.mean or mean, encoding.std or std


def with_statistics(encoding: Encoding, weights: Weights | None, local: Path | None) -> Encoding:
    """With the `mean` and `std` that are really used. Raw pixels are only divided by 255."""
    if weights is None:
        channels = encoding.shape[2] if encoding.shape else 0
        return replace(encoding, mean=(0.0,) * channels or None, std=(1.0,) * channels or None)
    # The other libraries know them without any file.
    path = weights_path(encoding, weights, local) if encoding.library == "transformers" else Path()
    mean, std = pixel_statistics(encoding, path, weights.revision)
    return replace(encoding, mean=tuple(mean), std=tuple(std))


def _of_processor(encoding: Encoding, folder: Path, revision: str) -> Statistics:
    """Its rescaling and normalising as one step, for pixels from 0 to 1."""
    from transformers import AutoImageProcessor

    if not (encoding.local or (folder / PROCESSOR_NAMES[0]).exists()):
        hub_file(encoding.model, PROCESSOR_NAMES[1], revision, optional=True)
    if not any((folder / name).exists() for name in PROCESSOR_NAMES):
        return IMAGENET
    try:
        own = AutoImageProcessor.from_pretrained(folder)
    except (OSError, ValueError, ImportError) as error:
        raise DgflowError(
            f"the image processor in {folder} cannot be loaded ({str(error)[:200]}). "
            "Give the backbone its `mean` and `std`."
        ) from error
    steps = (own.image_mean, own.image_std) if getattr(own, "do_normalize", False) else (0, 1)
    white = 255 * own.rescale_factor if getattr(own, "do_rescale", False) else 255
    mean, std = ((np.broadcast_to(each, 3) / white).tolist() for each in steps)
    return mean, std
