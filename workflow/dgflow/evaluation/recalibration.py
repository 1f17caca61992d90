"""The repair of probabilities whose intercepts are off, which no temperature can correct.

A strongly regularised linear model on uncentred features is an example. It can rank examples well
and still give all of them to one class. The repair is bias-corrected temperature scaling
(Alexandari, Kundaje and Shrikumar, 2020): softmax(slope × scores + biases).
"""

from typing import NamedTuple

import numpy as np

from dgflow.evaluation.metrics import Labels, Probabilities
from dgflow.evaluation.temperature import Floats, to_scores

SIGNIFICANCE = 0.01
"""Biases are used only if a likelihood-ratio test finds them at this level."""
LEAST_SHARE_LOST = 1 / 3
"""The biases must also explain this share of the repaired model's lead over guessing, in log loss.

Smaller ones tend to be quirks of the validation domains, which do harm on a new domain.
"""
MOST_NEWTON_STEPS = 30
MOST_HALVINGS = 20
NEGLIGIBLE_GAIN = 1e-3
RIDGE = 1e-6


class Recalibration(NamedTuple):
    """A factor for a model's log probabilities, and a number to add to each class's."""

    slope: float
    biases: Floats


def fit_recalibration(labels: Labels, probabilities: Probabilities) -> Recalibration | None:
    """Return the repair with the least log loss, or None unless a temperature falls far short.

    Parameters
    ----------
    labels : array of shape (examples,)
    probabilities : array of shape (examples, classes)
        The model's outputs for examples that it was not trained on.
    """
    from scipy.special import chdtri

    # An example of a class that its model never saw says nothing about the biases.
    is_learnable = probabilities[np.arange(len(labels)), labels] > 0
    classes, labels = np.unique(labels[is_learnable], return_inverse=True)
    if len(classes) < 2:
        return None
    scores = to_scores(probabilities[is_learnable][:, classes])
    scores -= scores.mean(axis=1, keepdims=True)
    targets = _smoothed_targets(labels, len(classes))

    # Centred scores keep the slope and the biases from standing in for each other.
    centre = scores.mean(axis=0)
    spread = (scores - centre).std()
    if spread < RIDGE:
        return None
    weights, loss = _fit_softmax((scores - centre) / spread, targets, with_biases=True)
    _, loss_without_biases = _fit_softmax(scores / scores.std(), targets, with_biases=False)
    loss_of_guessing = -targets.sum(axis=0) @ np.log(targets.mean(axis=0))
    gain = loss_without_biases - loss
    is_significant = 2 * gain > chdtri(len(classes) - 1, SIGNIFICANCE)
    is_large = gain > LEAST_SHARE_LOST * (loss_of_guessing - loss)
    slope = float(weights[0] / spread)
    if not (is_significant and is_large and slope > 0):
        return None

    fitted_biases = weights[1:] - slope * centre
    biases = np.zeros(probabilities.shape[1])
    biases[classes] = fitted_biases - fitted_biases.mean()
    return Recalibration(slope, biases)


def _smoothed_targets(labels: Labels, n_classes: int) -> Floats:
    """Return one-hot labels with Platt's smoothing, so that separable classes have a solution."""
    smoothing = 1 / (len(labels) + 2)
    is_true_class = labels[:, None] == np.arange(n_classes)
    return np.where(is_true_class, 1 - smoothing, smoothing / (n_classes - 1))


def _fit_softmax(scores: Floats, targets: Floats, with_biases: bool) -> tuple[Floats, float]:
    """Minimise the summed log loss by Newton's method.

    Returns the slope followed by the biases, and the loss that they give.
    """
    weights = np.zeros(1 + scores.shape[1])
    n_free = len(weights) if with_biases else 1
    loss, probabilities = _log_loss(weights, scores, targets)
    for _ in range(MOST_NEWTON_STEPS):
        gradient, hessian = _derivatives(probabilities, scores, targets)
        step = np.zeros_like(weights)
        curvature = hessian[:n_free, :n_free] + RIDGE * np.eye(n_free)
        step[:n_free] = np.linalg.solve(curvature, gradient[:n_free])
        if gradient @ step < NEGLIGIBLE_GAIN:
            break
        for _ in range(MOST_HALVINGS):
            new_loss, probabilities = _log_loss(weights - step, scores, targets)
            if new_loss < loss:
                break
            step /= 2
        weights -= step
        loss = new_loss
    return weights, loss


def _log_loss(weights: Floats, scores: Floats, targets: Floats) -> tuple[float, Floats]:
    """Return the summed log loss at a slope and biases, and the probabilities behind it."""
    logits = weights[0] * scores + weights[1:]
    logits -= logits.max(axis=1, keepdims=True)
    exponentials = np.exp(logits)
    totals = exponentials.sum(axis=1, keepdims=True)
    return float(np.log(totals).sum() - np.vdot(targets, logits)), exponentials / totals


def _derivatives(probabilities: Floats, scores: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return the gradient and the Hessian of the summed log loss, in the slope and the biases."""
    errors = probabilities - targets
    gradient = np.append(np.vdot(errors, scores), errors.sum(axis=0))

    deviations = scores - np.vecdot(probabilities, scores)[:, None]
    weighted_deviations = probabilities * deviations
    hessian = np.empty((len(gradient), len(gradient)))
    hessian[0, 0] = np.vdot(weighted_deviations, deviations)
    hessian[0, 1:] = hessian[1:, 0] = weighted_deviations.sum(axis=0)
    hessian[1:, 1:] = np.diag(probabilities.sum(axis=0)) - probabilities.T @ probabilities
    return gradient, hessian
