"""Tests the theory on synthetic domains, of which there can be as many as we like."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from dgflow.core.digest import seed_from
from dgflow.data.scaling import unit_rows
from dgflow.jobs.context import JobContext
from dgflow.studies.simulation import jobs
from dgflow.svc.path import Svc, fit_path
from dgflow.theory.complexity_bounds import svc_gap_bound
from dgflow.theory.risk_variance import Floats, mean_and_variance

FRESH_EXAMPLES = 50_000
RADIUS = 2**0.5  # Examples have length 1, and the intercept adds a feature of 1.
RIDGE = 1e-3

Sample = tuple[Floats, NDArray[np.int64]]


@dataclass(frozen=True)
class World:
    """Equally likely classes y = ±1, with x = y · μ + standard normal noise, scaled to length 1.

    Each domain draws its own μ around a common mean of length 1.5. The s.d. of the draw rises
    from 0 in the first dimension to 2 · shift in the last, so only some features are stable.
    """

    settings: jobs.WorldSettings

    def domains(self, rng: Generator, count: int) -> Floats:
        dimensions = self.settings.dimensions
        spread = self.settings.shift * np.linspace(0, 2, dimensions)
        return 1.5 / dimensions**0.5 + spread * rng.normal(size=(count, dimensions))

    def examples(self, rng: Generator, means: Floats) -> Sample:
        """One example for each row of `means`."""
        y = rng.choice([-1, 1], len(means))
        return np.asarray(unit_rows(y[:, None] * means + rng.normal(size=means.shape)), float), y


def simulate(spec: jobs.Simulate, context: JobContext) -> None:
    settings, seed, found = spec.world, spec.seed, jobs.SimulationRun(spec, [], [])
    world = World(settings)
    rng = np.random.default_rng(seed_from("fresh", seed))
    # Every fresh example has a new domain of its own, which makes its mean loss the true risk.
    fresh = world.examples(rng, world.domains(rng, FRESH_EXAMPLES))
    for count, size in product(settings.domain_counts, settings.domain_sizes):
        rng = np.random.default_rng(seed_from("world", seed, count, size))
        means = world.domains(rng, count)
        found.paths.extend(_path(world, rng, means, size, fresh))
        found.methods.extend(_methods(world, rng, means, size, fresh))
    context.write(found)


def _path(
    world: World, rng: Generator, means: Floats, size: int, fresh: Sample
) -> Iterator[jobs.PathPoint]:
    settings, (x, y) = world.settings, world.examples(rng, means.repeat(size, axis=0))
    # A mirrored example is as likely as the original, and gives even a tiny sample both classes.
    if np.all(y == y[0]):
        x[0], y[0] = -x[0], -y[0]
    rows, everyone = np.arange(len(x)), np.arange(FRESH_EXAMPLES)
    fitted = fit_path(x, y, rows, 2.0 ** np.array(settings.log2_c), Svc())
    margins = fresh[1][:, None] * fitted.scores(fresh[0])[..., -1]
    gaps = fitted.ramp_risk(*fresh, everyone) - fitted.ramp_risk(x, y, rows)
    for index, log2_c in enumerate(settings.log2_c):
        yield jobs.PathPoint(
            accuracy=float(np.mean(margins[:, index] > 0)),
            bound=svc_gap_bound(2.0**log2_c, RADIUS, len(means), size, settings.delta).total,
            converged=bool(fitted.converged[index]),
            domain_size=size,
            domains=len(means),
            gap=float(gaps[index]),
            log2_c=log2_c,
            true_risk=float(np.mean(np.maximum(0, 1 - margins[:, index]) ** 2)),
        )


def _methods(
    world: World, rng: Generator, means: Floats, size: int, fresh: Sample
) -> Iterator[jobs.MethodPoint]:
    weights = rng.lognormal(sigma=world.settings.imbalance, size=len(means))
    sizes = 2 + rng.multinomial((size - 2) * len(means), weights / weights.sum())
    domain, shares = np.repeat(np.arange(len(means)), sizes), sizes / sizes.sum()
    x, y = world.examples(rng, means[domain])
    same_domains = world.examples(rng, means[rng.choice(len(means), FRESH_EXAMPLES, p=shares)])
    equal, penalty = np.full(len(means), 1 / len(means)), world.settings.penalty
    methods = zip(jobs.METHODS, [(shares, 0.0), (shares, penalty), (equal, penalty)], strict=True)
    for method, (q, lam) in methods:
        w, converged = fit_penalised_logistic(x * y[:, None], domain, q, lam)
        seen, new = (float(np.mean(signs * (z @ w) > 0)) for z, signs in (same_domains, fresh))
        yield jobs.MethodPoint(converged, size, len(means), seen, method, new)


def fit_penalised_logistic(
    signed: Floats, domain: NDArray[Any], q: Floats, lam: float
) -> tuple[Floats, bool]:
    """Minimises R + λ√V + RIDGE · ‖w‖² for the logistic loss, on rows y · x, in full batches."""
    sizes = np.bincount(domain)

    def objective(w: Floats) -> tuple[float, Floats]:
        margins = signed @ w
        risks = np.bincount(domain, np.logaddexp(0, -margins)) / sizes
        mean, variance = mean_and_variance(risks, q)
        deviation = (variance + 1e-12) ** 0.5
        by_risk = q * (1 + lam * (risks - mean) / deviation)
        gradient = -((by_risk / sizes)[domain] * expit(-margins)) @ signed + 2 * RIDGE * w
        return mean + lam * deviation + RIDGE * (w @ w), gradient

    # At w = 0 all risks are equal, which is the penalty's kink; start away from it.
    found = minimize(objective, signed.mean(axis=0), jac=True, method="L-BFGS-B")
    return found.x, bool(found.success)
