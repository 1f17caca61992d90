"""Decoding of images in any common format and mode into upright 8-bit grey or RGB.

An image with more than 8 bits per channel is called *high-depth*, and the values that it stores are
its *levels*. A pixel range says which levels become black and white.
"""

import io
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageSequence

from dgflow.core.limits import PIXELS_PER_IMAGE

# `_open` enforces a limit of its own, with a clearer message than Pillow's.
Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", module=r"PIL\..*")

# Pillow recognises these formats, but either cannot decode them or would start Ghostscript.
EXCLUDED_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}

HEIC_ADVICE = "Pillow cannot read HEIC: convert it to JPEG, as with `heif-convert`."
DICOM_ADVICE = "Pillow cannot read DICOM: convert it to PNG, as with `dcmj2pnm`."
REMEDIES = {
    ".heic": HEIC_ADVICE,
    ".heif": HEIC_ADVICE,
    ".dcm": DICOM_ADVICE,
    ".dicom": DICOM_ADVICE,
}
"""This gives advice for the suffixes of image formats that cannot be read."""

GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}

# These operations turn an image upright, given its EXIF orientation. `ImageOps.exif_transpose`
# would do the same, but it also rewrites the other tags, and fails if they are malformed.
TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
UPRIGHT_ORIENTATION = 1
SIDEWAYS_ORIENTATIONS = {5, 6, 7, 8}

# A TIFF has this PlanarConfiguration if it stores its channels one after another.
SEPARATE_PLANES = 2
# These bits of a TIFF page's NewSubfileType mark a smaller version and a transparency mask.
PREVIEW_OR_TRANSPARENCY = 0b101
# A level of a pyramid has about half the size or less, and its shape to within this many pixels.
MAX_SCALE_OF_PREVIEW = 0.6
PYRAMID_TOLERANCE = 2

ANIMATION_FORMATS = {"AVIF", "FLI", "GIF", "PNG", "WEBP"}
# The first picture in these is the whole one. A camera's MPO adds a preview, a depth map or a
# second view, and Photoshop adds the layers that the picture was made from.
FORMATS_WITH_WHOLE_FIRST_PICTURE = {"MPO", "PSD"}

PixelRange = Sequence[float] | None
"""This gives the levels of black and white in high-depth images. None means the default."""


class UnreadableImage(Exception):
    """An image cannot be decoded, for the reason that the message gives."""


class ImageHeader(NamedTuple):
    """The facts about an image that can be read from its header."""

    size: tuple[int, int]
    """The width comes first, and then the height."""
    is_grey: bool
    is_high_depth: bool
    has_pages: bool
    """This is true if decoding drops pages or frames that are more than previews of the first."""
    is_animation: bool
    """This is true if those are the frames of a GIF or the like, and not the pages of a stack."""


def is_image(name: str) -> bool:
    """Return whether a file name has the suffix of an image format that can be decoded."""
    _, dot, extension = name.rpartition(".")
    suffix = dot + extension
    return suffix.casefold() in _formats_by_suffix()


def decode(content: bytes | Image.Image, pixel_range: PixelRange = None) -> Image.Image:
    """Return an image upright, with 8 bits per channel, and with any transparency made white.

    Parameters
    ----------
    content : bytes or PIL.Image.Image
        An encoded image, or an open one, which is not modified.
    pixel_range : sequence of float, optional
        The levels of black and white. Images of 8 bits ignore it.

    Returns
    -------
    PIL.Image.Image
        An image in the mode "L" or "RGB".

    Raises
    ------
    UnreadableImage
        If the image is damaged, too large or in an unknown format.
    """
    image = _open(content)
    try:
        # Pillow itself reduces 16-bit colour to 8 bits, which is right for the default range.
        needs_scaling = _is_high_depth(image) and (bool(pixel_range) or image.mode in GREY_MODES)
        _reject_planar_16_bit(image, needs_low_bytes=needs_scaling)
        if needs_scaling:
            levels = _extract_levels(image, content)
            decoded = Image.fromarray(to_8_bit(levels, pixel_range))
        else:
            image.load()
            is_callers_image = image is content
            decoded = _to_grey_or_rgb(image.copy() if is_callers_image else image)

        orientation = _read_orientation(image)
        if orientation == UPRIGHT_ORIENTATION:
            return decoded
        return decoded.transpose(TRANSPOSE_BY_ORIENTATION[orientation])
    except Exception as error:  # Pillow's parsers raise many kinds of exception.
        raise UnreadableImage(str(error)) from error


