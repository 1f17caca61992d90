"""The metrics and prediction intervals of regression. All data are synthetic."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.metrics import METRICS, score_by_group
from dgflow.evaluation.prediction_intervals import PredictionInterval


def test_the_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    labels = 1e9 + rng.normal(0, 5, 300)
    predicted = labels + rng.normal(1, 2, 300)
    groups = np.arange(300) % 3
    for group, values in enumerate(score_by_group(labels, predicted[:, None], groups)):
        pair = labels[groups == group], predicted[groups == group]
        assert values == pytest.approx(
            {
                "mae": mean_absolute_error(*pair),
                "rmse": root_mean_squared_error(*pair),
                "r2": r2_score(*pair),
            }
        )


def test_r2_is_undefined_where_all_labels_are_equal():
    (values,) = score_by_group(np.full(4, 2.5), np.ones((4, 1)), np.zeros(4))
    assert values == {"mae": 1.5, "rmse": 1.5, "r2": None}


def test_a_point_is_a_hundredth_of_the_best_constants_error():
    labels = np.array([0.0, 100, 200, 300, 10_000])
    assert METRICS["mae"].scaled_to(labels).from_points(1) == pytest.approx(10_200 / 5 / 100)
    assert METRICS["rmse"].scaled_to(labels).from_points(1) == pytest.approx(labels.std() / 100)
    assert METRICS["r2"].scaled_to(labels).from_points(1) == 0.01


@pytest.mark.parametrize(
    ("unit", "shown"), [(1e4, "12,346"), (10, "12.35"), (1e-3, "0.001235"), (100, "123.5")]
)
def test_an_error_is_shown_to_suit_the_labels(unit, shown):
    metric = METRICS["mae"].scaled_to(unit * np.array([-2.0, 2.0]))
    assert metric.format_value(1.23456 * unit) == shown


def test_the_range_of_r2_stays_below_one():
    scores = np.array([[0.99, 0.6, 0.95, -0.2]])
    expectation = Expectation.from_scores(METRICS["r2"], scores, list("abcd"), [100] * 4)
    assert expectation.low < -0.2 and 0.99 < expectation.high < 1


def test_the_half_width_is_the_quantile_of_normal_errors():
    rng = np.random.default_rng(0)
    interval = PredictionInterval.calibrate({name: rng.normal(0, 2, 20_000) for name in "abc"})
    assert interval.half_width == pytest.approx(2 * norm.ppf(0.95), rel=0.02)


def test_a_large_domain_counts_no_more_than_a_small_one():
    errors = {"large": np.zeros(10_000), "small": np.arange(1.0, 101)}
    # Half of the weight lies at 0, so four fifths of the small domain must be covered.
    assert PredictionInterval.calibrate(errors).half_width == 81


def test_a_domains_coverage_is_measured_without_its_own_errors():
    errors = {"a": np.ones(50), "b": np.ones(50), "shifted": np.full(50, 10.0)}
    interval = PredictionInterval.calibrate(errors)
    assert interval.half_width == 10
    assert interval.coverage == {"a": 1, "b": 1, "shifted": 0}


def test_one_domain_has_an_interval_and_no_coverage():
    interval = PredictionInterval.calibrate({"a": np.arange(100.0)})
    assert interval.half_width == 90 and interval.coverage == {}


def test_new_domains_with_their_own_bias_are_covered_nine_times_in_ten():
    rng = np.random.default_rng(0)
    coverages = []
    for _ in range(200):
        biases = rng.normal(0, 1, 20)
        errors = {str(index): rng.normal(bias, 1, 30) for index, bias in enumerate(biases)}
        half_width = PredictionInterval.calibrate(errors).half_width
        # The error of an example from a new domain is normal, with a variance of 2.
        coverages.append(2 * norm.cdf(half_width / np.sqrt(2)) - 1)
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.015)
