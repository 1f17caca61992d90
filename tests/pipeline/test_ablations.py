"""The setting `ablate`, against ordinary comparisons and scikit-learn. All data are synthetic."""

import re
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import ttest_rel
from sklearn.metrics import mean_absolute_error
from sklearn.neighbors import KNeighborsRegressor

from dgflow.core.errors import DgflowError
from dgflow.jobs.job import Spec
from dgflow.networks.jobs import FineTune, TrainHeads
from dgflow.pipeline.plan import inspect_results
from dgflow.pipeline.presentation import plan_partial
from dgflow.studies.compare.ablation_curves import ValueAxis
from dgflow.studies.compare.ablations import SELECTED
from helpers import (
    OWN_ALGORITHM,
    ROOT,
    amounts,
    blobs,
    config_for,
    experiment,
    image_files,
    listing,
    plan_of,
    run_here,
    run_job,
    stale,
    write_config,
    write_files,
)

pytestmark = pytest.mark.xdist_group("ablations")
GAMMAS = ["0", "0.1", "1", "10", "100"]
KNN = """\
from sklearn.neighbors import KNeighborsRegressor

from dgflow.algorithm import OneOf, Uniform, Whole

SEARCH = {
    "k": Whole(Uniform(5, 1, 9)),
    "weights": OneOf("uniform", ("uniform", "distance", None)),
}


def estimator(hp):
    return KNeighborsRegressor(hp["k"], weights=hp["weights"])
"""
OWN_FILES = {"Knn": {"path": "knn.py"}, "Focal": {"path": "focal.py"}}


def config_of_the_guide(**changes):
    """The example in the manual, made small."""
    guide = (ROOT / "docs/how-to/ablations.md").read_text()
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])
    quick = {"steps": 10, "checkpoint_interval": 9, "hidden_units": 8, "trials": 2}
    quick |= {"held_out": ["a"], "search": {"lr": [0.02, 0.05]}}
    config["experiments"][0] |= quick | changes
    # On rotated digits, 0 is a domain's name as well as a value of gamma.
    return config | {"device": "cpu", "display_names": {"0": "upright"}}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("ablations")):
        np.savez("features.npz", **blobs())
        targets = ["ablations", "ablation_runs", "ablations_mine", "ablation_curves_mine"]
        run_here(config_of_the_guide(), *targets, "leaderboard", "compare_runs", "trials")
    return folder


@pytest.fixture
def results(finished, monkeypatch):
    monkeypatch.chdir(finished)


@pytest.fixture
def table(project):
    amounts().to_csv("toy.csv", index=False)
    Path("knn.py").write_text(KNN)
    Path("focal.py").write_text(OWN_ALGORITHM)


def on_table(study="compare", **settings):
    entry = experiment(study, **{"held_out": ["a"]} | settings)
    return config_for("toy.csv", entry, algorithms=OWN_FILES)


def test_the_guides_example_has_a_row_for_each_value_and_a_figure(results):
    shown = pd.read_csv("results/tables/ablations_mine.csv", dtype=str)
    assert shown.Value.tolist() == [*GAMMAS, SELECTED]
    assert Path("results/figures/ablation_curves_mine.png").stat().st_size > 10_000


def test_rows_are_paired_so_coral_without_its_penalty_is_erm(results):
    rows = listing("ablations").set_index("value")
    assert rows.loc["0", ["difference", "low", "high"]].tolist() == [0, 0, 0]
    assert rows.score["100"] != rows.score["0"]


def test_the_summary_follows_from_the_runs(results):
    rows = listing("ablations").set_index("value")
    runs = listing("ablation_runs")
    accuracy = runs.pivot(index="seed", columns="value", values="accuracy")
    erm = listing("compare_runs").query("method == 'ERM'").set_index("seed").accuracy
    for value, row in rows.iterrows():
        assert row.score == pytest.approx(accuracy[value].mean())
        assert row.difference == pytest.approx((accuracy[value] - erm).mean())
        assert row.validation == pytest.approx(runs[runs.value == value].validation.mean())
        assert 0 <= row.score_low < row.score < row.score_high <= 1
    # The interval covers the test examples as well as the seeds.
    over_seeds = ttest_rel(accuracy["100"], erm).confidence_interval()
    assert rows.low["100"] < over_seeds.low < over_seeds.high < rows.high["100"]


