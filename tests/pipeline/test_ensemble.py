"""The method `ensemble`, from its weights to its exported model. All data are synthetic."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax

import dgflow
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays, write_arrays
from dgflow.data.columns import Column
from dgflow.evaluation.ensembling import fit_weights
from dgflow.evaluation.metrics import Outputs
from dgflow.jobs.record import read_header
from dgflow.methods import ensemble_fitting
from dgflow.methods.ensemble_fitting import select_member, weigh
from dgflow.methods.registry import method_kind, read_run
from dgflow.studies.compare import figures
from dgflow.studies.compare.leaderboard import Leaderboard
from helpers import blobs, config_for, experiment, listing, plan_of, run_here, stale, stored_project

pytestmark = pytest.mark.xdist_group("ensemble")

RUNS = Path("results/runs/compare/toy/raw/a/seed0")
MODELS = Path("results/models/compare/toy/raw")
MEMBER_FILES = {"linear": "svc.npz", "boosting": "boosting.npz", "ERM": "ERM.balanced.npz"}


def table_config(methods=(*MEMBER_FILES, "ensemble")):
    search = {"lr": 0.05}
    study = experiment("compare", methods=methods, held_out=["a"], log2_c=[-4, 0], search=search)
    return config_for("toy.csv", study)


def mixed_table():
    data = blobs(sizes=(60, 80, 80, 80))
    table = pd.DataFrame(data["X"]).add_prefix("x").assign(domain=data["domain"])
    rng = np.random.default_rng(0)
    table["ward"] = np.array(list("pqrst"))[data["label"] + rng.integers(3, size=len(table))]
    table.loc[::9, "x0"] = np.nan
    return table.assign(label=data["label"])


def equal_weights(members):
    return np.full(len(members), 1 / len(members))


def index_of_the_ensemble(leaderboard):
    return [candidate.name for candidate in leaderboard.candidates].index("ensemble")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A comparison on a table, in which every member has been given some weight."""
    with chdir(tmp_path_factory.mktemp("ensemble")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(ensemble_fitting, "fit_weights", equal_weights)
        patch.setattr(ensemble_fitting, "validation_loss", lambda outputs: 0)
        mixed_table().to_csv("toy.csv", index=False)
        run_here(table_config(), "candidates", "predictions", "leaderboard")
        return Path.cwd()


def outputs_with(true_class_probabilities, groups=None):
    probabilities = np.column_stack([true_class_probabilities, 1 - true_class_probabilities])
    zeros = np.zeros(len(probabilities), int)
    return Outputs(zeros, probabilities, zeros if groups is None else groups)


def test_the_weights_are_near_those_of_the_lowest_log_loss():
    rng = np.random.default_rng(0)
    first = rng.beta(2, 1, 500)
    second = rng.beta(1.7, 1, 500)
    useless = np.full(500, 0.2)
    best = minimize_scalar(lambda w: -np.log(w * first + (1 - w) * second).mean(), bounds=(0, 1)).x
    weights = fit_weights([outputs_with(member) for member in (first, second, useless)])
    assert 0.1 < best < 0.9
    np.testing.assert_allclose(weights, [best, 1 - best, 0], atol=0.08)


def test_a_small_domain_counts_as_much_as_a_large_one():
    groups = np.repeat([0, 1], [900, 100])
    experts = [outputs_with(np.where(groups == home, 0.9, 0.1), groups) for home in (0, 1)]
    np.testing.assert_allclose(fit_weights(experts), [0.5, 0.5])


def test_the_test_domain_cannot_affect_the_weights(project):
    table = mixed_table()
    configurations = []
    for is_changed in (False, True):
        if is_changed:
            is_test = table.domain == "a"
            table.loc[is_test, "label"] = (table.label[is_test] + 1) % 3
            table.loc[is_test, "x1"] *= 50
            table.loc[is_test, "ward"] = "new"
        table.to_csv("toy.csv", index=False)
        run_here(table_config(), "compare_runs")
        configurations += read_run(RUNS / "ensemble.npz").configurations
    before, after = configurations
    assert len(before.hyperparameters) > 1
    assert before.hyperparameters == after.hyperparameters
    assert (before.temperature, before.validation) == (after.temperature, after.validation)
    assert before.test["a"]["accuracy"] > after.test["a"]["accuracy"] + 0.2


def test_its_test_probabilities_are_the_weighted_average(finished, monkeypatch):
    monkeypatch.chdir(finished)
    run = read_run(RUNS / "ensemble.npz")
    (configuration,) = run.configurations
    assert configuration.hyperparameters == {"linear": 0.25, "boosting": 0.25, "ERM": 0.5}

    average = 0
    for name, weight in configuration.hyperparameters.items():
        member = select_member([RUNS / MEMBER_FILES[name]])
        labels, probabilities, _ = member.run.test_outputs(member.configuration)
        np.testing.assert_array_equal(labels, run.test_outputs(configuration).labels)
        temperature = member.run.temperature(member.configuration)
        average += weight * softmax(np.log(probabilities) / temperature, axis=1)
    expected = softmax(np.log(average) / configuration.temperature, axis=1)
    np.testing.assert_allclose(run.test_outputs(configuration).probabilities, expected, atol=1e-5)


def average_of_refits(features_of, refit_file):
    """Return the probabilities that an ensemble's members give, each from its own refit."""
    (configuration,) = read_run(refit_file("ensemble")).configurations
    average = 0
    for name, weight in configuration.hyperparameters.items():
        member = select_member(sorted(refit_file(name).parent.glob("*.npz")))
        features, columns = features_of(name)
        features = member.run.preprocessing().transform_dataset(features, columns)
        scores = method_kind(member.run.method.kind).predictor(member).outputs(features)
        temperature = member.configuration.temperature * member.run.temperature(
            member.configuration
        )
        average += weight * softmax(scores / temperature, axis=1)
    return softmax(np.log(average) / configuration.temperature, axis=1)


def test_its_model_averages_members_that_encode_a_table_differently(finished, monkeypatch):
    monkeypatch.chdir(finished)
    table = mixed_table().head(40).drop(columns=["domain", "label"])
    table.loc[3, "ward"] = "new"
    wards = pd.Categorical(table.ward)
    columns = [
        *map(Column, table.columns[:-1]),
        Column("ward", "category", tuple(wards.categories)),
    ]
    cells = table.assign(ward=wards.codes).to_numpy(np.float32)

    expected = average_of_refits(
        lambda name: (cells.copy(), columns),
        lambda name: Path("results/refits/compare/toy/raw", name, "0.npz"),
    )
    found = dgflow.load(MODELS / "ensemble.npz").predict_proba(table)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_it_averages_across_backbones(project, monkeypatch):
    monkeypatch.setattr(ensemble_fitting, "fit_weights", equal_weights)
    stored_project(project)
    methods = ["linear", "ensemble"]
    study = experiment("compare", ["images"], ["vit", "raw"], methods=methods, held_out=["a"])
    config = {"experiments": [study], "seeds": [0], "backbones": {"raw": {"image_size": 3}}}
    run_here(config, "candidates", "leaderboard", "leaderboard_images")
    board = listing("leaderboard")
    assert sorted(board.method) == ["constant", "ensemble", "linear", "linear"]
    # All are measured against one baseline, so the differences rank them as the scores do.
    baseline_score = board.query("method == 'linear' and backbone == 'raw'").score.item()
    np.testing.assert_allclose(board.difference, board.score - baseline_score, atol=1e-9)
    assert listing("leaderboard_images").iloc[0, 0] == "accuracy, against linear on raw"

    def stored(backbone):
        return pd.read_parquet(f"results/features/images/{backbone}/a.parquet").sort_values("id")

    def refit_file(name):
        method, _, backbone = name.partition(" on ")
        return Path("results/refits/compare/images", backbone or "raw", method, "0.npz")

    expected = average_of_refits(
        lambda name: (np.stack(stored(name.split()[-1]).features), ()), refit_file
    )
    model = dgflow.load("results/models/compare/images/raw/ensemble.npz")
    assert len(model.header_["choice"]["hyperparameters"]) == 2
    found = model.predict_proba(sorted(Path("images/a").rglob("*.png")))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_networks_that_do_worse_on_their_easier_task_are_left_out(project):
    mixed_table().to_csv("toy.csv", index=False)
    config = table_config(["linear", "ERM", "ensemble"])
    config["experiments"][0]["search"] = {"lr": 1e-6}
    run_here(config, "compare_runs")
    members = {name: select_member([RUNS / MEMBER_FILES[name]]) for name in ("linear", "ERM")}
    assert weigh(members).weights == {"linear": 1}


@pytest.mark.parametrize("splits", ["auto", "single_source"])
def test_a_class_that_a_fold_never_saw_does_not_flatten_the_probabilities(project, splits):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    labels[-2:] = 2
    columns = {"domain": np.repeat(list("abc"), 100), "label": labels}
    pd.DataFrame({**columns, "x": 3 * labels + rng.normal(size=300)}).to_csv("toy.csv", index=False)
    study = experiment("compare", methods=["linear", "forest", "ensemble"], splits=splits)
    run_here(config_for("toy.csv", study), "compare_runs")

    runs = listing("compare_runs").query("held_out == 'a'")
    losses = runs.groupby("method").log_loss.mean()
    # An average of calibrated models cannot have a higher log loss than the worse of them.
    assert losses.ensemble < losses[["linear", "forest"]].max() + 0.01


def test_the_report_shows_only_the_calibrations_that_it_has(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))
    monkeypatch.setattr(Leaderboard, "recommended", property(index_of_the_ensemble))
    panels = Mock(wraps=figures.panels)
    monkeypatch.setattr(figures, "panels", panels)
    run_here(table_config(), "model_probabilities_toy", "model_reliability_toy")
    assert listing("model_probabilities_toy")["Calibrated on"].tolist() == [
        "left-out domains",
        "nothing",
    ]
    assert "needs at least" not in Path("results/tables/model_probabilities_toy.csv").read_text()
    panels.assert_called_once_with(1, across=2)


