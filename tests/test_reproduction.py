"""The configs in reproduction/ are valid, and the results kept beside them are consistent."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dgflow.pipeline.config import experiments_of, load_config
from helpers import ROOT

KEPT = ROOT / "reproduction"


def read_kept(name):
    return pd.read_csv(KEPT / f"{name}.csv")


@pytest.mark.parametrize("config", sorted(KEPT.glob("*/config.yaml")), ids=lambda c: c.parent.name)
def test_a_kept_config_loads_and_has_the_seeds_of_its_runs(config, monkeypatch):
    monkeypatch.chdir(config.parent)
    seeds = {seed for each in experiments_of(load_config()).values() for seed in each.seeds}
    assert seeds
    for table in map(pd.read_csv, config.parent.glob("*.csv")):
        assert "seed" not in table or set(table.seed) == seeds


def test_the_kept_intervals_follow_from_the_kept_runs():
    runs = read_kept("linear/linear_runs")
    for claim in read_kept("linear/claims").query("claim in (2, 3)").itertuples():
        own = runs[(runs.dataset == claim.dataset) & (runs.backbone == claim.backbone)]
        values = own.log2_c if claim.claim == 2 else 100 * own.accuracy
        by_seed = values.groupby([own.selection, own.seed]).mean()
        # Three claims share the error rate. Seeds that agree closely are given a wider interval.
        low, high = stats.ttest_rel(by_seed.domain_wise, by_seed.instance_wise).confidence_interval(
            1 - 0.05 / 3
        )
        assert claim.effect == pytest.approx(np.mean([low, high]))
        assert claim.high == pytest.approx(high) or high < claim.high < high + 0.05


def test_the_kept_lead_over_erm_follows_from_the_kept_runs():
    runs = read_kept("complexity/complexity_selected")
    by_seed = 100 * runs.groupby(["algorithm", "seed"]).ood_accuracy.mean()
    # Two claims share the error rate, and then seven algorithms.
    interval = stats.ttest_rel(by_seed.SD, by_seed.ERM).confidence_interval(1 - 0.05 / 2 / 7)
    claim = read_kept("complexity/claims").set_index("claim").loc[5]
    assert (claim.low, claim.high) == pytest.approx(tuple(interval))


def test_the_kept_effects_across_datasets_follow_from_the_kept_runs():
    effects = read_kept("across_datasets/across_datasets_effects").query("claim == 3")
    effects = effects.set_index("dataset").effect
    runs = read_kept("across_datasets/linear_runs").dropna(subset="accuracy")
    accuracies = 100 * runs.groupby(["selection", "dataset"]).accuracy.mean()
    gains = accuracies["domain_wise"] - accuracies["instance_wise"]
    assert len(gains) == 8
    assert effects[gains.index].tolist() == pytest.approx(gains.tolist())
