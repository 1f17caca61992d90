"""The last check before a model is exported: that it does not give every example one label."""

import numpy as np

from dgflow.evaluation.decision import LEAST_VARIETY, Decision, fit_decision, has_collapsed
from dgflow.evaluation.metrics import METRICS, Metric, Outputs
from dgflow.evaluation.temperature import to_scores

MOST_CHECKED_EXAMPLES = 20_000


def rows_to_check(n_examples: int) -> slice:
    """Return evenly spaced rows, few enough that any model labels them quickly."""
    return slice(None, None, 1 + n_examples // MOST_CHECKED_EXAMPLES)


def gives_one_label(
    outputs: Outputs, decision: Decision, least_variety: float = LEAST_VARIETY
) -> bool:
    """Return whether a model gives nearly all of these examples one label, in all their groups."""
    predicted = decision.predict(outputs.probabilities)
    return has_collapsed(outputs.labels, predicted, least_variety=least_variety)


def remedy(outputs: Outputs, metric: Metric) -> Decision | None:
    """Return offsets with which a collapsed model gives several labels, if there are any.

    The probabilities stay as they are, since training examples would make them overconfident.

    Parameters
    ----------
    outputs : Outputs
        The model's own calibrated probabilities for training or validation examples.
    metric : Metric
        What to aim at. Balanced accuracy takes the place of a metric that uses no offsets.
    """
    if not metric.class_balance:
        metric = METRICS["balanced_accuracy"]
    n_classes = outputs.probabilities.shape[1]
    fitted = fit_decision(outputs, np.bincount(outputs.labels, minlength=n_classes), metric)
    zeros = np.zeros(n_classes)
    fitted_offsets = np.add(fitted.biases or zeros, fitted.offsets or zeros) / fitted.slope

    # Too few examples may give no evidence for those. Each class then wins where its score is
    # furthest above its own mean.
    mean_scores = to_scores(outputs.probabilities).mean(axis=0)
    centring_offsets = np.where(np.isfinite(mean_scores), -mean_scores, 0)

    for offsets in (fitted_offsets, centring_offsets):
        decision = Decision(offsets=offsets.tolist())
        if not gives_one_label(outputs, decision):
            return decision
    return None
