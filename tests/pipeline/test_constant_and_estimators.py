"""The method `constant` and users' estimators, against scikit-learn. All data are synthetic."""

import re
from pathlib import Path

import numpy as np
import pytest
import skops.io
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import dgflow
from dgflow.core.store import read_arrays, write_arrays
from dgflow.data.splits import Partitioning
from dgflow.methods.registry import read_run
from helpers import (
    OWN_ESTIMATOR,
    ROOT,
    blobs,
    config_for,
    dataset_of,
    experiment,
    listing,
    plan_of,
    rows_of,
    run_here,
    scheduled,
    snakemake,
    stale,
    write_config,
)

RUN = "results/runs/compare/toy/raw/a/seed0/Mine.estimator.npz"
RECOMMENDED = "results/models/compare/toy/recommended.npz"


@pytest.fixture(autouse=True)
def data(project):
    arrays = blobs(sizes=(60, 90, 120, 45))
    np.savez("toy.npz", **arrays)
    Path("mine.py").write_text(OWN_ESTIMATOR)
    return arrays


def compare(methods=("Mine",), **settings):
    settings = {"normalise": "none", "held_out": ["a"], "trials": 3} | settings
    study = experiment("compare", methods=list(methods), **settings)
    return config_for("toy.npz", study, algorithms={"Mine": {"path": "mine.py"}})


def write_estimator(imports, expression):
    Path("mine.py").write_text(f"{imports}\n\ndef estimator(hp):\n    return {expression}\n")


def split_on_a():
    """Return the features, labels, domains, and masks of the training and test rows."""
    dataset = dataset_of("results/features/toy/raw")
    is_test = dataset.within(["a"])
    is_train = dataset.partition(0, Partitioning()).train & ~is_test
    return dataset.read_features(), dataset.label, dataset.domain, is_train, is_test


def test_the_constant_gives_the_training_rows_commonest_class(data, cli):
    # The test domain's own commonest class is 0, and the others' is 2.
    data["label"][(data["domain"] == "a") & (data["label"] == 1)] = 0
    data["label"][(data["domain"] != "a") & (data["label"] == 1)] = 2
    np.savez("toy.npz", **data)
    run_here(compare(["constant"]))

    x, y, _, is_train, is_test = split_on_a()
    expected = DummyClassifier().fit(x[is_train], y[is_train]).score(x[is_test], y[is_test])
    assert listing("leaderboard").score[0] == pytest.approx(expected) == 1 / 3
    assert {row["label"] for row in rows_of(cli("predict", RECOMMENDED, "toy.npz"))} == {"2"}
    assert "The model is a constant" in Path("results/report.html").read_text()


def test_the_constant_is_recommended_only_where_nothing_beats_it(data):
    run_here(compare(["constant", "linear"]), "leaderboard")
    assert listing("leaderboard").query("recommended").method.tolist() == ["linear"]

    labels = np.where(np.arange(len(data["X"])) % 10 == 0, 1, 0)
    np.savez("toy.npz", **data | {"label": labels, "X": np.random.default_rng(0).random((315, 2))})
    run_here(compare(["constant", "linear"]), "leaderboard")
    assert listing("leaderboard").query("recommended").method.tolist() == ["constant"]


def test_an_estimator_is_selected_by_leaving_out_each_source():
    run_here(compare(), "compare_runs")
    run = read_run(Path(RUN))
    x, y, domain, is_train, is_test = split_on_a()

    estimators = [LogisticRegression(max_iter=1000, **t.hyperparameters) for t in run.trials]
    folds = {"groups": domain[is_train], "cv": LeaveOneGroupOut()}
    scores = [cross_val_score(e, x[is_train], y[is_train], **folds).mean() for e in estimators]
    assert len(set(scores)) > 1
    assert [c.validation["accuracy"] for c in run.configurations] == pytest.approx(scores)

    (row,) = listing("compare_runs").query("method == 'Mine'").itertuples()
    best = estimators[np.argmax(scores)].fit(x[is_train], y[is_train])
    assert row.trial == np.argmax(scores)
    assert row.accuracy == pytest.approx(best.score(x[is_test], y[is_test]))


def test_an_estimators_model_is_refitted_and_calibrated_on_left_out_domains():
    run_here(compare(), "models")
    Path("mine.py").unlink()
    model = dgflow.load(RECOMMENDED)
    x, y, domain, _, _ = split_on_a()
    estimator = LogisticRegression(max_iter=1000, **model.header_["choice"]["hyperparameters"])
    temperature = model.header_["calibration"]["temperature"]

    expected = softmax(estimator.fit(x, y).decision_function(x) / temperature, axis=1)
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=1e-4)

    folds = {"groups": domain, "cv": LeaveOneGroupOut(), "method": "decision_function"}
    left_out = cross_val_predict(estimator, x, y, **folds)
    losses = [log_loss(y, softmax(left_out / (temperature * f), axis=1)) for f in (0.8, 1, 1.25)]
    assert np.argmin(losses) == 1


def test_the_manuals_estimator_runs_under_snakemake_and_is_redone_when_edited(project, data, cli):
    manual = (ROOT / "docs/how-to/own-estimator.md").read_text()
    (source,) = re.findall(r"```python\n(# knn\.py\n.*?)```", manual, re.DOTALL)
    Path("mine.py").write_text(source)
    assert "ok " in cli("check", "mine.py")
    write_config(project, compare(["constant", "Mine"]))
    runs = {f"runs/compare/toy/raw/a/seed0/{name}.npz" for name in ("constant", "Mine.estimator")}
    assert runs < scheduled(snakemake(project, "models"))

    model = dgflow.load(RECOMMENDED)
    saved = skops.io.loads(read_arrays(Path(RECOMMENDED))[1]["estimator"].tobytes())
    assert "KNeighborsClassifier" in repr(saved)
    printed = [row["label"] for row in rows_of(cli("predict", RECOMMENDED, "toy.npz"))]
    assert printed == model.predict(data["X"]).astype(str).tolist()
    assert printed == saved.predict(data["X"]).astype(str).tolist()

    Path("mine.py").write_text(source + "\nEDITED = 1\n")
    assert stale() & runs == {"runs/compare/toy/raw/a/seed0/Mine.estimator.npz"}


