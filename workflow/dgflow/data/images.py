"""Decoding images of any common mode into upright 8-bit grey or RGB."""

import io
import warnings

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from dgflow.core.limits import PIXELS_PER_IMAGE

# Our own limit has a clearer message.
Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", module=r"PIL\..*")

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}
SIDEWAYS_ORIENTATIONS = {5, 6, 7, 8}


class UnreadableImage(Exception):
    """The message says why."""


def _open(content: bytes) -> Image.Image:
    if not content:
        raise UnreadableImage("the file is empty or cannot be opened")
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except Exception as error:  # Pillow's parsers raise many kinds.
        raise UnreadableImage("not an image in a known format") from error
    if image.width * image.height > PIXELS_PER_IMAGE:
        raise UnreadableImage(
            f"{image.width} × {image.height} pixels is over the limit of {PIXELS_PER_IMAGE:,}"
        )
    return image


def decode(content: bytes | Image.Image) -> Image.Image:
    """A caller's own image is left as it is."""
    image = _open(content) if isinstance(content, bytes) else content
    try:
        image.load()
        image = image.copy() if image is content else image
        ImageOps.exif_transpose(image, in_place=True)
        return _eight_bit(image)
    except Exception as error:
        raise UnreadableImage(str(error)) from error


def _eight_bit(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which whitens a 16-bit image.
        levels = np.asarray(image) * (255 if image.mode == "F" else 1 / 257)
        return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def salvage(content: bytes) -> bytes:
    """What is left of a truncated image, as a whole PNG. Not for use from several threads."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        image = decode(content)
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False
    encoded = io.BytesIO()
    image.save(encoded, "PNG", exif=b"")
    return encoded.getvalue()


def size_and_greyness(content: bytes) -> tuple[tuple[int, int], bool]:
    """The upright width and height and whether the image is grey, without decoding it."""
    image = _open(content)
    width, height = image.size
    try:
        orientation = width != height and image.getexif().get(ExifTags.Base.Orientation)
    except Exception as error:
        raise UnreadableImage(str(error)) from error
    size = (height, width) if orientation in SIDEWAYS_ORIENTATIONS else (width, height)
    return size, image.mode in GREY_MODES
