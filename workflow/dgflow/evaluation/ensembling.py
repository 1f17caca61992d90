"""Weights for an average of several models' predictions, fitted on their validation outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from dgflow.evaluation.metrics import METRICS, Labels, Metric, Outputs
from dgflow.evaluation.temperature import Floats, to_probabilities

N_STEPS = 10
SMALLEST_PROBABILITY = 1e-6
"""Probabilities are raised to this, so that a class that no member has seen has a finite loss."""


class Averaging(ABC):
    """How the models of one task are averaged.

    Attributes
    ----------
    loss : Metric
        The loss that selects each member's model, and that the weights lower.
    """

    loss: Metric

    @abstractmethod
    def to_predictions(self, outputs: Floats, temperature: float) -> Floats:
        """Return a member's calibrated predictions, which are what is averaged."""

    @abstractmethod
    def to_outputs(self, predictions: Floats) -> Floats:
        """Return outputs that give these predictions at a temperature of 1."""

    def to_model_outputs(self, predictions: Floats, seen_classes: Labels) -> Floats:
        """Return the outputs of an exported ensemble, which are finite for the seen classes."""
        return self.to_outputs(predictions)

    @abstractmethod
    def agreements(self, outputs: Outputs) -> Floats:
        """Return for each example the one number, linear in the predictions, that sets its loss."""

    @abstractmethod
    def losses(self, agreements: Floats) -> Floats:
        """Return the loss for each of those numbers."""


class ProbabilityAveraging(Averaging):
    """Averages calibrated probabilities, to lower the log loss."""

    loss = METRICS["log_loss"]

    def to_predictions(self, outputs: Floats, temperature: float) -> Floats:
        return to_probabilities(outputs, temperature)

    def to_outputs(self, predictions: Floats) -> Floats:
        """Return scores that are −∞ wherever a class was not seen in training.

        Validation examples come from several folds, so a class may be unseen in only some rows.
        """
        with np.errstate(divide="ignore"):
            return np.log(predictions)

    def to_model_outputs(self, predictions: Floats, seen_classes: Labels) -> Floats:
        # A tiny probability may have been rounded to 0, which must not look like an unseen class.
        least = np.zeros(predictions.shape[1])
        least[seen_classes] = np.finfo(float).tiny
        return self.to_outputs(np.maximum(predictions, least))

    def agreements(self, outputs: Outputs) -> Floats:
        """Return the probability of each example's true class."""
        probabilities = outputs.probabilities[np.arange(len(outputs.labels)), outputs.labels]
        return np.maximum(probabilities.astype(np.float64), SMALLEST_PROBABILITY)

    def losses(self, agreements: Floats) -> Floats:
        return -np.log(agreements)


class ValueAveraging(Averaging):
    """Averages predicted values, to lower the MAE. Squared errors would let a few rows decide."""

    loss = METRICS["mae"]

    def to_predictions(self, outputs: Floats, temperature: float) -> Floats:
        return outputs

    def to_outputs(self, predictions: Floats) -> Floats:
        return predictions

    def agreements(self, outputs: Outputs) -> Floats:
        """Return each example's predicted value minus its true one."""
        return outputs.probabilities[:, 0] - outputs.labels

    def losses(self, agreements: Floats) -> Floats:
        return np.abs(agreements)


AVERAGING_BY_TASK = {"classification": ProbabilityAveraging(), "regression": ValueAveraging()}


def average(predictions: Sequence[Floats], weights: Floats) -> Floats:
    """Return the weighted mean of several models' predictions for the same examples."""
    return np.average(predictions, axis=0, weights=weights)


def fit_weights(members: Sequence[Outputs]) -> Floats:
    """Return the members' weights, by the greedy selection of Caruana and others (2004).

    The average starts empty. Each step adds the member that lowers its loss most, and a member can
    be added again. A weight is the share of the steps that chose the member.

    Parameters
    ----------
    members : sequence of Outputs
        Each model's calibrated predictions for the same validation examples.
    """
    averaging = _averaging_of(members[0])
    agreements = np.array([averaging.agreements(member) for member in members])
    example_weights = _example_weights(members[0])
    counts = np.zeros(len(members))
    for step in range(1, N_STEPS + 1):
        with_each_member = (counts @ agreements + agreements) / step
        losses = averaging.losses(with_each_member) @ example_weights
        counts[losses.argmin()] += 1
    return counts / N_STEPS


def validation_loss(outputs: Outputs) -> float:
    """Return the loss that `fit_weights` lowers, in which every group counts equally."""
    averaging = _averaging_of(outputs)
    return float(averaging.losses(averaging.agreements(outputs)) @ _example_weights(outputs))


def _averaging_of(outputs: Outputs) -> Averaging:
    return ValueAveraging() if outputs.labels.dtype.kind == "f" else ProbabilityAveraging()


def _example_weights(outputs: Outputs) -> Floats:
    """Return weights that sum to 1, and to the same amount in each group."""
    _, group_of_example, sizes = np.unique(outputs.groups, return_inverse=True, return_counts=True)
    return 1 / (len(sizes) * sizes[group_of_example])
