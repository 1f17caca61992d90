"""Tests whether a candidate does better than guessing.

A candidate that has not collapsed to one label must pass two tests. It must score better than the
method `constant`, and its probabilities must depend on the labels. The first alone is not enough,
because random answers beat `constant` on macro-F1, and also on accuracy if the test domain has
another commonest class.

Both tests are about the models that were trained, so they allow for other test examples and need
no second seed.

In regression, the constant's error often comes mostly from how the domains' levels differ, and a
model can lead it by the luck of a few domains. So if there are many test domains, the lead must
also stand out from its variation among them.
"""

import math
from collections.abc import Sequence

import numpy as np

from dgflow.data.splits import Indices
from dgflow.evaluation.comparison import p_value
from dgflow.evaluation.expectation import FEW_DOMAINS
from dgflow.evaluation.intervals import SamplingError
from dgflow.evaluation.temperature import Floats
from dgflow.studies.compare.candidate import Candidate, DomainTest
from dgflow.studies.shared.predictions import pad_classes


def p_value_of_lead(lead: float, error: SamplingError, least_error: float = 0) -> float:
    """Return the one-sided p-value of a lead, or 1 if it is no lead.

    `least_error` is a floor for the standard error, which a few examples can put at zero.
    """
    if not lead > 0:
        return 1.0
    standard_error = math.hypot(error.standard_error, least_error)
    return p_value(lead, [error._replace(standard_error=standard_error)]) / 2


def p_value_over_domains(leads: Floats) -> float:
    """Return the p-value of the mean lead over the test domains, or 0 if they are too few."""
    if len(leads) < FEW_DOMAINS:
        return 0.0
    standard_error = float(leads.std(ddof=1)) / math.sqrt(len(leads))
    return p_value_of_lead(float(leads.mean()), SamplingError(standard_error, len(leads) - 1))


def p_value_of_dependence(
    candidate: Candidate, seeds: Sequence[int], domains: Sequence[str]
) -> float:
    """Test that a candidate gives the true class more probability than a shuffled label gets.

    In regression, test that its predictions rise with the labels. Labels are shuffled within each
    test domain, or among them if each has only one label.
    """
    examples = candidate.unit.examples
    jackknife = candidate.unit.jackknife
    has_mixed_domain = any(np.ptp(examples.label[examples.within([name])]) for name in domains)

    gain = 0.0
    changes = np.zeros(jackknife.n_blocks)
    for seed in seeds:
        tests = list(candidate.tests(seed, domains))
        pools = [[test] for test in tests] if has_mixed_domain else [tests]
        for pool in pools:
            rows = np.concatenate([test.rows for test in pool])
            if examples.classes:
                gains = _gains_over_shuffled_labels(pool, examples.label[rows], examples.classes)
            else:
                gains = _products_of_deviations(pool) / examples.label.var()
            weight = sum(test.weight for test in pool)
            gain += weight * gains.mean()
            changes += weight * jackknife.changes_of_mean(gains, rows)
    return p_value_of_lead(gain, jackknife.error(changes))


def _gains_over_shuffled_labels(
    pool: Sequence[DomainTest], labels: Indices, classes: list[str]
) -> Floats:
    """Return each example's part in the covariance of the probabilities with the labels."""
    blocks = [pad_classes(test.probabilities, test.classes, classes) for test in pool]
    # A network that has diverged gives NaN, which says nothing of the labels.
    probabilities = np.nan_to_num(np.vstack(blocks).astype(np.float64))
    centred = probabilities - probabilities.mean(axis=0)
    class_shares = np.bincount(labels, minlength=len(classes)) / len(labels)
    return centred[np.arange(len(labels)), labels] - centred @ class_shares


def _products_of_deviations(pool: Sequence[DomainTest]) -> Floats:
    """Return each example's part in the covariance of the predicted with the true values."""
    predicted = np.concatenate([test.probabilities[:, 0] for test in pool])
    labels = np.concatenate([test.labels for test in pool])
    return (predicted - predicted.mean()) * (labels - labels.mean())
