"""Find the rows of a table that are equal up to rounding, and not merely by chance.

`candidates` proposes pairs of rows, `rounding` compares them, and `chance` judges those that match.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from dgflow.data.columns import Column
from dgflow.data.example import content_digest
from dgflow.data.row_log import short_hashes
from dgflow.data.rows import Rows
from dgflow.data.similar.candidates import candidate_pairs
from dgflow.data.similar.chance import are_discoveries
from dgflow.data.similar.neighbours import blocks
from dgflow.data.similar.rivals import Rivals
from dgflow.data.similar.rounding import (
    Mask,
    are_equal_up_to_rounding,
    could_be_rounded,
)
from dgflow.data.similar.row_file import RowFile
from dgflow.data.splits import Indices

SAMPLE_SIZE = 1024


class RowSearch:
    """A search for copies among rows, which keeps them in a temporary file."""

    def __init__(self) -> None:
        self._file: RowFile | None = None
        self._hashes = bytearray()

    def add(self, rows: Rows) -> None:
        """Add a batch, without any rows that cannot be compared. Other checks report those."""
        width = rows.features.shape[1]
        if self._file is None and width:
            self._file = RowFile(width)
        if self._file is None or width != self._file.width:
            return
        is_infinite = np.isinf(rows.features)
        if is_infinite.any():
            rows = rows.take(np.flatnonzero(~is_infinite.any(axis=1)))
        self._file.append(rows.features)
        self._hashes += short_hashes(rows.cell_digests).tobytes()

    def sets(self, columns: Sequence[Column]) -> list[list[str]]:
        """Return the digests in each set of copies. A set of identical rows has only one.

        If no `columns` are given, all are taken to hold numbers.
        """
        file = self._file
        if file is None or file.n_rows < 2:
            return []
        types = np.array([column.type for column in columns])
        if len(types) != file.width:
            types = np.full(file.width, "number")

        positions, is_repeated = _different_rows(np.frombuffer(self._hashes, np.uint64))
        # Values near the limits of float32 overflow, and their rows then match nothing.
        # The matrices are so small that further threads would only wait.
        with np.errstate(over="ignore", invalid="ignore"), threadpool_limits(1):
            set_of_row = _match_up_to_rounding(file, positions, types == "number")
            copies = _find_copies(file, positions, set_of_row, is_repeated, types)

        sets: dict[int, list[str]] = {}
        for block in blocks(copies, file.rows_per_block):
            for number, row in zip(set_of_row[block], file.take(positions[block]), strict=True):
                sets.setdefault(number, []).append(content_digest(row.data))
        return list(sets.values())


def _different_rows(hashes: NDArray[np.uint64]) -> tuple[Indices, Mask]:
    """Return a position for each different row, and whether the row occurs more than once.

    The rows are sorted by their hashes. So the order is random, and is not that of the files.
    """
    order = np.argsort(hashes)
    hashes = hashes[order]
    is_boundary = np.r_[True, hashes[1:] != hashes[:-1], True]
    is_first = is_boundary[:-1]
    is_last = is_boundary[1:]
    return order[is_first], ~is_last[is_first]


def _match_up_to_rounding(file: RowFile, positions: Indices, is_number: Mask) -> Indices:
    """Return a number for each row, which it shares with the rows that it equals up to rounding."""
    set_of_row = np.arange(len(positions))
    sample = file.take(positions[:SAMPLE_SIZE])
    for pairs in candidate_pairs(file, positions, sample, is_number):
        new_pairs = pairs[set_of_row[pairs[:, 0]] != set_of_row[pairs[:, 1]]]
        matches = [new_pairs[:0]]
        for block in blocks(new_pairs, file.rows_per_block):
            first, second = np.split(file.take(positions[block.T.ravel()]), 2)
            # The largest difference is enough to rule out most pairs.
            largest = np.arange(len(block)), np.abs(first - second).argmax(axis=1)
            is_match = could_be_rounded(first[largest], second[largest])
            is_match[is_match] = are_equal_up_to_rounding(
                first[is_match], second[is_match], is_number
            )
            matches.append(block[is_match])
        set_of_row = _join_sets(set_of_row, np.concatenate(matches))
    return set_of_row


def _join_sets(set_of_row: Indices, pairs: Indices) -> Indices:
    """Return the number of each row's set, after joining the sets of the two rows in each pair."""
    if not len(pairs):
        return set_of_row
    # SciPy is slow to import, and most tables never get here.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n_sets = set_of_row.max() + 1
    edges = (np.ones(len(pairs)), tuple(set_of_row[pairs].T))
    _, new_numbers = connected_components(coo_array(edges, shape=(n_sets, n_sets)), directed=False)
    return new_numbers[set_of_row]


def _find_copies(
    file: RowFile,
    positions: Indices,
    set_of_row: Indices,
    is_repeated: Mask,
    types: NDArray[np.str_],
) -> Indices:
    """Return the rows whose match, be it exact or up to rounding, is too good to be chance."""
    is_inexact = (np.bincount(set_of_row) > 1)[set_of_row]
    matched = np.flatnonzero(is_repeated | is_inexact)
    if not len(matched):
        return matched
    row_chances = Rivals(file, positions, set_of_row, types).chances(matched)

    # A set is only as convincing as its most coarsely rounded row.
    _, matched_sets = np.unique(set_of_row[matched], return_inverse=True)
    set_chances = np.zeros(matched_sets.max() + 1)
    np.maximum.at(set_chances, matched_sets, row_chances)
    return matched[are_discoveries(set_chances, n_tests=set_of_row.max() + 1)[matched_sets]]
