"""Random search, batches, splits and selection."""

import json

import numpy as np
import pytest

from dgflow.data.splits import hold_back, stratified_folds, subsample, units_of
from dgflow.evaluation.domainbed_rules import Checkpoint, select
from dgflow.training.algorithms import irm, vrex
from dgflow.training.sampling import Sampler, proportional_sizes
from dgflow.training.search import SPACES, Uniform, draw_hyperparameters

DOMAINBED_TABLE = {
    "training_domain": ["98.0 ± 0.2", "64.2 ± 0.8", "74.1 ± 0.4", "77.1 ± 0.2"],
    "leave_one_domain_out": ["96.9 ± 1.0", "64.4 ± 0.9", "70.5 ± 0.5", "76.7 ± 0.1"],
    "oracle": ["96.9 ± 1.0", "65.9 ± 0.5", "71.6 ± 1.3", "76.9 ± 0.3"],
}


@pytest.mark.parametrize("rule", DOMAINBED_TABLE)
def test_selection_reproduces_domainbeds_table(rule, real_data):
    by_seed = {0: [], 1: []}
    for record in map(json.loads, (real_data / "domainbed_sweep.jsonl").read_text().splitlines()):
        train, test = (
            {d: record[f"env{i}_{part}_acc"] for i, d in enumerate("CLSV")}
            for part in ("in", "out")
        )
        arguments = record["args"]
        held_out = frozenset("CLSV"[index] for index in arguments["test_envs"])
        checkpoint = Checkpoint(held_out, arguments["hparams_seed"], record["step"], train, test)
        by_seed[arguments["trial_seed"]].append(checkpoint)
    scores = [[100 * select(rule, runs, d).train[d] for runs in by_seed.values()] for d in "CLSV"]
    assert [f"{np.mean(s):.1f} ± {np.std(s) / 2**0.5:.1f}" for s in scores] == DOMAINBED_TABLE[rule]


def test_ties_go_to_the_earliest_step_of_the_last_trial():
    same = {"a": 0.5, "b": 0.5}
    runs = [
        Checkpoint(frozenset("a"), trial, step, same, same) for trial in (0, 1) for step in (0, 9)
    ]
    assert select("training_domain", runs, "a") is runs[2]
    assert select("oracle", runs, "a") is runs[3]
    assert select("leave_one_domain_out", runs, "a") is None


def test_trial_0_has_the_defaults_and_draws_stay_in_domainbeds_ranges():
    space = {**SPACES["other"], **vrex.SEARCH}
    defaults = {"lr": 5e-5, "weight_decay": 0, "batch_size": 32, "dropout": 0, "lambda": 10}
    assert draw_hyperparameters(space, {}, 0, 0) == defaults | {"anneal_steps": 500}
    assert draw_hyperparameters(space, {}, 0, 0, step_scale=0.2)["anneal_steps"] == 100
    draws = [draw_hyperparameters(space, {}, 0, trial) for trial in range(1, 2001)]
    assert {d["batch_size"] for d in draws} == set(range(8, 46))
    assert {d["dropout"] for d in draws} == {0, 0.1, 0.5}
    assert np.mean([d["anneal_steps"] > 5000 for d in draws]) == pytest.approx(0.075, abs=0.02)
    assert np.median([np.log10(d["lr"]) for d in draws]) == pytest.approx(-4.25, abs=0.05)


def test_draws_are_shared_between_algorithms_and_differ_between_seeds():
    def lr(module, seed):
        return draw_hyperparameters({**module.SEARCH, **SPACES["small"]}, {}, seed, 1)["lr"]

    assert lr(vrex, 0) == lr(irm, 0) != lr(irm, 1)


def test_overrides_fix_list_or_rerange():
    overrides = {
        "lr": 0.5,
        "dropout": [0.2, 0.3],
        "batch_size": Uniform(default=4, low=4, high=6),
    }
    drawn = [draw_hyperparameters(SPACES["other"], overrides, 0, trial) for trial in range(3)]
    assert [(d["lr"], d["dropout"]) for d in drawn] == [(0.5, 0.2), (0.5, 0.3), (0.5, 0.2)]
    assert {d["batch_size"] for d in drawn} <= {4, 5}


@pytest.mark.parametrize(
    ("sizes", "total", "expected"),
    [
        ([2344, 1670, 3929], 96, [28, 20, 48]),  # Quotas 28.33, 20.18 and 47.49.
        ([1, 500, 499], 24, [2, 11, 11]),
        ([7, 7, 7], 96, [32, 32, 32]),
        ([1, 1, 1000], 6, [2, 2, 2]),
    ],
)
def test_proportional_batches(sizes, total, expected):
    assert proportional_sizes(sizes, total, at_least=2) == expected


def test_a_batch_takes_each_block_from_its_own_domain():
    sampler = Sampler([np.arange(3), np.arange(10, 12)], [200, 100])
    rows = sampler.draw(np.random.default_rng(0)).rows
    assert set(rows[:200]) == {0, 1, 2} and set(rows[200:]) == {10, 11}


def test_splits_are_stratified_and_keep_tiny_classes_for_training():
    labels = np.repeat([0, 1, 2, 3], [100, 50, 2, 1])
    test = hold_back(labels, np.arange(153), 0.2, seed=1)
    assert np.bincount(labels[test], minlength=4).tolist() == [20, 10, 0, 0]
    assert np.bincount(labels[subsample(labels, 30, seed=1)]).tolist() == [20, 10]


@pytest.mark.parametrize("seed", range(30))
def test_no_split_or_fold_divides_a_group(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(6, 200)
    groups = rng.choice(["", *map(str, range(rng.integers(3, 30)))], count)
    labels, units = rng.integers(4, size=count), units_of(groups)
    test, folds = hold_back(labels, units, 0.2, seed), stratified_folds(labels, units, 3, seed)
    assert test.any() and not test.all()
    for group in set(groups) - {""}:
        assert len(set(test[groups == group])) == len(set(folds[groups == group])) == 1


def test_folds_are_stratified():
    labels = np.repeat([0, 1], [30, 9])
    folds = stratified_folds(labels, np.arange(39), 3, seed=0)
    assert [np.bincount(labels[folds == fold]).tolist() for fold in range(3)] == [[10, 3]] * 3
