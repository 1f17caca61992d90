"""What `compare` trains on, selects by and leaves alone. All data are synthetic."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.svm import LinearSVC

from dgflow.core.errors import DgflowError
from dgflow.core.parquet import read_metadata
from dgflow.data.splits import Partitioning
from dgflow.methods.linear import LinearRun
from dgflow.networks.jobs import FineTune, NetworkRun, TrainHeads
from helpers import (
    blobs,
    config_for,
    dataset_of,
    edit_config,
    experiment,
    learners,
    listing,
    plan_of,
    run_here,
    scheduled,
    snakemake,
    stale,
    stored_project,
    write_config,
)

STUDIO = [{"name": "studio", "train": ["a", "b"], "validation": ["c"], "test": ["d"]}]


@pytest.fixture(autouse=True)
def data(project):
    np.savez("toy.npz", **(arrays := blobs(sizes=(60, 90, 120, 45, 30))))
    return arrays


def compare(**settings):
    quick = {"methods": ["linear", "ERM"], "search": {"lr": [0.03, 0.1]}, "log2_c": [-4, 0, 4, 8]}
    return config_for("toy.npz", experiment("compare", **quick | settings))


def run_of(split, name="svc"):
    path = Path(f"results/runs/compare/toy/raw/{split}/seed0/{name}.npz")
    return (LinearRun if name == "svc" else NetworkRun).read(path)


def many_domains(count):
    np.savez("toy.npz", **blobs([12] * count, domains=[f"d{index}" for index in range(count)]))


def test_c_is_chosen_by_leaving_out_each_source_as_scikit_learn_would():
    run_here(compare(methods=["linear"], held_out=["a"]), "compare_runs")
    corpus, run = dataset_of("results/features/toy/raw"), run_of("a")
    x, y, is_test = corpus.read_features(), corpus.label, corpus.within(["a"])
    train = corpus.partition(0, Partitioning()).train & ~is_test

    class Scaled(LinearSVC):
        def fit(self, x, y):
            return super(Scaled, self.set_params(C=self.C / (2 * len(x)), tol=1e-9)).fit(x, y)

    folds = {"groups": corpus.domain[train], "cv": LeaveOneGroupOut()}
    curve = [
        cross_val_score(Scaled(C=2**c), x[train], y[train], **folds).mean() for c in run.log2_c
    ]
    assert [each["accuracy"] for each in run.validations] == pytest.approx(curve)
    (row,) = learners("compare_runs").itertuples()
    best = run.log2_c[np.argmax(curve)]
    accuracy = Scaled(C=2**best).fit(x[train], y[train]).score(x[is_test], y[is_test])
    assert (row.log2_c, row.accuracy) == (best, pytest.approx(accuracy))


def test_tiny_features_are_scaled_or_else_widen_the_grid(data):
    found = {}
    for name, factor, normalise in (
        ("plain", 1, "auto"),
        ("scaled", 1e-3, "auto"),
        ("wide", 1e-3, "none"),
    ):
        np.savez("toy.npz", **data | {"X": data["X"] * factor})
        run_here(compare(held_out=["c"], normalise=normalise), "compare_runs")
        found[name] = listing("compare_runs").set_index("method")
        assert (run_of("c").normalised == "standard") == (name == "scaled")
    assert found["scaled"].accuracy.tolist() == pytest.approx(found["plain"].accuracy, abs=0.1)
    wide = found["wide"].loc["linear"]
    assert wide.log2_c > 8 and wide["flags"] == ""
    assert wide.accuracy == pytest.approx(found["plain"].accuracy.linear, abs=0.05)


@pytest.mark.slow
def test_a_domain_outside_a_split_changes_nothing_and_redoes_nothing(project, data):
    write_config(project, config := compare(splits=STUDIO, normalise="standard"))
    snakemake(project, "compare_runs")
    before, outside = listing("compare_runs"), data["domain"] == "e"
    data["X"][outside] *= 1000
    data["label"][outside] -= 2  # Two new classes, which sort first.
    np.savez("toy.npz", **data)
    assert not [job for job in scheduled(snakemake(project, "-n")) if job.startswith("runs/")]
    run_here(config, "compare_runs", "predictions")
    pd.testing.assert_frame_equal(listing("compare_runs"), before)
    said = pd.read_parquet(exported := "results/predictions/compare/toy/raw.parquet")
    classes = np.array(read_metadata(Path(exported))["classes"])
    assert (
        len(classes) == 5
        and (classes[np.stack(said.probabilities).argmax(1)] == said.predicted).all()
    )


def test_validation_domains_select_and_test_domains_do_not(data):
    found = []
    for shuffled in ("", "d", "c"):
        labels = data["label"].copy()
        here = data["domain"] == shuffled
        labels[here] = np.random.default_rng(0).permutation(labels[here])
        np.savez("toy.npz", **data | {"label": labels})
        run_here(compare(splits=STUDIO), "compare_runs")
        found.append(learners("compare_runs")[["trial", "step", "log2_c", "validation"]])
    pd.testing.assert_frame_equal(found[0], found[1])
    assert (found[0].validation > 0.6).all() and (found[2].validation < 0.5).all()
    run = run_of("studio", "ERM.balanced")
    on_c = [scores.whole["c"] for trial in run.trials for scores in trial.checkpoints]
    assert list(run.train_sizes) == ["a", "b"] and found[2].validation[1] == pytest.approx(
        max(on_c)
    )


def test_another_metric_selects_otherwise_and_trains_nothing(data):
    data["label"][data["label"] == 2] = np.arange((data["label"] == 2).sum()) % 8 == 0
    np.savez("toy.npz", **data)
    plan = run_here(compare(trials=3), "compare_runs")
    by_accuracy, config = listing("compare_runs"), compare(trials=3, metric="auroc")
    assert all(name.startswith("models/") for name in stale(config))
    run_here(config, "compare_runs")
    by_auroc = listing("compare_runs")
    assert by_auroc.step.dropna().tolist() != by_accuracy.step.dropna().tolist()
    run = NetworkRun.read(Path(plan.jobs.of(TrainHeads)[0].output))
    best = max(scores.validation for trial in run.trials for scores in trial.checkpoints)
    assert by_accuracy.query("method == 'ERM'").validation.iloc[0] == pytest.approx(best)


def test_a_single_source_has_a_result_for_each_target_and_coral_says_that_it_needs_more():
    run_here(
        compare(splits="single_source", methods=["linear", "ERM", "CORAL"]), "report", "tables"
    )
    runs = learners("compare_runs")
    assert len(runs) == 2 * 5 * 4 and (runs.split != runs.held_out).all()
    assert set(runs.method) == set(learners("leaderboard").method) == {"linear", "ERM"}
    assert list(run_of("b", "ERM.balanced").train_sizes) == ["b"]
    for file in ("report.html", "summary.txt", "tables/leaderboard_toy.notes.txt"):
        assert "CORAL was not run" in Path("results", file).read_text()


def test_with_two_domains_the_papers_study_never_calls_coral_best():
    np.savez("toy.npz", **blobs(sizes=(30, 30)))
    study = experiment("complexity", algorithms=["CORAL", "ERM"], curve_steps=0)
    run_here(config_for("toy.npz", study), "report")
    summary = Path("results/summary.txt").read_text()
    assert "ERM's held-out accuracy" in " ".join(summary.split())
    # CORAL is named only among the failed runs, and in the note that it could not differ from ERM.
    findings, _ = summary.split("nothing to compare for CORAL")
    assert "CORAL" not in findings


def test_folds_hold_out_each_domain_once_and_are_the_default_above_ten():
    for count, expected in ((10, 10), (11, 5)):
        many_domains(count)
        splits = plan_of(compare()).units[0].splits.values()
        tested = [domain for split in splits for domain in split.test]
        assert len(splits) == expected and len(tested) == len(set(tested)) == count
    assert len(plan_of(compare(splits={"folds": 3})).units[0].splits) == 3


def test_with_many_domains_every_kind_of_algorithm_trains_on_bounded_batches(project):
    many_domains(60)
    Path("watch.py").write_text(
        "def loss(network, batch, hp, state):\n"
        "    assert len(batch.x) == 10 * hp['batch_size']\n"
        "    return batch.mean(batch.losses(network(batch.x)))\n"
    )
    methods = ["linear", "Watch", "GroupDRO", "Mixup", "WeightingCorrection"]
    config = compare(methods=methods, trials=1, steps=20, checkpoint_interval=10)
    run_here(
        config | {"algorithms": {"Watch": {"path": "watch.py"}}}, "leaderboard", "compare_runs"
    )
    assert len(learners("compare_runs")) == 5 * 60 and (learners("leaderboard").score > 0.6).all()


def test_a_fine_tuning_job_asks_for_no_more_memory_with_hundreds_of_domains():
    asked = []
    for count in (20, 300):
        dataset = {"format": "mlxtend", "domains": {f"d{i}": 6000 // count for i in range(count)}}
        study = experiment("compare", backbones=["resnet18"], finetune=True)
        asked.append({job.cost for job in plan_of(config_for(dataset, study)).jobs.of(FineTune)})
    assert asked[0] == asked[1]


def test_frozen_and_fine_tuned_candidates_meet_on_several_backbones(project):
    study = experiment("compare", ["images"], ["vit"], methods=["linear", "ERM", "Focal"], steps=3)
    study |= {"finetune": "both", "splits": [{"train": ["b"], "test": ["a"]}], "keep_weights": True}
    edit_config(stored_project(project), lambda config: config.update(experiments=[study]))
    run_here(None)
    methods = {"constant", "linear", "ERM", "Focal", "ERM+finetune", "Focal+finetune"}
    assert sorted(listing("leaderboard").method) == sorted(methods)
    assert (
        set(pd.read_parquet("results/predictions/compare/images/vit.parquet").algorithm) == methods
    )

    study |= {"finetune": False, "backbones": ["raw", "vit"]}
    edit_config(project, lambda config: config.update(experiments=[study]))
    run_here(None, "leaderboard")
    board = listing("leaderboard").set_index(["backbone", "method"])
    gains = board.score - board.score.xs("ERM", level="method")
    assert (
        board.difference.tolist() == pytest.approx(gains.tolist()) and board.recommended.sum() == 1
    )


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"methods": ["liner"]}, "methods: unknown method 'liner'. Did you mean 'linear'?"),
        ({"baseline": "CORAL"}, "baseline: 'CORAL' is not in `methods`"),
        ({"metric": "f1"}, "metric: 'f1' is not a choice"),
        ({"splits": "leave_one"}, "splits: 'leave_one' is not a choice. Did you mean"),
        ({"splits": {"folds": 1}}, "splits.folds: should be greater than or equal to 2"),
        ({"splits": {"folds": 6}}, "splits.folds: 6 folds need 6 test domains, and 'toy' has 5"),
        ({"splits": []}, "splits: should not be empty"),
        ({"splits": ["a"]}, "splits[0]: should be a mapping"),
        ({"splits": [{"train": ["a"]}]}, "splits[0].test: missing"),
        ({"splits": [{"test": ["z"]}]}, "splits[0].test: unknown domain 'z'"),
        ({"splits": [{"train": ["a"], "test": ["a"]}]}, "splits[0]: 'a' is in more than one"),
        ({"splits": [{"test": list("abcde")}]}, "splits[0].train: no domain is left"),
        ({"splits": STUDIO * 2}, "splits[1].name: 'studio' is used twice"),
        ({"splits": [{"test": ["a"]}] * 2}, "splits[1]: is the same split as 'split1'"),
        ({"splits": STUDIO, "held_out": ["a"]}, "held_out: cannot be used with a list"),
        ({"splits": "single_source", "methods": ["VREx"]}, "methods: VREx needs at least two"),
        ({"domains_per_batch": 1}, "domains_per_batch: should be greater than or equal to 2"),
        ({"selection": ["oracle"]}, "selection[0]: 'oracle' is not a choice"),
        ({"finetune": True}, "finetune: the backbone 'raw' has no weights"),
        ({"margin": -1}, "margin: should be greater than or equal to 0"),
    ],
)
def test_a_bad_setting_gets_one_line_that_names_it(settings, said):
    with pytest.raises(DgflowError, match=re.escape(f"experiments[0].{said}")) as raised:
        plan_of(compare(**settings))
    assert "\n" not in str(raised.value)
