"""The table of learning curves, with an algorithm's own terms, and its copy for TensorBoard."""

import math
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.cli.tensorboard import tensorboard
from dgflow.core.errors import DgflowError
from dgflow.core.names import slug
from dgflow.core.store import read_arrays
from dgflow.networks.resume import ResumeFile
from dgflow.report.table import listing_csv
from helpers import (
    amounts,
    blobs,
    config_for,
    experiment,
    listing,
    run_here,
    run_what_is_outdated,
    stored_project,
)

pytestmark = pytest.mark.xdist_group("learning_curves")
ALGORITHM = """\
STACKABLE = True
STATIC_LOSS = True


def loss(network, batch, hp, state):
    risk = batch.risk(network)
    trial = network.trial
    network.log(risk=risk, seed=trial.seed, trial=trial.number, broken=risk / 0)
    network.log(test=ord(trial.test_domains[0]), last_source=ord(trial.source_domains[-1]))
    return 2 * risk
"""
QUICK = {"steps": 5, "checkpoint_interval": 2, "trials": 2, "search": {"lr": 0.05}, "seeds": [3]}
KEY = ["algorithm", "split", "seed", "trial", "step"]


def run_comparison():
    np.savez("toy.npz", **blobs(sizes=(20, 20, 30)))
    Path("mine.py").write_text(ALGORITHM)
    study = experiment("compare", methods=["ERM", "Mine"], held_out=["a", "c"], **QUICK)
    config = config_for("toy.npz", study, algorithms={"Mine": {"path": "mine.py"}})
    run_here(config, "learning_curves")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("curves")):
        run_comparison()
    return folder / "results"


def by_term(curves):
    return curves.pivot(index=KEY, columns="term", values="value")


def test_an_algorithm_logs_its_terms_and_knows_its_seed_trial_and_split(finished):
    curves = by_term(listing("learning_curves", finished))
    assert curves.loc["ERM"].risk.isna().all()
    mine = curves.loc["Mine"]
    assert list(mine.index) == [(s, 3, t, step) for s in "ac" for t in (0, 1) for step in (0, 2, 4)]
    for (split, seed, trial, _), terms in mine.iterrows():
        assert (terms.seed, terms.trial, terms.test) == (seed, trial, ord(split))
        assert terms.last_source == ord("c" if split == "a" else "b")
        assert 2 * terms.risk == pytest.approx(terms.training_loss)
        assert math.isnan(terms.broken)


def test_the_scores_are_those_of_the_stored_predictions(finished):
    curves = by_term(listing("learning_curves", finished)).loc["ERM", "a", 3, 1]
    _, arrays = read_arrays(finished / "runs/compare/toy/raw/a/seed3/ERM.balanced.npz")
    is_right = arrays["trial1/predictions"] == arrays["labels"]
    a, b, c = (is_right[:, arrays["domain"] == index].mean(axis=1) for index in range(3))
    np.testing.assert_allclose(curves.held_out_accuracy, a)
    np.testing.assert_allclose(curves.validation_accuracy, (b + c) / 2)
    np.testing.assert_allclose(curves.validation_loss, arrays["trial1/losses"].mean(1), rtol=1e-5)


def test_a_resumed_job_keeps_the_terms_from_before_it_stopped(project, finished, monkeypatch):
    save = ResumeFile.save

    def save_and_stop_once(file, progress):
        save(file, progress)
        if "Mine" in file.path.name and progress.next_step(0) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("dgflow.jobs.resuming.SaveTimer.is_due", lambda timer: True)
        patch.setattr(ResumeFile, "save", save_and_stop_once)
        run_comparison()
    run_comparison()
    pd.testing.assert_frame_equal(listing("learning_curves"), listing("learning_curves", finished))


def test_a_regression_lists_its_mae(project):
    amounts(sizes=(20, 20, 30)).to_csv("toy.csv", index=False)
    study = experiment("compare", methods=["ERM"], held_out=["a"], **QUICK)
    run_here(config_for("toy.csv", study), "learning_curves", "trials")
    curves = by_term(listing("learning_curves"))
    assert set(curves) == {"training_loss", "validation_loss", "validation_mae", "held_out_mae"}
    for trial in listing("trials").itertuples():
        assert curves.held_out_mae["ERM", "a", 3, trial.trial, trial.step] == trial.ood_mae > 0


