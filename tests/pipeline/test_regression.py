"""A comparison for regression, from the table to `dgflow predict`. All data are synthetic."""

import io
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

import dgflow
from dgflow.cli.predict import predict
from dgflow.core.errors import DgflowError
from helpers import amounts, config_for, experiment, listing, plan_of, run_here, stale

DOMAINS = list("abcde")
TABLE = amounts(sizes=[100] * 5, domains=DOMAINS)
NEW_DOMAINS = amounts(sizes=[50] * 40, domains=range(40), seed=1)
MODEL = Path("results/models/compare/toy/recommended.npz")


def comparison(**settings):
    settings = {"methods": ["linear"], "seeds": [0, 1]} | settings
    return config_for("t.csv", experiment("compare", **settings))


@pytest.fixture(scope="module")
def finished_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")
    with chdir(folder):
        TABLE.to_csv("t.csv", index=False)
        NEW_DOMAINS.drop(columns="label").to_csv("new.csv", index=False)
        run_here(comparison(), "all")
    return folder


@pytest.fixture
def project(finished_project, monkeypatch):
    monkeypatch.chdir(finished_project)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored_predictions():
    return pd.read_parquet("results/predictions/compare/toy/raw.parquet")


def test_scores_are_those_of_the_predictions_in_the_labels_units(project):
    runs = listing("compare_runs").set_index(["method", "held_out", "seed"])
    for key, rows in stored_predictions().groupby(["algorithm", "held_out", "seed"]):
        assert sorted(rows.label) == sorted(TABLE.label[TABLE.domain == key[1]])
        assert runs.mae[key] == pytest.approx(mean_absolute_error(rows.label, rows.predicted))
        assert runs.r2[key] == pytest.approx(r2_score(rows.label, rows.predicted))


def test_ridge_is_recommended_and_comes_close_to_the_noise(project):
    best, constant = listing("leaderboard").itertuples()
    assert (best.method, best.metric, best.recommended) == ("linear", "mae", True)
    # The noise and the domains' offsets are normal, with deviations of 8 and 3.
    assert best.score == pytest.approx(np.hypot(8, 3) * np.sqrt(2 / np.pi), rel=0.15)
    assert constant.score > 3 * best.score


def test_the_report_shows_errors_in_place_of_confusions(project):
    page = Path("results/report.html").read_text()
    for name in ("model_fit", "model_residuals", "model_errors"):
        assert f'id="{name}_toy"' in page
    assert "predict_frame" in page and "largest errors" in page
    for word in ("onfusion", "probabilit", "accuracy", "most common class"):
        # The range on a new domain holds "with 90% probability" in both tasks.
        assert word not in page.replace("90% probability", "")


def test_coverage_is_that_of_an_interval_from_the_other_domains(project):
    rows = stored_predictions().query("algorithm == 'linear' and seed == 0")
    distances = (rows.predicted - rows.label).abs()
    table = listing("model_errors_toy").set_index("Domain")
    for domain in DOMAINS:
        others = np.sort(distances[rows.held_out != domain])
        half_width = others[int(np.ceil(0.9 * (len(others) + 1))) - 1]
        covered = (distances[rows.held_out == domain] <= half_width).mean()
        assert table["Coverage (%)"][domain] == pytest.approx(100 * covered)


def test_the_command_and_python_give_values_with_an_interval_that_holds(project, capsys):
    assert predict(MODEL, Path("new.csv"), None, "cpu", probabilities=False) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(printed) == ["id", "value", "low", "high"]
    coverage = NEW_DOMAINS.label.between(printed.low, printed.high).mean()
    assert coverage == pytest.approx(0.9, abs=0.05)

    model = dgflow.load(MODEL)
    np.testing.assert_allclose(model.predict(NEW_DOMAINS), printed.value, rtol=1e-6)
    frame = model.predict_frame(NEW_DOMAINS)
    assert list(frame) == list(printed)
    np.testing.assert_allclose(frame.high, printed.high, rtol=1e-6)


def test_a_row_that_cannot_be_predicted_keeps_its_place(project):
    rows = NEW_DOMAINS.head(3).assign(f0=[0, np.inf, 0])
    with pytest.warns(UserWarning, match="f0"):
        values = dgflow.load(MODEL).predict(rows)
    assert np.isnan(values).tolist() == [False, True, False]


def test_probabilities_are_refused_with_the_alternative(project):
    with pytest.raises(DgflowError, match=r"regression model.*`low` and `high`"):
        dgflow.load(MODEL).predict_proba(NEW_DOMAINS)


def test_another_metric_trains_nothing_again(project):
    outdated = stale(comparison(metric="rmse"))
    assert outdated and not any(output.startswith("runs/") for output in outdated)


def test_a_metric_of_classification_is_refused(project):
    with pytest.raises(DgflowError, match=r"accuracy does not suit 'toy'.*mae, rmse, r2"):
        plan_of(comparison(metric="accuracy"))


@pytest.mark.parametrize("metric", ["mae", "r2"])
def test_the_labels_units_change_no_verdict(empty_folder, metric):
    leaderboards = []
    for unit in (1, 1e-5):
        TABLE.assign(label=unit * TABLE.label).to_csv("t.csv", index=False)
        run_here(comparison(metric=metric), "leaderboard")
        leaderboards.append(listing("leaderboard"))
    large, small = leaderboards
    factor = 1e-5 if metric == "mae" else 1
    for column in ("score", "low", "new_domains_high"):
        np.testing.assert_allclose(small[column], factor * large[column], rtol=1e-4)
    for column in ("method", "seeds_needed", "beats_guessing"):
        pd.testing.assert_series_equal(small[column], large[column])


def test_features_that_only_tell_domains_apart_do_not_beat_the_constant(empty_folder):
    rng = np.random.default_rng(0)
    table = amounts(sizes=[40] * 12, domains=[f"person{index}" for index in range(12)])
    features = ["f0", "f1", "f2", "f3"]
    table[features] += np.repeat(rng.normal(0, 3, (12, 4)), 40, axis=0)
    table["label"] = np.repeat(rng.normal(30, 10, 12), 40) + rng.normal(0, 1, len(table))
    table.to_csv("t.csv", index=False)
    run_here(comparison(seeds=[0]), "report")
    assert "No method is shown to beat the constant." in Path("results/summary.txt").read_text()
    values = dgflow.load(MODEL).predict(table)
    assert values[0] in (pytest.approx(table.label.median()), pytest.approx(table.label.mean()))
    assert np.ptp(values) == 0


def test_init_writes_only_the_studies_that_take_a_numeric_label(empty_folder, cli):
    TABLE.to_csv("t.csv", index=False)
    cli("init", "--data", "t.csv")
    assert {unit.experiment.study for unit in plan_of().units} == {"linear", "variance", "compare"}
