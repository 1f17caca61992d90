"""A summary of feature vectors, such as those of images or texts, with thresholds of shift."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.cross_validation import Fold
from dgflow.evaluation.shift.distance import Indices, Matrix, Moments, Sources, strata_of
from dgflow.evaluation.shift.left_out import FEWEST_IN_A_DOMAIN, LeftOutSample, rows_by_group
from dgflow.evaluation.shift.novelty import Novelty, Spread
from dgflow.evaluation.shift.ranges import Mask

UNUSUAL_SHARE = 0.01
"""This share of the left-out domains' examples is called unusual by each score of novelty."""
FEWEST_CLASSES_FOR_ANGLES = 3
"""A wide angle says little with two classes or a number, as an example may lie between them."""
EXTREME_FACTOR = 1.5
"""An example is extreme if its distance is this many times the highest that was seen."""
DISTANCE_MARGIN = 0.1
SMALLEST_DISTANCE_LIMIT = 0.1
N_STANDARD_ERRORS = 3
FEWEST_FOR_A_SHARE = 20
MOST_NOVELTY_FITS = 5
MOST_PARTS = 300
ROWS_PER_BLOCK = 256

MOST_SAMPLED_ROWS = 4000
FEWEST_SAMPLED_ROWS = 200
MOST_SAMPLED_NUMBERS = 2**22


@dataclass(frozen=True)
class VectorSummary:
    """What a model keeps of its training examples' features.

    Attributes
    ----------
    sources : Sources
    spread : Spread
    furthest_domain : float
        The largest distance of a left-out domain from the other domains.
    distance_limit : float
        A batch is shifted if its distance is significantly above this.
    unusual_above, extreme_above : float
        The distance above which one example is unusual, and above which it alone merits a warning.
    widest_angle : float
        The angle above which an example is unusual.
    unusual_share : float
        The largest share of unusual examples in any domain.
    """

    sources: Sources
    spread: Spread
    furthest_domain: float = 0
    distance_limit: float = 0
    unusual_above: float = 0
    extreme_above: float = 0
    widest_angle: float = 0
    unusual_share: float = 0

    @classmethod
    def fit(
        cls, features: Matrix, labels: NDArray[Any], domain: Indices, sample: LeftOutSample
    ) -> Self:
        """Summarise the training examples, and set the thresholds on left-out domains.

        Parameters
        ----------
        features : array of shape (examples, features)
        labels, domain : arrays of shape (examples,)
            Each example's class as an integer, or its value as a float; and its domain.
        sample : LeftOutSample
            The rows to fit on. The others only make sure that training data gives no warning.
        """
        strata = strata_of(labels)
        sampled_features = features[sample.rows]
        sampled_strata = strata[sample.rows]
        summary = cls._without_thresholds(sampled_features, sampled_strata)
        distances = [_distance(sampled_features, sampled_strata, fold) for fold in sample.folds]

        # Users often give a model one class of one domain, so that must not raise an alarm either.
        parts = rows_by_group(domain * (strata.max() + 1) + strata)
        largest_parts = sorted(parts, key=len, reverse=True)[:MOST_PARTS]
        furthest_part = max(
            summary.least_distance(summary.moments(features[rows])) for rows in largest_parts
        )
        # A new domain is the furthest once in D + 1 times, so fewer domains need a wider margin.
        margin = max(DISTANCE_MARGIN, 1 / (len(distances) + 1))
        distance_limit = max(
            (1 + margin) * max(distances),
            (1 + DISTANCE_MARGIN) * furthest_part,
            SMALLEST_DISTANCE_LIMIT,
        )

        summary = replace(summary, furthest_domain=max(distances), distance_limit=distance_limit)

        left_out = _left_out_novelty(sampled_features, sampled_strata, sample.folds)
        has_classes = np.issubdtype(labels.dtype, np.integer)
        judges_angles = (
            has_classes and len(summary.sources.class_means) >= FEWEST_CLASSES_FOR_ANGLES
        )
        return summary._with_limits_of_novelty(
            left_out, summary.novelty(features), parts, judges_angles
        )

    def _with_limits_of_novelty(
        self,
        left_out: list[Novelty],
        in_training: Novelty,
        parts: list[Indices],
        judges_angles: bool,
    ) -> Self:
        """Return the summary with limits that few left-out or training examples exceed.

        `parts` are the training rows of each class of each domain.
        """
        distances = [novelty.distance for novelty in left_out]
        angles = [novelty.angle for novelty in left_out]
        widest_angle = max(_high_quantile(angles), _high_quantile([in_training.angle]))
        summary = replace(
            self,
            unusual_above=max(_high_quantile(distances), _high_quantile([in_training.distance])),
            extreme_above=EXTREME_FACTOR
            * float(np.concatenate([*distances, in_training.distance]).max()),
            widest_angle=widest_angle if judges_angles else math.pi,
        )

        is_unusual_in_training = summary.is_unusual(in_training)
        masks = [summary.is_unusual(novelty) for novelty in left_out]
        masks += [is_unusual_in_training[rows] for rows in parts]
        shares = [float(mask.mean()) for mask in masks if len(mask) >= FEWEST_FOR_A_SHARE]
        one_example = 1 / len(is_unusual_in_training)
        return replace(summary, unusual_share=max(*shares, UNUSUAL_SHARE, one_example))

    @classmethod
    def _without_thresholds(cls, features: Matrix, strata: Indices) -> Self:
        sources = Sources.fit(features, strata)
        return cls(sources, Spread.fit(sources.standardise(features), sources.class_means))

    def novelty(self, features: Matrix) -> Novelty:
        """Return how unlike the training examples each row of features is."""
        class_means = self.sources.class_means
        blocks = [
            self.spread.novelty(self.sources.standardise(block), class_means)
            for block in _blocks(features)
        ]
        return Novelty(
            distance=np.concatenate([block.distance for block in blocks]),
            angle=np.concatenate([block.angle for block in blocks]),
        )

    def is_unusual(self, novelty: Novelty) -> Mask:
        """Return which examples are unusual by either score."""
        return (novelty.distance > self.unusual_above) | (novelty.angle > self.widest_angle)

    def moments(self, features: Matrix) -> Moments:
        """Return the sums over some rows of features, from which their distance is computed."""
        moments = Moments(n_examples=0, total=np.zeros(features.shape[1]), total_square=0)
        for block in _blocks(features):
            moments = moments.plus(Moments.of(self.sources.standardise(block)))
        return moments

    def least_distance(self, batch: Moments) -> float:
        """Return a lower confidence bound on a batch's distance, which is 0 for a tiny batch."""
        if batch.n_examples < FEWEST_IN_A_DOMAIN:
            return 0.0
        # The mean is least certain along the direction in which the examples vary most.
        variance = self.spread.largest_share * batch.variance
        standard_error = math.sqrt(variance / (batch.n_examples * len(batch.total)))
        return max(self.sources.distance(batch) - N_STANDARD_ERRORS * standard_error, 0)