def test_the_runs_of_an_earlier_release_have_curves(project):
    stored_project(project, "format_2")
    assert "neural_run" not in run_what_is_outdated("learning_curves", "trials")
    trials = listing("trials")
    curves = listing("learning_curves").query("term == 'held_out_accuracy'")
    names = ["experiment", "dataset", "kind", "algorithm", "batches", "held_out", "seed", "trial"]
    best = trials.merge(curves, on=[*names, "step"], validate="one_to_one")
    assert len(best) == len(trials) > 0
    assert list(best.value) == list(best.ood_accuracy)


def test_tensorboard_reads_back_the_table_and_a_second_call_replaces_the_first(
    project, finished, cli
):
    from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

    table = finished / "tables/learning_curves.csv"
    foreign_file = Path("results/tensorboard/events.out.tfevents.1.mine")
    cli("tensorboard", table)
    foreign_file.touch()
    assert "8 trials" in cli("tensorboard", table)
    foreign_file.unlink()

    events = EventMultiplexer().AddRunsFromDirectory("results/tensorboard").Reload()
    assert len(events.Runs()) == 8
    curves = listing("learning_curves", finished)
    for (algorithm, split, trial, term), points in curves.groupby([*KEY[:2], "trial", "term"]):
        run = f"compare/toy/raw/{algorithm}.balanced/{split}/seed3/trial{trial}"
        scalars = events.Scalars(run, term)
        assert [scalar.step for scalar in scalars] == list(points.step)
        np.testing.assert_allclose([scalar.value for scalar in scalars], points.value, rtol=1e-6)


def test_tensorboard_keeps_readable_names_and_stays_in_its_folder(project):
    from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

    names = {"experiment": "compare", "dataset": "toy", "backbone": "raw", "kind": "sweep"}
    point = {"batches": "balanced", "seed": 0, "trial": 0, "step": 0, "term": "-log p", "value": 1}
    table = pd.DataFrame({"algorithm": "ERM+SWAD (lr=1e-05)", "split": ["Real World", "../.."]})
    Path("curves.csv").write_text(listing_csv(table.assign(**names, **point)))
    tensorboard(Path("curves.csv"))

    events = EventMultiplexer().AddRunsFromDirectory("results/tensorboard").Reload()
    method = "compare/toy/raw/ERM+SWAD (lr=1e-05).balanced"
    runs = [f"{method}/{split}/seed0/trial0" for split in ("Real World", slug("../.."))]
    assert sorted(events.Runs()) == runs
    assert [scalar.value for scalar in events.Scalars(runs[0], "-log p")] == [1]


def test_tensorboard_explains_a_missing_table_a_wrong_one_and_a_missing_package(
    project, monkeypatch
):
    with pytest.raises(DgflowError, match="dgflow run learning_curves"):
        tensorboard(Path("absent.csv"))
    Path("other.csv").write_text("step,term\n1,risk\n")
    with pytest.raises(DgflowError, match="not a table of learning curves: it has no experiment"):
        tensorboard(Path("other.csv"))
    monkeypatch.setattr("dgflow.cli.tensorboard.find_spec", lambda name: None)
    with pytest.raises(DgflowError, match=r"\[tensorboard\]"):
        tensorboard(Path("other.csv"))


def test_each_value_of_an_ablation_has_its_own_curves(project):
    np.savez("toy.npz", **blobs(sizes=(20, 20, 30)))
    study = experiment("compare", methods=["CORAL"], held_out=["a"], **QUICK)
    run_here(
        config_for("toy.npz", study | {"ablate": {"CORAL.gamma": [0, 2.5]}}), "learning_curves"
    )
    curves = by_term(listing("learning_curves"))
    for gamma in (0, 2.5):
        terms = curves.loc[f"CORAL (gamma={gamma})"]
        assert len(terms) == len(curves.loc["CORAL"])
        np.testing.assert_allclose(
            terms.risk + gamma * terms.penalty, terms.training_loss, rtol=1e-5
        )
