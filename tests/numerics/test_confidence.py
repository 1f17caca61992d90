"""Thresholds for review, and estimates of accuracy without labels. All data is synthetic."""

import math

import numpy as np
import pytest

from dgflow.evaluation.accuracy_estimate import AccuracyEstimator
from dgflow.evaluation.confidence import Answers
from dgflow.evaluation.review import ReviewRule, check_review


def simulate(rng, n_examples, overconfidence=0.0, lowest=0.5):
    """Answers that are right as often as their confidence says, less the overconfidence."""
    confidence = rng.uniform(lowest, 1, n_examples)
    chance = confidence - overconfidence * (1 - confidence)
    return Answers(confidence, rng.random(n_examples) < chance)


def fixed(confidence, n_correct, n_examples=100):
    return Answers(np.full(n_examples, confidence), np.arange(n_examples) < n_correct)


def test_the_confidence_is_that_of_the_label_given_and_zero_for_a_diverged_network():
    probabilities = np.array([[0.7, 0.3], [0.7, 0.3], [np.nan, np.nan]])
    answers = Answers.of(np.array([0, 0, 1]), np.array([0, 1, -1]), probabilities)
    assert answers.confidence.tolist() == [0.7, 0.3, 0]
    assert answers.is_correct.tolist() == [True, False, False]


@pytest.mark.parametrize("target", [0.8, 0.9, 0.95])
def test_the_threshold_of_a_calibrated_model_is_the_one_that_algebra_gives(target):
    rng = np.random.default_rng(0)
    rule = ReviewRule.fit({name: simulate(rng, 200_000) for name in "abcd"})
    # Uniform confidences above t have the mean (1 + t) / 2.
    assert rule.threshold(target) == pytest.approx(2 * target - 1, abs=0.015)


def test_nothing_is_reviewed_for_an_easy_target_and_everything_for_an_impossible_one():
    rule = ReviewRule.fit({name: fixed(0.9, n_correct=80) for name in "abc"})
    assert rule.threshold(0.7) == 0
    assert rule.threshold(0.85) == math.inf


def test_a_few_lucky_answers_promise_nothing():
    lucky = Answers.join([fixed(0.6, n_correct=50), fixed(0.99, n_correct=2, n_examples=2)])
    assert ReviewRule.fit({"a": lucky, "b": lucky}).threshold(0.95) == math.inf


@pytest.mark.parametrize("n_domains", [4, 20])
def test_the_target_is_met_in_about_four_of_five_new_domains(n_domains):
    rng = np.random.default_rng(1)
    is_met = []
    for _ in range(300):
        new, *known = [simulate(rng, 500, rng.uniform(-0.5, 0.5)) for _ in range(n_domains + 1)]
        threshold = ReviewRule.fit(dict(enumerate(known))).threshold(0.9)
        is_met.append(new.is_correct[new.confidence >= threshold].mean() >= 0.9)
    assert 0.73 < np.mean(is_met) < 0.87


def test_a_domain_is_checked_with_a_threshold_that_was_set_without_it():
    answers = {"a": fixed(0.9, 95), "b": fixed(0.9, 95), "bad": fixed(0.9, 50)}
    outcomes = check_review(answers, [0.9])[0.9]
    assert outcomes["bad"] == (0, 0.5)
    assert outcomes["a"].share_reviewed == 1
    assert math.isnan(outcomes["a"].accuracy_of_rest)


def test_forward_checks_learn_only_from_earlier_domains():
    answers = {"a": fixed(0.9, 95), "b": fixed(0.9, 95), "bad": fixed(0.9, 50)}
    assert check_review(answers, [0.9], forward=True)[0.9] == {"b": (0, 0.95), "bad": (0, 0.5)}
    errors = AccuracyEstimator.fit(answers, forward=True).errors
    assert errors["other_domains"] == pytest.approx([0, 0.45])
    assert errors["confidence"] == pytest.approx([-0.05, 0.4])


def test_confidence_is_used_where_it_came_closer():
    answers = {"a": fixed(0.92, 90), "b": fixed(0.64, 60), "c": fixed(0.27, 30)}
    estimator = AccuracyEstimator.fit(answers)
    estimate = estimator.estimate(np.repeat([0.5, 0.9], 500))
    assert estimate[:4] == (pytest.approx(0.7), "confidence", pytest.approx(0.03), True)
    assert estimator.mean_error("other_domains") == pytest.approx(0.3)
    assert "3.0 points on average and 4.0 at most" in estimate.sentences[1]
    assert len(estimate.sentences) == 2
    assert "±23 points" in estimator.estimate(np.full(4, 0.7)).sentences[2]
    assert not estimator.estimate(np.full(1000, 0.7), is_shifted=True).is_trusted


def test_the_other_domains_are_used_where_they_came_closer():
    answers = {"a": fixed(0.99, 82), "b": fixed(0.6, 80), "c": fixed(0.99, 78)}
    estimate = AccuracyEstimator.fit(answers).estimate(np.full(1000, 0.99))
    assert estimate[:4] == (pytest.approx(0.8), "other_domains", pytest.approx(0.02), True)


@pytest.mark.parametrize(
    ("n_correct", "reason"),
    [
        ((90, 60, 30), "more than 10 points"),
        ((90, 90), "3 held-out domains"),
        ((90,), "3 held-out domains"),
    ],
)
def test_it_says_when_neither_estimate_can_be_trusted(n_correct, reason):
    estimator = AccuracyEstimator.fit({str(i): fixed(0.9, n) for i, n in enumerate(n_correct)})
    estimate = estimator.estimate(np.full(100, 0.9))
    assert not estimate.is_trusted
    assert reason in estimate.sentences[0]
    assert reason in str(estimator)
