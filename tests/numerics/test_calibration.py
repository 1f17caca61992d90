"""Calibration and the range on a new domain. All data are synthetic, but for the last test's."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

from dgflow import DomainSVCCV
from dgflow.evaluation import calibration
from dgflow.evaluation.expectation import Expectation, new_domain_range
from dgflow.evaluation.metrics import METRICS
from dgflow.evaluation.temperature import fit_temperature, to_scores


def drawn(count, temperature, seed=0):
    rng = np.random.default_rng(seed)
    scores = 2 * rng.normal(size=(count, 4))
    return scores, (scores / temperature + rng.gumbel(size=scores.shape)).argmax(axis=1)


def test_reliability_is_scikit_learns():
    scores, labels = drawn(1500, 2)
    said = softmax(scores, axis=1)
    bins, is_right = calibration.reliability_bins(said, labels), said.argmax(axis=1) == labels
    accuracy, sureness = calibration_curve(is_right, said.max(1), n_bins=15, strategy="quantile")
    np.testing.assert_allclose(bins, np.c_[sureness, accuracy, np.full(15, 1 / 15)])
    assert calibration.calibration_error(bins) == pytest.approx(np.abs(accuracy - sureness).mean())


def test_examples_that_are_all_right_give_laplaces_probability_and_not_certainty():
    labels = np.arange(8) % 2
    temperature = fit_temperature(np.eye(2)[labels], labels)
    assert softmax([1 / temperature, 0])[0] == pytest.approx(9 / 10, abs=1e-4)


@pytest.mark.parametrize("temperature", [0.3, 1, 7])
def test_curves_of_two_runs_give_the_temperature_of_both_together(temperature):
    runs = [drawn(500, temperature, seed) for seed in (0, 1)]
    curve = sum(calibration.loss_by_factor(*run, n_examples=1000) for run in runs)
    together = fit_temperature(*map(np.concatenate, zip(*runs, strict=True)))
    assert calibration.best_factor(curve) == pytest.approx(together, rel=0.005)


def test_scores_come_back_from_stored_probabilities():
    stored = np.float32([[0.75, 0.25, 0], [1, 0, 0]])
    np.testing.assert_allclose(softmax(to_scores(stored), 1), stored, atol=1e-7)
    assert np.isfinite(to_scores(stored)).tolist() == [[True, True, False]] * 2
    assert np.ptp(to_scores(np.full((2, 3), np.nan))) == 0


def test_the_range_of_one_seed_is_students_prediction_interval_on_the_arcsine_scale():
    angles = np.array([0.7, 0.8, 0.9, 1.0, 1.1])
    ends = stats.t.interval(0.9, 4, 0.9, angles.std(ddof=1) * np.sqrt(1 + 1 / 5))
    found = new_domain_range(np.sin(angles[None]) ** 2, np.full(5, 1000))
    assert found == pytest.approx(np.sin(ends) ** 2)


@pytest.mark.parametrize(("domains", "seeds", "centre"), [(3, 5, 0), (4, 1, 1), (30, 5, 3)])
def test_the_range_covers_a_new_domain_nine_times_in_ten(domains, seeds, centre):
    rng, covered = np.random.default_rng(0), []
    for _ in range(1500):
        odds = centre + rng.normal(0, 0.6, domains + 1) + rng.normal(0, 0.2, (seeds, domains + 1))
        grid = rng.binomial(200, 1 / (1 + np.exp(-odds))) / 200
        low, high = new_domain_range(grid[:, 1:], np.full(domains, 200))
        covered.append(low <= grid[0, 0] <= high)
    assert 0.88 <= np.mean(covered) <= 0.95


@pytest.mark.parametrize(("domains", "seeds"), [(3, 5), (4, 1), (30, 5)])
def test_the_range_of_a_loss_covers_a_new_domain_nine_times_in_ten(domains, seeds):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1500):
        # Domains' losses are not log-normal here, as the range assumes.
        mean_losses = rng.gamma(6, 0.1, domains + 1) * rng.uniform(0.9, 1.1, (seeds, domains + 1))
        losses = rng.gamma(200, mean_losses / 200)
        low, high = new_domain_range(losses[:, 1:], np.full(domains, 200), is_fraction=False)
        covered.append(0 < low <= losses[0, 0] <= high)
    assert 0.88 <= np.mean(covered) <= 0.95


@pytest.mark.parametrize(
    ("domains", "said"),
    [(1, "there is no range"), (4, "only 4 held-out domains"), (12, "90% probability.")],
)
def test_few_domains_are_given_as_the_reason(domains, said):
    scores = np.ones((2, domains))
    found = Expectation.from_scores(METRICS["accuracy"], scores, range(domains), [50] * domains)
    assert said in str(found) and bool(found.caveat) == (domains < 10)
    assert found.low is None if domains == 1 else found.low < found.high == 1


def test_on_pacs_features_it_gives_the_reference_log_loss_and_ece(real_data):
    data, found = dict(np.load(real_data / "pacs_resnet18_a1.npz")), []
    x, (_, y) = data["X"].astype(np.float32), np.unique(data["label"], return_inverse=True)
    for new in (data["domain"] == name for name in np.unique(data["domain"])):
        said = DomainSVCCV([64]).fit(x[~new], y[~new], data["domain"][~new]).predict_proba(x[new])
        error = calibration.calibration_error(calibration.reliability_bins(said, y[new]))
        found.append([log_loss(y[new], said), error])
    assert np.mean(found, axis=0) == pytest.approx([0.903, 0.075], abs=0.01)


def test_the_estimators_temperature_does_not_depend_on_a_pattern_in_the_labels():
    rng = np.random.default_rng(0)
    y = np.arange(6000) % 2
    x = rng.normal(size=(6000, 1)) * np.where(y, 3, 0.3)[:, None] + y[:, None]
    groups = np.repeat([0, 1, 2], 2000)
    order = rng.permutation(6000)
    alternating = DomainSVCCV([1]).fit(x, y, groups)
    shuffled = DomainSVCCV([1]).fit(x[order], y[order], groups[order])
    assert alternating.temperature_ == pytest.approx(shuffled.temperature_, rel=0.15)
