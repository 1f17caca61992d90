"""Find the pairs of rows that may be equal up to rounding, without comparing all pairs.

The rows are projected on a few random directions, and sorted along a Z-order curve through that
space. Close rows then tend to be neighbours in the order. A pair that one order separates is
usually found by another, which has other directions.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from dgflow.data.similar.rounding import Mask, could_be_rounded, round_to_digits
from dgflow.data.similar.row_file import Cells, RowFile
from dgflow.data.splits import Indices

N_ORDERS = 4
N_DIRECTIONS = 5
BITS_PER_DIRECTION = 12
CELLS_PER_DEVIATION = 512

# In a small table there is time to pair each row with several of those that follow it.
VALUES_COMPARED = 4_000_000
ROWS_COMPARED = 64_000
MAX_FOLLOWERS = 32

ROWS_PER_BLOCK = 2**15

N_PROBES = 4
"""This many columns are kept in memory, to rule out most pairs without reading their rows."""

MIN_COARSE_ERROR = 0.02
"""A rounding is coarse if it moves values by more than this many standard deviations."""

Rounding = Callable[[Cells], Cells]

ROUNDINGS: list[Rounding] = [
    *(methodcaller("round", decimals) for decimals in range(7)),
    *(partial(round_to_digits, n_digits=n_digits) for n_digits in range(1, 5)),
]


def candidate_pairs(
    file: RowFile, positions: Indices, sample: Cells, is_number: Mask
) -> Iterator[Indices]:
    """Yield arrays of shape (n_pairs, 2) that list possible copies. A pair may come several times.

    Parameters
    ----------
    file : RowFile
    positions : ndarray of shape (n_rows,)
        The rows of the file to search. The pairs hold indices into this array.
    sample : ndarray
        A random sample of those rows.
    is_number : ndarray of shape (n_features,)
        Which columns can have been rounded.
    """
    probes = file.columns(most_varied_columns(sample)[:N_PROBES])

    # Coarse rounding moves a copy far from its original, unless the original is rounded as well.
    roundings: list[Rounding] = [np.asarray] * N_ORDERS
    scales = np.where(is_number, _local_scales(sample), np.inf)
    for rounding in ROUNDINGS:
        if _is_coarse(rounding, sample, scales) and _is_used(rounding, file, probes, is_number):
            roundings += [rounding] * (N_ORDERS // 2)

    n_pairs = min(ROWS_COMPARED, VALUES_COMPARED // file.width)
    n_followers = np.clip(n_pairs // len(positions), 1, MAX_FOLLOWERS)
    rng = np.random.RandomState(0)
    for rounding in roundings:
        order = np.argsort(_z_order_keys(file, rounding, sample, rng)[positions])
        pairs = np.concatenate(list(_pairs_of_neighbours(order, n_followers, positions, probes)))
        del order  # This would otherwise take up memory beside the next one.
        yield pairs


def most_varied_columns(rows: Cells) -> Indices:
    """Return the columns in falling order of their number of different values."""
    n_values = np.sum(np.diff(np.sort(rows, axis=0), axis=0) > 0, axis=0)
    return np.argsort(-n_values, kind="stable")


def mean_and_deviation(rows: Cells) -> tuple[Cells, Cells]:
    """Return each column's mean and standard deviation, ignoring missing values.

    The deviation of a constant column is given as 1, so that it can be divided by.
    """
    is_present = ~np.isnan(rows)
    counts = is_present.sum(axis=0).clip(1)
    mean = np.nansum(rows, axis=0, dtype=np.float64) / counts
    deviation = np.sqrt(np.nansum((rows - mean) ** 2, axis=0) / counts)
    varies = np.fmax.reduce(rows) > np.fmin.reduce(rows)
    return mean.astype(np.float32), np.where(varies, deviation, 1).astype(np.float32)


def _local_scales(sample: Cells) -> Cells:
    """Return each column's standard deviation, less what wide gaps and long tails add to it."""
    _, deviation = mean_and_deviation(sample)
    sixteenths = np.sort(sample, axis=0)[np.linspace(0, len(sample) - 1, 17).astype(int)]
    # In a normal distribution, a typical sixteenth of the values spans a fifth of a deviation.
    scales = 5 * np.median(np.diff(sixteenths, axis=0), axis=0)
    return np.where(scales > 0, np.minimum(scales, deviation), deviation)


