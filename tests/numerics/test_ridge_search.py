"""The search of the method `linear` on a numeric label."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

from dgflow.evaluation.cross_validation import leave_one_group_out
from dgflow.evaluation.tasks import Regression
from dgflow.methods.cross_validated import Examples
from dgflow.methods.fitting import run_search
from dgflow.methods.linear import LinearSearch
from dgflow.svc.path import Svc

ROWS = np.arange(120)
DOMAINS = ROWS % 4


def noisy_examples():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(120, 30)).astype(np.float32)
    return features, 500 + features[:, :5].sum(axis=1) + 3 * rng.normal(size=120)


def search_on(features, labels, log2_c, can_widen):
    search = LinearSearch(Examples(features, labels, Regression()), log2_c, Svc(), can_widen)
    tried = run_search(search, leave_one_group_out(ROWS, DOMAINS), Regression().metrics, DOMAINS)
    return search, [configuration for configuration, _ in tried]


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_validation_values_and_refits_are_those_of_a_grid_search(to_matrix):
    features, labels = noisy_examples()
    log2_c = [-4, 0, 4]
    search, tried = search_on(to_matrix(features), labels, log2_c, can_widen=False)

    precise_features = features.astype(np.float64)
    scoring = {"mae": "neg_mean_absolute_error", "rmse": "neg_root_mean_squared_error", "r2": "r2"}
    grid = {"alpha": 90 / 2.0 ** np.array(log2_c)}
    peer = GridSearchCV(Ridge(), grid, cv=LeaveOneGroupOut(), scoring=scoring, refit=False)
    peer.fit(precise_features, labels, groups=DOMAINS)
    for metric in Regression().metrics:
        scores = [metric.sign * configuration.validation[metric.name] for configuration in tried]
        assert scores == pytest.approx(peer.cv_results_[f"mean_test_{metric.name}"], abs=1e-5)

    (predictor,) = search.fit(ROWS, [tried[1]])
    expected = Ridge(alpha=120).fit(precise_features, labels).predict(precise_features)
    np.testing.assert_allclose(predictor.outputs(to_matrix(features)), expected[:, None])


@pytest.mark.parametrize("label_unit", [1e-6, 1e6])
@pytest.mark.parametrize("log2_c", [[-9, -8, -7], [5, 6, 7]])
def test_the_grid_widens_to_the_best_c_whatever_the_labels_unit(log2_c, label_unit):
    features, labels = noisy_examples()

    def best_of(tried):
        return min(tried, key=lambda configuration: configuration.validation["mae"]).setting

    _, whole_grid = search_on(features, labels, range(-12, 13), can_widen=False)
    _, widened = search_on(features, label_unit * labels, log2_c, can_widen=True)
    assert best_of(widened) == best_of(whole_grid) not in log2_c
    assert len(widened) < 20
