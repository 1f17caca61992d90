"""The means and the Gram matrix of a set of examples, which are all that a ridge fit needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dgflow.evaluation.cross_validation import Indices
from dgflow.evaluation.temperature import Floats
from dgflow.svc.path import in_blocks


@dataclass(frozen=True)
class Moments:
    """The first two moments of some examples, in float64. The label counts as a last column.

    Attributes
    ----------
    n_examples : int
    mean : array of shape (features + 1,)
    gram : array of shape (features + 1, features + 1)
        The products of the columns with each other, after each has been centred on its mean.
    """

    n_examples: int
    mean: Floats
    gram: Floats

    @classmethod
    def of_rows(cls, features: Floats, labels: Floats, rows: Indices) -> Self:
        """Return the moments of these rows, of which only a block is copied at a time."""
        first_block, *other_blocks = in_blocks(rows)
        total = cls._of_block(features[first_block], labels[first_block])
        for block in other_blocks:
            total = cls.of_union([total, cls._of_block(features[block], labels[block])])
        return total

    @classmethod
    def _of_block(cls, features: Floats, labels: Floats) -> Self:
        n_examples, n_features = features.shape
        columns = np.empty((n_features + 1, n_examples))
        columns[:-1] = features.T
        columns[-1] = labels
        mean = columns.mean(axis=1)
        columns -= mean[:, None]
        return cls(n_examples, mean, columns @ columns.T)

    @classmethod
    def of_union(cls, parts: Sequence[Self]) -> Self:
        """Return the moments of several disjoint sets of examples together.

        The spread within each part is added to the spread between their means. No large numbers
        are subtracted from each other, so this is accurate for columns that are far from zero.
        """
        sizes = np.array([part.n_examples for part in parts])
        means = np.array([part.mean for part in parts])
        mean = sizes @ means / sizes.sum()
        deviations = np.sqrt(sizes)[:, None] * (means - mean)
        gram = deviations.T @ deviations
        for part in parts:
            gram += part.gram
        return cls(int(sizes.sum()), mean, gram)