def _is_coarse(rounding: Rounding, sample: Cells, scales: Cells) -> bool:
    """Return whether a rounding moves rows so far that they may not stay neighbours."""
    errors = np.nan_to_num((rounding(sample) - sample) / scales)
    return bool(np.sqrt(np.mean(errors**2)) > MIN_COARSE_ERROR)


def _is_used(rounding: Rounding, file: RowFile, probes: Cells, is_number: Mask) -> bool:
    """Return whether any row looks as if it has been rounded in this way."""
    for start in range(0, file.n_rows, file.rows_per_block):
        cells = probes[:, start : start + file.rows_per_block]
        suspects = start + np.flatnonzero(~_would_move(rounding, cells).any(axis=0))
        if len(suspects):
            # A row's few probes can be round or missing by chance, so most of its numbers must be.
            numbers = file.take(suspects)[:, is_number]
            if _would_move(rounding, numbers).mean(axis=1).min() < 0.5:
                return True
    return False


def _would_move(rounding: Rounding, cells: Cells) -> Mask:
    """Return which cells a rounding would change."""
    return np.abs(rounding(cells) - cells) > 1e-5 * np.abs(cells)


def _z_order_keys(
    file: RowFile, rounding: Rounding, sample: Cells, rng: np.random.RandomState
) -> NDArray[np.uint64]:
    """Return each row's place on a Z-order curve through a random projection of the rows."""
    rounded_sample = rounding(sample)
    mean, _ = mean_and_deviation(rounded_sample)
    directions = rng.normal(size=(N_DIRECTIONS, file.width))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    directions = (CELLS_PER_DEVIATION * directions / _local_scales(rounded_sample)).astype(
        np.float32
    )
    # A coordinate beyond the last cell wraps round to the first.
    n_cells = 2**BITS_PER_DIRECTION
    offsets = rng.randint(n_cells, size=(N_DIRECTIONS, 1))

    # A key takes one bit from each coordinate in turn, so a coordinate's bits are spread apart.
    places = np.arange(BITS_PER_DIRECTION)
    bits = (np.arange(n_cells)[:, None] >> places) & 1
    spread_bits = (bits << (N_DIRECTIONS * places)).sum(axis=1).astype(np.uint64)

    keys = np.zeros(file.n_rows, np.uint64)
    for rows, block in file.blocks():
        centred = rounding(block) - mean
        np.copyto(centred, 0, where=np.isnan(centred))
        coordinates = ((directions @ centred.T).astype(np.intp) + offsets) & (n_cells - 1)
        for coordinate in coordinates:
            keys[rows] = (keys[rows] << 1) | spread_bits[coordinate]
    return keys


def _pairs_of_neighbours(
    order: Indices, n_followers: int, positions: Indices, probes: Cells
) -> Iterator[Indices]:
    """Pair each row with those that follow it in the order, unless the probes tell them apart."""
    rows_per_block = ROWS_PER_BLOCK // n_followers
    for start in range(0, len(order), rows_per_block):
        rows = order[start : start + rows_per_block + n_followers]
        gaps = range(1, n_followers + 1)
        first = np.concatenate([rows[:-gap][:rows_per_block] for gap in gaps])
        second = np.concatenate([rows[gap:][:rows_per_block] for gap in gaps])
        for probe in probes:
            is_possible = could_be_rounded(probe[positions[first]], probe[positions[second]])
            first = first[is_possible]
            second = second[is_possible]
        yield np.column_stack([first, second])
