"""Every method aims at the metric, and no collapsed model is exported. All data are synthetic."""

import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, log_loss
from sklearn.svm import LinearSVC

import dgflow
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays, write_arrays
from dgflow.evaluation.metrics import METRICS, metrics_of
from dgflow.experiments.selected import select_model
from dgflow.methods.base import Method
from dgflow.methods.registry import read_run
from helpers import (
    CLASSIFICATION_METRICS,
    OWN_ESTIMATOR,
    config_for,
    edit_config,
    experiment,
    listing,
    run_here,
    run_what_is_outdated,
    stale,
    write_config,
)

pytestmark = pytest.mark.xdist_group("aiming_at_the_metric")
METHODS = ["linear", "Logistic", "ERM"]
MODELS = Path("results/models/compare/toy")
RUNS = Path("results/runs/compare/toy/raw/a/seed0")


def table(counts, gap, centre=0, seed=0):
    """Return three like domains, whose three features rise by `gap` from class to class."""
    label = np.tile(np.repeat(np.arange(len(counts)), counts), 3)
    noise = np.random.default_rng(seed).normal(size=(len(label), 3))
    features = (centre + noise + gap * label[:, None]).astype(np.float32)
    return {"X": features, "label": label, "domain": np.repeat(list("abc"), sum(counts))}


RARE = table([950, 50], gap=0.6)
NEW = table([2000, 2000], gap=0.6, seed=1)


def compare_on(folder, data, **settings):
    """Write a project that compares a method of each kind that takes a table."""
    np.savez(folder / "toy.npz", **data)
    (folder / "logistic.py").write_text(OWN_ESTIMATOR)
    quick = {"held_out": ["a"], "steps": 60, "checkpoint_interval": 20, "search": {"lr": 0.03}}
    study = experiment("compare", **{"methods": METHODS} | quick | settings)
    algorithms = {"Logistic": {"path": "logistic.py"}}
    write_config(folder, config_for("toy.npz", study, algorithms=algorithms))


def weighted_svc_score(train, test):
    svc = LinearSVC(class_weight="balanced").fit(train["X"], train["label"])
    return balanced_accuracy_score(test["label"], svc.predict(test["X"]))


def in_domains(data, names):
    return {name: array[np.isin(data["domain"], names)] for name, array in data.items()}


@pytest.fixture(scope="module")
def switched(tmp_path_factory):
    """A comparison by accuracy on rare classes, which stopped and was switched as it advised."""
    with chdir(folder := tmp_path_factory.mktemp("rare")):
        compare_on(folder, RARE)
        run_here(None, "compare_runs")
        with pytest.raises(DgflowError, match="Set `metric: balanced_accuracy`"):
            run_what_is_outdated(str(MODELS / "raw/linear.npz"))
        edit_config(folder, lambda c: c["experiments"][0].update(metric="balanced_accuracy"))
        return folder, run_what_is_outdated("candidates", "compare_runs", "predictions")


@pytest.fixture
def results(switched, monkeypatch):
    monkeypatch.chdir(switched[0])


def test_the_switch_repeats_no_run(switched):
    assert switched[1] <= {"model", "presentation", "predictions"}


@pytest.mark.parametrize("method", METHODS)
def test_runs_and_models_match_a_class_weighted_svc(results, method):
    score = listing("compare_runs").set_index("method").balanced_accuracy[method]
    sources = in_domains(RARE, ["b", "c"])
    assert score > weighted_svc_score(sources, in_domains(RARE, ["a"])) - 0.04

    predictions = pd.read_parquet("results/predictions/compare/toy/raw.parquet")
    predictions = predictions[predictions.algorithm == method]
    assert score == pytest.approx(balanced_accuracy_score(predictions.label, predictions.predicted))

    model = dgflow.load(MODELS / f"raw/{method}.npz")
    exported = balanced_accuracy_score(NEW["label"], model.predict(NEW["X"]))
    assert exported > weighted_svc_score(RARE, NEW) - 0.03
    assert model.predict_proba(RARE["X"])[:, 1].mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("name", CLASSIFICATION_METRICS)
def test_the_scored_outputs_give_the_score(results, name):
    for path in RUNS.glob("*.npz"):
        model = select_model([read_run(path)], METRICS[name])
        labels, probabilities, _ = model.scored_outputs()
        expected = model.test_values([model.metric])["a"][name]
        assert model.metric.function(labels, probabilities) == pytest.approx(expected)


def test_the_test_domains_labels_have_no_say_in_the_rule(switched, project):
    is_test = RARE["domain"] == "a"
    compare_on(project, RARE | {"label": np.where(is_test, 1 - RARE["label"], RARE["label"])})
    run_here(None, "compare_runs")
    for path in RUNS.glob("*.npz"):
        for metric in metrics_of("classification"):
            relabelled = select_model([read_run(path)], metric)
            original = select_model([read_run(switched[0] / path)], metric)
            assert relabelled.decision == original.decision
            assert relabelled.validation == original.validation


def test_a_run_without_validation_outputs_is_shifted_by_the_classes_sizes(results):
    run = read_run(RUNS / "svc.npz")
    configurations = [replace(c, has_validation_outputs=False) for c in run.configurations]
    model = select_model(
        [replace(run, configurations=configurations)], METRICS["balanced_accuracy"]
    )
    assert model.chosen_by.name == "auroc"
    assert np.diff(model.decision.offsets) == pytest.approx(np.log(19))
    reference = weighted_svc_score(in_domains(RARE, ["b", "c"]), in_domains(RARE, ["a"]))
    assert model.test_values([model.metric])["a"]["balanced_accuracy"] > reference - 0.05


