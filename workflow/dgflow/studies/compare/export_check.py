"""Checks a refitted model for collapse before it is exported, and repairs it or stops."""

import math

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.evaluation.collapse import gives_one_label, remedy, rows_to_check
from dgflow.evaluation.decision import LEAST_VARIETY, Decision, depends_on_input
from dgflow.evaluation.metrics import Outputs, accuracy
from dgflow.evaluation.temperature import to_probabilities
from dgflow.experiments.selected import SelectedModel
from dgflow.inputs.typed_features import read_texts, read_typed_features
from dgflow.jobs.context import JobRequest
from dgflow.jobs.index import Index
from dgflow.methods.base import Predictor
from dgflow.methods.constant import Constant
from dgflow.methods.ensemble_predictor import outputs_of
from dgflow.networks.jobs import TrialSummary

FEWEST_RARE_EXAMPLES = 20
"""Validation examples show a collapse only if this many lie outside the commonest class."""


def checked_decision(
    selected: SelectedModel, predictor: Predictor, refit: JobRequest, has_varied_runs: bool
) -> Decision:
    """Return the decision to export a model with, or raise an error if it cannot be of any use.

    Parameters
    ----------
    selected : SelectedModel
        The configuration that was selected from the refit.
    predictor : Predictor
        Its model.
    refit : JobRequest
        The job that made the refit, whose inputs are the model's training examples.
    has_varied_runs : bool
        Whether the candidate's runs gave varied labels on their test domains.
    """
    decision = selected.decision
    if selected.run.method.kind == Constant.kind:
        return decision
    # A candidate that only just passed on the leaderboard must not fail by a hair here.
    is_lenient = has_varied_runs and not selected.metric.adjusts_models
    least_variety = LEAST_VARIETY / 2 if is_lenient else LEAST_VARIETY

    outputs = _own_outputs(selected, predictor, refit)
    if gives_one_label(outputs, decision, least_variety):
        return _remedy_or_stop(selected, outputs)
    _check_validation_outputs(selected, has_varied_runs)
    return decision


def _own_outputs(selected: SelectedModel, predictor: Predictor, refit: JobRequest) -> Outputs:
    """Return the model's outputs on its training rows, if it takes one set of stored features.

    Otherwise, as for a fine-tune, they are those on its validation rows.
    """
    run = selected.run
    configuration = selected.configuration
    if "manifests" in refit.inputs or len(refit.inputs["features"]) > 1:
        if configuration.has_validation_outputs:
            return run.validation_outputs(configuration)[0]
        return _stored_predictions(selected)

    dataset = Index.read(refit.inputs["features"][0]).read_dataset()
    rows = rows_to_check(len(dataset.label))
    features, columns = read_typed_features(dataset)
    texts = read_texts(dataset)
    if texts is not None:
        texts = texts[rows]
    features = run.preprocessing().transform_dataset(features[rows], columns, texts)
    scores = outputs_of(predictor, features, texts)
    probabilities = to_probabilities(scores.astype(np.float64), configuration.temperature)
    return Outputs(dataset.label[rows], probabilities, dataset.domain[rows])


def _stored_predictions(selected: SelectedModel) -> Outputs:
    """Return the validation outputs of a fine-tune that kept only its labels, as certainties."""
    run = selected.run
    trial = selected.trial
    assert isinstance(trial, TrialSummary)
    name = f"trial{trial.trial}/predictions"
    arrays = run.arrays("labels", "domain", name)
    steps = [scores.step for scores in trial.checkpoints]
    predicted = arrays[name][steps.index(selected.configuration.setting)]
    return Outputs(arrays["labels"], np.eye(len(run.classes))[predicted], arrays["domain"])


def _remedy_or_stop(selected: SelectedModel, outputs: Outputs) -> Decision:
    """Return a decision that gives varied labels, unless it would break the leaderboard's word."""
    temperature = selected.run.temperature(selected.configuration)
    calibrated = outputs.with_temperature(temperature)
    decision = remedy(calibrated, selected.metric)
    if decision is None:
        raise _collapse_error(selected, can_be_shifted=False)
    if not selected.metric.adjusts_models:
        labels, probabilities, _ = calibrated
        new_accuracy = np.mean(decision.predict(probabilities) == labels)
        two_standard_errors = 1 / math.sqrt(len(labels))
        if accuracy(labels, probabilities) - new_accuracy > two_standard_errors:
            raise _collapse_error(selected, can_be_shifted=True)
    print("The model gave nearly every example one label, so its decision rule was shifted.")
    return decision.scaled(temperature)


def _check_validation_outputs(selected: SelectedModel, has_varied_runs: bool) -> None:
    """Stop at a model that has memorised its training examples, and collapses on any others."""
    if not selected.configuration.has_validation_outputs:
        return
    (outputs,) = selected.run.validation_outputs(selected.configuration)
    n_rare_examples = len(outputs.labels) - np.bincount(outputs.labels).max()
    if n_rare_examples < FEWEST_RARE_EXAMPLES:
        return
    if not depends_on_input(outputs):
        raise _collapse_error(selected, can_be_shifted=False)
    if not has_varied_runs and gives_one_label(outputs, selected.decision):
        raise _collapse_error(selected, can_be_shifted=not selected.metric.adjusts_models)


def _collapse_error(selected: SelectedModel, can_be_shifted: bool) -> DgflowError:
    name = selected.run.method.name
    fault = f"{name} gives nearly every example the same label, so it was not exported."
    if not selected.configuration.has_validation_outputs:
        return DgflowError(
            f"{fault} Its refit kept no validation outputs to repair it with. Delete the folder "
            f"{selected.run.path.parent} and set `metric: balanced_accuracy`, or take {name} out "
            "of `methods`."
        )
    if can_be_shifted:
        return DgflowError(
            f"{fault} Set `metric: balanced_accuracy` to make it find the rarer classes, which "
            f"repeats no training, or take {name} out of `methods`."
        )
    return DgflowError(f"{fault} No decision rule repairs it. Take {name} out of `methods`.")
