"""Collect the content of a dataset's examples as they are read, and then search it for copies."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, content_digest
from dgflow.data.images import PixelRange, UnreadableImage
from dgflow.data.similar import pictures
from dgflow.data.similar.rows import find_copied_rows
from dgflow.data.splits import Indices

_CREATE_TABLES = """
    CREATE TABLE vectors (digest, vector);
    CREATE TABLE pictures (digest PRIMARY KEY, content);
"""
_SELECT_REPEATS = "SELECT digest, count(*) FROM vectors GROUP BY digest ORDER BY digest"
_SELECT_VECTORS = "SELECT vector FROM vectors GROUP BY digest ORDER BY digest"


class CopySearch:
    """A search for copies among either rows or pictures, which keeps them in temporary files.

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
        self._first_vector: NDArray[Any] | None = None
        self._is_table = False

    def add(self, example: Example, content: bytes, digest: str) -> None:
        """Add an example, given its content and the hash of that.

        Examples that cannot be compared are passed over, because other checks report them.
        """
        if not isinstance(example.content, np.ndarray):
            with suppress(UnreadableImage):
                picture = pictures.open_picture(content, self.pixel_range)
                self._add_vector(digest, pictures.sketch(picture))
        elif example.content.size and np.isfinite(example.content).all():
            self._is_table = True
            self._add_vector(digest, example.content.astype(np.float32))

    def sets(self) -> list[list[str]]:
        """Return the hashes in each set of copies. A set of identical examples has only one."""
        if self._first_vector is None:
            return []
        # Sorting by hash makes the result independent of the order of the files.
        digests, repeats = map(np.array, zip(*self._database.execute(_SELECT_REPEATS), strict=True))
        with tempfile.TemporaryFile() as file:
            shape = (len(digests), len(self._first_vector))
            vectors = np.asarray(np.memmap(file, self._first_vector.dtype, "w+", shape=shape))
            for number, (vector,) in enumerate(self._database.execute(_SELECT_VECTORS)):
                vectors[number] = np.frombuffer(vector, vectors.dtype)

            if self._is_table:
                sets = find_copied_rows(vectors, repeats)
            else:
                sets = pictures.find_copied_pictures(
                    vectors, repeats, lambda numbers: self._picture_reader(digests, numbers)
                )
        return [digests[members].tolist() for members in sets]

    def _add_vector(self, digest: str, vector: NDArray[Any]) -> None:
        if self._first_vector is None:
            self._first_vector = vector
        if vector.shape == self._first_vector.shape and vector.dtype == self._first_vector.dtype:
            self._database.execute("INSERT INTO vectors VALUES (?, ?)", (digest, vector.tobytes()))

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
            raise DgflowError("the pictures changed while they were being read. Run again.")

        def open_picture(number: int) -> Image.Image:
            query = "SELECT content FROM pictures WHERE digest = ?"
            (content,) = self._database.execute(query, (str(digests[number]),)).fetchone()
            return pictures.open_picture(content, self.pixel_range)

        return open_picture
