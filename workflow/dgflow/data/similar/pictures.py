"""Find pictures that were saved in another format, recompressed or resized.

A tiny grey sketch of each picture finds the candidates. Those are then compared patch by patch, so
that a small object on a shared background still tells two pictures apart.
"""

import io
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import uniform_filter

from dgflow.data.images import PixelRange, UnreadableImage, decode, read_image_header
from dgflow.data.similar.neighbours import find_neighbours
from dgflow.data.splits import Indices

SKETCH_SIDE = 12
MAX_SKETCH_DISTANCE = 20 * SKETCH_SIDE
"""The sketches of copies differ by at most 20 grey levels, as a root mean square."""

OPENED_SIZE = (512, 512)
COMPARED_SIDE = 128
PATCH_SIDE = 7
FLAT_CONTRAST = 25
"""This is added to a patch's contrast, because compression disturbs even a flat patch."""
MAX_MISMATCH = 0.26
MAX_CROWDED_MISMATCH = 0.025
"""This limits the product of a pair's mismatch and its relative distance.

So where many pictures are alike, as handwritten ones are, a copy must match more closely.
"""
MIN_CONTRAST = 20
"""A picture with a smaller range of grey levels is blank, and would match others by chance."""

GRAIN_SIDE = 3
NEGLIGIBLE_GRAIN = 0.25
MAX_UNRELATED_GRAIN = 0.3

COLOUR_SIDE = 4
MAX_COLOUR_DIFFERENCE = 8

JPEG_SIGNATURE = b"\xff\xd8\xff"
RESIZING_FILTERS = (Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.NEAREST)

Pixels = NDArray[np.float32]
PictureReader = Callable[[int], Image.Image]


def open_picture(content: bytes, pixel_range: PixelRange) -> Image.Image:
    """Decode a picture and shrink it to at most `OPENED_SIZE`, or raise `UnreadableImage`."""
    if not content.startswith(JPEG_SIGNATURE):
        picture = decode(content, pixel_range)
        picture.thumbnail(OPENED_SIZE, Image.Resampling.LANCZOS)
        return picture

    read_image_header(content)  # This refuses a file that is too large.
    try:
        # A JPEG that is shrunk as it is decoded takes a fraction of the time.
        picture = Image.open(io.BytesIO(content), formats=["JPEG"])
        picture.thumbnail(OPENED_SIZE, Image.Resampling.LANCZOS, reducing_gap=1)
    except Exception as error:  # Pillow's parsers raise many kinds of exception.
        raise UnreadableImage(str(error)) from error
    return decode(picture)


def sketch(picture: Image.Image) -> NDArray[np.float16]:
    """Return a picture's grey levels on a small grid, as a vector."""
    return _shrink(picture, (SKETCH_SIDE, SKETCH_SIDE)).astype(np.float16).ravel()


def find_copied_pictures(
    sketches: NDArray[np.float16], repeats: Indices, load: Callable[[Indices], PictureReader]
) -> list[Indices]:
    """Return the sets of pictures that are copies of each other.

    Parameters
    ----------
    sketches : ndarray of shape (n_pictures, SKETCH_SIDE ** 2)
        The sketch of each different file.
    repeats : ndarray of shape (n_pictures,)
        How often each file occurs in the dataset.
    load : callable
        Takes the numbers of the pictures that must be compared, and returns a reader of them.

    Returns
    -------
    list of ndarray
        The numbers of each set's pictures. A file that has only exact copies is a set by itself.
    """
    pairs, relative_distances = find_neighbours(sketches).close_pairs(MAX_SKETCH_DISTANCE)
    candidates = np.unique(pairs)
    sets = DisjointSet(np.union1d(candidates, np.flatnonzero(repeats > 1)).tolist())
    if len(candidates):
        read = load(candidates)
        for (first, second), distance in zip(pairs.tolist(), relative_distances, strict=True):
            if sets.connected(first, second):
                continue
            if _are_copies(read(first), read(second), distance):
                sets.merge(first, second)
    all_members = [np.array(sorted(members)) for members in sets.subsets()]
    return [members for members in all_members if repeats[members].sum() > 1]


def _are_copies(first: Image.Image, second: Image.Image, relative_distance: float) -> bool:
    """Return whether two pictures differ only as saving and resizing would make them."""
    if np.abs(_colours(first) - _colours(second)).max() > MAX_COLOUR_DIFFERENCE:
        return False
    first = first.convert("L")
    second = second.convert("L")
    if any(np.ptp(np.asarray(picture)) < MIN_CONTRAST for picture in (first, second)):
        return False

    # Halving the size removes most of the noise that compression adds.
    width, height = np.minimum(first.size, second.size) // 2
    size = (width.clip(PATCH_SIDE, COMPARED_SIDE), height.clip(PATCH_SIDE, COMPARED_SIDE))
    for one, other in _resized_versions(first, second):
        pixels = _shrink(one, size), _shrink(other, size)
        mismatch = _mismatch(*pixels)
        is_close = mismatch <= MAX_MISMATCH and mismatch * relative_distance <= MAX_CROWDED_MISMATCH
        if is_close and _unrelated_grain(*pixels) <= MAX_UNRELATED_GRAIN:
            return True
    return False


def _resized_versions(
    first: Image.Image, second: Image.Image
) -> Iterator[tuple[Image.Image, Image.Image]]:
    """Yield the pair as it is, and then with each way in which one could have become the other."""
    yield first, second
    if first.size != second.size:
        for resampling in RESIZING_FILTERS:
            yield first.resize(second.size, resampling), second
            yield first, second.resize(first.size, resampling)


def _mismatch(first: Pixels, second: Pixels) -> float:
    """Return the difference in the patch that differs most, as a share of that patch's contrast."""
    mean = (first + second) / 2
    variance = uniform_filter(mean**2, PATCH_SIDE) - uniform_filter(mean, PATCH_SIDE) ** 2
    squared_difference = uniform_filter((first - second) ** 2, PATCH_SIDE)
    contrast = np.sqrt(variance.clip(0)) + FLAT_CONTRAST
    return float((np.sqrt(squared_difference.clip(0)) / contrast).max())


def _unrelated_grain(first: Pixels, second: Pixels) -> float:
    """Return the share of the smoother picture's fine grain that the other lacks, in a usual patch.

    Compression only removes grain, whereas two shots of one scene each have their own.
    """
    first_grain = first - uniform_filter(first, GRAIN_SIDE)
    second_grain = second - uniform_filter(second, GRAIN_SIDE)
    weaker = np.minimum(
        uniform_filter(first_grain**2, PATCH_SIDE), uniform_filter(second_grain**2, PATCH_SIDE)
    )
    shared = uniform_filter(first_grain * second_grain, PATCH_SIDE)
    return float(np.median((weaker - shared) / (weaker + NEGLIGIBLE_GRAIN)))


def _shrink(picture: Image.Image, size: tuple[int, int]) -> Pixels:
    """Return a picture's grey levels at another size, without rounding them."""
    return np.asarray(picture.convert("L").convert("F").resize(size, Image.Resampling.LANCZOS))


def _colours(picture: Image.Image) -> Pixels:
    """Return the colour of each region of a picture, apart from its brightness."""
    regions = picture.resize((COLOUR_SIDE, COLOUR_SIDE), Image.Resampling.BILINEAR)
    return np.asarray(regions.convert("RGB").convert("YCbCr"), np.float32)[..., 1:]
