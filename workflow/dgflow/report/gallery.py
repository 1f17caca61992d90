"""The entries of the report's gallery of a model's worst mistakes."""

import base64
import io
from dataclasses import dataclass

from PIL import Image

THUMBNAIL_PIXELS = 128
JPEG_QUALITY = 80
MAX_NAME_LENGTH = 48
MAX_EXCERPT_LENGTH = 280


@dataclass(frozen=True)
class Mistake:
    """One example that a model got wrong.

    Parameters
    ----------
    domain, id : str
        The example's domain and identifier.
    label, predicted : str
        The true and the predicted class, or value.
    severity : float
        The probability that the model gave to the predicted class, or the absolute error.
    thumbnail : str
        The image as a base64 JPEG, or an empty string if the example is not an image.
    excerpt : str or None
        The start of its text, which is not yet escaped, or None if the example is not a text.
    """

    domain: str
    id: str
    label: str
    predicted: str
    severity: float
    thumbnail: str
    excerpt: str | None = None


def encode_thumbnail(image: Image.Image) -> str:
    """Shrink the image in place, and return it as a base64 JPEG to embed in the report."""
    image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    # Copy only the pixels. Metadata can be large, and may say where a photo was taken.
    pixels_only = Image.frombytes(image.mode, image.size, image.tobytes())
    buffer = io.BytesIO()
    pixels_only.save(buffer, "JPEG", quality=JPEG_QUALITY)
    return base64.b64encode(buffer.getvalue()).decode()


def make_excerpt(text: str) -> str:
    """Return the start of a text on one line, cut between words if it has spaces."""
    line = " ".join(text.split())
    if len(line) <= MAX_EXCERPT_LENGTH:
        return line
    last_space = line.rfind(" ", MAX_EXCERPT_LENGTH // 2, MAX_EXCERPT_LENGTH)
    return line[: last_space if last_space > 0 else MAX_EXCERPT_LENGTH] + "…"


def shorten_name(name: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Shorten a long name by leaving out its middle, since names mostly differ at their ends."""
    if len(name) <= max_length:
        return name
    head_length = max_length // 2
    tail_length = head_length - len("…")
    return f"{name[:head_length]}…{name[-tail_length:]}"
