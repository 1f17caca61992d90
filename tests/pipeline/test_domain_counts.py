from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.data.splits import sample_of_domains
from dgflow.pipeline.plan import inspect_results
from dgflow.pipeline.presentation import plan_partial
from helpers import (
    blobs,
    config_for,
    dataset_of,
    experiment,
    listing,
    plan_of,
    run_here,
    run_job,
    snakemake,
    stale,
    write_config,
)

GRID = [-4, 0, 4, 8]
CURVE = "results/runs/linear/toy/raw/seed0.domain_counts.json"


def config_with(sizes=(40, 60, 50, 80), seeds=(0,), **given):
    np.savez("toy.npz", **blobs(sizes))
    return config_for("toy.npz", experiment("linear", **given), seeds=list(seeds))


@settings(derandomize=True, max_examples=50)
@given(st.integers(1, 5), st.integers(5, 30), st.integers(0, 2**64))
def test_a_sample_has_its_size_from_even_shares_that_keep_the_classes(count, size, seed):
    domains, labels = np.split(np.arange(180), 6), np.tile(np.repeat([0, 1, 2], [15, 12, 3]), 6)
    rows = sample_of_domains(labels, domains, count, size, seed)
    chosen, shares = np.unique(rows // 30, return_counts=True)
    assert (len(set(rows)), len(chosen)) == (size, count) and np.ptp(shares) <= 1
    for domain, share in zip(chosen, shares, strict=True):
        counts = np.bincount(labels[rows[rows // 30 == domain]], minlength=3)
        assert np.abs(counts - share * np.array([0.5, 0.4, 0.1])).max() < 1
    assert set(chosen) < set(sample_of_domains(labels, domains, count + 1, 30, seed) // 30)


def test_small_shares_hold_a_rare_class_as_often_as_the_domains_do():
    labels = np.tile(np.repeat([0, 1], [45, 5]), 400)
    rows = sample_of_domains(labels, np.split(np.arange(20_000), 400), 400, 800, seed=0)
    assert labels[rows].mean() == pytest.approx(0.1, abs=0.03)


def test_a_domain_that_is_smaller_than_was_planned_is_refused():
    with pytest.raises(DgflowError, match=r"only 3 examples.* `example_counts`"):
        sample_of_domains(np.zeros(3, int), [np.arange(3)], 1, 4, seed=0)


def test_the_table_and_the_claims_match_scikit_learn_on_the_same_samples(project):
    run_here(config_with(seeds=[0, 1], domain_counts=[1, 3]), "linear_samples_toy", "claims")
    corpus = dataset_of("results/features/toy/raw")
    x, y = corpus.read_features(), corpus.label

    def curve(seed, target, count, size):
        sources = [np.flatnonzero(corpus.domain == d) for d in range(4) if d != target]
        rows = sample_of_domains(
            y, sources, count, size, seed_from("sources", seed, "abcd"[target])
        )
        models = (LinearSVC(C=2.0**power / (2 * size), tol=1e-10) for power in GRID)
        test = corpus.domain == target
        return [100 * model.fit(x[rows], y[rows]).score(x[test], y[test]) for model in models]

    table, expected = listing("linear_samples_toy").set_index(["Examples", "Source domains"]), {}
    assert table.index.tolist() == [(20, 1), (20, 3), (40, 1), (40, 3)]
    for (size, count), row in table.iterrows():
        curves = np.array([curve(s, target, count, size) for s in (0, 1) for target in range(4)])
        expected[count] = curves.mean(axis=0).max(), np.take(GRID, curves.argmax(axis=1)).mean()
        assert (row.Accuracy, row["Best log₂ C"]) == pytest.approx(expected[count], abs=0.051)
    effects, gains = listing("claims").set_index("claim").effect, np.subtract(*expected.values())
    assert (effects[8], effects[9]) == pytest.approx((-gains[0], gains[1]))


def test_asking_for_it_later_redoes_no_fit(project):
    write_config(project, config_with(held_out=["a"]))
    run_here(None, "models")
    write_config(project, config_with(held_out=["a"], domain_counts=[1, 2]))
    assert stale() == {CURVE.removeprefix("results/")}
    snakemake(project, "linear_domain_counts", "linear_samples_toy")
    # The smallest domain is never a source.
    assert set(listing("linear_samples_toy").Examples) == {25, 50}
    assert Path("results/figures/linear_domain_counts.png").exists()


def test_a_partial_report_does_without_either_kind_of_run(project):
    def report_partial(plan):
        run_job(plan, plan_partial(plan.jobs, inspect_results(plan)))

    config = config_with(domain_counts=[1, 2])
    with pytest.raises(DgflowError, match="no run of this config has finished"):
        report_partial(run_here(config, CURVE))
    Path(CURVE).unlink()
    report_partial(run_here(config, "results/runs/linear/toy/raw/a/seed0/linear.npz"))
    assert listing("claims", "results/partial").set_index("claim").effect[[8, 9]].isna().all()
    assert not Path("results/partial/figures/linear_domain_counts.png").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"domain_counts": 2}, "domain_counts: needs two numbers"),
        ({"example_counts": 20}, "domain_counts: needs two numbers"),
        ({"domain_counts": [1, 4]}, "asks for 4 sources, and 'toy' has 3"),
        ({"domain_counts": [2, 3], "example_counts": 81}, "'a' of 'toy' has 40 .* 80 at most"),
        ({"domain_counts": [1, 3], "example_counts": 2}, "3 domains cannot share 2 examples"),
        ({"domain_counts": [1, 3], "train_fraction": {"a": 0.5}}, "cannot go with"),
    ],
)
def test_counts_that_the_data_cannot_give_are_refused(project, given, message):
    with pytest.raises(DgflowError, match=message):
        plan_of(config_with(**given))
