"""The distance of a batch, the novelty of an example, and the left-out domains behind them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binomtest

from dgflow.evaluation.shift.distance import Moments, Sources
from dgflow.evaluation.shift.left_out import is_more_than_chance, left_out_sample
from dgflow.evaluation.shift.novelty import Spread
from dgflow.evaluation.shift.ranges import Values
from dgflow.evaluation.shift.vectors import VectorSummary
from helpers import distance_from_sources


def test_the_distance_is_the_shift_in_standard_deviations_even_for_small_batches():
    rng = np.random.default_rng(0)
    units = np.geomspace(1, 3, 50)
    training = units * rng.normal(size=(20_000, 50))
    sources = Sources.fit(training, np.zeros(len(training), int))
    batches = units * rng.normal(0.5, 1, size=(300, 4, 50))
    distances = [sources.distance(Moments.of(sources.standardise(batch))) for batch in batches]
    # The plain distance between the means would be about 0.71.
    assert np.sqrt(np.mean(np.square(distances))) == pytest.approx(0.5, abs=0.02)


def test_other_shares_of_the_classes_are_no_distance_but_going_past_a_class_is():
    rng = np.random.default_rng(0)
    labels = np.arange(4000) % 2
    features = rng.normal(size=(4000, 10)) + 6 * labels[:, None]
    assert distance_from_sources(features, labels, features[labels == 1]) < 0.02
    beyond = distance_from_sources(features, labels, features[labels == 1] + 6)
    assert beyond == pytest.approx(6 / np.sqrt(10), rel=0.02)


def test_power_normalising_ignores_usual_sizes_and_keeps_unusual_ones():
    rng = np.random.default_rng(0)
    features = rng.exponential(size=(500, 200)) * rng.uniform(0.5, 2, (500, 1))
    labels = np.zeros(500, int)
    assert distance_from_sources(features, labels, 1.4 * features) < 0.02
    assert distance_from_sources(features, labels, 100 * features) > 5
    assert distance_from_sources(features, labels, features / 100) > 1


def test_novelty_is_the_mahalanobis_distance_when_few_directions_stand_out():
    rng = np.random.default_rng(0)
    rotation, _ = np.linalg.qr(rng.normal(size=(8, 8)))
    mixing = np.diag([5, 3, 1, 1, 1, 1, 1, 1]) @ rotation
    means = 30 * rng.normal(size=(3, 8))
    training = means[np.arange(30_000) % 3] + rng.normal(size=(30_000, 8)) @ mixing
    new = means[0] + 4 * rng.normal(size=(50, 8))
    expected = cdist(new, means, "mahalanobis", VI=np.linalg.inv(mixing.T @ mixing)).min(axis=1)
    novelty = Spread.fit(training, means).novelty(new, means).distance
    np.testing.assert_allclose(novelty, expected / np.sqrt(8), rtol=0.03)


def unit_vectors(rng, directions, noise):
    """Features of equal length, as a layer norm gives them."""
    features = directions + noise * rng.normal(size=directions.shape)
    return features / np.linalg.norm(features, axis=1, keepdims=True)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_an_example_that_points_to_no_class_is_unusual_though_new_styles_lie_further(n_classes):
    rng = np.random.default_rng(0)
    unknown, *classes = rng.normal(size=(n_classes + 1, 200))
    styles = rng.normal(0, 1.5, (5, 200))
    labels = np.arange(2000) % n_classes
    domain = np.repeat(np.arange(5), 400)
    features = unit_vectors(rng, np.array(classes)[labels] + styles[domain], noise=1)
    known = domain < 4
    sample = left_out_sample(domain[known], 1600)
    summary = VectorSummary.fit(features[known], labels[known], domain[known], sample)

    novelty = summary.novelty(unit_vectors(rng, 0.7 * unknown + styles[domain[known]], noise=1))
    assert np.mean(novelty.distance > summary.unusual_above) < 0.01
    share = summary.is_unusual(novelty).mean()
    assert share > 0.8 if n_classes > 2 else share < 0.01
    assert summary.is_unusual(summary.novelty(features[~known])).mean() < 0.1


def test_new_domains_like_the_others_seldom_raise_an_alarm():
    rng = np.random.default_rng(0)
    domain = np.repeat(np.arange(208), 50)
    features = rng.normal(0, 0.5, (208, 20))[domain] + rng.normal(size=(len(domain), 20))
    known = domain[domain < 8]
    sample = left_out_sample(known, 400)
    summary = VectorSummary.fit(features[:400], np.zeros(400, int), known, sample)

    def is_alarm(batch):
        return summary.least_distance(summary.moments(batch)) > summary.distance_limit

    new_domains = np.split(features[400:], 200)
    # The plain rule, "further than any left-out domain", would give 1 in 9.
    assert np.mean([is_alarm(batch) for batch in new_domains]) < 0.02
    assert np.mean([is_alarm(batch + 1.5) for batch in new_domains]) > 0.98
    assert 0 < np.mean(summary.is_unusual(summary.novelty(features[400:]))) < 0.03


def test_a_sample_is_balanced_and_forward_folds_look_only_back():
    domain = np.repeat([0, 1, 2, 3], [1000, 30, 30, 2])
    rows, folds = left_out_sample(domain, 122)
    assert np.bincount(domain[rows]).tolist() == [60, 30, 30, 2]
    assert [set(domain[rows][fold.validation]) for fold in folds] == [{0}, {1}, {2}]

    rows, folds = left_out_sample(domain, 122, time_order=[2, 0, 3, 1])
    sources = {domain[rows][fold.validation[0]]: set(domain[rows][fold.train]) for fold in folds}
    assert sources == {0: {2}, 1: {0, 2, 3}}


def test_a_columns_ranges_leave_out_missing_values_and_its_common_range_zeros():
    cells = np.full((300, 2), np.nan, np.float32)
    cells[:200, 0] = np.arange(1, 201)
    cells[200:250, 0] = 0
    values = Values.of(cells)
    assert [ends.tolist() for ends in vars(values.full).values()] == [[0, 0], [200, 0], [1, 0]]
    assert (values.common.low[0], values.common.high[0]) == (3, 198)
    new = np.array([[0, 0.5, 2, 100, 199, np.nan]]).T
    assert values.is_rare(new)[:, 0].tolist() == [False, True, True, False, True, False]


@pytest.mark.parametrize("n_tests", [1, 100])
def test_counts_are_judged_by_the_binomial_test(n_tests):
    counts = np.arange(30)
    p_values = [binomtest(count, 100, 0.05, alternative="greater").pvalue for count in counts]
    expected = np.array(p_values) < 0.001 / n_tests
    assert is_more_than_chance(counts, 100, 0.05, n_tests).tolist() == expected.tolist()
