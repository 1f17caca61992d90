"""The leaderboard's statistics, by hand and by seeded simulation. `-s` prints the rates."""

import numpy as np
import pytest
from scipy.stats import nct, t, ttest_1samp

from dgflow.evaluation.comparison import Difference, expected_score, holm, recommend, seeds_needed
from dgflow.evaluation.intervals import paired_interval

REPEATS = 4000
SHAPES = [(2, 16), (3, 4), (5, 2), (5, 4), (5, 30), (10, 3)]


def luck(rng, shape, of_seed=1.0, of_domain=0.0):
    """Of shape (..., seeds, domains). A seed's luck is shared by its domains."""
    *many, seeds, domains = shape
    shared = of_seed * rng.normal(size=(*many, seeds, 1))
    return shared + of_domain * rng.normal(size=(*many, 1, domains)) + rng.normal(size=shape)


def test_a_difference_is_students_on_each_seeds_mean():
    grid = 0.5 + luck(np.random.default_rng(0), (5, 4))
    found, expected = Difference.of(grid, 0.01), ttest_1samp(grid.mean(axis=1), 0)
    assert found.interval[1:] == pytest.approx(tuple(expected.confidence_interval(0.95)))
    assert found.p_value == pytest.approx(expected.pvalue)


def test_seeds_that_agree_exactly_prove_little():
    assert Difference.of(np.zeros((5, 4)), 0.01).p_value == 1
    assert Difference.of(np.array([[0.01, 0], [0.01, 0]]), 0.01).p_value > 0.3


def test_holm_worked_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_crossed_interval_worked_by_hand():
    # Rows and columns add 0, 0, 2, 2 and 0, 0, 4, 4 to a chequerboard of ±1.
    grid = np.add.outer([0, 0, 2, 2], [0, 0, 4, 4]) + np.outer([1.0, -1] * 2, [1, -1] * 2)
    of_seeds, of_domains, of_error = 16 / 3, 64 / 3, 16 / 9
    total = of_domains + of_seeds - of_error
    freedom = total**2 / (of_domains**2 / 3 + of_seeds**2 / 3 + of_error**2 / 9)
    half = t.ppf(0.975, freedom) * (total / 16) ** 0.5
    assert paired_interval(grid, "domains", 0.05, 0) == pytest.approx((3, 3 - half, 3 + half))


def test_where_mean_squares_nearly_cancel_the_interval_is_that_over_seeds():
    # Those of seeds and of error are 1.92 and 1.78, and that of domains is 0.
    grid = np.outer([1.0, -1] * 2, [1, -1] * 2) + np.array([[0], [0], [1.2], [1.2]])
    over_seeds = ttest_1samp(grid.mean(axis=1), 0).confidence_interval()
    assert paired_interval(grid, "domains", 0.05, 0)[1:] == pytest.approx(tuple(over_seeds))


@pytest.mark.parametrize("deviation", [0.5, 1, 2, 6])
def test_the_seeds_needed_have_the_stated_power(deviation):
    def power(seeds):
        return nct.sf(t.ppf(0.975, seeds - 1), seeds - 1, seeds**0.5 / deviation)

    needed = seeds_needed(deviation, 1, 0.05)
    assert power(needed) > 0.79 and power(needed - 1) < 0.81


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("of_seed", [0, 1])
def test_intervals_cover(shape, of_seed):
    rng = np.random.default_rng(0)
    these = [Difference.of(g, 0).interval for g in luck(rng, (REPEATS, *shape), of_seed)]
    new = [
        [paired_interval(g, "domains", 0.05, 0) for g in luck(rng, (REPEATS, *shape), of_seed, sd)]
        for sd in (0, 0.5, 3)
    ]
    rates = [np.mean([low < 0 < high for _, low, high in each]) for each in (these, *new)]
    print("coverage", shape, of_seed, rates)
    assert min(rates) >= 0.93 and rates[0] < 0.97


@pytest.mark.parametrize(("seeds", "domains", "twins"), [(2, 4, 1), (5, 4, 2), (5, 16, 7)])
@pytest.mark.parametrize("examples", [20, 1000])
def test_twins_of_the_baseline_are_seldom_called_different(seeds, domains, twins, examples):
    rng, called = np.random.default_rng(0), []
    chances = 0.7 + 0.02 * luck(rng, (REPEATS, 1 + twins, seeds, domains))
    for baseline, *others in rng.binomial(examples, chances) / examples:
        p_values = [Difference.of(other - baseline, 1 / examples).p_value for other in others]
        called.append(holm(p_values).min() <= 0.05)
    print("twins", seeds, domains, twins, examples, np.mean(called))
    # 5%, and two standard errors of the simulation.
    assert np.mean(called) <= 0.05 + 2 * (0.05 * 0.95 / REPEATS) ** 0.5


@pytest.mark.parametrize(
    ("leads", "tiers", "expected"),
    [
        ([[0.9, 1, 0.8, 0.9, 0.9]], [0, 1], 0),
        ([[3, 3.1, 2.9, 3, 3]], [0, 1], 1),
        ([[9, -3, 7, -4, 6]], [0, 1], 0),
        ([[18, 22]], [0, 1], 1),
        ([[2]], [0, 1], 1),
        ([[0.5]], [0, 0], 1),
        ([[3, 3.1, 2.9], [3.5, 3.6, 3.3]], [0, 1, 2], 1),
    ],
)
def test_the_simplest_that_is_not_shown_worse_is_recommended(leads, tiers, expected):
    scores = np.array([np.zeros(len(leads[0])), *leads])[..., None]
    assert recommend(scores, tiers, 1, 0.01) == expected


def test_the_expected_score_is_free_of_most_of_the_winners_luck():
    twins = luck(np.random.default_rng(0), (300, 8, 5, 4), of_domain=1)
    assert twins.mean(axis=(2, 3)).max(axis=1).mean() > 0.9
    assert -0.15 < np.mean([expected_score(each, [0] * 8, 0, 0) for each in twins]) < 0.25
    # What is left comes from never expecting less than the worst domain gave. That limit seldom
    # matters when some domains are harder than others for every candidate.
    uneven = twins + np.array([-3, -1, 1, 3])
    assert -0.15 < np.mean([expected_score(each, [0] * 8, 0, 0) for each in uneven]) < 0.05
    twins[:, 3] += 10
    found = expected_score(twins[0], range(8), 1, 0)
    assert found == pytest.approx(twins[0, 3].mean())
