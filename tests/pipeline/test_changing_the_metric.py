"""Log loss, and metrics that are added after a comparison has run. All data are synthetic."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss, matthews_corrcoef

import dgflow
from dgflow.evaluation.metrics import METRICS, register
from dgflow.experiments.selected import select_model
from dgflow.methods.registry import read_run
from helpers import (
    blobs,
    config_for,
    edit_config,
    experiment,
    listing,
    rows_of,
    run_here,
    run_what_is_outdated,
    scheduled,
    snakemake,
    write_config,
)

pytestmark = pytest.mark.xdist_group("changing_the_metric")
RECOMMENDED = "results/models/compare/toy/recommended.npz"


def write_project(folder):
    np.savez(folder / "toy.npz", **blobs())
    study = experiment(
        "compare", methods=["constant", "linear", "ERM"], search={"lr": [0.01, 0.1]}, steps=24
    )
    write_config(folder, config_for("toy.npz", study, seeds=[0, 1]))
    return folder


def set_metric(name):
    edit_config(Path(), lambda config: config["experiments"][0].update(metric=name))


def predictions_by_run():
    predictions = pd.read_parquet("results/predictions/compare/toy/raw.parquet")
    return predictions.groupby(["algorithm", "held_out", "seed"])


@pytest.fixture(scope="module")
def by_accuracy(tmp_path_factory):
    with chdir(folder := write_project(tmp_path_factory.mktemp("by_accuracy"))):
        run_here(None)
    return folder


@pytest.fixture(scope="module")
def switched(by_accuracy, tmp_path_factory):
    """That comparison after a switch to log loss, and the jobs that Snakemake ran for it."""
    folder = shutil.copytree(by_accuracy, tmp_path_factory.mktemp("switched") / "copy")
    with chdir(folder):
        set_metric("log_loss")
        return folder, scheduled(snakemake(folder))


@pytest.fixture
def by_log_loss(switched, monkeypatch):
    monkeypatch.chdir(switched[0])


@pytest.fixture
def with_mcc():
    @register("MCC", is_fraction=False)
    def mcc(labels, probabilities):
        return matthews_corrcoef(labels, probabilities.argmax(axis=1))

    yield
    del METRICS["mcc"]


@pytest.mark.slow
def test_switching_to_log_loss_trains_nothing(by_accuracy, switched):
    folder, outputs = switched
    assert "tables/leaderboard.csv" in outputs
    assert {output.split("/")[0] for output in outputs}.isdisjoint({"runs", "features"})
    for refit in by_accuracy.glob("results/refits/**/*.npz"):
        assert (folder / refit.relative_to(by_accuracy)).read_bytes() == refit.read_bytes()


def test_log_loss_selects_other_models_and_follows_from_their_predictions(by_accuracy, by_log_loss):
    runs = listing("compare_runs")
    before = listing("compare_runs", by_accuracy / "results")
    assert runs.log2_c.dropna().tolist() != before.log2_c.dropna().tolist()

    runs = runs.set_index(["method", "held_out", "seed"])
    for key, predictions in predictions_by_run():
        if key[0] != "ERM":  # A network's predictions are exported before calibration.
            expected = log_loss(predictions.label, np.stack(predictions.probabilities))
            assert runs.log_loss[key] == pytest.approx(expected, rel=1e-5)
    assert runs.log_loss["constant"].mean() == pytest.approx(np.log(3), abs=0.01)


def test_a_networks_log_loss_uses_the_temperature_factor_of_the_other_test_domains(by_log_loss):
    def loss(domain, seed, factor):
        path = Path(f"results/runs/compare/toy/raw/{domain}/seed{seed}/ERM.balanced.npz")
        configuration = select_model([read_run(path)], METRICS["log_loss"]).configuration
        rows = by_run.get_group(("ERM", domain, seed))
        scores = np.log(np.stack(rows.probabilities), dtype=float)
        temperature = configuration.in_domain_temperature * factor
        return log_loss(rows.label, softmax(scores / temperature, axis=1))

    def loss_on_others(factor):
        return sum(loss(domain, seed, factor) for domain in "bc" for seed in (0, 1))

    by_run = predictions_by_run()
    factor = minimize_scalar(loss_on_others, bounds=(0.2, 5), options={"xatol": 0.005}).x
    found = (
        listing("compare_runs").set_index(["method", "held_out", "seed"]).log_loss["ERM", "a", 0]
    )
    assert abs(found - loss("a", 0, factor)) < abs(found - loss("a", 0, 1)) / 5


def test_the_lowest_log_loss_leads_and_the_highest_domain_is_the_worst(by_log_loss):
    board = listing("leaderboard").set_index("method")
    by_domain = listing("compare_runs").groupby(["method", "held_out"]).log_loss.mean()
    assert board.score.is_monotonic_increasing
    assert board.index[-1] == "constant"
    assert not board.recommended["constant"]
    assert board.difference["constant"] == pytest.approx(
        board.score["constant"] - board.score["ERM"]
    )
    for method, row in board.iterrows():
        assert row.worst_domain == pytest.approx(by_domain[method].max())
    recommended = board[board.recommended].iloc[0]
    assert recommended.expected_score >= recommended.score - 1e-12


def test_log_loss_is_never_shown_as_a_percentage(by_log_loss, cli):
    summary = Path("results/summary.txt").read_text()
    expected = listing("leaderboard").expected_score.max()
    assert f"Expect about {expected:.3f} log loss" in summary
    assert "lower is better" in summary
    # The shares of each domain's most common class are percentages, and are not scores.
    scores = re.sub(r"(?s)Always predicting .*?'c'\.", "", summary)
    assert "%" not in scores.replace("95%", "")

    model = dgflow.load(RECOMMENDED)
    expectation = model.header_["expectation"]
    assert model.header_["choice"]["metric"] == "log_loss"
    assert 0 < expectation["low"] < expectation["mean"] < expectation["high"]
    assert len(rows_of(cli("predict", RECOMMENDED, "toy.npz"))) == 270


@pytest.mark.slow
def test_a_new_metric_is_computed_from_finished_runs(by_accuracy, with_mcc, tmp_path):
    with chdir(shutil.copytree(by_accuracy, tmp_path / "finished before")):
        set_metric("mcc")
        assert run_what_is_outdated() <= {"model", "presentation", "predictions"}
        from_outputs = listing("compare_runs")
        runs = from_outputs.set_index(["method", "held_out", "seed"])
        for key, predictions in predictions_by_run():
            expected = matthews_corrcoef(predictions.label, predictions.predicted)
            assert runs.mcc[key] == pytest.approx(expected)
        assert dgflow.load(RECOMMENDED).header_["choice"]["metric"] == "mcc"

    with chdir(write_project(tmp_path)):
        set_metric("mcc")
        run_here(None, "compare_runs")
        pd.testing.assert_frame_equal(listing("compare_runs"), from_outputs)


def test_a_new_metric_says_when_it_could_choose_only_among_a_few(project, monkeypatch, request):
    monkeypatch.setattr("dgflow.experiments.run.MOST_STORED_OUTPUTS", 0)
    write_project(project)
    run_here(None, "compare_runs")
    request.getfixturevalue("with_mcc")
    set_metric("mcc")
    run_what_is_outdated()
    summary = " ".join(Path("results/summary.txt").read_text().split())
    assert "For linear and ERM, MCC chose only among the models that other metrics" in summary


def test_accuracy_is_said_to_select_where_auroc_is_undefined_on_the_validation_domain(project):
    data = blobs(classes=2)
    data["label"][data["domain"] == "b"] = 0
    np.savez("toy.npz", **data)
    splits = [{"train": ["a"], "validation": ["b"], "test": ["c"]}]
    study = experiment("compare", methods=["linear"], metric="auroc", splits=splits)
    run_here(config_for("toy.npz", study), "report")
    summary = " ".join(Path("results/summary.txt").read_text().split())
    assert "selected by accuracy, because AUROC is undefined on their validation" in summary
