"""DomainBed's image augmentation, applied to a whole batch on its device.

DomainBed applies torchvision's RandomResizedCrop, RandomHorizontalFlip, ColorJitter and
RandomGrayscale to one image at a time. This module splits that work in two, which is much faster.
`AugmentationSampler` draws each image's random parameters, and `augment` applies them to a batch.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from dgflow.core.transfer import to_device

# These are the settings of DomainBed's transforms.
MIN_CROP_AREA = 0.7
MAX_ASPECT_RATIO = 4 / 3
CROP_ATTEMPTS = 10
FLIP_PROBABILITY = 0.5
JITTER = 0.3
GREY_PROBABILITY = 0.1

# The four colour adjustments are numbered as in ColorJitter.
BRIGHTNESS = 0
CONTRAST = 1
SATURATION = 2
HUE = 3

# Grey is this weighted sum of red, green and blue.
RED_LUMA = 0.299
GREEN_LUMA = 0.587
BLUE_LUMA = 0.114

# Each image has its own order of adjustments, yet a batch must go through the same steps. So every
# image takes seven blends (see `Blend`): three before the hue shift, three after it, and a last one
# that may turn it grey. The steps that an image does not need leave it unchanged.
N_BLENDS = 7
N_BLENDS_BEFORE_HUE = 3


class Box(NamedTuple):
    """A rectangle in an image, measured in pixels."""

    left: float
    top: float
    width: float
    height: float


class Augmentation(NamedTuple):
    """The random parameters of one image's augmentation.

    Attributes
    ----------
    crop : Box
        The part of the image that is kept.
    is_flipped : bool
        Whether the crop is mirrored from left to right.
    order : list of int
        The four colour adjustments, in the order in which they are applied.
    amounts : list of float
        The factors for brightness, contrast and saturation, and then the shift of the hue as a
        fraction of the colour circle.
    is_grey : bool
        Whether the image is finally converted to grey.
    """

    crop: Box
    is_flipped: bool
    order: list[int]
    amounts: list[float]
    is_grey: bool


class Blend(NamedTuple):
    """The weights in a sum of an image, its grey version and its mean grey level.

    Every colour adjustment except the hue shift is such a sum.
    """

    image: float
    grey: float = 0
    mean_grey: float = 0


UNCHANGED = Blend(image=1)
TO_GREY = Blend(image=0, grey=1)


class AugmentationSampler:
    """A source of the parameters that torchvision would draw after `torch.manual_seed(seed)`.

    A trial therefore sees the same augmentations as it would with torchvision's transforms, but
    drawing them is far faster. This works because NumPy's legacy generator and torch's CPU
    generator are the same Mersenne Twister. The order of the draws below must match torchvision's.
    """

    def __init__(self, seed: int) -> None:
        self._integers = _generate_32_bit_integers(seed)

    def sample(self, width: int, height: int) -> Augmentation:
        """Draw the augmentation of the next image, which has this size."""
        crop = self._sample_crop(width, height)
        is_flipped = self._uniform(0, 1) < FLIP_PROBABILITY
        order = self._shuffle([BRIGHTNESS, CONTRAST, SATURATION, HUE])
        brightness = self._uniform(1 - JITTER, 1 + JITTER)
        contrast = self._uniform(1 - JITTER, 1 + JITTER)
        saturation = self._uniform(1 - JITTER, 1 + JITTER)
        hue_shift = self._uniform(-JITTER, JITTER)
        is_grey = self._uniform(0, 1) < GREY_PROBABILITY
        return Augmentation(
            crop=crop,
            is_flipped=is_flipped,
            order=order,
            amounts=[brightness, contrast, saturation, hue_shift],
            is_grey=is_grey,
        )

    def _sample_crop(self, width: int, height: int) -> Box:
        """Draw a crop of random area and aspect ratio, or the centre crop if none fits."""
        for _ in range(CROP_ATTEMPTS):
            area = width * height * self._uniform(MIN_CROP_AREA, 1)
            aspect_ratio = MAX_ASPECT_RATIO ** self._uniform(-1, 1)
            crop_width = round(math.sqrt(area * aspect_ratio))
            crop_height = round(math.sqrt(area / aspect_ratio))
            if 0 < crop_width <= width and 0 < crop_height <= height:
                top = self._integer_below(height - crop_height + 1)
                left = self._integer_below(width - crop_width + 1)
                return Box(left, top, crop_width, crop_height)
        return _centre_crop(width, height)

    def _shuffle(self, values: list[int]) -> list[int]:
        """Shuffle a list in place as `torch.randperm` would, and return it."""
        for i in range(len(values) - 1):
            j = i + self._integer_below(len(values) - i)
            values[i], values[j] = values[j], values[i]
        return values

    def _uniform(self, low: float, high: float) -> float:
        """Draw a float as torch does, from 24 random bits."""
        bits = next(self._integers) % 2**24
        return low + (high - low) * bits / 2**24

    def _integer_below(self, limit: int) -> int:
        """Draw an integer from 0 to `limit` - 1 as torch does."""
        return next(self._integers) % limit


def _generate_32_bit_integers(seed: int) -> Iterator[int]:
    """Yield the raw output of a Mersenne Twister without end."""
    twister = np.random.RandomState(seed % 2**32)
    while True:
        yield from twister.randint(2**32, size=1024, dtype=np.uint32).tolist()


def croppable_region(width: int, height: int) -> Box:
    """Return the part of an image in which all of its crops fall.

    That is the whole image, unless it is so elongated that no random crop fits. Such an image
    always gets the centre crop.
    """
    short_side = min(width, height)
    long_side = max(width, height)
    narrowest_crop_squared = MIN_CROP_AREA * long_side * short_side / MAX_ASPECT_RATIO
    # A crop's sides are rounded, so one that is half a pixel too wide would still fit.
    if narrowest_crop_squared > (short_side + 0.5) ** 2:
        return _centre_crop(width, height)
    return Box(0, 0, width, height)


def _centre_crop(width: int, height: int) -> Box:
    """Return the largest central crop whose aspect ratio is allowed."""
    crop_width = min(width, round(height * MAX_ASPECT_RATIO))
    crop_height = min(height, round(width * MAX_ASPECT_RATIO))
    left = (width - crop_width) // 2
    top = (height - crop_height) // 2
    return Box(left, top, crop_width, crop_height)


def augment(pixels: Tensor, augmentations: Sequence[Augmentation], size: int) -> Tensor:
    """Apply each image's own augmentation to a batch.

    Parameters
    ----------
    pixels : Tensor of shape (n_images, height, width, 3)
        The images as bytes, on any device.
    augmentations : sequence of Augmentation
        The parameters for each image.
    size : int
        The width and height to which the crops are resized.

    Returns
    -------
    Tensor of shape (n_images, 3, size, size)
        The augmented images, with values from 0 to 1, on the same device.
    """
    images = _crop_and_flip(pixels, augmentations, size)
    return _adjust_colours(images, augmentations)


def _crop_and_flip(pixels: Tensor, augmentations: Sequence[Augmentation], size: int) -> Tensor:
    """Crop, resize and flip the images in one bilinear sampling, and scale them to 0 to 1."""
    _, height, width, _ = pixels.shape
    crops = np.array([augmentation.crop for augmentation in augmentations])
    lefts, tops, crop_widths, crop_heights = crops.T
    x = _sampling_positions(lefts, crop_widths, width, size)
    y = _sampling_positions(tops, crop_heights, height, size)
    flipped = [augmentation.is_flipped for augmentation in augmentations]
    x[flipped] = x[flipped, ::-1]

    # Only the positions along each axis are copied to the device, and the grid is built there.
    columns, rows = _to_tensor([x, y], pixels.device)
    grid_x, grid_y = torch.broadcast_tensors(columns[:, None, :], rows[:, :, None])
    grid = torch.stack([grid_x, grid_y], dim=3)
    images = grid_sample(pixels.permute(0, 3, 1, 2).float(), grid, align_corners=False)
    return images.div_(255)


def _sampling_positions(
    crop_starts: NDArray[np.float64], crop_lengths: NDArray[np.float64], length: int, size: int
) -> NDArray[np.float64]:
    """Return where each crop is sampled along one axis, as an array of shape (n_images, size).

    The axis is `length` pixels long, and the positions run from -1 to 1, as `grid_sample` wants.
    """
    starts = crop_starts[:, None]
    lengths = crop_lengths[:, None]
    offsets = lengths * (np.arange(size) + 0.5) / size
    # Staying half a pixel inside the crop keeps the pixels around it out of the interpolation.
    offsets = np.clip(offsets, 0.5, lengths - 0.5)
    return 2 * (starts + offsets) / length - 1


def _adjust_colours(images: Tensor, augmentations: Sequence[Augmentation]) -> Tensor:
    """Apply the colour adjustments and the conversion to grey, overwriting `images`."""
    # The shape is (n_images, N_BLENDS, 3). The copy on the CPU decides which steps can be skipped,
    # because reading the copy on a GPU would wait for all its queued work.
    blends = np.array([_plan_blends(augmentation) for augmentation in augmentations])
    weights = _to_tensor(blends, images.device)[..., None, None, None]

    for step, step_weights in enumerate(weights.unbind(1)):
        if step == N_BLENDS_BEFORE_HUE:
            shifts = [6 * augmentation.amounts[HUE] for augmentation in augmentations]
            images = _shift_hue(images, _to_tensor(shifts, images.device))

        image_weight, grey_weight, mean_weight = step_weights.unbind(1)
        needs_grey = blends[:, step, 1:].any()
        changes_any_image = (blends[:, step] != UNCHANGED).any()
        if needs_grey:
            grey = _to_grey(images)
            mean_grey = grey.mean(dim=(2, 3), keepdim=True)
            grey_terms = grey.mul_(grey_weight).add_(mean_grey * mean_weight)
            images.mul_(image_weight).add_(grey_terms).clamp_(0, 1)
        elif changes_any_image:
            images.mul_(image_weight).clamp_(0, 1)
    return images


def _plan_blends(augmentation: Augmentation) -> list[Blend]:
    """Return an image's `N_BLENDS` blends, placed so that its hue shift falls at the fixed step."""
    blends = [UNCHANGED] * N_BLENDS
    step = N_BLENDS_BEFORE_HUE - augmentation.order.index(HUE)
    for adjustment in augmentation.order:
        if adjustment == HUE:
            continue
        # The image is mixed with black for brightness, with its mean grey level for contrast, and
        # with its grey version for saturation.
        other_weight = 1 - augmentation.amounts[adjustment]
        blends[step] = Blend(
            image=1 - other_weight,
            grey=other_weight if adjustment == SATURATION else 0,
            mean_grey=other_weight if adjustment == CONTRAST else 0,
        )
        step += 1
    if augmentation.is_grey:
        blends[-1] = TO_GREY
    return blends


