"""The verdicts' error rates, by seeded simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem, t, ttest_1samp

from dgflow.evaluation.intervals import Interval, extreme_interval, paired_interval, verdict
from dgflow.studies.complexity.claims import error_saved
from helpers import blobs, config_for, experiment, listing, run_here

REPEATS = 2000
# 5%, and three standard errors of the simulation.
TOLERATED = 0.05 + 3 * (0.05 * 0.95 / REPEATS) ** 0.5


def decided(effect=0.0, shape=(3, 4), domain_spread=0.0, over="seeds", rivals=1, extreme="min"):
    """The share of each verdict on "the effect is above 0". A seed's luck is shared by domains."""
    rng, found = np.random.default_rng(0), []
    for _ in range(REPEATS):
        grids = [
            effect
            + rng.normal(size=(shape[0], 1))
            + domain_spread * rng.normal(size=shape[1])
            + rng.normal(size=shape)
            for _ in range(rivals)
        ]
        found.append(verdict(extreme_interval(grids, extreme, over, 0.05, 0.1), "above", 0))
    return pd.Series(found).value_counts(normalize=True)


@pytest.mark.parametrize(
    "world",
    [
        {"shape": (2, 4)},
        {"shape": (5, 10)},
        {"rivals": 7, "extreme": "max"},
        {"rivals": 4, "extreme": "min"},
        {"over": "domains", "domain_spread": 3},
        {"over": "domains", "domain_spread": 3, "shape": (20, 3)},
    ],
)
def test_with_no_effect_false_verdicts_are_as_rare_as_stated(world):
    assert 1 - decided(**world).inconclusive < TOLERATED


def test_many_seeds_are_no_substitute_for_domains():
    world = {"domain_spread": 3, "shape": (20, 3)}
    assert decided(**world).inconclusive < 0.5 < decided(**world, over="domains").inconclusive


def test_a_real_effect_is_found():
    assert decided(effect=3, shape=(5, 4)).supported > 0.95
    assert decided(effect=-3, shape=(5, 4)).contradicted > 0.95
    assert decided(effect=4, shape=(5, 10), domain_spread=1, over="domains").supported > 0.95


def test_the_interval_is_students_on_seed_means():
    grid = np.random.default_rng(0).normal(size=(5, 4))
    expected = ttest_1samp(grid.mean(axis=1), 0).confidence_interval(0.95)
    assert paired_interval(grid, "seeds", 0.05, 0)[1:] == pytest.approx(tuple(expected))


def test_too_little_evidence_decides_nothing():
    one_seed = paired_interval(np.full((1, 4), 50.0), "seeds", 0.05, 0.1)
    assert one_seed.effect == 50 and verdict(one_seed, "above", 0) == "inconclusive"
    # Seeds that agree exactly do not give an interval of no width.
    assert paired_interval(np.zeros((2, 4)), "seeds", 0.05, 0.1).high > 0.3
    # Nor is a wide interval around zero proof of being within the margin.
    assert verdict(Interval(0, -5, 5), "below", 1) == "inconclusive"


def test_complexity_is_judged_out_of_sample():
    rng, names = np.random.default_rng(0), np.repeat(list("abcdefgh"), 2)

    def saved(curvature):
        x = rng.normal(size=8).repeat(2) + rng.normal(0, 0.2, 16)
        accuracy = 0.7 - curvature * x**2 + rng.normal(0, 0.01, 16)
        points = {"algorithm": names, "complexity": np.exp(x), "accuracy": accuracy}
        return error_saved(pd.DataFrame(points))

    assert np.mean([saved(0) for _ in range(100)]) < 0 < np.mean([saved(0.05) for _ in range(100)])


def test_effects_are_paired_differences_of_the_run_tables(project):
    np.savez("toy.npz", **blobs())
    studies = (experiment("linear"), experiment("variance", trials=1, search={"lr": 0.02}))
    config = config_for("toy.npz", *studies, seeds=[0, 1, 2])
    run_here(config, "claims", "linear_runs", "variance_runs", "predictions")
    claims = listing("claims").set_index("claim")

    runs = listing("linear_runs").groupby(["selection", "seed"])[["log2_c", "accuracy"]].mean()
    gains = runs.loc["domain_wise"] - runs.loc["instance_wise"]
    assert claims.effect[2] == pytest.approx(gains.log2_c.mean())
    assert claims.effect[3] == pytest.approx(100 * gains.accuracy.mean())

    # Five claims share the 5%. The error from the examples is that of a stratified sample, twice.
    over_seeds = t.ppf(0.995, 2) * sem(100 * gains.accuracy)
    said = pd.read_parquet("results/predictions/linear/toy/raw.parquet")
    said["points"] = 100.0 * (said.label == said.predicted)
    points = said.pivot_table("points", ["held_out", "id"], "selection")
    errors = (points.domain_wise - points.instance_wise).groupby("held_out").sem()
    over_examples = t.ppf(0.995, 39) * np.sqrt(2 * np.sum(errors**2)) / 3
    half_width = claims.high[3] - claims.effect[3]
    assert np.sqrt(half_width**2 - over_seeds**2) == pytest.approx(over_examples, rel=0.25)
    assert (claims.new_domains_low.dropna() <= claims.low[claims.new_domains_low.notna()]).all()

    runs = listing("variance_runs")
    means = 100 * runs.groupby(["method", "batches", "held_out"]).id_accuracy.mean()
    own = means["WeightingCorrection", "proportional"]
    best_rival = means[["RVP", "VREx"]].groupby(["method", "batches"]).mean().max()
    assert claims.effect[6] == pytest.approx(own.mean() - best_rival)
    assert claims.effect[7] == pytest.approx((own - means["ERM", "proportional"]).min())


def test_a_claim_with_too_few_seeds_says_how_many_it_needs(project):
    np.savez("toy.npz", **blobs())
    run_here(config_for("toy.npz", seeds=[0, 1]), "claims", "verdicts")
    claims, shown = listing("claims"), listing("verdicts").Interval
    is_vague = (claims.high - claims.low > [12, 12, 20]) & (claims.verdict == "inconclusive")
    needs_seeds = is_vague & claims.seeds_needed.notna()
    assert needs_seeds.any() and (claims.seeds_needed[needs_seeds] > 2).all()
    assert shown.str.startswith("too few seeds: it needs about").tolist() == needs_seeds.tolist()
    assert (shown[is_vague & ~needs_seeds] == "too few test examples for any number of seeds").all()
