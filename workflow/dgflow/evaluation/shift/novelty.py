"""A score of how unlike the training examples a single example is.

It is the Mahalanobis distance from the nearest class mean. To keep the summary small, the
covariance within classes is that of probabilistic PCA: a few principal directions have their own
variances, and all others share one. A typical training example scores about 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dgflow.evaluation.shift.distance import Matrix

MOST_DIRECTIONS = 32
EXAMPLES_PER_DIRECTION = 20
MOST_STORED_NUMBERS = 2**19
N_POWER_ITERATIONS = 3
SMALLEST_DEVIATION = 0.1
"""No direction is taken to vary less than this, so that rounding errors cannot look like shift."""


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

    def novelty(self, standardised: Matrix, class_means: Matrix) -> Matrix:
        """Return each example's distance from the nearest class mean."""
        squares = _squared_distances(self._whiten(standardised), self._whiten(class_means))
        return np.sqrt(np.maximum(squares.min(axis=1), 0) / standardised.shape[1])

    def _whiten(self, rows: Matrix) -> Matrix:
        """Return the rows scaled so that every direction has a deviation of 1."""
        corrections = 1 / self.deviations - 1 / self.other_deviation
        along_directions = rows @ self.directions.T
        return rows / self.other_deviation + (along_directions * corrections) @ self.directions


def _squared_distances(rows: Matrix, points: Matrix) -> Matrix:
    return np.vecdot(rows, rows)[:, None] - 2 * rows @ points.T + np.vecdot(points, points)


def _principal_directions(residuals: Matrix, count: int) -> tuple[Matrix, Matrix]:
    """Return the directions of most variance and those variances, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((residuals.shape[1], count), np.float32)
    for _ in range(N_POWER_ITERATIONS):
        basis, _ = np.linalg.qr(residuals.T @ (residuals @ basis))
    _, singular_values, rotation = np.linalg.svd(residuals @ basis, full_matrices=False)
    return rotation @ basis.T, np.square(singular_values, dtype=np.float64) / len(residuals)
