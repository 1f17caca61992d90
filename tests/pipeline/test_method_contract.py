"""What every kind of method must do, from its plan to `dgflow predict`. All data are synthetic.

To put a new kind under these tests, add an example of it to `EXAMPLES`.
"""

import shutil
import zipfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score
from sklearn.neighbors import NearestCentroid

import dgflow
from dgflow.core.store import read_arrays
from dgflow.evaluation.metrics import METRICS
from dgflow.experiments.run import Configuration
from dgflow.experiments.selected import select_model
from dgflow.experiments.unit import MethodId
from dgflow.methods.cross_validated import CrossValidatedMethod, FitMethod, Search
from dgflow.methods.dense import DensePredictor
from dgflow.methods.registry import METHOD_KINDS, method_kind, read_run
from helpers import (
    CLASSIFICATION_METRICS,
    OWN_ESTIMATOR,
    blobs,
    config_for,
    edit_config,
    experiment,
    listing,
    plan_of,
    rows_of,
    run_here,
    stale,
    stored_project,
)

pytestmark = pytest.mark.xdist_group("method_contract")

EXAMPLES = {
    "constant": "constant",
    "linear": "linear",
    "boosting": "boosting",
    "forest": "forest",
    "estimator": "Logistic",
    "head": "ERM",
    "finetune": "ERM+finetune",
    "ensemble": "ensemble",
}
"""The name on the leaderboard of one method of each kind."""
MODELS = Path("results/models/compare/images/vit")

every_kind = pytest.mark.parametrize("kind", EXAMPLES)


def write_project(folder):
    """Set up a comparison of every kind of method, on images with a tiny backbone."""
    study = experiment(
        "compare",
        datasets=["images"],
        backbones=["vit"],
        methods=["constant", "linear", "boosting", "forest", "Logistic", "ERM", "ensemble"],
        finetune="both",
        held_out=["a"],
        steps=5,
        checkpoint_interval=2,
        log2_c=[0, 4],
        search={"lr": [0.05, 0.02], "batch_size": 4},
    )
    stored_project(folder)
    (folder / "logistic.py").write_text(OWN_ESTIMATOR)
    changes = {"experiments": [study], "algorithms": {"Logistic": {"path": "logistic.py"}}}
    edit_config(folder, lambda config: config.update(changes))
    return folder


def runs_of(kind):
    jobs = plan_of().units[0].runs_by_method[EXAMPLES[kind]]
    return [read_run(Path(job.output)) for job in jobs]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(folder := write_project(tmp_path_factory.mktemp("contract"))):
        run_here(None, "candidates", "models", "compare_runs", "leaderboard", "predictions")
    return folder


@pytest.fixture(scope="module")
def relabelled(tmp_path_factory):
    """The same comparison, after the test domain's two classes have been swapped."""
    with chdir(folder := write_project(tmp_path_factory.mktemp("relabelled"))):
        for old, new in (("cat", "was_cat"), ("dog", "cat"), ("was_cat", "dog")):
            Path("images/a", old).rename(Path("images/a", new))
        run_here(None, "compare_runs")
    return folder


@pytest.fixture
def results(finished, monkeypatch):
    monkeypatch.chdir(finished)


def test_every_kind_has_an_example():
    assert list(EXAMPLES) == [method.kind for method in METHOD_KINDS]


def test_the_kinds_are_listed_from_the_simplest(results):
    methods = plan_of().units[0].methods
    assert [method.algorithm for method in methods] == list(EXAMPLES.values())
    by_simplicity = sorted(methods, key=lambda method: method.simplicity)
    assert [method.id.kind for method in by_simplicity[:2]] == ["constant", "linear"]
    assert [method.id.kind for method in by_simplicity[-2:]] == ["finetune", "ensemble"]


@every_kind
def test_a_run_stores_the_outputs_behind_its_metrics(results, kind):
    for run in runs_of(kind):
        assert run.method.kind == kind
        assert run.has_all_configurations
        for configuration in run.configurations:
            assert set(configuration.validation) == set(CLASSIFICATION_METRICS)
            labels, probabilities, _ = run.test_outputs(configuration)
            np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
            accuracy = accuracy_score(labels, probabilities.argmax(axis=1))
            assert configuration.test["a"]["accuracy"] == pytest.approx(accuracy)


@every_kind
@pytest.mark.parametrize("name", CLASSIFICATION_METRICS)
def test_selection_takes_the_best_validation_value(results, kind, name):
    runs = runs_of(kind)
    values = [c.validation[name] for run in runs for c in run.configurations]
    best = max(values) if METRICS[name].greater_is_better else min(values)
    assert select_model(runs, METRICS[name]).validation == pytest.approx(best)