def test_a_run_that_keeps_few_outputs_keeps_those_that_the_shifted_rule_selects(
    switched, project, monkeypatch
):
    monkeypatch.setattr("dgflow.experiments.run.MOST_STORED_OUTPUTS", 0)
    shutil.copytree(switched[0], project, ignore=lambda *_: ["results"], dirs_exist_ok=True)
    run_here(None, "compare_runs")
    pd.testing.assert_frame_equal(
        listing("compare_runs"), listing("compare_runs", switched[0] / "results"), atol=1e-3
    )


@pytest.mark.parametrize(
    ("metric", "log2_c"), [("auroc", [-10, -5, 0, 5, 10]), ("auroc", [-10]), ("log_loss", [-10])]
)
def test_a_tiny_c_on_uncentred_features_gives_good_labels_and_probabilities(
    project, metric, log2_c
):
    data = table([60, 60], gap=1.2, centre=10)
    compare_on(project, data, methods=["linear"], metric=metric, log2_c=log2_c, normalise="none")
    run_here(None, "models")
    model = dgflow.load(MODELS / "recommended.npz")
    # The best possible accuracy is 0.85, and the best possible log loss 0.34.
    new = table([500, 500], gap=1.2, centre=10, seed=1)
    assert accuracy_score(new["label"], model.predict(new["X"])) > 0.82
    assert log_loss(new["label"], model.predict_proba(new["X"])) < 0.4


def test_by_default_a_head_learns_from_columns_far_from_zero(project):
    data = table([380, 20], gap=0.8, centre=10)
    scores = {}
    for normalise in ("none", "standard", "auto"):
        compare_on(project, data, methods=["ERM"], metric="balanced_accuracy", normalise=normalise)
        run_here(None, "compare_runs")
        scores[normalise] = listing("compare_runs").set_index("method").balanced_accuracy.ERM
    # The best possible balanced accuracy is 0.76.
    assert scores["auto"] == scores["standard"] > 0.65 > scores["none"]


@pytest.mark.parametrize(
    ("centres", "scale", "is_redone"),
    [
        ([0, 0, 0], 1, False),
        ([10, 10, 10], 1, True),
        ([0, 6, 6], 1, True),  # Only the split's sources are off centre.
        ([10, 10, 10], 100, False),  # Its scales have always had it standardised.
    ],
)
def test_stored_runs_are_redone_only_if_they_left_a_table_off_centre(
    project, monkeypatch, centres, scale, is_redone
):
    data = table([30, 30], gap=0.8)
    data["X"] = scale * (data["X"] + np.repeat(np.float32(centres), 60)[:, None])
    compare_on(project, data)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Method, "normalise", "auto")
        run_here(None, "compare_runs")
    redone = {Path(name).name for name in stale() if name.startswith("runs/")}
    stored = {file.name for file in RUNS.glob("*.npz")}
    assert len(stored) == 4
    assert redone - {"constant.npz"} == (stored - {"constant.npz"} if is_redone else set())


def test_a_model_that_only_memorises_its_examples_is_not_exported(project):
    compare_on(project, table([40, 30], gap=1), methods=["Logistic"], metric="macro_f1")
    source = (
        "from sklearn.svm import SVC\n\n\ndef estimator(hp):\n    return SVC(C=10, gamma=1e6)\n"
    )
    Path("logistic.py").write_text(source)
    with pytest.raises(DgflowError, match="Take Logistic out of `methods`"):
        run_here(None, str(MODELS / "raw/Logistic.npz"))


def test_the_study_linear_repairs_a_model_that_never_predicts_the_rare_class(project):
    np.savez("toy.npz", **RARE)
    write_config(project, config_for("toy.npz", experiment("linear", held_out=["a"])))
    run_here(None, "models")
    path = Path("results/models/linear/toy/raw.npz")
    model = dgflow.load(path)
    score = balanced_accuracy_score(NEW["label"], model.predict(NEW["X"]))
    assert score > weighted_svc_score(RARE, NEW) - 0.03
    assert model.header_["expectation"] is None

    # A refit without `class_offsets` was never checked.
    refit = Path("results/runs/linear/toy/raw/refit.npz")
    header, arrays = read_arrays(refit)
    write_arrays(refit, header | {"class_offsets": None}, arrays)
    with pytest.raises(DgflowError, match=f"Delete {refit} and run again"):
        run_what_is_outdated("models")
    refit.unlink()
    run_what_is_outdated("models")
    assert dgflow.load(path).header_["class_offsets"] == model.header_["class_offsets"]


def test_the_study_linear_reports_without_a_model_if_its_features_never_vary(project):
    data = table([12, 8], gap=0)
    np.savez("toy.npz", **data | {"X": np.ones_like(data["X"])})
    write_config(project, config_for("toy.npz", experiment("linear", held_out=["a"])))
    with pytest.raises(DgflowError, match="`dgflow run report` makes the results without it"):
        run_here(None, "models")
    run_what_is_outdated("report")
    assert Path("results/report.html").exists()
