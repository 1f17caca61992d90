"""Converts a user's scikit-learn estimator with skl2onnx."""

from typing import Any

import numpy as np
import onnx

from dgflow.core.errors import DgflowError
from dgflow.methods.estimator_targets import SMOOTHING
from dgflow.models.onnx.graph import OPSETS, Graph, Tensor
from dgflow.models.onnx.quiet import first_line


def add_regressor(graph: Graph, features: Tensor, estimator: Any, n_features: int) -> Tensor:
    """Return a regressor's predictions, with the shape (examples, 1)."""
    converted = _convert(estimator, n_features, options={})
    values, *_ = graph.call(converted, graph.cast(features, np.float32))
    return graph.op("Reshape", graph.cast(values, np.float64), [-1, 1])


def add_classifier(graph: Graph, features: Tensor, estimator: Any, n_features: int) -> Tensor:
    """Return a score for each class that a classifier saw, as `_scores_of_seen_classes` does."""
    from sklearn.pipeline import Pipeline
    from sklearn.svm import LinearSVC

    last_step = estimator
    while isinstance(last_step, Pipeline):
        last_step = last_step[-1]
    has_decision_function = hasattr(estimator, "decision_function")
    # This asks for a matrix in place of dicts. LinearSVC always gives one, and refuses the option.
    options = {} if isinstance(last_step, LinearSVC) else {"zipmap": False}
    if has_decision_function:
        options["raw_scores"] = True
    converted = _convert(estimator, n_features, options={id(last_step): options})
    _, scores = graph.call(converted, graph.cast(features, np.float32))
    scores = graph.cast(scores, np.float64)

    n_classes = len(estimator.classes_)
    if not has_decision_function:
        return graph.op("Log", graph.op("Add", scores, SMOOTHING / n_classes))
    # With two classes, skl2onnx gives the decision value and its negative.
    return graph.op("Div", scores, 2.0) if n_classes == 2 else scores


def _convert(estimator: Any, n_features: int, options: dict[int, Any]) -> onnx.ModelProto:
    """Return the estimator as a model that takes a matrix of float32."""
    from skl2onnx import to_onnx

    example = np.zeros((1, n_features), np.float32)
    try:
        return to_onnx(estimator, example, options=options, target_opset=OPSETS)
    except Exception as error:  # Each of skl2onnx's converters has its own kinds of error.
        raise DgflowError(
            f"skl2onnx cannot convert its {type(estimator).__name__} ({first_line(error)}). "
            "Export another candidate. `dgflow run candidates` saves a model for each."
        ) from error
