"""Collect a sketch of each picture as it is read, and then search the pictures for copies."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, content_digest
from dgflow.data.images import PixelRange, UnreadableImage
from dgflow.data.similar import pictures
from dgflow.data.splits import Indices

_CREATE_TABLES = """
    CREATE TABLE sketches (digest, sketch);
    CREATE TABLE pictures (digest PRIMARY KEY, content);
"""
_SELECT_REPEATS = "SELECT digest, count(*) FROM sketches GROUP BY digest ORDER BY digest"
_SELECT_SKETCHES = "SELECT sketch FROM sketches GROUP BY digest ORDER BY digest"


class PictureSearch:
    """A search for copies among pictures, which keeps them in temporary files.

    Parameters
    ----------
    read_again : callable
        Returns the dataset's examples once more. It is called only if some pictures look alike.
    folder : Path
        The folder that the examples' paths are relative to.
    pixel_range : sequence of float or None
        The values of black and white in images of more than 8 bits.
    """

    def __init__(
        self, read_again: Callable[[], Iterable[Example]], folder: Path, pixel_range: PixelRange
    ) -> None:
        self.read_again = read_again
        self.folder = folder
        self.pixel_range = pixel_range
        self._database = sqlite3.connect("")
        self._database.executescript(_CREATE_TABLES)

    def add(self, content: bytes, digest: str) -> None:
        """Add a picture, given its content and the hash of that.

        An unreadable one is passed over, because another check reports it.
        """
        with suppress(UnreadableImage):
            sketch = pictures.sketch(pictures.open_picture(content, self.pixel_range))
            self._database.execute("INSERT INTO sketches VALUES (?, ?)", (digest, sketch.tobytes()))

    def sets(self) -> list[list[str]]:
        """Return the hashes in each set of copies. A set of identical pictures has only one."""
        # Sorting by hash makes the result independent of the order of the files.
        counts = self._database.execute(_SELECT_REPEATS).fetchall()
        if not counts:
            return []
        digests, repeats = map(np.array, zip(*counts, strict=True))
        with tempfile.TemporaryFile() as file:
            shape = (len(digests), pictures.SKETCH_SIDE**2)
            sketches = np.asarray(np.memmap(file, np.float16, "w+", shape=shape))
            for number, (sketch,) in enumerate(self._database.execute(_SELECT_SKETCHES)):
                sketches[number] = np.frombuffer(sketch, np.float16)
            sets = pictures.find_copied_pictures(
                sketches, repeats, lambda numbers: self._picture_reader(digests, numbers)
            )
        return [digests[members].tolist() for members in sets]

    def _picture_reader(
        self, digests: NDArray[np.str_], numbers: Indices
    ) -> Callable[[int], Image.Image]:
        """Read the dataset again, and return a function that opens any of these pictures."""
        wanted = set(digests[numbers].tolist())
        for example in self.read_again():
            content = example.load(self.folder)
            digest = content_digest(content)
            if digest in wanted:
                wanted.remove(digest)
                self._database.execute("INSERT INTO pictures VALUES (?, ?)", (digest, content))
        if wanted:
            raise DgflowError("the images changed while they were being read. Run again.")

        def open_picture(number: int) -> Image.Image:
            query = "SELECT content FROM pictures WHERE digest = ?"
            (content,) = self._database.execute(query, (str(digests[number]),)).fetchone()
            return pictures.open_picture(content, self.pixel_range)

        return open_picture
