"""The confidence intervals of `dgflow evaluate`, against SciPy's and in seeded simulations."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from dgflow.evaluation.metrics import METRICS, Metric, metrics_of
from dgflow.evaluation.score_intervals import score_interval, share_interval

N_DRAWS = 120
N_IN_POPULATION = 100_000


def classified(rng, units, shares, separation, group_spread=0):
    labels = rng.choice(len(shares), len(units), p=shares)
    scores = rng.normal(size=(len(units), len(shares)))
    ease = separation + group_spread * rng.normal(size=units.max() + 1)[units]
    scores[np.arange(len(units)), labels] += ease
    return labels, softmax(separation * scores, axis=1)


def regressed(rng, units, noise, group_spread=0):
    predictions = rng.normal(size=len(units))
    offsets = group_spread * rng.normal(size=units.max() + 1)[units]
    return predictions + noise * (rng.normal(size=len(units)) + offsets), predictions[:, None]


@pytest.mark.parametrize(("n_right", "n"), [(0, 10), (10, 10), (1, 1), (17, 20), (412, 500)])
def test_a_share_of_independent_examples_has_the_exact_binomial_interval(n_right, n):
    expected = binomtest(n_right, n).proportion_ci(method="exact")
    assert share_interval(np.arange(n) < n_right, np.arange(n)) == pytest.approx(tuple(expected))


def test_copies_within_a_group_add_no_certainty():
    is_right = np.arange(12) < 9
    repeated = share_interval(np.repeat(is_right, 30), np.repeat(np.arange(12), 30))
    assert repeated == pytest.approx(share_interval(is_right, np.arange(12)))


@pytest.mark.parametrize(
    ("draw", "settings", "n_groups", "group_size"),
    [
        (classified, ([0.5, 0.5], 2.5), 10, 1),  # Most of these samples have no mistake.
        (classified, ([0.85, 0.15], 1.5), 20, 1),
        (classified, ([0.2] * 5, 2), 20, 1),
        (classified, ([0.5, 0.5], 2, 1.5), 8, 10),
        (regressed, (0.5,), 10, 1),
        (regressed, (0.5,), 20, 1),
        (regressed, (0.3, 1.5), 8, 10),
    ],
)
def test_every_interval_covers_the_true_score_on_few_examples(draw, settings, n_groups, group_size):
    rng = np.random.default_rng(0)
    metrics = metrics_of("regression" if draw is regressed else "classification")
    population = draw(rng, np.arange(N_IN_POPULATION), *settings)
    units = np.repeat(np.arange(n_groups), group_size)
    samples = [draw(rng, units, *settings) for _ in range(N_DRAWS)]
    for metric in metrics:
        truth = metric.function(*population)
        intervals = np.array([score_interval(metric, *sample, units) for sample in samples])
        low, high = intervals[~np.isnan(intervals[:, 0])].T
        assert len(low) > 0.9 * N_DRAWS
        # This is 95%, less twice the simulation's own standard error.
        assert np.mean((low <= truth) & (truth <= high)) >= 0.91, metric.name


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_on_many_examples_an_interval_is_about_as_wide_as_the_score_varies(metric):
    rng = np.random.default_rng(0)
    units = np.arange(2000)
    draw, settings = (classified, ([0.6, 0.4], 1))
    if metric.task == "regression":
        draw, settings = regressed, (0.5,)
    samples = [draw(rng, units, *settings) for _ in range(60)]
    spread = np.std([metric.function(*sample) for sample in samples])
    low, high = score_interval(metric, *samples[0], units)
    assert low < metric.function(*samples[0]) < high
    assert 0.7 < (high - low) / (2 * 1.96 * spread) < 1.8


def test_a_metric_of_the_users_own_gets_an_interval():
    def bias(labels, predictions):
        return np.mean(predictions[:, 0] - labels)

    metric = Metric("bias", bias, "bias", is_fraction=False, task="regression")
    errors = np.array([1.0, 2, 3, 4, 5])
    interval = score_interval(metric, np.zeros(5), errors[:, None], np.arange(5))
    assert interval == pytest.approx((1.0368, 4.9632), abs=1e-4)  # Student's, for a mean.
