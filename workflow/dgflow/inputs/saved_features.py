"""Save the features of a long extraction now and then, so that it can continue if it is stopped."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.backbones.probe import probes_agree
from dgflow.core.errors import DgflowError
from dgflow.core.parquet import read_chunks, read_metadata, to_column, to_matrix, write_parquet
from dgflow.core.store import Json
from dgflow.jobs.resuming import SaveTimer

# Beyond this size, the features that are not yet saved wait in a temporary file.
UNSAVED_BYTES_IN_MEMORY = 16 * 2**20


class SavedFeatures:
    """The first rows of a domain's features, as far as attempts at its extraction have saved them.

    Each save adds one file, a *part*, which is named after its first row.

    Parameters
    ----------
    folder : Path
        The folder of the parts. It is created by the first save.
    header : dict
        The header of the features. A part is used only if it has the same key, which includes the
        precision, and a probe that agrees.

    Attributes
    ----------
    n_rows : int
        The number of rows that are saved.
    """

    def __init__(self, folder: Path, header: Json) -> None:
        self._folder = folder
        self._header = header
        self._earlier_parts = []
        self.n_rows = 0
        while n_usable := self._count_usable_rows(self._next_part):
            self._earlier_parts.append(self._next_part)
            self.n_rows += n_usable

    def read(self) -> Iterator[NDArray[np.float32]]:
        """Yield the batches of features that earlier attempts saved."""
        for part in self._earlier_parts:
            for chunk in read_chunks(part):
                yield to_matrix(chunk["features"])

    def save_when_due(
        self, batches: Iterable[NDArray[np.float32]], timer: SaveTimer
    ) -> Iterator[NDArray[np.float32]]:
        """Yield the batches that follow the saved ones, and save them whenever the timer is due."""
        parent = self._folder.parent
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.SpooledTemporaryFile(UNSAVED_BYTES_IN_MEMORY, dir=str(parent)) as unsaved:
            batch_sizes = []
            for batch in batches:
                np.save(unsaved, batch)
                batch_sizes.append(len(batch))
                if timer.is_due():
                    write_parquet(self._next_part, self._header, _drain(unsaved, len(batch_sizes)))
                    self.n_rows += sum(batch_sizes)
                    batch_sizes.clear()
                    timer.restart()
                yield batch

    def remove(self) -> None:
        """Delete all parts, once the features are complete."""
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _next_part(self) -> Path:
        return self._folder / f"{self.n_rows}.parquet"

    def _count_usable_rows(self, part: Path) -> int:
        """Return a part's number of rows, or 0 if it is missing, damaged or of other features."""
        try:
            header = read_metadata(part)
            if header["key"] != self._header["key"]:
                return 0
            if not probes_agree(header["probe"], self._header["probe"]):
                return 0
            return sum(len(chunk) for chunk in read_chunks(part))
        except DgflowError:
            return 0


def _drain(file: IO[bytes], n_batches: int) -> Iterator[pa.Table]:
    """Yield the batches in a temporary file as tables, and then empty the file."""
    file.seek(0)
    for _ in range(n_batches):
        yield pa.table({"features": to_column(np.load(file))})
    file.seek(0)
    file.truncate()


def take_rows(batches: Iterator[NDArray[np.float32]], n_rows: int) -> NDArray[np.float32]:
    """Join the next batches into one matrix with this number of rows."""
    first = next(batches)
    features = np.empty((n_rows, first.shape[1]), np.float32)
    features[: len(first)] = first
    n_filled = len(first)
    while n_filled < n_rows:
        batch = next(batches)
        features[n_filled : n_filled + len(batch)] = batch
        n_filled += len(batch)
    return features
