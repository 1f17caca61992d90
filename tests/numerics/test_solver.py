import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from dgflow import svc_path
from dgflow.evaluation.selection import best_index
from dgflow.svc import newton, products
from dgflow.svc.path import Svc, fit_path
from helpers import blobs

CS = 2.0 ** np.arange(-10, 11)


def objective(x, y, c, coef, intercept):
    signs = np.where(y[:, None] == np.unique(y)[-len(coef) :], 1, -1)
    slack = np.maximum(0, 1 - signs * (x.astype(float) @ coef.T + intercept))
    return c / len(x) * np.sum(slack**2) + np.sum(coef**2) + np.sum(intercept**2)


def assert_as_good_as_liblinear(x, y, cs=CS):
    coef, intercept = svc_path(x, y, cs)
    assert coef.shape == (len(cs), len(np.unique(y)), x.shape[1])
    for c, w, b in zip(cs, coef, intercept, strict=True):
        peer = LinearSVC(C=c / (2 * len(x)), dual=False, tol=1e-10, max_iter=10**5).fit(x, y)
        rows = len(peer.coef_)
        ours = objective(x, y, c, w[-rows:], b[-rows:])
        assert ours < objective(x, y, c, peer.coef_, peer.intercept_) * (1 + 1e-5), c


def awkward(kind, seed):
    rng = np.random.default_rng(seed)
    shape = {"wide": (40, 300), "square": (60, 60), "tiny": (4, 3)}.get(kind, (300, 30))
    data = blobs([shape[0]], classes=2 if kind == "two classes" else 4, width=shape[1], seed=seed)
    x, y = data["X"], data["label"]
    changed = {
        "counts": lambda: rng.poisson(20 * np.exp(x / 2)),
        "mixed scales": lambda: x * 10.0 ** rng.uniform(-3, 3, shape[1]),
        "offset": lambda: x + 300,
        "repeated and constant": lambda: np.hstack([x, x, 0 * x, 0 * x + 1]),
        "sparse": lambda: x * (rng.random(shape) < 0.05) * 30,
        "separable": lambda: x + 20 * np.eye(shape[1])[y],
        "small": lambda: x * 1e-4,
    }
    return changed.get(kind, lambda: x)().astype(np.float32), y


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "kind",
    ["plain", "two classes", "wide", "square", "tiny", "counts", "mixed scales", "offset",
     "repeated and constant", "sparse", "separable", "small"],
)  # fmt: skip
@pytest.mark.filterwarnings("error:The solver did not converge")
def test_objective_is_within_1e_5_of_liblinear_at_every_c(kind, seed):
    assert_as_good_as_liblinear(*awkward(kind, seed))


def test_objective_on_real_features(real_data):
    pacs = np.load(real_data / "pacs_resnet18_a1.npz")
    assert_as_good_as_liblinear(pacs["X"][::16].astype(np.float32), pacs["label"][::16])


def test_cs_may_be_few_unordered_and_repeated():
    assert_as_good_as_liblinear(*awkward("counts", 2), np.array([1024, 0.01, 1024]))


def test_two_classes_get_opposite_rows():
    coef, intercept = svc_path(*awkward("two classes", 0), [1.0])
    assert np.array_equal(coef[0, 0], -coef[0, 1]) and intercept[0, 0] == -intercept[0, 1]


def test_failure_to_converge_is_said(monkeypatch):
    monkeypatch.setattr(newton, "MAX_STEPS", 0)
    with pytest.warns(ConvergenceWarning, match="did not converge at C"):
        svc_path(*awkward("counts", 0), CS)


@pytest.mark.parametrize(
    ("x", "y", "cs", "cause"),
    [
        ([[0.0], [np.nan]], [0, 1], [1], "not finite"),
        ([[0.0], [1.0]], [1, 1], [1], "two classes"),
        ([[0.0], [1.0]], [0, 1], [0], "positive"),
        ([[0.0], [1.0]], [0, 1, 1], [1], "must be"),
    ],
)
def test_bad_arguments_are_named(x, y, cs, cause):
    with pytest.raises(ValueError, match=cause):
        svc_path(x, y, cs)


@pytest.mark.parametrize("solver", ["path", "liblinear"])
def test_standardising_and_intercept_scaling_match_scikit_learn(solver):
    x, y = awkward("mixed scales", 0)
    svc = Svc(solver, intercept_scaling=3, standardise=True)
    ours = fit_path(x, y, np.arange(len(x)), np.array([8.0]), svc).scores(x)[:, 0]
    scaled = StandardScaler().fit_transform(x)
    peer = LinearSVC(C=8 / (2 * len(x)), intercept_scaling=3, tol=1e-8).fit(scaled, y)
    np.testing.assert_allclose(ours, peer.decision_function(scaled), atol=5e-3)


def test_a_class_missing_from_the_rows_shifts_no_label():
    x, y = awkward("separable", 0)
    rows = np.flatnonzero(y != 1)
    assert fit_path(x, y, rows, np.array([64.0]), Svc()).accuracy(x, y, rows) == 1


def test_ties_go_to_the_smaller_c():
    assert best_index(np.array([0.2, 0.3, 0.1 + 0.2])) == 1


@pytest.mark.parametrize("has_small_kernels", [False, True])
@pytest.mark.parametrize("rows", [3, 640, 1001])
def test_blocked_products_equal_plain_ones(monkeypatch, has_small_kernels, rows):
    monkeypatch.setattr(products, "HAS_SMALL_KERNELS", has_small_kernels)
    rng = np.random.default_rng(0)
    x, w, weights = (rng.normal(size=shape) for shape in ((rows, 200), (3, 200), (3, rows)))
    np.testing.assert_allclose(products.scores(x, w), w @ x.T, atol=1e-10)
    np.testing.assert_allclose(products.weighted_sums(x, weights), weights @ x, atol=1e-10)
