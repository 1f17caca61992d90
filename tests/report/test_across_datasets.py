"""The verdicts across datasets, and demonstrations, which get no verdicts."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import wilcoxon

from dgflow.core.errors import DgflowError
from dgflow.evaluation.pooling import datasets_needed, pooled_interval
from dgflow.jobs.job import Spec
from dgflow.studies.shared.pooled_verdicts import pool_claim, summarise_claim
from dgflow.studies.shared.verdicts import Claim, Evidence
from helpers import amounts, blobs, config_for, experiment, listing, plan_of, run_here

CLAIM = Claim(1, "The effect is positive.", "points")
REPEATS = 4000
# This is 5%, and three standard errors of the simulation.
TOLERATED = 0.05 + 3 * (0.05 * 0.95 / REPEATS) ** 0.5


@pytest.mark.parametrize(("n_datasets", "alpha"), [(6, 0.05), (11, 0.05), (11, 0.01), (30, 0.05)])
def test_the_interval_holds_the_values_that_scipys_signed_rank_test_accepts(n_datasets, alpha):
    effects = np.random.default_rng(0).standard_t(2, n_datasets)
    _, low, high = pooled_interval(effects, alpha)

    def is_accepted(value):
        return wilcoxon(effects - value, method="exact").pvalue > alpha

    assert is_accepted(low + 1e-9) and is_accepted(high - 1e-9)
    assert not is_accepted(low - 1e-9) and not is_accepted(high + 1e-9)


def test_too_few_datasets_give_an_effect_but_no_interval():
    # All of n datasets fall on one side of the truth with a probability of 2 / 2ⁿ.
    assert [datasets_needed(alpha) for alpha in (0.05, 0.05 / 3, 0.01)] == [6, 7, 8]
    effect, low, high = pooled_interval([5, 5, 5, 5, 5], 0.05)
    assert effect == 5 and np.isnan([low, high]).all()


def test_false_verdicts_are_as_rare_as_stated_when_datasets_differ_greatly_in_noise():
    scales = np.geomspace(0.1, 30, 11)
    effects = scales * np.random.default_rng(0).standard_t(3, (REPEATS, 11))
    _, lows, highs = np.transpose([pooled_interval(row, 0.05) for row in effects])
    assert 0.03 < np.mean((lows > 0) | (highs < 0)) < TOLERATED


def evidence_with_effect(effect):
    return Evidence(CLAIM, [np.full((3, 4), float(effect))], holds="above")


def test_a_dataset_under_many_backbones_counts_once():
    many_backbones = [("photos", evidence_with_effect(effect)) for effect in range(1, 21)]
    others = [(name, evidence_with_effect(1)) for name in "abcd"]
    claim = pool_claim(many_backbones + others, alpha=0.05)
    assert claim.n_datasets == 5 and claim.verdict == "inconclusive"
    assert claim.comparisons[0].by_dataset["photos"].effect == 10.5

    one_more = [("e", evidence_with_effect(1))]
    assert pool_claim(many_backbones + others + one_more, alpha=0.05).verdict == "supported"


def test_several_comparisons_share_the_error_rate():
    grids = [np.full((3, 4), 2.0), np.zeros((3, 4)), np.zeros((3, 4))]
    evidence = Evidence(CLAIM, grids, "above", extreme="max", comparison_names=["x", "y", "z"])
    assert pool_claim([(name, evidence) for name in "abcdef"], 0.05).verdict == "inconclusive"
    assert pool_claim([(name, evidence) for name in "abcdefg"], 0.05).verdict == "supported"


def test_the_summary_quotes_the_comparison_that_decides_with_its_own_interval():
    # The erratic method has the larger typical effect, but only the steady one is surely above 0.
    by_dataset = []
    for name, erratic in zip("abcdefg", [-9, 5, 5, 5, 5, 5, 20], strict=True):
        grids = [np.full((3, 4), float(erratic)), np.full((3, 4), 2.0)]
        evidence = Evidence(CLAIM, grids, "above", extreme="max", comparison_names=["x", "steady"])
        by_dataset.append((name, evidence))
    summary = summarise_claim(pool_claim(by_dataset, 0.05))
    assert summary.startswith("Supported") and "steady" in summary
    assert re.findall(r"[+-][\d.]+", summary) == ["+2.00"] * 3


def several_datasets(*studies, **settings):
    np.savez("one.npz", **blobs(seed=1))
    np.savez("two.npz", **blobs(seed=2))
    amounts().to_csv("prices.csv", index=False)
    datasets = {
        "one": {"path": "one.npz"},
        "one_again": {"path": "./one.npz"},
        "two": {"path": "two.npz"},
        "prices": {"path": "prices.csv"},
    }
    experiments = [study | {"datasets": list(datasets)} for study in studies]
    return config_for("one.npz", *experiments, **settings) | {"datasets": datasets}


def test_pooled_effects_are_paired_differences_of_the_run_tables(project):
    variance = experiment(
        "variance", methods=["ERM", "RVP"], batches=["balanced"], trials=1, search={"lr": 0.02}
    )
    config = several_datasets(experiment("linear"), variance)
    run_here(config, "across_datasets", "across_datasets_effects", "linear_runs", "variance_runs")
    effects = listing("across_datasets_effects").fillna({"dataset": "typical"})
    effects = effects.pivot(index="dataset", columns="claim", values="effect")
    assert effects.index.tolist() == ["one", "prices", "two", "typical"]

    linear = listing("linear_runs").groupby(["dataset", "selection"]).accuracy.mean()
    gain = linear["two", "domain_wise"] - linear["two", "instance_wise"]
    assert effects.loc["two", 3] == pytest.approx(100 * gain)

    scores = ["ood_accuracy", "id_accuracy", "ood_mae"]
    networks = listing("variance_runs").groupby(["method", "dataset"])[scores].mean()
    gains = networks.loc["RVP"] - networks.loc["ERM"]
    assert effects.loc["two", 10] == pytest.approx(100 * gains.ood_accuracy["two"])
    assert effects.loc["two", 11] == pytest.approx(100 * gains.id_accuracy["two"])
    # A lower error is a gain, in percent of the error of the median.
    labels = amounts().label
    constant_error = (labels - labels.median()).abs().mean()
    expected = -100 * gains.ood_mae["prices"] / constant_error
    assert effects.loc["prices", 10] == pytest.approx(expected, rel=1e-3)

    table = listing("across_datasets")
    assert set(table.Interval) == {"needs 6 datasets"} and set(table.Verdict) == {"inconclusive"}


def has_verdicts_across_datasets(config):
    outputs = [job.output for job in plan_of(config).jobs.of(Spec)]
    return "results/tables/across_datasets.csv" in outputs


def test_versions_of_one_dataset_and_demonstrations_do_not_count(project):
    config = several_datasets(experiment("linear"))
    assert has_verdicts_across_datasets(config)
    assert not has_verdicts_across_datasets(config | {"claims": {"same_dataset": {"two": "one"}}})
    demonstration = several_datasets(experiment("linear", demonstration=True))
    assert not has_verdicts_across_datasets(demonstration)


@pytest.mark.parametrize(
    ("same_dataset", "named"), [({"two": "onee"}, "onee"), ({"two": "one", "one": "two"}, "two")]
)
def test_a_wrong_entry_of_same_dataset_is_named(project, same_dataset, named):
    config = several_datasets(experiment("linear"), claims={"same_dataset": same_dataset})
    with pytest.raises(DgflowError, match=f"same_dataset.*'{named}'"):
        plan_of(config)


def test_a_demonstration_keeps_its_runs_and_effects_but_gets_no_verdicts(project):
    np.savez("toy.npz", **blobs())
    judged_plan = run_here(config_for("toy.npz", seeds=[0, 1]), "claims")
    judged = listing("claims")
    config = config_for("toy.npz", experiment("linear", demonstration=True), seeds=[0, 1])
    plan = run_here(config, "claims")
    shown = listing("claims")

    assert shown.effect.tolist() == judged.effect.tolist()
    assert {*shown.verdict, *shown.new_domains_verdict} == {"demonstration"}
    assert shown.low.isna().all() and judged.low.notna().all()

    def run_keys(plan):
        return [job.planned_key for job in plan.jobs.of(Spec) if Path(job.output).suffix == ".npz"]

    assert run_keys(plan) == run_keys(judged_plan) != []
