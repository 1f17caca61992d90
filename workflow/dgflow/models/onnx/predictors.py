"""The `outputs` of each kind of predictor, which are scores of shape (examples, classes)."""

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.data.label_scaling import LabelScaling
from dgflow.data.splits import Indices
from dgflow.evaluation.temperature import Floats
from dgflow.methods.base import Predictor
from dgflow.methods.boosting import BoostingPredictor
from dgflow.methods.dense import DensePredictor
from dgflow.methods.ensemble_predictor import EnsemblePredictor
from dgflow.methods.estimator_predictor import EstimatorPredictor
from dgflow.methods.estimator_targets import RegressorTarget
from dgflow.methods.forest import ForestPredictor
from dgflow.methods.tree_targets import SMALLEST_PROBABILITY, AmountTarget
from dgflow.models.onnx.estimators import add_classifier, add_regressor
from dgflow.models.onnx.graph import Graph, Tensor
from dgflow.models.onnx.preprocessing import add_preprocessing, add_recoding
from dgflow.models.onnx.trees import add_leaf_sums


def add_predictor(graph: Graph, features: Tensor, predictor: Predictor, n_outputs: int) -> Tensor:
    """Return a predictor's outputs in float64, as `Predictor.outputs` describes them."""
    match predictor:
        case DensePredictor():
            return _add_dense(graph, features, predictor)
        case BoostingPredictor():
            return _add_boosting(graph, features, predictor, n_outputs)
        case ForestPredictor():
            return _add_forest(graph, features, predictor, n_outputs)
        case EstimatorPredictor():
            return _add_estimator(graph, features, predictor, n_outputs)
        case EnsemblePredictor():
            return _add_ensemble(graph, features, predictor, n_outputs)
    raise DgflowError(f"dgflow has no converter for its {type(predictor).__name__}.")


def _add_dense(graph: Graph, features: Tensor, predictor: DensePredictor) -> Tensor:
    units = features
    if predictor.hidden_coef is not None and predictor.hidden_intercept is not None:
        hidden = _add_layer(graph, features, predictor.hidden_coef, predictor.hidden_intercept)
        units = graph.op("Max", hidden, 0.0)
    return _add_layer(graph, units, predictor.coef, predictor.intercept)


def _add_layer(graph: Graph, features: Tensor, coef: Floats, intercept: Floats) -> Tensor:
    # Casting in the graph lets the file keep the weights in their own, smaller type.
    products = graph.op("MatMul", features, graph.cast(coef.T, np.float64))
    return graph.op("Add", products, intercept.astype(np.float64))


def _add_boosting(
    graph: Graph, cells: Tensor, predictor: BoostingPredictor, n_outputs: int
) -> Tensor:
    sums = add_leaf_sums(graph, cells, predictor)
    target = predictor.target
    if isinstance(target, AmountTarget):
        return _add_label_units(graph, sums, target.scaling)
    if target.trees_per_round == 1:
        sums = graph.op("Mul", sums, [-0.5, 0.5])
    return _add_unseen_classes(graph, sums, target.seen_classes, n_outputs)


def _add_forest(graph: Graph, cells: Tensor, predictor: ForestPredictor, n_outputs: int) -> Tensor:
    means = graph.op("Div", add_leaf_sums(graph, cells, predictor), float(predictor.n_rounds))
    target = predictor.target
    if isinstance(target, AmountTarget):
        return _add_label_units(graph, means, target.scaling)
    if target.trees_per_round == 1:
        means = graph.op("Mul", means, [-1.0, 1.0])
    shares = target.class_shares[target.seen_classes].astype(np.float64)
    probabilities = graph.op("Max", graph.op("Add", means, shares), 0.0)
    scores = graph.op("Log", graph.op("Add", probabilities, SMALLEST_PROBABILITY))
    return _add_unseen_classes(graph, scores, target.seen_classes, n_outputs)


def _add_estimator(
    graph: Graph, features: Tensor, predictor: EstimatorPredictor, n_outputs: int
) -> Tensor:
    if isinstance(predictor.target, RegressorTarget):
        values = add_regressor(graph, features, predictor.estimator, predictor.n_features)
        return _add_label_units(graph, values, predictor.target.scaling)
    scores = add_classifier(graph, features, predictor.estimator, predictor.n_features)
    return _add_unseen_classes(graph, scores, predictor.seen_classes, n_outputs)


def _add_ensemble(
    graph: Graph, features: Tensor, ensemble: EnsemblePredictor, n_outputs: int
) -> Tensor:
    has_classes = ensemble.task_name == "classification"
    total_weight = sum(member.settings.weight for member in ensemble.members)
    average = graph.constant(0.0)
    for member in ensemble.members:
        own_columns = member.own_columns
        cells = graph.columns(features, np.arange(own_columns.start, own_columns.stop))
        cells = add_recoding(graph, cells, member.preprocessing.table_encoding, ensemble.columns)
        own_features = add_preprocessing(graph, cells, member.preprocessing)
        predictions = add_predictor(graph, own_features, member.predictor, n_outputs)
        if has_classes:
            logits = graph.op("Div", predictions, member.settings.temperature)
            predictions = graph.op("Softmax", logits)
        weighted = graph.op("Mul", predictions, member.settings.weight / total_weight)
        average = graph.op("Add", average, weighted)
    if not has_classes:
        return average
    seen_probabilities = graph.columns(average, ensemble.seen_classes)
    scores = graph.op("Log", graph.op("Max", seen_probabilities, float(np.finfo(float).tiny)))
    return _add_unseen_classes(graph, scores, ensemble.seen_classes, n_outputs)


def _add_label_units(graph: Graph, standardised: Tensor, scaling: LabelScaling) -> Tensor:
    """Return standardised predictions in the label's own units, as `LabelScaling.restore` does."""
    return graph.op("Add", graph.op("Mul", standardised, scaling.deviation), scaling.mean)


def _add_unseen_classes(
    graph: Graph, seen_scores: Tensor, seen_classes: Indices, n_classes: int
) -> Tensor:
    """Spread the seen classes' scores over all the classes, with −∞ for the others."""
    if len(seen_classes) == 1:
        seen_scores = graph.op("Mul", seen_scores, 0.0)  # A class that is alone scores 0.
    sources = np.zeros(n_classes, np.int64)
    sources[seen_classes] = np.arange(len(seen_classes))
    is_seen = np.isin(np.arange(n_classes), seen_classes)
    return graph.op("Where", is_seen, graph.columns(seen_scores, sources), -np.inf)
