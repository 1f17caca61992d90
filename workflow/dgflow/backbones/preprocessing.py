"""The mean and s.d. by which a backbone's pixels are normalised."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.weights import config_folder, timm_config, torchvision_weights, weights_path

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

Statistics = tuple[Sequence[float], Sequence[float]]


def pixel_statistics(encoding: Encoding, path: Path, revision: str) -> Statistics:
    """The user's own, or else those that the weights at `path` were trained with."""
    if encoding.library == "transformers":
        file = config_folder(encoding, path, revision) / "preprocessor_config.json"
        given = json.loads(file.read_text(encoding="utf-8")) if file.is_file() else {}
        mean, std = given.get("image_mean", IMAGENET[0]), given.get("image_std", IMAGENET[1])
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