def vector_sample_size(n_features: int) -> int:
    """Return how many examples to fit a summary on, so that its time and memory are bounded."""
    return min(MOST_SAMPLED_ROWS, max(FEWEST_SAMPLED_ROWS, MOST_SAMPLED_NUMBERS // n_features))


def _distance(features: Matrix, strata: Indices, fold: Fold) -> float:
    sources = Sources.fit(features[fold.train], strata[fold.train])
    return sources.distance(Moments.of(sources.standardise(features[fold.validation])))


def _left_out_novelty(features: Matrix, strata: Indices, folds: list[Fold]) -> list[Novelty]:
    """Return the novelty of each left-out domain's examples, by a summary that never saw them.

    To save time, consecutive folds share one fit, on the rows that they all train on.
    """
    novelties = []
    for positions in np.array_split(np.arange(len(folds)), min(len(folds), MOST_NOVELTY_FITS)):
        sharing = [folds[position] for position in positions]
        train = reduce(np.intersect1d, [fold.train for fold in sharing])
        summary = VectorSummary._without_thresholds(features[train], strata[train])
        novelties += [summary.novelty(features[fold.validation]) for fold in sharing]
    return novelties


def _high_quantile(by_domain: list[Matrix]) -> float:
    """Return the value that `UNUSUAL_SHARE` of the examples exceed. Domains count equally."""
    weights = np.concatenate([np.full(len(values), 1 / len(values)) for values in by_domain])
    values = np.concatenate(by_domain)
    return float(np.quantile(values, 1 - UNUSUAL_SHARE, weights=weights, method="inverted_cdf"))


def _blocks(features: Matrix) -> list[Matrix]:
    starts = range(0, len(features), ROWS_PER_BLOCK)
    return [features[start : start + ROWS_PER_BLOCK] for start in starts]