def _to_grey(images: Tensor) -> Tensor:
    """Return the grey versions of the images, with the shape (n_images, 1, size, size)."""
    red, green, blue = images.split(1, dim=1)
    grey = red * RED_LUMA
    grey.add_(green, alpha=GREEN_LUMA)
    grey.add_(blue, alpha=BLUE_LUMA)
    return grey


def _shift_hue(images: Tensor, shifts: Tensor) -> Tensor:
    """Return the images with their hues shifted, keeping each pixel's saturation and value.

    Hues and `shifts` are measured in sides of the colour hexagon, on which red is at 0, green at 2
    and blue at -2. The arithmetic is done in place where it can be, for speed.
    """
    red, green, blue = images.split(1, dim=1)
    highest = red.maximum(green).maximum(blue)
    lowest = red.minimum(green).minimum(blue)
    chroma = highest - lowest

    # Along each side of the hexagon, exactly one channel changes, by `chroma`. The distance from
    # red is therefore ((highest - red) + (green - lowest) + (blue - lowest)) / chroma.
    distance_from_red = (green + blue).sub_(red).add_(chroma).sub_(lowest)
    distance_from_red.div_(chroma.clamp_min(1e-6))
    hue = distance_from_red.copysign_(green - blue)
    hue.add_(shifts.view(-1, 1, 1, 1))

    # A channel is at its highest within one side of its own colour, at its lowest within one side
    # of the opposite colour, and linear in between. Opposite colours are three sides apart.
    distance_from_channel = torch.cat([hue, hue - 2, hue + 2], dim=1).abs_()
    distance_from_opposite = distance_from_channel.sub_(3).abs_()
    strength = distance_from_opposite.sub_(1).clamp_(0, 1)
    return strength.mul_(chroma).add_(lowest)


def _to_tensor(values: ArrayLike, device: torch.device) -> Tensor:
    """Return numbers as a float32 tensor on the device."""
    return to_device(device, torch.from_numpy(np.asarray(values, np.float32)))
