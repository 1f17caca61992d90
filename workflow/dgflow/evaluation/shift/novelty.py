"""Two scores of how unlike the training examples a single example is.

One is its Mahalanobis distance from the nearest class mean. The other is its smallest angle to a
class mean, in the same whitened space. A backbone such as DINOv2 gives every image features of the
same length, so an image of something unknown lies no further away than one in a new style does.
But it points towards none of the classes.

To keep the summary small, the covariance within classes is that of probabilistic PCA: a few
principal directions have their own variances, and all others share one.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dgflow.evaluation.shift.distance import Matrix

MOST_DIRECTIONS = 32
EXAMPLES_PER_DIRECTION = 20
MOST_STORED_NUMBERS = 2**19
N_POWER_ITERATIONS = 3
SMALLEST_DEVIATION = 0.1
"""No direction is taken to vary less than this, so that rounding errors cannot look like shift."""


class Novelty(NamedTuple):
    """The two scores of some examples.

    Attributes
    ----------
    distance : array of shape (examples,)
        A typical training example has about 1.
    angle : array of shape (examples,)
        In radians, as seen from the mean of all training examples.
    """

    distance: Matrix
    angle: Matrix


@dataclass(frozen=True)
class Spread:
    """How standardised examples vary around the nearest class mean.

    Attributes
    ----------
    directions : array of shape (directions, features)
        The principal directions, which are orthonormal.
    deviations : array of shape (directions,)
        The standard deviation along each.
    other_deviation : float
        The standard deviation along any other direction.
    """

    directions: Matrix
    deviations: Matrix
    other_deviation: float

    @classmethod
    def fit(cls, standardised: Matrix, class_means: Matrix) -> Self:
        """Estimate the spread of examples, which have the shape (examples, features)."""
        nearest = _squared_distances(standardised, class_means).argmin(axis=1)
        residuals = (standardised - class_means[nearest]).astype(np.float32)
        n_examples, n_features = residuals.shape
        n_directions = min(
            MOST_DIRECTIONS,
            n_examples // EXAMPLES_PER_DIRECTION,
            n_features // 2,
            MOST_STORED_NUMBERS // n_features,
        )
        directions, variances = _principal_directions(residuals, max(n_directions, 1))
        total_variance = np.square(residuals).sum(dtype=np.float64) / n_examples
        other_variance = (total_variance - variances.sum()) / max(n_features - len(variances), 1)
        return cls(
            directions=directions,
            deviations=np.sqrt(np.maximum(variances, SMALLEST_DEVIATION**2)),
            other_deviation=float(np.sqrt(max(other_variance, SMALLEST_DEVIATION**2))),
        )

    @property
    def largest_share(self) -> float:
        """The share of the variance that lies along the first principal direction."""
        n_directions, n_features = self.directions.shape
        variances = np.square(self.deviations)
        other_variance = max(n_features - n_directions, 0) * self.other_deviation**2
        return float(variances.max() / (variances.sum() + other_variance))

    def novelty(self, standardised: Matrix, class_means: Matrix) -> Novelty:
        """Return each example's distance and angle to the class mean that is nearest by each."""
        examples = self._whiten(standardised)
        means = self._whiten(class_means)
        squares = _squared_distances(examples, means).min(axis=1)
        cosines = (_unit_rows(examples) @ _unit_rows(means).T).max(axis=1)
        return Novelty(
            distance=np.sqrt(np.maximum(squares, 0) / standardised.shape[1]),
            angle=np.arccos(cosines.clip(-1, 1)),
        )

    def _whiten(self, rows: Matrix) -> Matrix:
        """Return the rows scaled so that every direction has a deviation of 1."""
        corrections = 1 / self.deviations - 1 / self.other_deviation
        along_directions = rows @ self.directions.T
        return rows / self.other_deviation + (along_directions * corrections) @ self.directions


def _unit_rows(rows: Matrix) -> Matrix:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def _squared_distances(rows: Matrix, points: Matrix) -> Matrix:
    return np.vecdot(rows, rows)[:, None] - 2 * rows @ points.T + np.vecdot(points, points)


def _principal_directions(residuals: Matrix, count: int) -> tuple[Matrix, Matrix]:
    """Return the directions of most variance and those variances, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((residuals.shape[1], count), np.float32)
    for _ in range(N_POWER_ITERATIONS):
        basis, _ = np.linalg.qr(residuals.T @ (residuals @ basis))
    _, singular_values, rotation = np.linalg.svd(residuals @ basis, full_matrices=False)
    return rotation @ basis.T, np.square(singular_values, dtype=np.float64) / len(residuals)