def test_nearest_neighbours_keep_their_labels_and_are_never_certain(data):
    write_estimator("from sklearn.neighbors import *", "KNeighborsClassifier(1)")
    run_here(compare(), "models")
    model = dgflow.load(RECOMMENDED)
    new = blobs(seed=1)["X"]
    expected = KNeighborsClassifier(1).fit(data["X"], data["label"]).predict(new)
    assert model.predict(new).tolist() == expected.tolist()
    assert model.predict_proba(new).max() < 0.99


@pytest.mark.parametrize(
    ("imports", "expression"),
    [
        ("from sklearn.svm import SVC", "SVC()"),
        ("from sklearn.svm import SVC", "SVC(decision_function_shape='ovo')"),
        ("from sklearn.naive_bayes import GaussianNB", "GaussianNB()"),
        ("from sklearn.linear_model import SGDClassifier", "SGDClassifier(loss='log_loss')"),
        (
            "from sklearn import decomposition, linear_model, pipeline",
            "pipeline.make_pipeline(decomposition.PCA(4), linear_model.RidgeClassifier())",
        ),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_model_gives_the_labels_that_its_estimator_does(imports, expression, n_classes):
    data = blobs(classes=n_classes)
    np.savez("toy.npz", **data)
    write_estimator(imports, expression)
    run_here(compare(), "models")
    saved = skops.io.loads(read_arrays(Path(RECOMMENDED))[1]["estimator"].tobytes())
    labels = dgflow.load(RECOMMENDED).predict(data["X"])
    # An SVC's own prediction breaks a tie of votes otherwise than its decision function does.
    assert np.mean(labels == saved.predict(data["X"])) > 0.98
    assert np.mean(labels == data["label"]) > 0.6


def test_a_class_that_only_the_test_domain_has_is_never_predicted(data):
    data["label"][:5] = 7
    np.savez("toy.npz", **data)
    run_here(compare(), "compare_runs")
    run = read_run(Path(RUN))
    probabilities = run.test_outputs(run.configurations[0]).probabilities
    assert (probabilities[:, run.classes.index("7")] == 0).all()
    assert listing("compare_runs").query("method == 'Mine'").worst_class.item() == 0


@pytest.mark.parametrize(
    ("imports", "expression", "message"),
    [
        ("from sklearn.cluster import KMeans", "KMeans()", "must return a scikit-learn class"),
        ("", "None", "it returned None"),
        ("from sklearn.tree import *", "DecisionTreeClassifier()", "cannot be saved safely"),
    ],
)
def test_an_unusable_estimator_fails_at_its_first_fit(cli, imports, expression, message):
    write_estimator(imports, expression)
    assert message in cli("check", "mine.py", status=1)
    with pytest.raises(dgflow.DgflowError, match=message):
        run_here(compare(), "compare_runs")


def test_a_model_with_a_type_that_skops_does_not_trust_is_not_loaded(data):
    run_here(compare(), "models")
    header, arrays = read_arrays(Path(RECOMMENDED))
    tree = skops.io.dumps(DecisionTreeClassifier().fit(data["X"], data["label"]))
    write_arrays(Path("other.npz"), header, {**arrays, "estimator": np.frombuffer(tree, np.uint8)})
    with pytest.raises(dgflow.DgflowError, match="which skops does not trust"):
        dgflow.load("other.npz")


def test_the_configs_search_replaces_the_files():
    run_here(compare(search={"Mine.C": [2, 3]}, trials=2), "compare_runs")
    run = read_run(Path(RUN))
    assert [trial.hyperparameters for trial in run.trials] == [{"C": 2}, {"C": 3}]


@pytest.mark.parametrize(
    "study",
    [experiment("variance", methods=["Mine"]), experiment("compare", methods=["Mine+SWAD"])],
)
def test_an_estimator_is_refused_where_a_network_is_needed(study):
    with pytest.raises(dgflow.DgflowError, match="estimator"):
        plan_of(config_for("toy.npz", study, algorithms={"Mine": {"path": "mine.py"}}))


def test_an_estimator_that_scales_in_place_does_not_disturb_the_next_trial(data):
    np.savez("toy.npz", **data | {"X": data["X"] + 50})
    Path("mine.py").write_text(
        "from sklearn import linear_model, pipeline, preprocessing\n"
        "from dgflow.algorithm import Uniform\n"
        "SEARCH = {'unused': Uniform(default=0, low=0, high=1)}\n"
        "def estimator(hp):\n"
        "    scaler = preprocessing.StandardScaler(copy=False)\n"
        "    return pipeline.make_pipeline(scaler, linear_model.LogisticRegression())\n"
    )
    run_here(compare(), "compare_runs")
    first, *others = read_run(Path(RUN)).configurations
    assert len(others) == 2
    for other in others:
        assert (other.validation, other.test) == (first.validation, first.test)


def test_a_trial_that_cannot_be_fitted_is_named():
    write_estimator("from sklearn.neighbors import *", "KNeighborsClassifier(500)")
    with pytest.raises(dgflow.DgflowError, match=r"Mine failed in trial 0, .* n_neighbors"):
        run_here(compare(), "compare_runs")
