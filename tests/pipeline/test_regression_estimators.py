"""Users' scikit-learn estimators on a numeric label and on sparse features, all synthetic."""

from types import SimpleNamespace

import numpy as np
import pytest
import skops.io
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC
from sklearn.tree import DecisionTreeRegressor

from dgflow.core.errors import DgflowError
from dgflow.evaluation.tasks import Classification, Regression
from dgflow.methods.cross_validated import Examples
from dgflow.methods.estimator import EstimatorSearch, try_estimator
from dgflow.methods.estimator_predictor import EstimatorPredictor
from dgflow.methods.estimator_targets import fit_target
from helpers import amounts

TABLE = amounts()
FEATURES = TABLE.filter(like="f").to_numpy(np.float32)
LABELS = TABLE.label.to_numpy()
SPARSE = csr_array(np.maximum(FEATURES, 0))
CLASSES = (np.median(LABELS) < LABELS).astype(int)


def file_that_returns(estimator):
    return SimpleNamespace(estimator=lambda hp: estimator)


def saved_model(estimator, features=FEATURES, labels=LABELS):
    """Fit an estimator as a comparison does, and return it after saving and loading."""
    task = Regression() if labels.dtype.kind == "f" else Classification(2)
    examples = Examples(features, labels, task)
    search = EstimatorSearch(examples, "Mine", file_that_returns(estimator), 1, {}, seed=0)
    (predictor,) = search.fit(np.arange(len(labels)), search.configurations())
    return EstimatorPredictor.from_untrusted_arrays(predictor.to_arrays(), task)


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(30),
        KNeighborsRegressor(),
        make_pipeline(StandardScaler(), PoissonRegressor()),
        TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp),
    ],
)
def test_a_regressor_predicts_what_it_does_in_scikit_learn(estimator):
    expected = clone(estimator).fit(FEATURES, LABELS).predict(FEATURES)
    found = saved_model(estimator).outputs(FEATURES)
    np.testing.assert_allclose(found, expected[:, None], rtol=1e-5)
    try_estimator("Mine", file_that_returns(estimator))


@pytest.mark.parametrize("estimator", [Ridge(), Lasso(0.1), SVR(tol=1e-8)])
@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e-9, 0)])
def test_a_regressor_learns_standardised_labels_in_any_units(estimator, factor, offset):
    scaled = TransformedTargetRegressor(estimator, transformer=StandardScaler())
    expected = scaled.fit(FEATURES, LABELS).predict(FEATURES)
    found = saved_model(estimator, labels=factor * LABELS + offset).outputs(FEATURES)[:, 0]
    np.testing.assert_allclose((found - offset) / factor, expected, atol=1e-3)


def test_trees_with_a_poisson_loss_get_the_labels_as_they_are():
    counts = np.round(LABELS - LABELS.min())
    estimator = DecisionTreeRegressor(criterion="poisson", max_depth=3, random_state=0)
    target = fit_target(Regression(), estimator, counts)
    np.testing.assert_array_equal(target.encode(counts), counts)


@pytest.mark.parametrize("estimator", [SVR(), PoissonRegressor()])
def test_equal_labels_are_predicted_as_they_are(estimator):
    predictor = saved_model(estimator, labels=np.full(len(LABELS), 7.0))
    assert (predictor.outputs(FEATURES) == 7).all()


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (LogisticRegression(), LABELS, "task is regression, so .* regressor, such as Ridge"),
        (Ridge(), CLASSES, "task is classification, so .* It returned the regressor Ridge"),
    ],
)
def test_an_estimator_for_the_other_task_is_refused(estimator, labels, message):
    with pytest.raises(DgflowError, match=message):
        saved_model(estimator, labels=labels)


@pytest.mark.filterwarnings("ignore:One or more samples have no neighbors")
def test_a_prediction_of_nan_is_an_error():
    with pytest.raises(DgflowError, match="NaN or infinite"):
        saved_model(RadiusNeighborsRegressor()).outputs(FEATURES + 100)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (GaussianNB().fit(FEATURES, CLASSES), "no scikit-learn regressor"),
        (Ridge(), "has not been fitted"),
        (Ridge().fit(FEATURES[:, :2], LABELS), "not 2 features and 1 output"),
    ],
)
def test_a_model_with_another_estimator_is_refused(estimator, message):
    other = np.frombuffer(skops.io.dumps(estimator), np.uint8)
    arrays = {**saved_model(Ridge()).to_arrays(), "estimator": other}
    with pytest.raises(ValueError, match=message):
        EstimatorPredictor.from_untrusted_arrays(arrays, Regression())


@pytest.mark.parametrize(
    "estimator",
    [
        LinearSVC(random_state=0),
        MultinomialNB(),
        make_pipeline(TruncatedSVD(3, random_state=0), KNeighborsClassifier()),
    ],
)
def test_a_classifier_takes_sparse_features(estimator):
    found = saved_model(estimator, SPARSE, CLASSES).outputs(SPARSE).argmax(axis=1)
    np.testing.assert_array_equal(found, clone(estimator).fit(SPARSE, CLASSES).predict(SPARSE))


@pytest.mark.parametrize("estimator", [GaussianNB(), KNeighborsClassifier()])
def test_an_estimator_that_needs_dense_features_is_told_how_to_get_them(estimator):
    with pytest.raises(DgflowError, match=r"tfidf.*TruncatedSVD"):
        saved_model(estimator, SPARSE, CLASSES)
