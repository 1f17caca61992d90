"""Measures each test domain's distance from its others, and whether noise could explain it.

The distance is the one that `predict` warns by, in `evaluation/shift`. It is unbiased, but that of
a small domain still scatters, and so it is compared with what a random sample would reach.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from dgflow.data.splits import Indices
from dgflow.evaluation.shift.distance import Matrix, Moments, Sources, strata_of
from dgflow.studies.compare.domain_differences import FALSE_ALARM_RATE, DomainComparison

MOST_SOURCE_ROWS = 4000
MOST_ROWS_FOR_NOISE = 300


def domain_distances(
    comparison: DomainComparison, features: Matrix, labels: NDArray[Any]
) -> list[float | None]:
    """Return each test domain's distance from its others, or None where it may be noise.

    The finite `features` and the `labels` are those of the comparison's examples. Each domain's
    must be together, and in a random order.
    """
    domain = comparison.domain
    places = place_in_domain(domain)
    n_tests = len(comparison.tests)
    distances: list[float | None] = [None] * n_tests

    # The test domains of one split share their others, which are then summarised only once.
    distinct_weights, choices = np.unique(comparison.weights, axis=0, return_inverse=True)
    for choice, weights in enumerate(distinct_weights):
        is_source = places < np.ceil(MOST_SOURCE_ROWS * weights)[domain]
        source_features = features[is_source]
        sources = Sources.fit(source_features, strata_of(labels[is_source]))
        step = math.ceil(len(source_features) / MOST_ROWS_FOR_NOISE)
        typical_rows = sources.standardise(source_features[::step])

        for test in np.flatnonzero(choices == choice).tolist():
            batch = sources.standardise(features[domain == comparison.tests[test]])
            distance = sources.distance(Moments.of(batch))
            n_sources = min(len(source_features), comparison.n_others[test, 0])
            noise = _distance_by_chance(
                batch=batch,
                source_rows=typical_rows,
                variance_factor=1 / comparison.n_in_domain[test, 0] + 1 / n_sources,
                chance=FALSE_ALARM_RATE / n_tests,
            )
            if distance > noise:
                distances[test] = distance
    return distances


def place_in_domain(domain: Indices) -> Indices:
    """Return each example's position within its domain, for examples that are sorted by domain."""
    return np.arange(len(domain)) - np.searchsorted(domain, domain)


def _distance_by_chance(
    batch: Matrix, source_rows: Matrix, variance_factor: float, chance: float
) -> float:
    """Return the distance that a batch of the sources' own examples exceeds with this chance.

    The squared gap between two means is roughly a multiple of a chi-squared variable, with fewer
    degrees of freedom the more the features are correlated (Satterthwaite, 1946). The gap's
    variance is `variance_factor` times that of one example.
    """
    batch_rows = batch[:MOST_ROWS_FOR_NOISE] - batch.mean(axis=0)
    rows = np.vstack([source_rows - source_rows.mean(axis=0), batch_rows])
    products = rows @ rows.T
    variance = products.diagonal().mean()
    if not variance:
        return 0.0
    degrees_of_freedom = variance**2 / np.square(products).mean()
    square = variance_factor * variance * chdtri(degrees_of_freedom, chance) / degrees_of_freedom
    # The distance already leaves out the batch's expected noise.
    return math.sqrt(max(square - variance / len(batch), 0) / rows.shape[1])
