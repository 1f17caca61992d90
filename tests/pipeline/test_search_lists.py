"""Every value that `search` lists is tried, whatever `trials` is. The data are synthetic."""

from pathlib import Path

import numpy as np
import pytest

from dgflow.methods.estimator import FitEstimator
from dgflow.methods.registry import read_run
from dgflow.networks.jobs import FineTune, TrainHeads
from helpers import (
    OWN_ESTIMATOR,
    blobs,
    config_for,
    experiment,
    image_files,
    listing,
    plan_of,
    run_here,
    write_files,
)

FIVE = [0.01, 0.1, 1, 10, 100]


@pytest.fixture(autouse=True)
def data(project):
    np.savez("toy.npz", **blobs())
    Path("mine.py").write_text(OWN_ESTIMATOR)


def config(study="compare", **settings):
    entry = experiment(study, **{"held_out": ["a"], "trials": 3} | settings)
    return config_for("toy.npz", entry, algorithms={"Mine": {"path": "mine.py"}})


def test_lists_of_different_lengths_are_all_tried_and_the_user_is_told():
    search = {"CORAL.gamma": FIVE, "lr": [0.01, 0.02], "Mine.C": [1, 2, 3, 4]}
    plan = run_here(
        config(methods=["ERM", "CORAL", "Mine"], search=search), "compare_metrics_toy", "trials"
    )
    trials = listing("trials").groupby("algorithm")
    assert trials.get_group("CORAL").gamma.tolist() == FIVE
    assert trials.get_group("CORAL").lr.tolist() == [0.01, 0.02, 0.01, 0.02, 0.01]
    assert len(trials.get_group("ERM")) == 3
    (job,) = plan.jobs.of(FitEstimator)
    assert [trial.hyperparameters["C"] for trial in read_run(Path(job.output)).trials] == [
        1,
        2,
        3,
        4,
    ]

    (unit,) = plan.units
    of_estimator, of_network = unit.warnings
    assert "Mine runs 4 trials" in of_estimator and "CORAL runs 5 trials" in of_network
    assert of_network in listing("compare_metrics_toy").Notes[0]


@pytest.mark.parametrize(("study", "key"), [("variance", "methods"), ("complexity", "algorithms")])
def test_the_papers_studies_try_every_value_too(study, key):
    plan = plan_of(config(study, search={"VREx.lambda": FIVE}, **{key: ["ERM", "VREx"]}))
    specs = [job.spec for job in plan.jobs.of(TrainHeads) if not job.spec.is_curve]
    assert {(spec.algorithm.name, len(spec.trials)) for spec in specs} == {("ERM", 3), ("VREx", 5)}
    assert "VREx runs 5 trials" in plan.units[0].warnings[0]


def test_a_list_that_a_more_specific_entry_replaces_adds_no_trials():
    plan = plan_of(config(methods=["CORAL"], search={"lr": FIVE, "CORAL.lr": 0.1}))
    assert [job.spec.trials for job in plan.jobs.of(TrainHeads)] == [(0, 1, 2)]
    assert plan.units[0].warnings == []


def test_a_long_list_does_not_turn_halving_on_and_is_enough_to_average():
    search = {"lr": [0.001 * number for number in range(1, 9)]}
    plan = plan_of(config(methods=["ERM", "ERM+DiWA"], trials=1, search=search))
    specs = [job.spec for job in plan.jobs.of(TrainHeads)]
    assert [(len(spec.trials), spec.halving) for spec in specs] == [(8, False), (8, False)]


def test_a_fine_tune_has_a_job_for_each_value_whose_key_does_not_depend_on_trials(project):
    write_files(project / "images", image_files())

    def keys(trials):
        settings = {"methods": ["CORAL"], "held_out": ["a"], "search": {"CORAL.gamma": FIVE}}
        study = experiment("compare", backbones=["resnet18"], finetune=True, **settings)
        plan = plan_of(config_for("images", study | {"trials": trials}))
        return [job.planned_key for job in plan.jobs.of(FineTune)]

    assert len(keys(3)) == 5 and keys(3) == keys(6)[:5]
