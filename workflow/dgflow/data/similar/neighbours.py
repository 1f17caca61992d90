"""An approximate search for nearest neighbours, which takes n log n time on any points.

It is a forest of random projection trees. An exact search, such as a k-d tree's, compares nearly
all pairs when the points have many dimensions.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.data.splits import Indices

N_NEIGHBOURS = 16
N_TREES = 4
LEAF_SIZE = 128
ROWS_PER_BLOCK = 4096

# A copy lies at most this far from its original, as a share of the farthest neighbour's distance.
MAX_RELATIVE_DISTANCE = 0.5


class Neighbours(NamedTuple):
    """Each point's nearest other points and their distances, with the nearest first."""

    indices: NDArray[np.int32]
    distances: NDArray[np.float32]

    def close_pairs(self, max_distance: float = np.inf) -> tuple[Indices, NDArray[np.floating]]:
        """Return the pairs that are much closer than their other neighbours, the closest first.

        Points in an evenly spread crowd are in no pair.

        Returns
        -------
        pairs : ndarray of shape (n_pairs, 2)
        relative_distances : ndarray of shape (n_pairs,)
            Each pair's distance, as a share of the distance to its farthest neighbour.
        """
        farthest = np.maximum(self.distances[:, -1:], np.finfo(np.float32).tiny)
        relative = self.distances / farthest
        is_close = (relative <= MAX_RELATIVE_DISTANCE) & (self.distances <= max_distance)
        points, ranks = np.nonzero(is_close)
        order = np.argsort(relative[points, ranks], kind="stable")
        points, ranks = points[order], ranks[order]

        pairs = np.sort(np.column_stack([points, self.indices[points, ranks]]), axis=1)
        _, first_mentions = np.unique(pairs, axis=0, return_index=True)
        first_mentions.sort()
        return pairs[first_mentions], relative[points, ranks][first_mentions]


def find_neighbours(points: NDArray[Any]) -> Neighbours:
    """Return up to `N_NEIGHBOURS` neighbours of each row of `points`."""
    count = min(N_NEIGHBOURS, len(points) - 1)
    neighbours = Neighbours(
        indices=np.full((len(points), count), -1, np.int32),
        distances=np.full((len(points), count), np.inf, np.float32),
    )
    rng = np.random.RandomState(0)
    for _ in range(N_TREES):
        for leaf in _leaves(points, np.arange(len(points)), rng):
            _search_leaf(points, leaf, neighbours)
    return neighbours


def blocks(indices: Indices, size: int = ROWS_PER_BLOCK) -> Iterator[Indices]:
    """Yield consecutive slices of an array, so that work on them needs little memory."""
    for start in range(0, len(indices), size):
        yield indices[start : start + size]


def _leaves(
    points: NDArray[Any], members: Indices, rng: np.random.RandomState
) -> Iterator[Indices]:
    """Halve the members again and again, along the line through two of them."""
    if len(members) <= LEAF_SIZE:
        yield members
        return
    first, second = points[rng.choice(members, 2)].astype(np.float32)
    heights = np.concatenate([points[block] @ (first - second) for block in blocks(members)])
    for half in np.array_split(members[np.argsort(heights, kind="stable")], 2):
        yield from _leaves(points, half, rng)


def _search_leaf(points: NDArray[Any], leaf: Indices, neighbours: Neighbours) -> None:
    """Compare all the points of a leaf, and keep those that are nearer than the known ones."""
    leaf = np.sort(leaf)
    centred = points[leaf].astype(np.float64) - points[leaf[0]]
    squares = (centred**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * centred @ centred.T, 0))
    np.fill_diagonal(distances, np.inf)

    # A known neighbour that is in this leaf must not be listed twice.
    known = neighbours.indices[leaf]
    known_distances = np.where(np.isin(known, leaf), np.inf, neighbours.distances[leaf])
    all_indices = np.hstack([known, np.broadcast_to(leaf, distances.shape)])
    all_distances = np.hstack([known_distances, distances])
    nearest = np.argsort(all_distances, axis=1)[:, : known.shape[1]]
    neighbours.indices[leaf] = np.take_along_axis(all_indices, nearest, axis=1)
    neighbours.distances[leaf] = np.take_along_axis(all_distances, nearest, axis=1)