def test_adding_it_trains_nothing_and_a_new_member_redoes_it(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))
    outdated = stale(table_config([*MEMBER_FILES, "forest", "ensemble"]))
    runs = {Path(path).name for path in outdated if path.startswith("runs/")}
    assert runs == {"forest.npz", "ensemble.npz"}


def test_it_is_skipped_unless_there_are_two_candidates_to_average(project):
    mixed_table().to_csv("toy.csv", index=False)
    methods = plan_of(table_config(["linear", "ensemble"])).units[0].methods
    assert methods[-1].skip_reason == "needs two other candidates to average"
    with pytest.raises(DgflowError, match="ensemble needs two other candidates"):
        plan_of(table_config(["ensemble"]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weight": -1}, "weight"),
        ({"temperature": 0}, "temperature"),
        ({"kind": "ensemble"}, "an ensemble too"),
        ({"first_column": 3}, "its weights take"),
        ({"normalise": "none"}, "normalise"),
        ({"table_encoding": {"kept": [0, 999]}}, "table_encoding"),
    ],
)
def test_a_damaged_member_is_refused(finished, tmp_path, change, cause):
    path = finished / MODELS / "ensemble.npz"
    _, arrays = read_arrays(path)
    settings = json.loads(arrays["members"].tobytes())
    settings["members"][0] |= change
    members = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    write_arrays(tmp_path / "model.npz", read_header(path), {**arrays, "members": members})
    with pytest.raises(DgflowError, match=f"(?s)not a valid model.*{cause}"):
        dgflow.load(tmp_path / "model.npz")
