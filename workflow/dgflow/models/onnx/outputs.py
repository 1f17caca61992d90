"""The outputs of a graph, which follow from a predictor's scores as they do in `Scorer`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.prediction_intervals import PredictionInterval
from dgflow.models.labels import typed_classes
from dgflow.models.onnx.graph import EXAMPLES, Graph, Shape, Tensor
from dgflow.models.record import SavedModel


def possible_labels(saved: SavedModel) -> NDArray[Any]:
    """Return the classes as the graph gives them, and last the label of an unusable example.

    That one equals no class. To make room for it, booleans are given as 0 and 1.
    """
    classes = typed_classes(saved.classes, saved.label_type).tolist()
    if saved.label_type == "text":
        return np.array([*classes, ""], object)
    if saved.label_type == "float":
        return np.array([*classes, np.nan])
    return np.array([*classes, min(0, *classes) - 1], np.int64)


def add_outputs(graph: Graph, scores: Tensor, is_usable: Tensor | None, saved: SavedModel) -> None:
    """Declare the outputs. Their numbers are NaN for an example that is not usable."""
    if is_usable:
        scores = graph.op("Where", is_usable, scores, np.nan)
    if saved.interval:
        _add_values(graph, graph.op("Reshape", scores, [-1]), saved.interval)
        return

    shape: Shape = [EXAMPLES, len(saved.classes)]
    if saved.calibration is None:
        _add_labels(graph, scores, is_usable, saved)
        graph.add_output("scores", scores, np.float64, shape, "each class's uncalibrated score")
        return

    logits = graph.op("Div", scores, float(saved.calibration.temperature))
    if saved.calibration.biases:
        logits = graph.op("Add", logits, np.array(saved.calibration.biases, np.float64))
    _add_labels(graph, logits, is_usable, saved)
    probabilities = graph.op("Softmax", logits)
    if is_usable:
        # What a softmax makes of NaN depends on the runtime.
        probabilities = graph.op("Where", is_usable, probabilities, np.nan)
    meaning = "each class's calibrated probability"
    graph.add_output("probabilities", probabilities, np.float64, shape, meaning)


def _add_labels(graph: Graph, merits: Tensor, is_usable: Tensor | None, saved: SavedModel) -> None:
    if saved.class_offsets is not None:
        merits = graph.op("Add", merits, np.array(saved.class_offsets, np.float64))
    positions = graph.op("ArgMax", merits, axis=1)
    if is_usable:
        positions = graph.op("Where", is_usable, positions, len(saved.classes))
    choices = possible_labels(saved)
    labels = graph.op("Gather", choices, graph.op("Reshape", positions, [-1]))
    graph.add_output("label", labels, choices.dtype, [EXAMPLES], "the predicted class")


def _add_values(graph: Graph, values: Tensor, interval: PredictionInterval) -> None:
    graph.add_output("value", values, np.float64, [EXAMPLES], "the predicted value")
    for end, operator in (("low", "Sub"), ("high", "Add")):
        bounds = graph.op(operator, values, float(interval.half_width))
        meaning = f"the {end} end of its {interval.level:.0%} prediction interval"
        graph.add_output(end, bounds, np.float64, [EXAMPLES], meaning)
