"""Ridge regression, against scikit-learn's."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from dgflow.evaluation.cross_validation import leave_one_group_out
from dgflow.ridge import forms, shifted_systems
from dgflow.ridge.path import RidgeFitter

CS = 2.0 ** np.array([3, -10, 0, 10, 20])


def tall(rng):
    return rng.normal(size=(200, 12))


def many_rows(rng):
    return rng.normal(size=(15_000, 3))


def one_column(rng):
    return rng.normal(size=(50, 1))


def wide(rng):
    return rng.normal(size=(40, 1500))


def wide_with_copies(rng):
    return np.tile(rng.normal(size=(20, 90)), (2, 1))


def collinear(rng):
    one_hot = np.eye(5)[rng.integers(5, size=150)]
    number = rng.normal(size=(150, 1))
    return np.hstack([one_hot, number, 2 * number, np.ones((150, 1))])


def far_from_zero(rng):
    return 1e5 + rng.normal(size=(200, 6))


def wide_and_far_from_zero(rng):
    return 1e4 + rng.normal(size=(30, 80))


def unequal_scales(rng):
    return rng.normal(size=(200, 40)) * rng.permutation(np.logspace(-2, 9, 40))


def labels_for(features, rng):
    centred = features - features.mean(axis=0, dtype=np.float64)
    spread = centred.std(axis=0)
    standardised = centred / np.where(spread > 0, spread, 1)
    labels = standardised @ rng.normal(size=features.shape[1])
    return labels / labels.std() + 0.3 * rng.normal(size=len(labels))


def domain_folds(n_rows):
    rows = np.arange(n_rows)
    return leave_one_group_out(rows, rows % 3)


def predict_with_scikit_learn(features, labels, fold, c):
    features = features.astype(np.float64)
    model = Ridge(alpha=len(fold.train) / c).fit(features[fold.train], labels[fold.train])
    return model.predict(features[fold.validation])


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("shares_work", [True, False])
@pytest.mark.parametrize(
    "make_features",
    [
        tall,
        many_rows,
        one_column,
        wide,
        wide_with_copies,
        collinear,
        far_from_zero,
        wide_and_far_from_zero,
        unequal_scales,
    ],
)
def test_every_fold_and_c_agrees_with_scikit_learn(make_features, shares_work):
    rng = np.random.default_rng(0)
    features = make_features(rng).astype(np.float32)
    labels = labels_for(features, rng)
    folds = domain_folds(len(labels))
    fitter = RidgeFitter(features, labels)
    if shares_work:
        fitter.expect_folds(folds)
    for fold in folds:
        for c, outputs in zip(CS, fitter.fit_and_predict(fold, CS), strict=True):
            expected = predict_with_scikit_learn(features, labels, fold, c)
            np.testing.assert_allclose(outputs, expected[:, None], atol=1e-6)
    assert not fitter.unconverged


@pytest.mark.parametrize("shape", [(90, 400), (400, 30)])
def test_a_sparse_matrix_gives_the_same_models_as_a_dense_one(shape):
    rng = np.random.default_rng(0)
    features = sparse.random_array(shape, density=0.1, format="csr", dtype=np.float32, rng=rng)
    labels = labels_for(features.toarray(), rng)
    fitter = RidgeFitter(features, labels)
    for fold in domain_folds(len(labels)):
        for c, outputs in zip(CS, fitter.fit_and_predict(fold, CS), strict=True):
            expected = predict_with_scikit_learn(features.toarray(), labels, fold, c)
            np.testing.assert_allclose(outputs[:, 0], expected, atol=1e-4)
    assert not fitter.unconverged


def test_a_large_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    features = sparse.random_array((20_000, 100_000), density=1e-4, format="csr", rng=rng)
    labels = rng.normal(size=20_000)
    tracemalloc.start()
    path = RidgeFitter(features, labels).fit(np.arange(20_000), np.array([1.0, 20_000.0]))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 50e6
    expected = Ridge(alpha=1, tol=1e-10).fit(features, labels)
    np.testing.assert_allclose(path.coef[1], expected.coef_, atol=1e-4)


@pytest.mark.parametrize("make_features", [tall, wide, lambda rng: sparse.csr_array(tall(rng))])
def test_an_offset_of_the_labels_moves_only_the_intercept(make_features):
    rng = np.random.default_rng(0)
    features = make_features(rng)
    labels = rng.normal(size=features.shape[0])
    rows = np.arange(len(labels))
    plain = RidgeFitter(features, labels).fit(rows, CS)
    shifted = RidgeFitter(features, labels + 1e9).fit(rows, CS)
    np.testing.assert_allclose(shifted.coef, plain.coef, atol=1e-6)
    np.testing.assert_allclose(shifted.intercept - 1e9, plain.intercept, atol=1e-5)


@pytest.mark.parametrize("make_features", [tall, wide, lambda rng: sparse.csr_array(tall(rng))])
@pytest.mark.parametrize("n_rows", [1, 20])
def test_equal_labels_give_a_constant(make_features, n_rows):
    features = make_features(np.random.default_rng(0))
    path = RidgeFitter(features, np.full(features.shape[0], 7.0)).fit(np.arange(n_rows), CS)
    np.testing.assert_allclose(path.coef, 0, atol=1e-12)
    np.testing.assert_allclose(path.intercept, 7)
    assert path.converged.all()


@pytest.mark.parametrize("make_features", [tall, wide])
def test_rows_that_no_fit_trains_on_are_never_read(make_features):
    rng = np.random.default_rng(0)
    features = make_features(rng)
    labels = labels_for(features, rng)
    features[30:] = np.nan
    labels[30:] = np.nan
    fitter = RidgeFitter(features, labels)
    fitter.expect_folds(domain_folds(30))
    path = fitter.fit(np.arange(30), np.array([30.0]))
    expected = Ridge(alpha=1).fit(features[:30], labels[:30])
    np.testing.assert_allclose(path.coef[0], expected.coef_, atol=1e-10)


@pytest.mark.parametrize("budget", [0, 2000, 2**28])
def test_a_fit_may_have_some_of_a_shared_part_or_no_memory_to_share(monkeypatch, budget):
    monkeypatch.setattr(forms, "MAX_BYTES_OF_SHARED_MOMENTS", budget)
    rng = np.random.default_rng(0)
    features = tall(rng)
    labels = labels_for(features, rng)
    fitter = RidgeFitter(features, labels)
    fitter.expect_folds(domain_folds(200))
    path = fitter.fit(np.arange(1, 200), np.array([199.0]))
    expected = Ridge(alpha=1).fit(features[1:], labels[1:])
    np.testing.assert_allclose(path.coef[0], expected.coef_, atol=1e-10)


def test_a_shift_that_rounding_outweighs_is_reported():
    almost_singular = np.array([[1.0, 1.0], [1.0, 1.0 - 1e-12]])
    shifts = np.array([1e-15, 1.0])
    x, converged = shifted_systems.solve_by_decomposition(almost_singular, np.ones(2), shifts)
    assert converged.tolist() == [False, True]
    np.testing.assert_allclose(x @ almost_singular, [[1, 1], [2 / 3, 2 / 3]], atol=1e-3)


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(shifted_systems, "MAX_STEPS", 3)
    rng = np.random.default_rng(0)
    fitter = RidgeFitter(sparse.csr_array(tall(rng)), rng.normal(size=200))
    cs = 2.0 ** np.array([-20, 10])
    fitter.fit(np.arange(200), cs)
    assert fitter.has_converged(cs) == [True, False]
