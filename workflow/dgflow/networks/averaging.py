"""Turns a sweep's finished trials into one model, for the add-on DiWA."""

import math
from collections.abc import Sequence
from statistics import fmean

from dgflow.core.names import join_names
from dgflow.networks.history import History, overall_score
from dgflow.networks.jobs import AVERAGED_TRIALS
from dgflow.networks.scoring import Scoring
from dgflow.training.algorithms.diwa import Weights, greedy_average
from dgflow.training.examples import Examples
from dgflow.training.network import Classifier
from dgflow.training.tuning import merge_lora


def average_trials(
    histories: Sequence[History], model: Classifier, examples: Examples, scoring: Scoring
) -> History:
    """Average the trials' best checkpoints, and record the result as one more trial.

    Parameters
    ----------
    histories : sequence of History
        The finished trials. Each holds the weights of its best checkpoint.
    model : Classifier
        A network of the trials' architecture, on their device. Its weights are overwritten.
    examples : Examples
    scoring : Scoring
        Only its validation examples decide which trials are averaged.

    Returns
    -------
    History
        It has the number after the last trial's, and a single checkpoint at the last step.
    """
    merge_lora(model)
    validation_rows = scoring.rows[scoring.is_validation]

    def validation_score(weights: Weights) -> float:
        model.load_state_dict(weights)
        logits = model.logits(examples, validation_rows)
        if not logits.isfinite().all():
            return -math.inf
        return overall_score(scoring.validation_values(logits))

    best_first = sorted(histories, key=lambda history: history.best_merit, reverse=True)
    ranked = {history.trial: history.weights_to_average for history in best_first}
    weights, members = greedy_average(ranked, validation_score)

    number = len(histories)
    print(f"Trial {number} is the average of these trials: {join_names(list(map(str, members)))}")
    average = History(number, {AVERAGED_TRIALS: len(members)}, histories[0].spec, members=members)
    training_loss = fmean(history.best_loss for history in histories if history.trial in members)
    model.load_state_dict(weights)
    logits = model.logits(examples, scoring.rows)
    average.record(average.spec.steps - 1, training_loss, logits, model, scoring)
    return average
