"""Decoding images of any common mode into upright 8-bit grey or RGB."""

import io
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from dgflow.core.limits import PIXELS_PER_IMAGE

# Our own limit has a clearer message.
Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", module=r"PIL\..*")

# Pillow only recognises these, or would start Ghostscript for them.
NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
HEIC = "Pillow cannot read HEIC: convert it to JPEG, as with `heif-convert`."
DICOM = "Pillow cannot read DICOM: convert it to PNG, as with `dcmj2pnm`."
REMEDIES = {".heic": HEIC, ".heif": HEIC, ".dcm": DICOM, ".dicom": DICOM}
GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}
# By EXIF orientation. `ImageOps.exif_transpose` also rewrites other tags, and fails on odd ones.
TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))
FIRST_SIDEWAYS_ORIENTATION = 5

PixelRange = Sequence[float] | None
"""The values of black and white in images of more than 8 bits."""


class UnreadableImage(Exception):
    """The message says why."""


class Outline(NamedTuple):
    """What an image's header says."""

    size: tuple[int, int]
    """When upright."""
    is_grey: bool
    is_deep: bool
    """Whether it has more than 8 bits a channel."""
    has_pages: bool


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].casefold() in _formats()


def decode(content: bytes | Image.Image, pixel_range: PixelRange = None) -> Image.Image:
    """A caller's own image is left as it is."""
    image = _open(content) if isinstance(content, bytes) else content
    try:
        is_scaled = _is_deep(image) and (pixel_range or image.mode in GREY_MODES)
        _require_whole_pixels(image, bool(is_scaled))
        if is_scaled:
            plain = Image.fromarray(eight_bit(_levels(image, content), pixel_range))
        else:
            image.load()
            plain = _on_white(image.copy() if image is content else image)
        turn = TURNS.get(_orientation(image))
        return plain if turn is None else plain.transpose(turn)
    except Exception as error:  # Pillow's parsers raise many kinds.
        raise UnreadableImage(str(error)) from error


def deep_levels(content: bytes | Image.Image) -> NDArray[Any]:
    """The values that an image of more than 8 bits stores."""
    image = _open(content) if isinstance(content, bytes) else content
    try:
        return _levels(image, content)
    except Exception as error:
        raise UnreadableImage(str(error)) from error


def range_of(levels: NDArray[Any], pixel_range: PixelRange) -> Sequence[float]:
    return pixel_range or (0, 1 if levels.dtype.kind == "f" else 65535)


def eight_bit(levels: NDArray[Any], pixel_range: PixelRange) -> NDArray[np.uint8]:
    black, white = map(float, range_of(levels, pixel_range))
    scaled = np.nan_to_num((levels - black) * (255 / (white - black)))
    return scaled.round().clip(0, 255).astype(np.uint8)


def salvage(content: bytes, pixel_range: PixelRange = None) -> bytes:
    """What is left of a truncated image, as a whole PNG. Not for use from several threads."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        image = decode(content, pixel_range)
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False
    encoded = io.BytesIO()
    image.save(encoded, "PNG", exif=b"")
    return encoded.getvalue()


def outline(content: bytes | Image.Image, upright: bool = False) -> Outline:
    """Without `upright` the size is as stored, since a PNG is decoded to find its EXIF tags."""
    image = _open(content) if isinstance(content, bytes) else content
    (width, height), is_deep, has_pages = image.size, _is_deep(image), False
    with suppress(Exception):
        # An MPO is a photo with a preview or a depth map.
        has_pages = image.format != "MPO" and getattr(image, "is_animated", False)
    # Pillow gives a TIFF's size as it is when turned.
    may_turn = upright and width != height and image.format != "TIFF"
    is_sideways = may_turn and _orientation(image) >= FIRST_SIDEWAYS_ORIENTATION
    size = (height, width) if is_sideways else (width, height)
    return Outline(size, image.mode in GREY_MODES, is_deep, has_pages)


@cache
def _formats() -> dict[str, str]:
    """By suffix."""
    known = Image.registered_extensions() | {".mpo": "JPEG"}
    return {s: name for s, name in known.items() if name in Image.OPEN and name not in NOT_DECODED}


@cache
def _formats_in_turn() -> list[str]:
    """The usual ones first, and last those that have no signature to be known by."""
    names = dict.fromkeys(["JPEG", "PNG", "PPM", *_formats().values()])
    return sorted(names, key=lambda name: Image.OPEN[name][1] is None)


def _open(content: bytes) -> Image.Image:
    if not content:
        raise UnreadableImage("the file is empty or cannot be opened")
    try:
        image = Image.open(io.BytesIO(content), formats=_formats_in_turn())
    except Exception as error:
        remedy = HEIC * content.startswith(b"ftyphe", 4) or DICOM * content.startswith(b"DICM", 128)
        raise UnreadableImage(remedy or "not an image in a known format") from error
    if image.width * image.height > PIXELS_PER_IMAGE:
        raise UnreadableImage(
            f"{image.width} × {image.height} pixels is over the limit of {PIXELS_PER_IMAGE:,}"
        )
    return image


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):
        if (found := image.getexif().get(ExifTags.Base.Orientation)) in TURNS:
            return int(found)
    return 1


def _on_white(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _is_deep(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", [])[:1]
    has_deep_colour = any(re.search(r"RGB[AX]?;16[BLN]", str(tile.args)) for tile in tiles)
    return has_deep_colour or image.mode.startswith("I") or image.mode == "F"


def _require_whole_pixels(image: Any, needs_low_bytes: bool) -> None:
    """Of 16-bit colour in planes Pillow gives only the high bytes, and if uncompressed, noise."""
    tags = getattr(image, "tag_v2", {})
    is_planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and image.mode.startswith("RGB")
    is_deep_planar = is_planar and max(tags.get(ExifTags.Base.BitsPerSample, [8])) > 8
    if is_deep_planar and (needs_low_bytes or image.info.get("compression") == "raw"):
        raise ValueError("its 16-bit channels lie in separate planes. Save them interleaved.")


def _levels(image: Image.Image, content: bytes | Image.Image) -> NDArray[Any]:
    if image.mode in GREY_MODES or image.mode.startswith("I"):
        return np.asarray(image)
    # Of 16-bit colour Pillow keeps the high byte, and so the low one if told the wrong byte order.
    levels = np.asarray(image)[..., :3].astype(np.uint16) << 8
    if isinstance(content, bytes):
        again: Any = _open(content)
        again.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in again.tile]
        levels |= np.asarray(again)[..., :3]
    return levels


def _other_byte_order(args: Any) -> Any:
    if isinstance(args, str):
        return args[:-1] + ("L" if args.endswith("B") else "B")
    return (_other_byte_order(args[0]), *args[1:])