def test_the_last_row_takes_each_seeds_best_validation_score(results):
    runs = listing("ablation_runs")
    at_values = runs[runs.value != SELECTED]
    best = at_values.loc[at_values.groupby("seed").validation.idxmax()]
    assert runs[runs.value == SELECTED].accuracy.tolist() == best.accuracy.tolist()
    times_selected = listing("ablations").set_index("value").times_selected[GAMMAS]
    assert times_selected.tolist() == [(best.value == value).sum() for value in GAMMAS]


def test_the_values_reach_neither_the_leaderboard_nor_a_model(results):
    assert sorted(listing("leaderboard").method) == ["CORAL", "ERM", "constant"]
    assert len(listing("trials")) == 2 * 3 * 2

    def keys(**changes):
        plan = plan_of(config_of_the_guide(methods=["ERM", "CORAL", "ensemble"], **changes))
        jobs = [job for job in plan.jobs.of(Spec) if job.spec.KIND in ("model", "ensemble_run")]
        return {job.output: job.planned_key for job in jobs}

    assert len(keys()) == 5 + 3 and keys() == keys(ablate={})


def test_a_new_value_trains_only_itself_as_search_would(results):
    config = config_of_the_guide(ablate={"CORAL.gamma": [100, 3, 0.1]})
    missing = {f"results/{file}" for file in stale(config) if file.startswith("runs/")}
    new_keys = {plan_of(config).jobs.by_output[file].planned_key for file in missing}
    searched = config_of_the_guide(methods=["CORAL"], ablate={})
    searched["experiments"][0]["search"]["CORAL.gamma"] = 3
    assert new_keys == {job.planned_key for job in plan_of(searched).jobs.of(TrainHeads)}


def test_a_partial_report_waits_for_every_value(results):
    plan = plan_of(config_of_the_guide(ablate={"CORAL.gamma": [1, 3]}))
    job = plan_partial(plan.jobs, inspect_results(plan))
    items = tuple(item for item in job.spec.items if item.name.startswith("ablation"))
    run_job(plan, replace(job, spec=replace(job.spec, items=items)))
    assert listing("ablations", "results/partial").empty


def test_a_partial_report_leaves_out_a_seed_that_one_value_lacks(results):
    plan = plan_of(config_of_the_guide())
    job = plan_partial(plan.jobs, inspect_results(plan))
    (runs,) = job.spec.finished_runs
    unfinished = next(run for run in runs if run.match("seed1/CORAL_gamma_100-*"))
    items = tuple(item for item in job.spec.items if item.name == "ablation_runs")
    spec = replace(job.spec, items=items, finished_runs=[sorted(set(runs) - {unfinished})])
    run_job(plan, replace(job, spec=spec))
    assert set(listing("ablation_runs", "results/partial").seed) == {0, 2}


def test_words_of_an_estimator_in_a_regression(table):
    settings = {"ablate": {"knn.weights": ["distance", "None"]}, "search": {"Knn.k": 4}}
    config = on_table(methods=["Knn"], normalise="none", test_fraction=0.01, **settings)
    write_config(Path(), config)
    run_here(None, "ablations", "ablations_toy", "ablation_curves_toy")

    data = amounts()
    train = data[data.domain != "a"]
    test = data[data.domain == "a"]
    rows = listing("ablations")
    for weights, score in zip(["distance", None], rows.score, strict=False):
        model = KNeighborsRegressor(4, weights=weights).fit(train.filter(like="f"), train.label)
        expected = mean_absolute_error(test.label, model.predict(test.filter(like="f")))
        assert score == pytest.approx(expected, rel=0.02)
    assert rows.score[0] != rows.score[1] and rows.validation[2] == rows.validation[:2].min()


