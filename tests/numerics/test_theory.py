import math

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.linear_model import LogisticRegression

from dgflow import theory
from dgflow.studies.simulation.world import RIDGE, fit_penalised_logistic


def random_case(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 8)
    risks = [rng.random(count), rng.integers(3, size=count) / 2, np.full(count, 0.3)][seed % 6 // 2]
    anchor = rng.dirichlet(np.full(count, 3))
    alpha = [0, -rng.random(), 0.9 * rng.random() / count][seed % 5 % 3]
    return risks, 10 ** rng.uniform(-2, 1), alpha, anchor


def by_a_general_solver(objective, rho, alpha, anchor):
    constraints = [
        {"type": "eq", "fun": lambda q: q.sum() - 1},
        {"type": "ineq", "fun": lambda q: 2 * rho - np.sum((q - anchor) ** 2 / anchor)},
    ]
    start, bounds = np.full(len(anchor), 1 / len(anchor)), [(alpha, None)] * len(anchor)
    return optimize.minimize(
        objective, start, method="SLSQP", bounds=bounds, constraints=constraints, tol=1e-12
    ).fun


@pytest.mark.parametrize("seed", range(120))
def test_worst_case_matches_a_general_solver(seed):
    risks, rho, alpha, anchor = random_case(seed)
    nearest = by_a_general_solver(
        lambda q: np.sum((q - anchor) ** 2 / anchor) / 2, 1e3, alpha, anchor
    )
    if nearest > rho:
        with pytest.raises(ValueError, match="empty"):
            theory.worst_case(risks, rho, alpha, anchor)
        return
    risk, q = theory.worst_case(risks, rho, alpha, anchor)
    assert risk == pytest.approx(
        -by_a_general_solver(lambda q: -q @ risks, rho, alpha, anchor), abs=1e-6
    )
    assert q @ risks == pytest.approx(risk) and q.sum() == pytest.approx(1) and q.min() >= alpha
    assert np.sum((q - anchor) ** 2 / anchor) <= 2 * rho + 1e-9
    penalised = anchor @ risks + math.sqrt(2 * rho * np.cov(risks, aweights=anchor, bias=True))
    assert risk <= penalised + 1e-9
    assert theory.equals_penalty(risks, rho, alpha, anchor) == (penalised - risk < 1e-9)
    if alpha <= anchor.min():
        assert theory.equals_penalty(
            risks, min(rho, theory.rho_minus(risks, alpha, anchor)), alpha, anchor
        )
    unlimited = alpha * risks.sum() + (1 - len(risks) * alpha) * risks.max()
    assert theory.worst_case(
        risks, theory.rho_plus(anchor, alpha), alpha, anchor
    ).risk == pytest.approx(unlimited)


def test_radii_worked_by_hand():
    # R = 2 and V = 3/2; the smallest risk lies 1 below R.
    assert theory.rho_minus([1, 2, 4], 0, [2, 1, 1]) == pytest.approx(0.75)
    assert theory.rho_plus([2, 1, 1]) == pytest.approx((1 / 0.25 - 1) / 2)
    assert theory.rho_minus([1, 1]) == math.inf
    assert theory.rho_prime(
        between_variance=0.16, alpha=-0.8, domains=3, smallest_share=0.1
    ) == pytest.approx(0.04)


def test_variance_split_matches_scipys_anova():
    rng = np.random.default_rng(0)
    groups = [rng.normal(mean, size=size) for mean, size in ((0, 20), (0.4, 50), (0.1, 9))]
    found = theory.split_variance(groups)
    assert found.between + found.within == pytest.approx(np.concatenate(groups).var())
    assert (found.f_statistic, found.p_value) == pytest.approx(tuple(stats.f_oneway(*groups)))
    assert math.isnan(theory.split_variance([[0, 0], [0, 0]]).p_value)


def test_gap_bound_is_tight_for_two_domains():
    # Moving a weight of 1/4 onto a risk that is 0.4 higher adds 0.1.
    assert theory.gap_bound([0.1, 0.5], [3, 1]) == pytest.approx(0.1)


def test_complexity_papers_bounds_worked_by_hand():
    complexities = theory.linear_rademacher(2, 3, 300), theory.linear_rademacher(2, 3, 3)
    gap = theory.generalisation_gap_bound(*complexities, domains=3, domain_size=100)
    assert gap == pytest.approx((0.69282, 6.92820, 0.23523, 2.35230), abs=1e-5)
    excess = theory.erm_excess_risk_bound(*complexities, domains=3, domain_size=100)
    assert excess.total == pytest.approx(7.62102 + 2.58753 * 2 / 3, abs=1e-4)


def test_variance_papers_bounds_worked_by_hand():
    assert theory.log_covering_number(5, diameter=2, lipschitz=1, epsilon=1) == pytest.approx(
        math.log(243)
    )
    # Chosen so that t = 2 in both, and with m = 101, λ = 0.2.
    shared = {
        "within_variances": [0.25, 0.04],
        "sizes": [51, 50],
        "log_covering": 0,
        "epsilon": 0.01,
        "delta": 4 / math.e**2,
    }
    root_50, root_49, root_51 = 0.703598, 0.696526, 0.710599  # Each over √101.
    found = theory.covering_risk_bound(risk=0.1, between_variance=0.09, **shared)
    terms = [
        0.1 + 0.2 * 0.3 + 0.2 * (0.5 * root_50 + 0.2 * root_49),
        0.04 * (1.004938 + 1.005139) + 0.04 * 403 / 303,
        0.01 * (2.2 + 0.2 * (root_50 + root_49)),
    ]
    assert found == pytest.approx(sum(terms), abs=1e-6)
    found = theory.covering_excess_risk_bound(best_variance=1.01, **shared)
    terms = [0.4, 0.2 * (0.5 * root_51 + 0.2 * root_50), 0.01 * (2.2 + 0.2 * (root_51 + root_50))]
    assert found == pytest.approx(sum(terms) + 0.16 * 403 / 303, abs=1e-6)


def test_theorem_7_worked_by_hand():
    # B = (1 + ln 7)/1000 = 0.00294591, and C = 2 (89.436564 B + 0.036) = 0.598944.
    found = theory.localised_risk_bound(
        risk=0.1, between_variance=0.04, second_moments=[0.2, 0.1], sizes=[250, 750],
        fixed_point=0.001, domain_fixed_points=[0.004, 0.002], t=1,
    )  # fmt: skip
    c, tail = 0.598944, 0.598944 * 19 / 3000
    roots = [c * 2 * 0.04, c * 1.5 * 0.125, c * 0.36 + 2 * tail, c * 0.144 + tail]
    expected = 0.1 * (1 + (2 * c) ** 0.5) + sum(map(math.sqrt, roots)) + 0.006 + 14 * 0.00294591
    assert found == pytest.approx(expected, abs=1e-5)


def test_the_simulations_fits_are_minimisers():
    rng = np.random.default_rng(0)
    domain, y = np.repeat([0, 1, 2], [100, 60, 40]), rng.choice([-1, 1], 200)
    x = rng.normal(size=(200, 3)) + y[:, None] * rng.normal(size=(3, 3))[domain]
    shares = np.array([0.5, 0.3, 0.2])
    erm = LogisticRegression(C=1 / (2 * RIDGE * 200), fit_intercept=False, tol=1e-8).fit(x, y)
    assert fit_penalised_logistic(x * y[:, None], domain, shares, 0)[0] == pytest.approx(
        erm.coef_[0], abs=1e-3
    )

    def penalised(w):
        risks = np.array([np.log1p(np.exp(-y * (x @ w)))[domain == d].mean() for d in range(3)])
        return (
            shares @ risks + 0.3 * np.cov(risks, aweights=shares, bias=True) ** 0.5 + RIDGE * w @ w
        )

    expected = optimize.minimize(penalised, erm.coef_[0], method="Nelder-Mead", tol=1e-10).x
    assert fit_penalised_logistic(x * y[:, None], domain, shares, 0.3)[0] == pytest.approx(
        expected, abs=1e-3
    )
