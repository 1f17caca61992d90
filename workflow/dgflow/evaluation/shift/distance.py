"""The distance of a domain, or of a batch of new examples, from the source domains.

It is how far the batch's mean lies from the sources' mean, in standard deviations, as a root mean
square over the features. At 0.5, a typical feature has moved by half of its standard deviation.

Two things are not counted as distance. One is a change in the classes' shares: the batch is
compared with the mixture of the sources' classes that is nearest to it. The other is the noise in
the mean of a few examples, whose expected square is subtracted.

Many features that are never negative, such as a ResNet's, are first *power normalised*: each is
replaced by its square root, and each example is scaled to length 1. Otherwise their sheer size,
which follows an image's amount of detail, would hide what the image shows.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

FEWEST_IN_A_MEAN = 5
"""A class with fewer examples gets no mean of its own, as that would give its examples away."""
SMALLEST_RELATIVE_SCALE = 0.25
"""A feature that hardly varies is scaled as if it had this share of the median deviation."""
N_LABEL_BINS = 5
FEWEST_FOR_POWER_NORMALISING = 128
LENGTH_MARGIN = 1.25
WEIGHT_OF_UNIT_SUM = 1000
"""Least squares makes the shares of a mixture add up to 1 by an equation with this weight."""


class Moments(NamedTuple):
    """The sums over a batch's standardised examples from which its distance is computed."""

    n_examples: int
    total: Matrix
    total_square: float

    @classmethod
    def of(cls, standardised: Matrix) -> Self:
        """Return the sums over the rows of an array of shape (examples, features)."""
        rows = standardised.astype(np.float64)
        return cls(len(rows), rows.sum(axis=0), float(np.square(rows).sum()))

    def plus(self, other: "Moments") -> "Moments":
        """Return the sums over both batches."""
        return Moments(
            n_examples=self.n_examples + other.n_examples,
            total=self.total + other.total,
            total_square=self.total_square + other.total_square,
        )

    @property
    def mean(self) -> Matrix:
        """The mean of each feature."""
        return self.total / self.n_examples

    @property
    def variance(self) -> float:
        """The sum of the features' variances, which needs two examples."""
        return max(float(self.total_square - self.total @ self.mean), 0) / (self.n_examples - 1)

    def distance_from(self, point: Matrix) -> float:
        """Return the mean's distance from a point, without the noise. One example gives 0."""
        if self.n_examples < 2:
            return 0.0
        square = np.square(self.mean - point).sum() - self.variance / self.n_examples
        return math.sqrt(max(square, 0) / len(point))


@dataclass(frozen=True)
class Sources:
    """The means and deviations of the source domains' features.

    Attributes
    ----------
    centre, scale : arrays of shape (features,)
    class_means : array of shape (classes, features)
        The standardised mean of each class that has enough examples.
    shortest, longest : float
        Power normalising scales an example to length 1 only from between these lengths, so that
        features in other units still stand out. Both are 0 if it is not applied.
    """

    centre: Matrix
    scale: Matrix
    class_means: Matrix
    shortest: float
    longest: float

    @classmethod
    def fit(cls, features: Matrix, strata: Indices) -> Self:
        """Summarise finite features of shape (examples, features), given each example's class."""
        shortest, longest = _range_of_lengths(features)
        features = _power_normalised(features, shortest, longest)
        centre = features.mean(axis=0, dtype=np.float64)
        deviation = features.std(axis=0, dtype=np.float64)
        varying = deviation[deviation > 0]
        smallest_scale = SMALLEST_RELATIVE_SCALE * np.median(varying) if len(varying) else 1
        scale = np.maximum(deviation, smallest_scale)

        classes, counts = np.unique(strata, return_counts=True)
        means = [
            features[strata == stratum].mean(axis=0, dtype=np.float64)
            for stratum in classes[counts >= FEWEST_IN_A_MEAN]
        ]
        class_means = (np.array(means or [centre]) - centre) / scale
        return cls(centre, scale, class_means, shortest, longest)

    def standardise(self, features: Matrix) -> Matrix:
        """Return the features in standard deviations from the sources' mean."""
        return (_power_normalised(features, self.shortest, self.longest) - self.centre) / self.scale

    def has_odd_length(self, features: Matrix) -> NDArray[np.bool_]:
        """Return which rows are far weaker or stronger than any source's, as a blank image's is.

        Power normalising hides most of that. Features to which it is not applied are never odd.
        """
        if self.longest <= 0:
            return np.zeros(len(features), bool)
        lengths = _lengths(features)
        return (lengths < self.shortest) | (lengths > self.longest)

    def distance(self, batch: Moments) -> float:
        """Return a batch's distance from the nearest mixture of the sources' classes."""
        # SciPy is slow to import, and planning may import this module.
        from scipy.optimize import nnls

        # Seen from the batch's mean, the nearest mixture is the shortest one.
        offsets = (self.class_means - batch.mean).T
        offsets /= np.linalg.norm(offsets, axis=0).max() or 1
        equations = np.vstack([offsets, np.full(offsets.shape[1], WEIGHT_OF_UNIT_SUM)])
        shares, _ = nnls(equations, np.append(np.zeros(len(offsets)), WEIGHT_OF_UNIT_SUM))
        return batch.distance_from(shares / shares.sum() @ self.class_means)


def strata_of(labels: NDArray[Any]) -> Indices:
    """Return the classes, or for a numeric label the fifth of the examples that each lies in."""
    if not np.issubdtype(labels.dtype, np.floating):
        return labels
    edges = np.quantile(labels, np.arange(1, N_LABEL_BINS) / N_LABEL_BINS)
    return np.searchsorted(edges, labels)


def _range_of_lengths(features: Matrix) -> tuple[float, float]:
    """Return the usual lengths of the rows' square roots, or zeros if they take no root."""
    if features.shape[1] < FEWEST_FOR_POWER_NORMALISING or features.min() < 0:
        return 0.0, 0.0
    lengths = _lengths(features)
    return float(lengths.min()) / LENGTH_MARGIN, float(lengths.max()) * LENGTH_MARGIN


def _power_normalised(features: Matrix, shortest: float, longest: float) -> Matrix:
    if longest <= 0:
        return features
    roots = np.copysign(np.sqrt(np.abs(features)), features)
    lengths = _lengths(features).clip(shortest, longest)[:, None]
    return roots / np.where(lengths > 0, lengths, 1)


def _lengths(features: Matrix) -> Matrix:
    """Return the length that each row has once its features are replaced by their square roots."""
    return np.sqrt(np.abs(features).sum(axis=1, dtype=np.float64))
