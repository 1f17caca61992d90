"""Decides which predictions a person should check, so that the rest reach a target accuracy.

A prediction is checked if the probability of its label is below a threshold. The threshold is the
lowest at which the rest reached the target in four of five left-out domains. One that reached it
only on average would miss it in every second domain.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.confidence import Answers, each_with_known
from dgflow.evaluation.temperature import Floats

SHARE_OF_DOMAINS = 0.8
"""The share of new domains in which the target is meant to be met."""

_LOG_ODDS = np.arange(-5, 12, 0.05)
THRESHOLDS = np.concatenate([[0], 1 / (1 + np.exp(-_LOG_ODDS))])
"""The thresholds that are tried. They lie closer together near 1, as probabilities do."""


class Unreviewed(NamedTuple):
    """How many of a domain's predictions reach each of `THRESHOLDS`, and how many rightly."""

    n_examples: NDArray[np.intp]
    n_correct: NDArray[np.intp]

    @classmethod
    def of(cls, answers: Answers) -> Self:
        """Count the answers on one domain."""
        correct_confidences = answers.confidence[answers.is_correct]
        return cls(_count_at_least(answers.confidence), _count_at_least(correct_confidences))


class ReviewOutcome(NamedTuple):
    """What a review achieved in one domain. The accuracy is NaN if no example was left."""

    share_reviewed: float
    accuracy_of_rest: float


@dataclass(frozen=True)
class ReviewRule:
    """The threshold for each target accuracy, as a model stores it.

    Attributes
    ----------
    thresholds : list of float
        Probabilities, in rising order.
    accuracies : list of float
        The target that each threshold serves, also in rising order.
    """

    thresholds: list[float]
    accuracies: list[float]

    @classmethod
    def fit(cls, answers: Mapping[str, Answers]) -> Self:
        """Set the thresholds on the answers that were given in left-out domains."""
        return cls.from_counts(
            [Unreviewed.of(domain_answers) for domain_answers in answers.values()]
        )

    @classmethod
    def from_counts(cls, domains: Sequence[Unreviewed]) -> Self:
        """Set the thresholds on the counts of some left-out domains."""
        n_examples = np.array([domain.n_examples for domain in domains])
        n_correct = np.array([domain.n_correct for domain in domains])
        # A domain in which everything is reviewed has no wrong label left.
        by_domain = np.where(n_examples > 0, n_correct / np.maximum(n_examples, 1), 1)
        # With this method, a new domain falls below the quantile as often as its level says.
        in_most_domains = np.quantile(by_domain, 1 - SHARE_OF_DOMAINS, axis=0, method="weibull")
        # One more answer is counted as wrong, so that a few lucky ones promise nothing.
        overall = n_correct.sum(axis=0) / (n_examples.sum(axis=0) + 1)

        best_so_far = np.maximum.accumulate(np.minimum(in_most_domains, overall))
        accuracies, first_positions = np.unique(best_so_far, return_index=True)
        return cls(THRESHOLDS[first_positions].tolist(), accuracies.tolist())

    @property
    def highest_target(self) -> float:
        """The highest accuracy that can be reached without reviewing everything."""
        return self.accuracies[-1]

    def threshold(self, target: float) -> float:
        """Return the probability below which to review. It is infinite if no threshold will do."""
        if target > self.highest_target:
            return math.inf
        return self.thresholds[bisect_left(self.accuracies, target)]


def check_review(
    answers: Mapping[str, Answers], targets: Sequence[float], forward: bool = False
) -> dict[float, dict[str, ReviewOutcome]]:
    """Review each domain with thresholds that were set without it.

    Parameters
    ----------
    answers : dict of Answers
        The answers on each left-out domain.
    targets : sequence of float
    forward : bool
        Whether the domains are in the order of time. Each check then uses only earlier ones.

    Returns
    -------
    dict
        The outcomes by target, and then by domain. A domain with no others to learn from has none.
    """
    counts = {domain: Unreviewed.of(domain_answers) for domain, domain_answers in answers.items()}
    outcomes: dict[float, dict[str, ReviewOutcome]] = {target: {} for target in targets}
    for domain, known_counts in each_with_known(counts, forward):
        rule = ReviewRule.from_counts(known_counts)
        confidence, is_correct = answers[domain]
        for target in targets:
            is_reviewed = confidence < rule.threshold(target)
            accuracy = math.nan if is_reviewed.all() else float(is_correct[~is_reviewed].mean())
            outcomes[target][domain] = ReviewOutcome(float(is_reviewed.mean()), accuracy)
    return outcomes


def _count_at_least(confidences: Floats) -> NDArray[np.intp]:
    return len(confidences) - np.searchsorted(np.sort(confidences), THRESHOLDS)