def read_levels(content: bytes | Image.Image) -> NDArray[Any]:
    """Return the levels of a high-depth image, or raise `UnreadableImage`."""
    image = _open(content)
    try:
        return _extract_levels(image, content)
    except Exception as error:  # Pillow's parsers raise many kinds of exception.
        raise UnreadableImage(str(error)) from error


def black_and_white(levels: NDArray[Any], pixel_range: PixelRange) -> Sequence[float]:
    """Return the pixel range, which defaults to 0 to 1 for floats and 0 to 65535 for integers."""
    if pixel_range:
        return pixel_range
    if levels.dtype.kind == "f":
        return 0, 1
    return 0, 65535


def to_8_bit(levels: NDArray[Any], pixel_range: PixelRange) -> NDArray[np.uint8]:
    """Scale levels so that black is 0 and white is 255, clipping the rest. NaN becomes black."""
    black, white = map(float, black_and_white(levels, pixel_range))
    scaled = (levels - black) * (255 / (white - black))
    return np.nan_to_num(scaled).round().clip(0, 255).astype(np.uint8)


def salvage(content: bytes, pixel_range: PixelRange = None) -> bytes:
    """Return what can be decoded of a truncated image, encoded as a valid PNG.

    This changes a global setting of Pillow while it runs, so it is not thread-safe.
    """
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        image = decode(content, pixel_range)
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False
    encoded = io.BytesIO()
    image.save(encoded, "PNG", exif=b"")
    return encoded.getvalue()


def read_image_header(content: bytes | Image.Image, upright: bool = False) -> ImageHeader:
    """Return an image's size and kind, usually without decoding its pixels.

    Parameters
    ----------
    content : bytes or PIL.Image.Image
        An encoded image, or an open one.
    upright : bool, optional
        Whether to give the size that the image has once it is turned upright, and not the stored
        size. This can be slow, because Pillow decodes a whole PNG to find its EXIF tags.
    """
    image = _open(content)
    width, height = image.size
    # Pillow forgets the stored bit depth once it has decoded an image, so this is read first.
    is_high_depth = _is_high_depth(image)
    has_pages = _has_pages(content, image)

    # Pillow already gives the upright size of a TIFF.
    may_need_turning = upright and width != height and image.format != "TIFF"
    if may_need_turning and _read_orientation(image) in SIDEWAYS_ORIENTATIONS:
        width, height = height, width
    return ImageHeader(
        size=(width, height),
        is_grey=image.mode in GREY_MODES,
        is_high_depth=is_high_depth,
        has_pages=has_pages,
        is_animation=has_pages and image.format in ANIMATION_FORMATS,
    )


@cache
def _formats_by_suffix() -> dict[str, str]:
    """Return Pillow's name for each format that can be decoded, keyed by file suffix."""
    registered = Image.registered_extensions() | {".mpo": "JPEG"}
    return {
        suffix: name
        for suffix, name in registered.items()
        if name in Image.OPEN and name not in EXCLUDED_FORMATS
    }


@cache
def _formats_to_try() -> list[str]:
    """Return the formats in the order in which they are tried on a file.

    The common ones come first. Formats that have no signature to be recognised by come last.
    """
    with_signature = []
    without_signature = []
    for name in dict.fromkeys(["JPEG", "PNG", "PPM", *_formats_by_suffix().values()]):
        _, check_signature = Image.OPEN[name]
        if check_signature is None:
            without_signature.append(name)
        else:
            with_signature.append(name)
    return with_signature + without_signature


def _open(content: bytes | Image.Image) -> Image.Image:
    """Read the header of an encoded image. An image that is already open is returned as it is."""
    if not isinstance(content, bytes):
        return content
    if not content:
        raise UnreadableImage("the file is empty or cannot be opened")
    try:
        image = Image.open(io.BytesIO(content), formats=_formats_to_try())
    except Exception as error:
        raise UnreadableImage(_explain_unknown_format(content)) from error
    if image.width * image.height > PIXELS_PER_IMAGE:
        raise UnreadableImage(
            f"{image.width} × {image.height} pixels is over the limit of {PIXELS_PER_IMAGE:,}"
        )
    return image


def _explain_unknown_format(content: bytes) -> str:
    """Return why a file cannot be opened, recognising HEIC and DICOM by their signatures."""
    if content[4:10] == b"ftyphe":
        return HEIC_ADVICE
    if content[128:132] == b"DICM":
        return DICOM_ADVICE
    return "not an image in a known format"


