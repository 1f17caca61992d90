"""The ensemble and its members on a numeric label, up to their models. All data are synthetic."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import dgflow
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays, write_arrays
from dgflow.evaluation.ensembling import fit_weights
from dgflow.evaluation.metrics import Outputs
from dgflow.jobs.record import read_header
from dgflow.methods import ensemble_fitting
from dgflow.methods.ensemble_fitting import select_member
from dgflow.methods.registry import read_run
from helpers import amounts, config_for, experiment, listing, run_here

pytestmark = pytest.mark.xdist_group("regression_ensemble")

RUNS = Path("results/runs/compare/toy/raw/a/seed0")
MODELS = Path("results/models/compare/toy/raw")
MEMBER_FILES = {
    "linear": "ridge.npz",
    "boosting": "boosting.npz",
    "forest": "forest.npz",
    "Knn": "Knn.estimator.npz",
    "ERM": "ERM.balanced.npz",
}
KNN = """\
from sklearn.neighbors import KNeighborsRegressor


def estimator(hp):
    return KNeighborsRegressor()
"""
OFFSET = 1e9


def mixed_table():
    table = amounts()
    table["ward"] = np.random.default_rng(1).choice(list("pqr"), len(table))
    table["label"] += 30 * (table.ward == "q") + 25 * table.f0.abs()
    table.loc[::9, "f3"] = np.nan
    return table


def compare(table, methods, *targets):
    table.to_csv("toy.csv", index=False)
    Path("knn.py").write_text(KNN)
    study = experiment("compare", methods=methods, held_out=["a"], search={"lr": 0.05})
    run_here(config_for("toy.csv", study, algorithms={"Knn": {"path": "knn.py"}}), *targets)


def equal_weights(members):
    return np.full(len(members), 1 / len(members))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A comparison on labels far from 0, in which every member has been given some weight."""
    with chdir(tmp_path_factory.mktemp("ensemble")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(ensemble_fitting, "fit_weights", equal_weights)
        patch.setattr(ensemble_fitting, "validation_loss", lambda outputs: 0)
        table = mixed_table()
        table["label"] += OFFSET
        compare(table, [*MEMBER_FILES, "ensemble"], "candidates", "leaderboard")
        return Path.cwd()


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1, OFFSET), (1e-9, 0)])
def test_the_weights_are_near_those_of_the_lowest_mae(factor, offset):
    rng = np.random.default_rng(0)
    labels = offset + factor * rng.normal(size=2000)
    first, second, biased = rng.normal([0, 0, 9], [1, 1.5, 1], (2000, 3)).T
    best = minimize_scalar(lambda w: np.abs(w * first + (1 - w) * second).mean(), bounds=(0, 1)).x
    members = [
        Outputs(labels, (labels + factor * errors)[:, None], np.zeros(2000, int))
        for errors in (first, second, biased)
    ]
    assert 0.6 < best < 0.8
    np.testing.assert_allclose(fit_weights(members), [best, 1 - best, 0], atol=0.08)


def test_every_member_beats_the_constant(finished, monkeypatch):
    monkeypatch.chdir(finished)
    errors = listing("leaderboard").set_index("method").score
    assert (errors[[*MEMBER_FILES, "ensemble"]] < 0.8 * errors.constant).all()


def test_its_test_predictions_are_the_weighted_average(finished):
    run = read_run(finished / RUNS / "ensemble.npz")
    (configuration,) = run.configurations
    assert configuration.hyperparameters == dict.fromkeys(MEMBER_FILES, 0.125) | {"ERM": 0.5}

    expected = 0
    for name, weight in configuration.hyperparameters.items():
        member = select_member([finished / RUNS / MEMBER_FILES[name]])
        expected += weight * (member.test_outputs().probabilities - OFFSET)
    labels, found, _ = run.test_outputs(configuration)
    np.testing.assert_allclose(found - OFFSET, expected, atol=1e-5)
    assert configuration.test["a"]["mae"] == pytest.approx(np.abs(found[:, 0] - labels).mean())


def test_its_model_is_the_average_of_its_members_models(finished):
    table = mixed_table().head(40).drop(columns=["domain", "label"])
    table.loc[3, "ward"] = "new"
    model = dgflow.load(finished / MODELS / "ensemble.npz")
    expected = 0
    for name, weight in model.header_["choice"]["hyperparameters"].items():
        member = dgflow.load(finished / MODELS / f"{name}.npz")
        expected += weight * (member.predict(table) - OFFSET)
    np.testing.assert_allclose(model.predict(table) - OFFSET, expected, atol=1e-5)


def test_a_model_that_would_average_its_values_as_probabilities_is_refused(finished, tmp_path):
    path = finished / MODELS / "ensemble.npz"
    _, arrays = read_arrays(path)
    settings = json.loads(arrays["members"].tobytes()) | {"task": "classification"}
    members = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    write_arrays(tmp_path / "model.npz", read_header(path), {**arrays, "members": members})
    with pytest.raises(DgflowError, match="its members are not for regression"):
        dgflow.load(tmp_path / "model.npz")


def test_the_test_domain_cannot_affect_the_weights(project):
    table = mixed_table()
    configurations = []
    for shift in (0, 500):
        table.loc[table.domain == "a", "label"] += shift
        compare(table, ["linear", "boosting", "ensemble"], "compare_runs")
        configurations += read_run(RUNS / "ensemble.npz").configurations
    before, after = configurations
    assert len(before.hyperparameters) == 2
    assert (before.hyperparameters, before.validation) == (after.hyperparameters, after.validation)
    assert after.test["a"]["mae"] > before.test["a"]["mae"] + 400
