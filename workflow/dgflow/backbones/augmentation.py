"""Augments a batch of images on their device, each by its own draws."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from dgflow.backbones.augmentation_draws import CONTRAST, HUE, SATURATION, Augmentation
from dgflow.core.transfer import sent_to

LUMA = (0.299, 0.587, 0.114)
# Three blends may come before the hue or after it, and greying is a last one.
HUE_PLACE, BLENDS = 3, 7
NO_BLEND = (1, 0, 0)


def augmented(pixels: Tensor, drawn: Sequence[Augmentation], size: int) -> Tensor:
    """From bytes shaped (images, height, width, 3) to (images, 3, size, size), from 0 to 1."""

    def sent(values: object) -> Tensor:
        return sent_to(pixels.device, torch.from_numpy(np.asarray(values, np.float32)))

    across, down = sent(_places(drawn, pixels.shape[2], pixels.shape[1], size))
    grid = torch.stack(torch.broadcast_tensors(across[:, None], down[:, :, None]), dim=3)
    images = grid_sample(pixels.permute(0, 3, 1, 2).float(), grid, align_corners=False).div_(255)
    blends = np.array(list(map(_blends, drawn)))
    for place, weights in enumerate(sent(blends)[..., None, None, None].unbind(1)):
        if place == HUE_PLACE:
            images = _turned(images, sent([6 * each.amounts[HUE] for each in drawn]))
        own, of_grey, of_mean = weights.unbind(1)
        if blends[:, place, 1:].any():
            grey = _grey(images)
            mean = grey.mean(dim=(2, 3), keepdim=True)
            images.mul_(own).add_(grey.mul_(of_grey).add_(mean * of_mean)).clamp_(0, 1)
        elif (blends[:, place] != NO_BLEND).any():
            images.mul_(own).clamp_(0, 1)
    return images


def _places(
    drawn: Sequence[Augmentation], width: int, height: int, size: int
) -> NDArray[np.float64]:
    """Where each column and each row of the crops is sampled, from −1 to 1."""
    starts, lengths = np.array([each.crop for each in drawn]).T.reshape(2, 2, -1, 1)
    places = starts + np.clip(lengths * (np.arange(size) + 0.5) / size, 0.5, lengths - 0.5)
    flipped = [each.is_flipped for each in drawn]
    places[0, flipped] = places[0, flipped, ::-1]
    return 2 * places / np.reshape([width, height], (2, 1, 1)) - 1


def _blends(drawn: Augmentation) -> list[tuple[float, float, float]]:
    """Each change but the hue's is a weighted sum of the image, its grey, and its mean grey."""
    blends: list[tuple[float, float, float]] = [NO_BLEND] * BLENDS
    first = HUE_PLACE - drawn.order.index(HUE)
    for place, change in enumerate((each for each in drawn.order if each != HUE), first):
        rest = 1 - drawn.amounts[change]
        blends[place] = 1 - rest, rest * (change == SATURATION), rest * (change == CONTRAST)
    return [*blends[:-1], (0, 1, 0)] if drawn.is_grey else blends


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def _turned(images: Tensor, sixths: Tensor) -> Tensor:
    """Shifts the hue round the hexagon of colours, on which red is at 0, green 2 and blue −2."""
    red, green, blue = images.split(1, dim=1)
    most, least = red.maximum(green).maximum(blue), red.minimum(green).minimum(blue)
    chroma = most - least
    # From red, one channel rises or falls along each side, so their changes add up to the way.
    way = (green + blue).sub_(red).add_(chroma).sub_(least).div_(chroma.clamp_min(1e-6))
    hue = way.copysign_(green - blue).add_(sixths.view(-1, 1, 1, 1))
    # A channel is full within one side of its own colour, and empty within one of the opposite.
    from_opposite = torch.cat([hue, hue - 2, hue + 2], dim=1).abs_().sub_(3).abs_()
    return from_opposite.sub_(1).clamp_(0, 1).mul_(chroma).add_(least)
