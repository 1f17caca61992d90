"""How often a 95% interval across datasets misses the true effect, on synthetic effects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks.harness import RealData, Rows
from dgflow.evaluation.pooling import pooled_interval

COLUMNS = ("Effects", "Datasets", "dgflow misses (%)", "t-test misses (%)", "dgflow's power (%)")
DATASET_COUNTS = (7, 11, 30)
REPEATS = 20_000
ALPHA = 0.05
N_PENALTIES = 3
SHIFT = 1
"""Power is the chance of detecting this much, added to every dataset's effect."""

Effects = NDArray[np.float64]


class World(NamedTuple):
    """A way in which effects vary between datasets.

    `draw` returns effects of shape (comparisons, datasets). The mean and the typical effect, which
    is the median of the average of two draws, differ only if the effects are skewed.
    """

    name: str
    draw: Callable[[np.random.Generator, int], Effects]
    mean: float = 0
    typical_effect: float = 0


def normal(rng: np.random.Generator, n_datasets: int) -> Effects:
    return rng.normal(size=(1, n_datasets))


def unequal_noise(rng: np.random.Generator, n_datasets: int) -> Effects:
    return np.geomspace(0.1, 10, n_datasets) * normal(rng, n_datasets)


def heavy_tails(rng: np.random.Generator, n_datasets: int) -> Effects:
    return rng.standard_t(2, size=(1, n_datasets))


def skewed(rng: np.random.Generator, n_datasets: int) -> Effects:
    return rng.exponential(size=(1, n_datasets))


def several_penalties(rng: np.random.Generator, n_datasets: int) -> Effects:
    """Return the differences between several penalties and one baseline, whose noise they share."""
    scores = rng.normal(size=(N_PENALTIES, n_datasets))
    return (scores - normal(rng, n_datasets)) / np.sqrt(2)


WORLDS = (
    World("normal", normal),
    World("normal, with noise from 0.1 to 10", unequal_noise),
    World("heavy tails (Student's t, 2 degrees of freedom)", heavy_tails),
    World("skewed (exponential)", skewed, mean=1, typical_effect=stats.gamma(2).median() / 2),
    World(f"normal, for {N_PENALTIES} penalties against one ERM", several_penalties),
)


def run(test_data: RealData) -> Rows:
    """Yield one row for each world and number of datasets."""
    for world in WORLDS:
        for n_datasets in DATASET_COUNTS:
            rates = simulate(world, n_datasets)
            yield [world.name, str(n_datasets), *(f"{100 * rate:.1f}" for rate in rates)]


def simulate(world: World, n_datasets: int) -> list[float]:
    """Return how often dgflow's intervals miss, how often Student's do, and dgflow's power.

    With several comparisons, a repeat counts as a miss if any of its intervals misses.
    """
    rng = np.random.default_rng(0)
    effects = np.array([world.draw(rng, n_datasets) for _ in range(REPEATS)])
    n_comparisons = effects.shape[1]
    alpha = ALPHA / n_comparisons

    intervals = np.apply_along_axis(pooled_interval, -1, effects, alpha)
    lows = intervals[..., 1] - world.typical_effect
    highs = intervals[..., 2] - world.typical_effect
    misses = (lows > 0) | (highs < 0)
    t_test_misses = stats.ttest_1samp(effects, world.mean, axis=-1).pvalue < alpha
    detects_shift = lows[:, 0] + SHIFT > 0
    return [misses.any(axis=1).mean(), t_test_misses.any(axis=1).mean(), detects_shift.mean()]
