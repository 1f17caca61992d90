"""Hash a new example as its dataset would have, so that a model can tell if it was trained on."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.data.example import content_digest
from dgflow.data.parsing.column import category_hash
from dgflow.data.readers.prediction.matching import InputSchema
from dgflow.data.readers.prediction.unlabelled import Unlabelled
from dgflow.data.rows import digest_with_text

NO_DIGEST = "0" * len(content_digest(b""))
"""This stands for the hash of an example that cannot be compared with the training data."""

NAN = np.float32("nan")
NONE_HASH = category_hash("None")


def example_digest(example: Unlabelled, schema: InputSchema) -> str:
    """Return an example's hash. Its row must have been read with `schema.hashes_categories`."""
    content = example.content
    if not isinstance(content, np.ndarray):
        return image_digest(content)
    if schema.takes_images:
        return NO_DIGEST  # These features were computed from an image, whose file is not here.
    if schema.feature_names and not schema.takes_text:
        content = without_differences_of_format(content)
    # Every NaN gets the same bits, as in a dataset.
    cells = np.where(np.isnan(content), NAN, content)
    digest = content_digest(cells.tobytes()) if len(cells) else ""
    return digest if example.text is None else digest_with_text(digest, example.text)


def without_differences_of_format(cells: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a table's cells as they would be after any program had read and written them.

    pandas takes the category "None" for a missing value, and a spreadsheet turns −0 into 0.
    """
    return np.where(np.isnan(cells) | (cells == NONE_HASH), NAN, cells + np.float32(0))


def image_digest(image: object) -> str:
    """Return the hash of an image's file, given its path, its bytes or an image opened from it."""
    if isinstance(image, Image.Image):
        filename = getattr(image, "filename", "")
        image = Path(filename) if isinstance(filename, str) and filename else None
    if isinstance(image, Path):
        try:
            image = image.read_bytes()
        except (OSError, ValueError):
            return NO_DIGEST
    return content_digest(image) if isinstance(image, bytes) else NO_DIGEST
