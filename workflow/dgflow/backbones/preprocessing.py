"""The size of a backbone's input, and the mean and standard deviation that normalise it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgflow.backbones.configs import config_folder, has_processor, trained_size
from dgflow.backbones.description import OWN_SIZE, Encoding, Weights
from dgflow.backbones.hub import MAX_ERROR_CHARACTERS
from dgflow.backbones.registries import timm_config, torchvision_weights
from dgflow.backbones.weights import weights_path
from dgflow.core.errors import DgflowError

Statistics = tuple[Sequence[float], Sequence[float]]
"""This is the mean and then the standard deviation of each channel, for pixels from 0 to 1."""

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
IMAGENET = (IMAGENET_MEAN, IMAGENET_STD)


def with_size(encoding: Encoding, local: Path | None, revision: str) -> Encoding:
    """Return the encoding with the size that its weights were trained at in place of `OWN_SIZE`.

    The user's `local` weights and the `revision` are used only for a transformers model.
    """
    if encoding.image_size != OWN_SIZE:
        return encoding
    if encoding.library == "transformers":
        size = trained_size(config_folder(encoding, local, revision))
    elif encoding.library == "timm":
        size = timm_config(encoding.model).input_size[-1]
    else:
        size = torchvision_weights(encoding).transforms().crop_size[0]
    return replace(encoding, image_size=size)


def pixel_statistics(encoding: Encoding, local: Path | None, revision: str) -> Statistics:
    """Return the user's mean and standard deviation, or those that the weights were trained with.

    The user's `local` weights and the `revision` are used only for a transformers model.
    """
    if encoding.mean and encoding.std:
        return encoding.mean, encoding.std

    if encoding.library == "transformers":
        mean, std = _read_processor_statistics(config_folder(encoding, local, revision))
    elif encoding.library == "timm":
        config = timm_config(encoding.model)
        mean, std = config.mean, config.std
    else:
        transforms = torchvision_weights(encoding).transforms()
        mean, std = transforms.mean, transforms.std
    return encoding.mean or mean, encoding.std or std


def with_statistics(encoding: Encoding, weights: Weights | None, local: Path | None) -> Encoding:
    """Return a copy of the encoding whose `image_size`, `mean` and `std` are those really used.

    Parameters
    ----------
    encoding : Encoding
        The backbone's settings.
    weights : Weights or None
        The record of its weights, or None if it has no network.
    local : Path or None
        The user's own file or folder of weights, if any.
    """
    if weights is None:
        if not encoding.shape:
            # The examples are feature vectors already, so there are no pixels.
            return replace(encoding, mean=None, std=None)
        # Raw pixels are only divided by 255.
        _, _, channels = encoding.shape
        return replace(encoding, mean=(0.0,) * channels, std=(1.0,) * channels)

    if encoding.library == "transformers":
        # Its config files come with its weights, so this checks that those have not changed.
        weights_path(encoding, weights, local)
    encoding = with_size(encoding, local, weights.revision)
    mean, std = pixel_statistics(encoding, local, weights.revision)
    return replace(encoding, mean=tuple(mean), std=tuple(std))


def _read_processor_statistics(folder: Path) -> Statistics:
    """Return the statistics of the image processor in `folder`, or ImageNet's if it has none.

    A processor rescales pixels from 0 to 255 and then normalises them, and either step may be
    switched off. The returned statistics have the effect of both steps on pixels from 0 to 1.
    """
    from transformers import AutoImageProcessor

    if not has_processor(folder):
        return IMAGENET

    try:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error)[:MAX_ERROR_CHARACTERS]
        raise DgflowError(
            f"the image processor in {folder} cannot be loaded ({cause}). "
            "Give the backbone its `mean` and `std`."
        ) from error

    mean, std = 0, 1
    if getattr(processor, "do_normalize", False):
        mean, std = processor.image_mean, processor.image_std
    white = 255
    if getattr(processor, "do_rescale", False):
        white = 255 * processor.rescale_factor

    # A processor may give one number for all three channels.
    channel_means = np.broadcast_to(mean, 3) / white
    channel_stds = np.broadcast_to(std, 3) / white
    return channel_means.tolist(), channel_stds.tolist()