@every_kind
def test_the_test_domain_has_no_say_in_training_or_selection(finished, relabelled, kind):
    rows = []
    for folder in (finished, relabelled):
        runs = listing("compare_runs", folder / "results").set_index("method")
        rows.append(runs.loc[EXAMPLES[kind]])
    chosen = ["trial", "step", "log2_c", "validation"]
    pd.testing.assert_series_equal(rows[0][chosen], rows[1][chosen])
    assert rows[0].accuracy == pytest.approx(1 - rows[1].accuracy)


@every_kind
def test_it_reaches_the_leaderboard_and_the_exported_predictions(results, kind):
    predictions = pd.read_parquet("results/predictions/compare/images/vit.parquet")
    predictions = predictions[predictions.algorithm == EXAMPLES[kind]]
    score = listing("leaderboard").set_index("method").score[EXAMPLES[kind]]
    assert score == pytest.approx(accuracy_score(predictions.label, predictions.predicted))


@every_kind
def test_its_model_predicts_with_nothing_but_its_file(finished, project, cli, kind):
    shutil.copy(finished / MODELS / f"{EXAMPLES[kind]}.npz", "model.npz")
    shutil.copytree(finished / "images", "new")

    printed = pd.DataFrame(rows_of(cli("predict", "model.npz", "new", "--probabilities")))
    probabilities = printed[["p_cat", "p_dog"]].astype(float)
    assert len(printed) == len(list(Path("new").rglob("*.png")))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)

    model = dgflow.load("model.npz")
    assert model.header_["method_kind"] == kind
    assert model.predict("new").tolist() == printed.label.tolist()
    np.testing.assert_allclose(model.predict_proba("new"), probabilities, atol=1e-5)


@every_kind
def test_its_model_holds_no_pickle_and_survives_being_saved_again(results, kind):
    path = MODELS / f"{EXAMPLES[kind]}.npz"
    with np.load(path, allow_pickle=False) as file:
        assert all(file[name].dtype != object for name in file)
    assert all(name.endswith(".npy") for name in zipfile.ZipFile(path).namelist())

    predictor_class = method_kind(kind).predictor_class
    predictor = predictor_class.from_arrays(read_arrays(path)[1])
    restored = predictor_class.from_arrays(predictor.to_arrays())
    features = np.random.default_rng(0).normal(size=(5, predictor.n_features)).astype(np.float32)
    assert predictor.outputs(features).shape == (5, 2)
    np.testing.assert_array_equal(restored.outputs(features), predictor.outputs(features))


@pytest.mark.parametrize("name", CLASSIFICATION_METRICS)
def test_another_metric_outdates_no_run(finished, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))
    edit_config(Path(), lambda config: config["experiments"][0].update(metric=name))
    assert {path.split("/")[0] for path in stale()} <= {"models"}


# This is all that a new kind of method needs, besides its line in the registry.


class CentroidSearch(Search):
    def configurations(self):
        return [Configuration(trial=0, setting=0, hyperparameters={})]

    def fit(self, rows, configurations):
        features = self.examples.features[rows]
        labels = self.examples.labels[rows]
        means = np.stack([features[labels == label].mean(axis=0) for label in np.unique(labels)])
        yield DensePredictor(coef=means, intercept=-0.5 * (means**2).sum(axis=1))


@dataclass(frozen=True)
class FitCentroids(FitMethod):
    KIND = "centroid_run"
    method = MethodId("centroid", "centroid")

    def search(self, examples, runtime):
        return CentroidSearch(examples)


class Centroid(CrossValidatedMethod):
    kind = "centroid"
    predictor_class = DensePredictor
    description = "the nearest class mean of {inputs}"
    simplicity = 5
    rank = 0

    def job_spec(self, split, seed):
        return FitCentroids(self.normalise, split, self.partitioning(split), seed)


@pytest.fixture
def with_centroid():
    METHOD_KINDS.append(Centroid)
    yield
    METHOD_KINDS.remove(Centroid)


def test_a_new_kind_reaches_the_report_and_prediction(project, with_centroid):
    data = blobs()
    np.savez("toy.npz", **data)
    study = experiment("compare", methods=["constant", "centroid"], normalise="none")
    run_here(config_for("toy.npz", study))
    page = Path("results/report.html").read_text()
    assert "The model is the nearest class mean of the table" in page

    model = dgflow.load("results/models/compare/toy/recommended.npz")
    expected = NearestCentroid().fit(data["X"], data["label"]).predict(data["X"])
    assert model.predict(data["X"]).tolist() == expected.tolist()
