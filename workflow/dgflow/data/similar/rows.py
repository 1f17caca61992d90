"""Find the rows of a table that are equal up to rounding, and not merely by chance.

In a table of a few discrete columns, rows repeat by chance. Such a row also has neighbours that
are almost equal to it. A true copy matches far more closely than any other row comes, so the
distance to those other rows tells how likely the match was to happen by chance.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dgflow.data.similar.neighbours import blocks, find_neighbours
from dgflow.data.splits import Indices

SKETCH_WIDTH = 32
SAMPLE_SIZE = 4096
VALUES_PER_BLOCK = 2**20
N_RIVALS = 4
"""A match is judged against this many of the nearest rows that do not match."""
FALSE_RATE_PER_MATCH = 0.001
MAX_FALSE_RATE = 0.05
"""The accepted false discovery rate grows with the number of matches, up to this limit."""

FLOAT32_ERROR = 2.0**-23
SIGNIFICANT_DIGITS = 7

Values = NDArray[np.float64]


def find_copied_rows(rows: NDArray[np.float32], repeats: Indices) -> list[Indices]:
    """Return the sets of rows that are copies of each other.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_features)
        The different rows of a table, in a random order. They may be mapped from a file.
    repeats : ndarray of shape (n_rows,)
        How often each occurs in the table.

    Returns
    -------
    list of ndarray
        The row numbers of each set. A row that has only exact copies is a set by itself.
    """
    block_size = max(1, VALUES_PER_BLOCK // rows.shape[1])
    neighbours = find_neighbours(_sketches(rows, block_size, standardise=True))
    # Rounding to a few decimals can wipe out a column of small values. It moves a standardised
    # row a long way, so such copies are looked for in the columns' own units.
    unscaled_neighbours = find_neighbours(_sketches(rows, block_size, standardise=False))
    pairs = np.vstack([neighbours.close_pairs()[0], unscaled_neighbours.close_pairs()[0]])
    set_of_row = _match_up_to_rounding(rows, np.unique(pairs, axis=0), block_size)

    _, first_rows = np.unique(set_of_row, return_index=True)
    columns = _Columns(rows[np.sort(first_rows)[:SAMPLE_SIZE]])
    set_sizes = np.bincount(set_of_row, weights=repeats)
    repeated = np.flatnonzero(set_sizes[set_of_row] > 1)
    # A set is only as convincing as its most coarsely rounded row.
    chances = np.where(set_sizes > 1, 0.0, 1.0)
    is_inexact = np.bincount(set_of_row) > 1
    for block in blocks(repeated, block_size):
        centres = rows[block].astype(np.float64)
        steps = np.where(is_inexact[set_of_row[block], None], _rounding_steps(centres), 0)
        nearby = neighbours.indices[block]
        # A row's rivals are its nearest neighbours outside its set, and -1 stands for none.
        rivals = np.where(set_of_row[nearby] == set_of_row[block, None], -1, nearby)
        row_chances = _chance_of_match(centres, steps, rivals, rows, columns)
        np.maximum.at(chances, set_of_row[block], row_chances)

    members = np.flatnonzero(_are_discoveries(chances)[set_of_row])
    members = members[np.argsort(set_of_row[members], kind="stable")]
    _, starts = np.unique(set_of_row[members], return_index=True)
    return np.split(members, starts)[1:]


def _sketches(rows: NDArray[np.float32], block_size: int, standardise: bool) -> NDArray[np.float32]:
    """Return the centred rows, projected on random directions if they are wide."""
    sample = rows[:SAMPLE_SIZE].astype(np.float64)
    mean = sample.mean(axis=0)
    deviation = np.where(standardise & (np.ptp(sample, axis=0) > 0), sample.std(axis=0), 1)
    n_features = rows.shape[1]
    if n_features > SKETCH_WIDTH:
        directions = np.random.RandomState(0).normal(size=(n_features, SKETCH_WIDTH))
    else:
        directions = np.eye(n_features)

    sketches = np.empty((len(rows), directions.shape[1]), np.float32)
    for block in blocks(np.arange(len(rows)), block_size):
        sketches[block] = (rows[block] - mean) / deviation @ directions
    return sketches


def _match_up_to_rounding(rows: NDArray[np.float32], pairs: Indices, block_size: int) -> Indices:
    """Return a number for each row, which it shares with the rows that it equals up to rounding."""
    matches = [pairs[:0]]
    for block in blocks(pairs, block_size):
        first, second = rows[block.T].astype(np.float64)
        # Rounding moves no value this far, which rules out most pairs cheaply.
        is_near = np.abs(first - second) <= 0.5 + 0.05 * np.abs(first).clip(np.abs(second))
        is_match = is_near.all(axis=1)
        first, second = first[is_match], second[is_match]
        is_match[is_match] = _rounds_to(first, second) | _rounds_to(second, first)
        matches.append(block[is_match])

    starts, ends = np.concatenate(matches).T
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(rows), len(rows)))
    _, set_of_row = connected_components(graph, directed=False)
    return set_of_row


def _rounds_to(exact: Values, rounded: Values) -> NDArray[np.bool_]:
    """Return whether each row of `rounded` could have come from rounding that row of `exact`."""
    tolerance = _rounding_steps(rounded) / 2 + 2 * FLOAT32_ERROR * np.abs(rounded)
    return np.all(np.abs(exact - rounded) <= tolerance, axis=1)


def _rounding_steps(values: Values) -> Values:
    """Return the coarsest step that each value may have been rounded to, such as 0.01 for 3.14."""
    sizes = np.where(values == 0, 1, np.abs(values))
    leading_place = 10 ** np.floor(np.log10(sizes * (1 + FLOAT32_ERROR)))
    steps = FLOAT32_ERROR * sizes
    for n_digits in range(SIGNIFICANT_DIGITS, 0, -1):
        step = leading_place / 10 ** (n_digits - 1)
        if n_digits == 1:
            step = np.minimum(step, 1)  # Nobody rounds 240 to 200.
        error = np.abs(sizes - np.round(sizes / step) * step)
        steps = np.where(error <= FLOAT32_ERROR * sizes, np.maximum(steps, step), steps)

    with np.errstate(over="ignore", invalid="ignore"):
        halves = sizes.astype(np.float16)
        is_float16 = (halves == sizes).all(axis=1, keepdims=True)
        steps = np.where(is_float16, np.fmax(steps, np.spacing(halves)), steps)
    # A zero shows no digits, so it is taken to be as precise as the rest of its row.
    return np.where(values == 0, steps.min(axis=1, keepdims=True), steps)


class _Columns:
    """The distribution of each column, from a sample of rows that are not copies of each other."""

    def __init__(self, sample: NDArray[np.float32]) -> None:
        self.values = np.sort(sample.T.astype(np.float64), axis=1)
        gaps = np.diff(self.values, axis=1)
        self.smallest_gaps = gaps.min(axis=1, where=gaps > 0, initial=np.inf)

    def count_others(self, centres: Values, radii: Values) -> Values:
        """Return how many sampled values lie within a radius of each centre, besides its own."""
        counts = np.empty_like(centres)
        for number, column in enumerate(self.values):
            centre, radius = centres[:, number], radii[:, number]
            starts = column.searchsorted(centre - radius)
            counts[:, number] = column.searchsorted(centre + radius, side="right") - starts
        return (counts - 1).clip(0)


def _chance_of_match(
    centres: Values, steps: Values, rivals: Indices, rows: NDArray[np.float32], columns: _Columns
) -> Values:
    """Return how likely a row that is as near as a rival is to match each centre, up to its steps.

    In each column, that is the share of the interval out to the rival in which a value matches.
    The share is taken both by length and by the number of values, and the greater one counts.
    """
    is_rival = rivals >= 0
    radii = np.maximum(steps, columns.smallest_gaps) / 2
    n_matching = columns.count_others(centres, radii)

    chances = np.where(is_rival.any(axis=1), 0.0, 1.0)
    rivals_first = np.argsort(~is_rival, axis=1, kind="stable")
    for ranks in rivals_first[:, :N_RIVALS].T:
        positions = np.arange(len(centres)), ranks
        distances = np.abs(rows[rivals[positions]] - centres)
        by_length = 1 / (1 + distances / radii)
        by_count = n_matching / columns.count_others(centres, distances + radii).clip(1)
        chance = np.maximum(by_length, by_count).prod(axis=1)
        chances = np.where(is_rival[positions], np.maximum(chances, chance), chances)
    return chances


def _are_discoveries(chances: Values) -> NDArray[np.bool_]:
    """Return which matches are too unlikely to be chance, by the Benjamini-Hochberg procedure.

    So one match in a table needs stronger evidence than a whole copied domain does.
    """
    ascending = np.sort(chances)
    n_matches = np.arange(1, len(chances) + 1)
    rates = np.minimum(FALSE_RATE_PER_MATCH * n_matches, MAX_FALSE_RATE)
    limits = rates * n_matches / len(chances)
    return chances <= ascending.max(where=ascending <= limits, initial=-1)
