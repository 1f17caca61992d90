"""The error that comes from test examples, against formulas and seeded simulation."""

import numpy as np
import pytest
from scipy.stats import sem, t
from sklearn.metrics import roc_auc_score

from dgflow.evaluation.comparison import Difference, expected_score, seeds_needed
from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.intervals import SamplingError, format_interval, paired_interval
from dgflow.evaluation.jackknife import Jackknife
from dgflow.evaluation.metrics import METRICS


def one_domain(units, is_reused=False):
    return Jackknife(np.asarray(units), np.zeros(len(units), int), is_reused)


def test_with_a_block_for_each_example_it_is_the_standard_error_of_the_mean():
    values, rows = np.random.default_rng(0).normal(size=30), np.arange(30)
    jackknife = one_domain(rows)
    changes = jackknife.changes_of_mean(values, rows)
    assert jackknife.error(changes) == pytest.approx((sem(values), 29))
    assert jackknife.changes(lambda kept: values[kept].mean(), rows) == pytest.approx(changes)
    reused = one_domain(rows, is_reused=True)
    assert reused.error(changes).standard_error == pytest.approx(2**0.5 * sem(values))


def test_a_group_counts_as_one_example():
    by_group = np.random.default_rng(0).normal(size=12)
    jackknife = one_domain(np.repeat(np.arange(12), 50))
    changes = jackknife.changes_of_mean(np.repeat(by_group, 50), np.arange(600))
    assert jackknife.error(changes) == pytest.approx((sem(by_group), 11))


def test_the_error_of_auroc_is_its_spread_over_fresh_samples():
    rng, rows = np.random.default_rng(0), np.arange(200)
    jackknife, areas, variances = one_domain(rows), [], []
    for repeat in range(300):
        labels = (rng.random(200) < 0.3).astype(int)
        scores = 1 / (1 + np.exp(-labels - rng.normal(size=200)))
        areas.append(roc_auc_score(labels, scores))
        if repeat < 30:
            table = np.column_stack([labels, 1 - scores, scores])

            def auroc(kept, table=table):
                return METRICS["auroc"].function(table[kept, 0].astype(int), table[kept, 1:])

            variances.append(jackknife.error(jackknife.changes(auroc, rows)).standard_error ** 2)
    assert np.mean(variances) ** 0.5 == pytest.approx(np.std(areas), rel=0.12)


@pytest.mark.parametrize(("n_seeds", "size"), [(2, 20), (5, 20), (10, 20), (5, 500)])
def test_the_interval_covers_when_the_seeds_share_their_examples(n_seeds, size):
    """Two equally good methods differ on each example, and only a little from seed to seed."""
    rng, rows = np.random.default_rng(0), np.arange(3 * size).reshape(3, size)
    jackknife = Jackknife(rows.ravel(), rows.ravel() // size, is_reused=False)
    with_examples, seeds_only = [], []
    for _ in range(1000):
        is_easy = rng.random((2, 1, 3, size)) < 0.7
        is_right = is_easy ^ (rng.random((2, n_seeds, 3, size)) < 0.05)
        gains = is_right[0].astype(float) - is_right[1]
        changes = map(jackknife.changes_of_mean, gains.mean(axis=0), rows)
        error = jackknife.error(np.mean(list(changes), axis=0))
        with_examples.append(Difference.of(gains.mean(axis=2), 1 / size, error).p_value > 0.05)
        seeds_only.append(Difference.of(gains.mean(axis=2), 1 / size).p_value > 0.05)
    print("coverage", n_seeds, size, np.mean(with_examples), np.mean(seeds_only))
    assert np.mean(with_examples) > 0.94
    # With two seeds, Student's interval is wide enough by itself.
    assert np.mean(seeds_only) < 0.6 or n_seeds == 2


def test_the_two_errors_add_in_quadrature_and_the_p_value_agrees():
    grid = np.random.default_rng(0).normal(2, 1, (5, 4))
    difference = Difference.of(grid, 0.01, SamplingError(0.7, 39))

    def half_width(alpha):
        over_seeds = t.isf(alpha / 2, 4) * sem(grid.mean(axis=1))
        return np.hypot(over_seeds, t.isf(alpha / 2, 39) * 0.7)

    assert difference.interval.high == pytest.approx(grid.mean() + half_width(0.05))
    assert half_width(difference.p_value) == pytest.approx(grid.mean())


def test_new_domains_are_never_better_known_than_these():
    rng = np.random.default_rng(0)
    for _ in range(500):
        grid = rng.normal(size=rng.integers(2, 7, size=2))
        error = SamplingError(rng.choice([0, 0.3, 3]), 39)
        these = paired_interval(grid, "seeds", 0.05, 0.1, error)
        new = paired_interval(grid, "domains", 0.05, 0.1, error)
        assert new.low <= these.low and these.high <= new.high


def test_seeds_are_no_substitute_for_examples():
    needed = [seeds_needed(1, 1, 0.05, SamplingError(error, 39)) for error in (0, 0.3, 0.4)]
    assert needed[0] < needed[1] < needed[2] == np.inf


@pytest.mark.parametrize(
    ("ends", "threshold", "text"),
    [
        ((-1.26, -0.03), 0, "-1.3 to -0.03"),
        ((0.0004, 2), 0, "+0.0004 to +2.0"),
        ((-0.0, 1e-15), 0, "+0.0 to +0.0"),
        ((-1.02, 0.01), -1, "-1.02 to +0.0"),
    ],
)
def test_an_end_is_never_rounded_to_the_threshold(ends, threshold, text):
    assert format_interval(*ends, decimals=1, threshold=threshold) == text


def test_the_expected_score_is_among_the_scores_on_the_test_domains():
    for scores in np.random.default_rng(0).normal(size=(200, 4, 3, 3)):
        by_domain = scores[scores.mean(axis=(1, 2)).argmax()].mean(axis=0)
        assert by_domain.min() <= expected_score(scores, [0] * 4, 0, 0) <= by_domain.mean()


@pytest.mark.parametrize(
    ("metric", "scores", "text"),
    [
        (
            "accuracy",
            [0.41, 0.6, 0.76, 0.94],
            "4 held-out domains are too few to predict the accuracy",
        ),
        ("log_loss", [0.2, 0.5, 1.4], "3 held-out domains are too few to predict the log loss"),
        ("accuracy", [0.85, 0.86, 0.88], "On a new domain like these, expect "),
        ("accuracy", [0.2, 0.9] * 10, "On a new domain like these, expect "),
    ],
)
def test_a_range_that_says_nothing_is_not_given(metric, scores, text):
    domains = [str(number) for number in range(len(scores))]
    sizes = [1000] * len(scores)
    expectation = Expectation.from_scores(METRICS[metric], np.array([scores]), domains, sizes)
    assert str(expectation).startswith(text)
