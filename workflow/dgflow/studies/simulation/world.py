"""Tests the theory on synthetic domains, where the true risk can be measured.

There are two equally likely classes, y = ±1. An example is x = y · μ + standard normal noise,
scaled to length 1. Each domain draws its μ around a common mean. The standard deviation of that
draw rises from 0 in the first dimension to 2 · shift in the last, so only some features are stable
across domains.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from dgflow.core.digest import seed_from
from dgflow.data.preprocessing import normalise_rows
from dgflow.jobs.context import JobContext
from dgflow.studies.simulation.jobs import (
    METHODS,
    MethodPoint,
    PathPoint,
    Simulate,
    SimulationRun,
    WorldSettings,
)
from dgflow.svc.path import Svc, fit_path
from dgflow.theory.complexity_bounds import svc_gap_bound
from dgflow.theory.risk_variance import Floats, mean_and_variance

COMMON_MEAN_LENGTH = 1.5
TEST_EXAMPLES = 50_000
MIN_DOMAIN_SIZE = 2
# Examples have length 1, and the SVC's intercept adds a feature of 1.
FEATURE_RADIUS = 2**0.5
RIDGE = 1e-3
# This keeps the gradient of the square root finite where the variance is zero.
VARIANCE_EPSILON = 1e-12


class Sample(NamedTuple):
    """Examples, with one row of features in `x` for each label ±1 in `y`."""

    x: Floats
    y: NDArray[np.int64]


def simulate(spec: Simulate, context: JobContext) -> None:
    """Run the simulation for one seed, and write its `SimulationRun`.

    Parameters
    ----------
    spec : Simulate
        The settings and the seed. Every number of domains is tried with every size of domain.
    context : JobContext
        The running job, through which the record is written.
    """
    settings = spec.world
    test_rng = np.random.default_rng(seed_from("fresh", spec.seed))
    # Each test example comes from a different new domain, so their mean loss is the true risk.
    test_means = _draw_domain_means(settings, test_rng, TEST_EXAMPLES)
    ood_test = _draw_examples(test_rng, test_means)

    path_points = []
    method_points = []
    for n_domains, domain_size in product(settings.domain_counts, settings.domain_sizes):
        rng = np.random.default_rng(seed_from("world", spec.seed, n_domains, domain_size))
        domain_means = _draw_domain_means(settings, rng, n_domains)
        path_points += _evaluate_svc_path(settings, rng, domain_means, domain_size, ood_test)
        method_points += _evaluate_methods(settings, rng, domain_means, domain_size, ood_test)
    context.write(SimulationRun(spec, paths=path_points, methods=method_points))


def _draw_domain_means(settings: WorldSettings, rng: Generator, n_domains: int) -> Floats:
    """Draw the μ of each domain, as an array of shape (domains, dimensions)."""
    common_mean = COMMON_MEAN_LENGTH / settings.dimensions**0.5
    deviations = settings.shift * np.linspace(0, 2, settings.dimensions)
    return common_mean + deviations * rng.normal(size=(n_domains, settings.dimensions))


def _draw_examples(rng: Generator, means: Floats) -> Sample:
    """Draw one example for each row of `means`."""
    y = rng.choice([-1, 1], len(means))
    noise = rng.normal(size=means.shape)
    x = normalise_rows(y[:, None] * means + noise)
    return Sample(np.asarray(x, dtype=float), y)


def _evaluate_svc_path(
    settings: WorldSettings,
    rng: Generator,
    domain_means: Floats,
    domain_size: int,
    ood_test: Sample,
) -> list[PathPoint]:
    """Fit an SVC at each C on domains of equal size, and measure its true risk and its gap."""
    n_domains = len(domain_means)
    x, y = _draw_examples(rng, domain_means.repeat(domain_size, axis=0))
    # A tiny sample may have only one class. A mirrored example is as likely as the original.
    if np.all(y == y[0]):
        x[0] = -x[0]
        y[0] = -y[0]

    train_rows = np.arange(len(x))
    cs = 2.0 ** np.array(settings.log2_c)
    path = fit_path(x, y, train_rows, cs, Svc())
    positive_class_scores = path.scores(ood_test.x)[..., -1]
    test_margins = ood_test.y[:, None] * positive_class_scores
    test_ramp_risks = path.ramp_risk(ood_test.x, ood_test.y, np.arange(TEST_EXAMPLES))
    gaps = test_ramp_risks - path.ramp_risk(x, y, train_rows)

    points = []
    for index, log2_c in enumerate(settings.log2_c):
        margins = test_margins[:, index]
        squared_hinge_losses = np.maximum(0, 1 - margins) ** 2
        bound = svc_gap_bound(2.0**log2_c, FEATURE_RADIUS, n_domains, domain_size, settings.delta)
        point = PathPoint(
            accuracy=float(np.mean(margins > 0)),
            bound=bound.total,
            converged=bool(path.converged[index]),
            domain_size=domain_size,
            domains=n_domains,
            gap=float(gaps[index]),
            log2_c=log2_c,
            true_risk=float(np.mean(squared_hinge_losses)),
        )
        points.append(point)
    return points


def _evaluate_methods(
    settings: WorldSettings,
    rng: Generator,
    domain_means: Floats,
    mean_domain_size: int,
    ood_test: Sample,
) -> list[MethodPoint]:
    """Fit ERM and the variance penalties on domains of unequal size, and measure their accuracy."""
    n_domains = len(domain_means)
    sizes = _draw_domain_sizes(settings, rng, n_domains, mean_domain_size)
    shares = sizes / sizes.sum()
    domain = np.repeat(np.arange(n_domains), sizes)
    x, y = _draw_examples(rng, domain_means[domain])
    id_test_domain = rng.choice(n_domains, TEST_EXAMPLES, p=shares)
    id_test = _draw_examples(rng, domain_means[id_test_domain])

    equal_weights = np.full(n_domains, 1 / n_domains)
    points = []
    for method in METHODS:
        domain_weights = equal_weights if method == "RVP" else shares
        penalty = 0.0 if method == "ERM" else settings.penalty
        coef, converged = fit_penalised_logistic(x * y[:, None], domain, domain_weights, penalty)
        point = MethodPoint(
            converged=converged,
            domain_size=mean_domain_size,
            domains=n_domains,
            id_accuracy=_accuracy(coef, id_test),
            method=method,
            ood_accuracy=_accuracy(coef, ood_test),
        )
        points.append(point)
    return points


def _draw_domain_sizes(
    settings: WorldSettings, rng: Generator, n_domains: int, mean_size: int
) -> NDArray[np.int64]:
    """Give each domain the minimum size, and share out the other examples by log-normal weights."""
    weights = rng.lognormal(sigma=settings.imbalance, size=n_domains)
    other_examples = (mean_size - MIN_DOMAIN_SIZE) * n_domains
    return MIN_DOMAIN_SIZE + rng.multinomial(other_examples, weights / weights.sum())


def _accuracy(coef: Floats, sample: Sample) -> float:
    margins = sample.y * (sample.x @ coef)
    return float(np.mean(margins > 0))


def fit_penalised_logistic(
    signed_x: Floats, domain: NDArray[Any], domain_weights: Floats, penalty: float
) -> tuple[Floats, bool]:
    """Fit a linear classifier w that minimises R + λ√V + RIDGE · ‖w‖², by L-BFGS.

    R and V are the weighted mean and variance of the domains' risks under the logistic loss.

    Parameters
    ----------
    signed_x : array of shape (examples, features)
        Each example's features times its label, which is ±1.
    domain : array of int, of shape (examples,)
        Each example's domain, numbered from 0.
    domain_weights : array of shape (domains,)
        The weights of the mean and the variance, which sum to 1.
    penalty : float
        The weight λ.

    Returns
    -------
    coef : array of shape (features,)
        The fitted w.
    converged : bool
        Whether the optimiser reported success.
    """
    domain_sizes = np.bincount(domain)

    def objective_and_gradient(coef: Floats) -> tuple[float, Floats]:
        margins = signed_x @ coef
        losses = np.logaddexp(0, -margins)
        risks = np.bincount(domain, weights=losses) / domain_sizes
        mean, variance = mean_and_variance(risks, domain_weights)
        deviation = (variance + VARIANCE_EPSILON) ** 0.5
        objective = mean + penalty * deviation + RIDGE * (coef @ coef)

        # The chain rule leads from the domains' risks to the losses, the margins and w.
        risk_gradient = domain_weights * (1 + penalty * (risks - mean) / deviation)
        loss_gradient = (risk_gradient / domain_sizes)[domain]
        margin_gradient = -(loss_gradient * expit(-margins))
        gradient = margin_gradient @ signed_x + 2 * RIDGE * coef
        return objective, gradient

    # At w = 0 all risks are equal and the penalty has a kink, so start away from it.
    initial_coef = signed_x.mean(axis=0)
    result = minimize(objective_and_gradient, initial_coef, jac=True, method="L-BFGS-B")
    return result.x, bool(result.success)
