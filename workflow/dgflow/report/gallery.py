"""The entries of a gallery of mistakes, each small enough to stand inline."""

import base64
import io
from dataclasses import dataclass

from PIL import Image

THUMBNAIL_PIXELS = 128
LONGEST_NAME = 48


@dataclass(frozen=True)
class Mistake:
    domain: str
    id: str
    label: str
    predicted: str
    probability: float
    thumbnail: str
    """A JPEG in base 64; empty for a row of a table."""


def thumbnail_of(image: Image.Image) -> str:
    image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    # Without its metadata, which can be large and may say where a photo was taken.
    bare, file = Image.frombytes(image.mode, image.size, image.tobytes()), io.BytesIO()
    bare.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()


def clipped(name: str, most: int = LONGEST_NAME) -> str:
    """With its middle left out, since long names mostly differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
