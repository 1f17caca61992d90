"""Keeps the study `linear` from exporting a model that gives every example one label.

The study always selects an SVC's C by accuracy, as its paper does. With rare classes, that can be a
model which never predicts them. Its labels are then aimed at balanced accuracy.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.data.dataset import Dataset
from dgflow.evaluation.collapse import gives_one_label, remedy, rows_to_check
from dgflow.evaluation.decision import Decision, has_collapsed
from dgflow.evaluation.metrics import METRICS, Outputs
from dgflow.evaluation.temperature import Floats, to_probabilities
from dgflow.methods.base import Predictor
from dgflow.models.record import SavedModel
from dgflow.studies.linear.jobs import LinearRun


def refit_offsets(
    predictor: Predictor, temperature: float, features: Floats, dataset: Dataset
) -> list[float]:
    """Return the offsets that a refit needs to give varied labels, which are usually zeros."""
    rows = rows_to_check(len(dataset.label))
    scores = predictor.outputs(features[rows]).astype(np.float64)
    probabilities = to_probabilities(scores, temperature)
    outputs = Outputs(dataset.label[rows], probabilities, dataset.domain[rows])
    if not gives_one_label(outputs, Decision()):
        return [0.0] * len(dataset.classes)

    decision = remedy(outputs, METRICS["balanced_accuracy"])
    if decision is None or decision.offsets is None:
        raise DgflowError(
            "the linear model gives nearly every example the same label, and no decision rule "
            "repairs it, so it was not exported. `dgflow run report` makes the results without "
            "it, and `study: compare` shows whether any method beats guessing."
        )
    print("The model gave nearly every example one label, so its decision rule was shifted.")
    return decision.offsets


def checked_model(refit: SavedModel, runs: Sequence[LinearRun]) -> SavedModel:
    """Return the refit with no offsets unless it needs them.

    An SVC whose `class_offsets` are None was never checked. It is judged by the runs at its C.
    """
    if not refit.classes:
        return refit
    if refit.class_offsets is not None:
        return refit if any(refit.class_offsets) else replace(refit, class_offsets=None)

    labels = []
    predicted = []
    for run in runs:
        arrays = run.arrays("labels", "predictions")
        labels.append(arrays["labels"])
        predicted.append(arrays["predictions"][run.settings.model.log2_c.index(refit.log2_c)])
    if has_collapsed(np.concatenate(labels), np.concatenate(predicted)):
        raise DgflowError(
            "at its C, the linear model gives nearly every example the same label, so it was not "
            f"exported. Delete {refit.path} and run again, to have its decision rule repaired."
        )
    return refit