def _read_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation. An image whose tag is absent or malformed counts as upright."""
    with suppress(Exception):
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        if orientation in TRANSPOSE_BY_ORIENTATION:
            return int(orientation)
    return UPRIGHT_ORIENTATION


def _has_pages(content: bytes | Image.Image, image: Image.Image) -> bool:
    """Return whether an image that was opened from `content` has pages that decoding would lose."""
    if image.format in FORMATS_WITH_WHOLE_FIRST_PICTURE:
        return False
    try:
        if not getattr(image, "is_animated", False):
            return False
    except Exception:  # Pillow may look for a second frame, which fails in a damaged file.
        return False
    # Turning the pages changes an image, so it is done only to one that can be opened again.
    if image.format != "TIFF" or not isinstance(content, bytes):
        return True
    try:
        later_pages = islice(ImageSequence.Iterator(_open(content)), 1, None)
        return not all(_is_preview(page, image.size) for page in later_pages)
    except Exception:  # A page that cannot be read is lost too.
        return True


def _is_preview(page: Any, full_size: tuple[int, int]) -> bool:
    """Return whether a TIFF's page is a thumbnail, or a lower level of a pyramid."""
    if page.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & PREVIEW_OR_TRANSPARENCY:
        return True
    full_width, full_height = full_size
    scale = max(page.size) / max(full_size)
    misfit = max(abs(page.width - scale * full_width), abs(page.height - scale * full_height))
    return bool(scale <= MAX_SCALE_OF_PREVIEW and misfit <= PYRAMID_TOLERANCE)


def _to_grey_or_rgb(image: Image.Image) -> Image.Image:
    """Convert an image to the mode "L" or "RGB", on a white background if it is transparent."""
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if image.mode == mode:
        return image
    return image.convert(mode)


def _is_high_depth(image: Image.Image) -> bool:
    """Return whether an image stores more than 8 bits per channel."""
    if image.mode.startswith("I") or image.mode == "F":
        return True
    # Pillow gives 16-bit colour the ordinary mode "RGB". Only the raw mode in the arguments of its
    # decoder, such as "RGB;16B", shows the true depth.
    tiles = getattr(image, "tile", [])
    if not tiles:
        return False
    return re.search(r"RGB[AX]?;16[BLN]", str(tiles[0].args)) is not None


def _reject_planar_16_bit(image: Any, needs_low_bytes: bool) -> None:
    """Raise an error for a TIFF with 16-bit colour planes that Pillow would decode wrongly.

    Pillow gives only the high bytes of such a file if it is compressed, and noise if it is not.
    """
    tags = getattr(image, "tag_v2", {})
    if tags.get(ExifTags.Base.PlanarConfiguration) != SEPARATE_PLANES:
        return
    if not image.mode.startswith("RGB"):
        return
    bits = max(tags.get(ExifTags.Base.BitsPerSample, [8]))
    is_uncompressed = image.info.get("compression") == "raw"
    if bits > 8 and (needs_low_bytes or is_uncompressed):
        raise ValueError("its 16-bit channels lie in separate planes. Save them interleaved.")


def _extract_levels(image: Image.Image, content: bytes | Image.Image) -> NDArray[Any]:
    """Return the levels of a high-depth image that was opened from `content`."""
    if image.mode in GREY_MODES or image.mode.startswith("I"):
        return np.asarray(image)

    # Pillow keeps only the high byte of 16-bit colour. Decoding the file again with the opposite
    # byte order makes it keep the low byte instead.
    high_bytes = np.asarray(image)[..., :3]
    levels = high_bytes.astype(np.uint16) << 8
    if isinstance(content, bytes):
        swapped: Any = _open(content)
        swapped.tile = [tile._replace(args=_swap_byte_order(tile.args)) for tile in swapped.tile]
        low_bytes = np.asarray(swapped)[..., :3]
        levels |= low_bytes
    return levels


def _swap_byte_order(decoder_args: Any) -> Any:
    """Return a decoder's arguments with the opposite byte order, as "RGB;16L" for "RGB;16B".

    The arguments are either a raw mode, or a tuple that starts with one.
    """
    if isinstance(decoder_args, str):
        opposite = "L" if decoder_args.endswith("B") else "B"
        return decoder_args[:-1] + opposite
    raw_mode, *other_args = decoder_args
    return (_swap_byte_order(raw_mode), *other_args)
