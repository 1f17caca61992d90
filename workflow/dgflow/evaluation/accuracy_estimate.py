"""Estimates a classifier's accuracy on examples that have no labels.

There are two estimates: the model's mean confidence on those examples, and its mean accuracy on
other domains. Neither is the better one on all data. So both are tried on the left-out domains,
whose labels are known, and a model uses the one that came closer.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple, Self

from dgflow.core.names import format_count
from dgflow.evaluation.confidence import Answers, each_with_known
from dgflow.evaluation.temperature import Floats

Basis = Literal["confidence", "other_domains"]
BASIS_WORDS: dict[Basis, str] = {
    "confidence": "the model's mean confidence",
    "other_domains": "the mean accuracy on other domains",
}

FEWEST_DOMAINS = 3
"""An error that was measured on fewer left-out domains says too little about the next one."""
LARGEST_USEFUL_ERROR = 0.1
"""An estimate is not trusted if it is typically off by more than this."""


class AccuracyEstimate(NamedTuple):
    """The estimated accuracy on some examples, as a fraction.

    Attributes
    ----------
    accuracy : float
    basis : {"confidence", "other_domains"}
    error : float or None
        The mean absolute error of this basis on left-out domains, or None if none could show it.
    is_trusted : bool
    sentences : list of str
        All of this in words, with the reason if it is not trusted.
    """

    accuracy: float
    basis: Basis
    error: float | None
    is_trusted: bool
    sentences: list[str]


@dataclass(frozen=True)
class AccuracyEstimator:
    """What a model stores in order to estimate its accuracy without labels.

    Attributes
    ----------
    mean_accuracy : float
        The mean accuracy on the left-out domains.
    errors : dict
        For each basis, its estimate minus the true accuracy on each domain that could be checked.
    """

    mean_accuracy: float
    errors: dict[Basis, list[float]]

    @classmethod
    def fit(cls, answers: Mapping[str, Answers], forward: bool = False) -> Self:
        """Try both estimates on each left-out domain. With `forward`, these are in time's order."""
        accuracies = {
            domain: float(domain_answers.is_correct.mean())
            for domain, domain_answers in answers.items()
        }
        errors: dict[Basis, list[float]] = {"confidence": [], "other_domains": []}
        for domain, known_accuracies in each_with_known(accuracies, forward):
            mean_confidence = float(answers[domain].confidence.mean())
            errors["confidence"].append(mean_confidence - accuracies[domain])
            errors["other_domains"].append(fmean(known_accuracies) - accuracies[domain])
        return cls(fmean(accuracies.values()), errors)

    @property
    def n_domains(self) -> int:
        """The number of left-out domains on which the errors were measured."""
        return len(self.errors["confidence"])

    @property
    def basis(self) -> Basis:
        """The estimate that came closer, or the measured accuracy if they cannot be compared."""
        if self.n_domains and self.mean_error("confidence") < self.mean_error("other_domains"):
            return "confidence"
        return "other_domains"

    def mean_error(self, basis: Basis) -> float:
        """Return an estimate's mean absolute error on the left-out domains."""
        return fmean(abs(error) for error in self.errors[basis])

    def estimate(self, confidences: Floats, is_shifted: bool = False) -> AccuracyEstimate:
        """Estimate the accuracy on some examples.

        Parameters
        ----------
        confidences : array of shape (examples,)
            The calibrated probability of each example's predicted label.
        is_shifted : bool
            Whether the examples are further from the training data than the left-out domains were.
        """
        accuracy = float(confidences.mean()) if self.basis == "confidence" else self.mean_accuracy
        error = self.mean_error(self.basis) if self.n_domains else None
        doubt = self._doubt()
        if is_shifted:
            doubt = "these examples are unlike the domains on which the estimates were checked"

        source = f"{accuracy:.1%}, based on {BASIS_WORDS[self.basis]}"
        if doubt:
            sentences = [
                f"The accuracy cannot be estimated reliably without labels, because {doubt}.",
                f"The best guess is {source}.",
            ]
        else:
            sentences = [f"The estimated accuracy is {source}."]
        if error is not None:
            sentences.append(self._describe_errors())
            chance = math.sqrt(accuracy * (1 - accuracy) / len(confidences))
            if chance > error:
                sentences.append(
                    f"With so few examples, sampling error adds about ±{100 * chance:.0f} points."
                )
        return AccuracyEstimate(accuracy, self.basis, error, not doubt, sentences)

    def __str__(self) -> str:
        if doubt := self._doubt():
            return f"To learn its accuracy on a given new domain you need labels, because {doubt}."
        return (
            f"Without labels, its accuracy on new data is estimated from "
            f"{BASIS_WORDS[self.basis]}. {self._describe_errors()}"
        )

    def _doubt(self) -> str:
        """Return the reason why neither estimate can be trusted on any data, or ""."""
        if self.n_domains < FEWEST_DOMAINS:
            return f"it takes {FEWEST_DOMAINS} held-out domains to check an estimate without labels"
        if self.mean_error(self.basis) > LARGEST_USEFUL_ERROR:
            return (
                "on held-out domains, both estimates without labels were off by more than "
                f"{100 * LARGEST_USEFUL_ERROR:.0f} points on average"
            )
        return ""

    def _describe_errors(self) -> str:
        other_basis: Basis = "other_domains" if self.basis == "confidence" else "confidence"
        largest = max(abs(error) for error in self.errors[self.basis])
        domains = format_count(self.n_domains, "held-out domain")
        return (
            f"On {domains}, this estimate was off by {100 * self.mean_error(self.basis):.1f} "
            f"points on average and {100 * largest:.1f} at most. The alternative, "
            f"{BASIS_WORDS[other_basis]}, was off by {100 * self.mean_error(other_basis):.1f} on "
            "average."
        )
