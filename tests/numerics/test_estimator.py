import sys

import numpy as np
import pytest
import sklearn
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from dgflow import DomainRidgeCV, DomainSVCCV
from helpers import ROOT, blobs, completed


@pytest.mark.filterwarnings("ignore:Domain.*CV got no")
@parametrize_with_checks([DomainSVCCV(), DomainRidgeCV()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scores_and_choice_match_a_grid_search():
    data, cs = blobs(sizes=(90, 90, 90)), 2.0 ** np.arange(-6, 9, 2)
    ours = DomainSVCCV(cs).fit(data["X"], data["label"], groups=data["domain"])
    search = GridSearchCV(LinearSVC(tol=1e-8), {"C": cs / (2 * 180)}, cv=LeaveOneGroupOut())
    search.fit(data["X"], data["label"], groups=data["domain"])
    np.testing.assert_allclose(ours.scores_.mean(axis=0), search.cv_results_["mean_test_score"])
    assert cs[search.best_index_] == ours.C_


def test_ridges_errors_choice_and_model_match_a_grid_search():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 30))
    y = 500 + x[:, :5].sum(axis=1) + 3 * rng.normal(size=120)
    domains = np.arange(120) % 4
    cs = 2.0 ** np.arange(-6, 9)
    ours = DomainRidgeCV(cs).fit(x, y, groups=domains)

    scoring = "neg_mean_absolute_error"
    search = GridSearchCV(Ridge(), {"alpha": 90 / cs}, cv=LeaveOneGroupOut(), scoring=scoring)
    search.fit(x, y, groups=domains)
    np.testing.assert_allclose(ours.errors_.mean(axis=0), -search.cv_results_["mean_test_score"])
    assert cs[0] < cs[search.best_index_] == ours.C_ < cs[-1]
    np.testing.assert_allclose(ours.predict(x), Ridge(120 / ours.C_).fit(x, y).predict(x))


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_passes_the_domains_on(routing):
    data = blobs(sizes=(40,) * 5)
    with sklearn.config_context(enable_metadata_routing=routing):
        groups = {"groups" if routing else "domainsvccv__groups": data["domain"]}
        pipeline = make_pipeline(StandardScaler(), DomainSVCCV())
        pipeline.fit(data["X"], data["label"], **groups)
    assert pipeline[-1].scores_.shape == (5, 21)
    assert pipeline.score(data["X"], data["label"]) > 0.6


@pytest.mark.filterwarnings("error")
def test_cross_validation_routes_the_domains_to_it_and_their_lack_is_told():
    data, options = blobs(sizes=(30,) * 6), {"cv": LeaveOneGroupOut(), "return_estimator": True}
    model, x, y = DomainSVCCV([1, 4]), data["X"], data["label"]
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, x, y, params={"groups": data["domain"]}, **options)
    assert {fitted.scores_.shape for fitted in found["estimator"]} == {(5, 2)}
    with pytest.warns(UserWarning, match="falls back on random folds.*enable_metadata_routing"):
        cross_validate(model, x, y, groups=data["domain"], **options)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_have_the_least_log_loss_on_left_out_domains(classes):
    data = blobs(sizes=(600,) * 3, classes=classes)
    x, y, groups = data["X"], data["label"], data["domain"]
    ours, theirs = DomainSVCCV([8]).fit(x, y, groups), LinearSVC(C=8 / (2 * 1200), tol=1e-8)
    folds = {"groups": groups, "cv": LeaveOneGroupOut(), "method": "decision_function"}

    def probabilities(scores, temperature):
        return softmax((np.c_[-scores, scores] if classes == 2 else scores) / temperature, axis=1)

    left_out, tried = cross_val_predict(theirs, x, y, **folds), np.geomspace(0.1, 3, 150)
    best = min(tried, key=lambda temperature: log_loss(y, probabilities(left_out, temperature)))
    expected = probabilities(
        theirs.set_params(C=8 / (2 * 1800)).fit(x, y).decision_function(x), best
    )
    np.testing.assert_allclose(ours.predict_proba(x), expected, atol=0.01)


def test_importing_it_does_not_import_torch():
    code = "import sys, dgflow.theory; dgflow.DomainSVCCV; print('torch' in sys.modules)"
    assert completed([sys.executable, "-c", code], ROOT / "workflow") == "False\n"
