"""Runs that explode or collapse are flagged, counted and told of."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from dgflow.core.store import read_arrays
from dgflow.data.splits import Split
from dgflow.experiments.unit import MethodId
from dgflow.networks.flags import ClassificationCurve, flag_trials
from dgflow.networks.jobs import NetworkRun, Scores, TrialSummary
from helpers import blobs, config_for, experiment, listing, run_here, run_job, stale

pytestmark = pytest.mark.usefixtures("project")
RUN = Path("results/runs/compare/toy/raw/a/seed0/ERM.balanced.npz")


def flags_of(
    accuracies, losses=(1, 1, 1), training=(1, 1, 1), says=(500, 500, 500), majority=500, best=None
):
    """Flag a trial with three checkpoints, on 1,000 validation examples of two classes.

    At each checkpoint it gives the first class to as many examples as `says` has.
    """
    labels = np.arange(1000) >= majority
    predictions = np.arange(1000) >= np.array(says)[:, None]
    checkpoints = [Scores(n, training[n], {}, {}, {}, x, x) for n, x in enumerate(accuracies)]
    trial = TrialSummary(
        trial=0,
        hyperparameters={},
        flags=[],
        checkpoints=checkpoints,
        best_step=best or int(np.argmax(accuracies)),
        saved_steps=[],
    )
    run = NetworkRun(
        method=MethodId("head", "ERM"),
        split=Split(()),
        seed=0,
        classes=["x", "y"],
        domains=["a"],
        rule="training_domain",
        trials=(trial,),
        configurations=[],
        has_all_configurations=False,
        n_tried=1,
        settings=None,
        train_sizes={},
        device="cpu",
    )
    arrays = {
        "domain": np.zeros(1000),
        "labels": labels,
        "trial0/predictions": predictions,
        "trial0/losses": np.array(losses)[:, None],
    }
    return flag_trials(run, arrays).trials[0].flags


@pytest.mark.parametrize(
    ("accuracies", "more", "expected"),
    [
        ([0.5, 0.9, 0.8], {}, []),
        ([0.5, 0.52, 0.51], {}, []),
        ([0.5, 0.52, 0.51], {"says": [500, 960, 960]}, ["collapsed"]),
        ([0.5, 0.5, 0.4], {"says": [500, 500, 1000]}, ["no_better_than_majority"]),
        ([0.95, 0.96, 0.954], {"majority": 950, "says": [500, 980, 980]}, []),
        ([0.5, 0.9, 0.9], {"losses": [1, 101, 1]}, ["exploded"]),
        ([0.5, 0.9, 0.9], {"losses": [5000, 101, 1], "training": [6000, 1, 1]}, []),
        ([0.5, 0.9, 0.9], {"losses": [1, 101, 1], "training": [1, None, None]}, ["diverged"]),
        # Overfitting harms only a trial that must select its last checkpoint.
        ([0.5, 0.9, 0.69], {}, []),
        ([0.5, 0.9, 0.69], {"best": 2}, ["collapsed"]),
        # A breakdown after the best checkpoint is noted, and is no failure.
        ([0.5, 0.9, 0.5], {"says": [500, 500, 1000]}, ["unstable"]),
        ([0.5, 0.9, 0.5], {"losses": [1, 1, 101]}, ["unstable"]),
        ([0.5, 0.9, 0.0], {"training": [1, 1, None]}, ["unstable"]),
        ([0.9, 0.6, 0.6], {}, []),
        # An untrained network can be a little better than the majority, by luck.
        ([0.52, 0.0, 0.0], {"training": [1, None, None]}, ["diverged", "collapsed"]),
        ([0.52, 0.5, 0.5], {"says": [500, 1000, 1000]}, ["collapsed"]),
    ],
)
def test_the_rules_on_made_up_curves(accuracies, more, expected):
    assert flags_of(accuracies, **more) == expected


def test_the_selected_checkpoint_is_not_blamed_for_one_that_did_better_on_the_largest_domain():
    checkpoints = [
        Scores(step, 1.0, {}, {}, {}, validation, pooled)
        for step, (validation, pooled) in enumerate([(0.5, 0.5), (0.6, 0.7), (0.65, 0.55)])
    ]
    predictions = np.tile([0, 1], (3, 500))
    curve = ClassificationCurve(checkpoints, np.ones(3), predictions, 2, majority_share=0.5)
    assert curve.flags(best=2) == []


def comparison():
    np.savez("toy.npz", **blobs())
    search = {"lr": [0.02, 100], "SD.lr": 0.02}
    study = experiment("compare", methods=["ERM", "SD", "linear"], held_out=["a"], search=search)
    return config_for("toy.npz", study | {"steps": 40, "checkpoint_interval": 13}, seeds=[0, 1])


def test_a_rate_of_100_is_flagged_counted_logged_and_told_at_the_end(capsys):
    run_here(comparison())
    trials = listing("trials").set_index(["algorithm", "trial"])["flags"]
    assert trials["ERM"][1].str.contains("exploded").all()
    assert {*trials["SD"], *trials["ERM"][0]} == {""}
    board = listing("leaderboard").set_index("method").sort_index()
    assert board[["failed_runs", "runs"]].to_numpy().tolist() == [[2, 4], [0, 4], [0, 2], [0, 2]]
    summary = Path("results/summary.txt").read_text()
    assert re.search(r"^ *ERM.* 2 of 4$", summary, re.MULTILINE)
    said = "2 of 12 runs failed in compare on toy, raw (2 exploded"
    *_, failures, about_the_data = summary.split("\n\n")
    assert said in failures and said in Path("results/report.html").read_text()
    assert "read as a class" in about_the_data

    log = capsys.readouterr().out
    for scores in read_arrays(RUN)[0]["trials"][1]["checkpoints"]:
        start = re.escape(f"Trial 1, step {scores['step']}: training loss {scores['loss']:.4g}, ")
        assert re.search(
            f"{start}validation loss .*, validation accuracy {scores['validation']:.1%}", log
        )
    assert "Trial 1 is flagged: exploded" in log


def test_a_stored_run_is_judged_by_todays_rules_and_not_trained_again():
    plan = run_here(config := comparison(), "trials")
    expected, (header, arrays) = listing("trials")["flags"].tolist(), read_arrays(RUN)
    del header["flag_rules"]
    header["trials"][1]["flags"] = []
    np.savez(RUN, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    run_job(plan, plan.jobs.by_output["results/tables/trials.csv"])
    assert listing("trials")["flags"].tolist() == expected
    assert not any(name.startswith("runs") for name in stale(config))


def test_on_real_features_every_trial_at_that_rate_fails(real_data):
    study = experiment("compare", methods=["ERM"], held_out=["sketch"], hidden_units=256)
    study |= {
        "steps": 200,
        "checkpoint_interval": 20,
        "search": {"lr": [1e-3, 100, 1]},
        "trials": 3,
    }
    run_here(config_for(real_data / "pacs_resnet18_a1.npz", study), "trials")
    healthy, *failed = listing("trials")["flags"]
    assert healthy == "" and all(failed) and "exploded" in failed[0]