def test_each_entry_applies_to_the_methods_that_search_would_change(table):
    ablate = {"lr": [1, 2], "CORAL.lr": [3, 4], "SWAD.n_end": [5, 6], "Focal.focus": [7, 8]}
    methods = ["linear", "CORAL+SWAD", "Focal", "Knn"]
    (unit,) = plan_of(on_table(methods=methods, ablate=ablate)).units
    assert {(a.method.algorithm, a.hyperparameter): a.values for a in unit.ablations} == {
        ("CORAL+SWAD", "lr"): [3, 4],
        ("CORAL+SWAD", "n_end"): [5, 6],
        ("Focal", "lr"): [1, 2],
        ("Focal", "focus"): [7, 8],
    }


def test_a_head_and_a_fine_tune_are_ablated_separately(project):
    write_files(project / "images", image_files())
    settings = {"methods": ["ERM"], "finetune": "both", "ablate": {"ERM.dropout": [0, 0.5]}}
    study = experiment("compare", backbones=["resnet18"], held_out=["a"], **settings)
    plan = plan_of(config_for("images", study))
    dropouts = [job.spec.search.get("dropout") for job in plan.jobs.of(TrainHeads, FineTune)]
    assert dropouts == [None, None, None, 0, 0.5, 0, 0, 0.5, 0.5]


@pytest.mark.parametrize(
    ("ablate", "message"),
    [
        ({"CORAL.gama": [1, 2]}, "Did you mean 'gamma'?"),
        ({"CORL.gamma": [1, 2]}, "Did you mean 'CORAL'?"),
        ({"gamma": [1, 2]}, "ALGORITHM.gamma"),
        ({"VREx.lambda": [1, 2]}, "uses VREx"),
        ({"boosting.depth": [1, 2]}, "cannot be ablated"),
        ({"CORAL.gamma": 1}, "at least two values"),
        ({"CORAL": {"gamma": [1, 2]}}, "at least two values"),
        ({"CORAL.gamma": [1, "1.0"]}, "more than once"),
        ({"CORAL.gamma": [1, 2], "coral.gamma": [3, 4]}, "listed twice"),
        ({"CORAL.gamma": [-1, 1]}, "at least 0"),
        ({"CORAL.gamma": [1, "high"]}, "only numbers"),
        ({"CORAL.gamma": [1, "inf"]}, "finite"),
        ({"lr": [0.1, None]}, "only numbers"),
        ({"Knn.k": [2, 2.5]}, "whole numbers"),
        ({"Knn.weights": ["uniform", "distnce"]}, "Did you mean 'distance'?"),
    ],
)
def test_a_mistake_is_named_before_any_job(table, ablate, message):
    with pytest.raises(DgflowError, match=rf"experiments\[0\]\.ablate.*{re.escape(message)}"):
        plan_of(on_table(methods=["CORAL", "Knn"], ablate=ablate))


@pytest.mark.parametrize("study", ["complexity", "variance"])
def test_other_studies_point_to_compare(table, study):
    with pytest.raises(DgflowError, match="`study: compare`"):
        plan_of(on_table(study, ablate={"VREx.lambda": [1, 2]}))


@pytest.mark.parametrize(
    ("values", "scale", "positions"),
    [
        ([10, 0.1, 0, 1], "log", [1, -1, -2, 0]),
        ([0, 0.25, 0.5, 0.75, 1], "linear", [0, 0.25, 0.5, 0.75, 1]),
        ([-1, 1, 100], "linear", [-1, 1, 100]),
        ([0, 1], "linear", [0, 1]),
        ([None, 5, "auto"], "category", [0, 1, 2]),
        ([True, False], "category", [0, 1]),
    ],
)
def test_the_axis_suits_the_values(values, scale, positions):
    axis = ValueAxis(values)
    assert axis.scale == scale and axis.positions.tolist() == pytest.approx(positions)
