import sys

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from dgflow import DomainSVCCV
from helpers import ROOT, blobs, completed


@parametrize_with_checks([DomainSVCCV()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scores_and_choice_match_a_grid_search():
    data, cs = blobs(sizes=(90, 90, 90)), 2.0 ** np.arange(-6, 9, 2)
    ours = DomainSVCCV(cs).fit(data["X"], data["label"], groups=data["domain"])
    search = GridSearchCV(LinearSVC(tol=1e-8), {"C": cs / (2 * 180)}, cv=LeaveOneGroupOut())
    search.fit(data["X"], data["label"], groups=data["domain"])
    np.testing.assert_allclose(ours.scores_.mean(axis=0), search.cv_results_["mean_test_score"])
    assert cs[search.best_index_] == ours.C_


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_passes_the_domains_on(routing):
    data = blobs(sizes=(40,) * 5)
    with sklearn.config_context(enable_metadata_routing=routing):
        groups = {"groups" if routing else "domainsvccv__groups": data["domain"]}
        pipeline = make_pipeline(StandardScaler(), DomainSVCCV())
        pipeline.fit(data["X"], data["label"], **groups)
    assert pipeline[-1].scores_.shape == (5, 21)
    assert pipeline.score(data["X"], data["label"]) > 0.6


def test_importing_it_does_not_import_torch():
    code = "import sys, dgflow.theory; dgflow.DomainSVCCV; print('torch' in sys.modules)"
    assert completed([sys.executable, "-c", code], ROOT / "workflow") == "False\n"
