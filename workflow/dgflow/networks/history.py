"""What is kept of one trial at each of its checkpoints."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.evaluation.metrics import METRICS, MetricValues
from dgflow.evaluation.selection import best_index, select_by_each
from dgflow.experiments.run import Configuration, can_keep_all
from dgflow.networks.jobs import LoggedTerms, Scores, Training, TrialSummary
from dgflow.networks.scoring import Scoring
from dgflow.networks.targets import Target
from dgflow.training.network import Classifier
from dgflow.training.trial import Trial
from dgflow.training.tuning import merged_weights

INITIAL_WEIGHTS = "initial"
OVERALL_METRICS = ("accuracy", "balanced_accuracy", "mae", "rmse")


@dataclass
class History:
    """The record of one trial so far. A job saves these attributes by name, to resume.

    Attributes
    ----------
    trial : int
    hyperparameters : dict
    spec : Training
    checkpoints : list of Scores
    predictions, losses : list of Tensor
        At each checkpoint, the encoded prediction for each scored example, and the loss of each
        that is from a source domain.
    weights : dict
        The weights that are to be stored, by their step as text.
    validations : list of dict
        The validation metrics of each checkpoint that competes, if the run keeps outputs.
    probabilities, validation_probabilities : dict
        The outputs on the test domains and on the validation sample, for each step that is kept.
    temperatures : dict
        The temperature fitted at each step.
    shifted_values : dict
        For each step, the validation values of the metrics that use offsets, with those offsets.
        They are needed only to choose which checkpoints to keep.
    weights_to_average : dict
        The weights of its best checkpoint, if it is to be averaged with other trials.
    members : list of int
        The numbers of the trials that it is the average of, if it is one.
    terms : dict
        What its algorithm logged, for each checkpoint's step at which it logged anything.
    """

    trial: int
    hyperparameters: dict[str, float]
    spec: Training
    checkpoints: list[Scores] = field(default_factory=list)
    predictions: list[Tensor] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list)
    weights: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    validations: list[MetricValues] = field(default_factory=list)
    probabilities: dict[int, Tensor] = field(default_factory=dict)
    validation_probabilities: dict[int, Tensor] = field(default_factory=dict)
    temperatures: dict[int, float] = field(default_factory=dict)
    shifted_values: dict[int, MetricValues] = field(default_factory=dict)
    weights_to_average: dict[str, Tensor] = field(default_factory=dict)
    members: list[int] = field(default_factory=list)
    terms: dict[int, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def begin(cls, number: int, trial: Trial, spec: Training, target: Target) -> Self:
        """Start the history of a trial that has not yet taken a step."""
        history = cls(number, dict(trial.hp), spec)
        if spec.keep_weights != "none" and not spec.averages_trials:
            history.weights[INITIAL_WEIGHTS] = target.stored_weights(merged_weights(trial.model))
        return history

    def copy(self) -> Self:
        """Return a history that stays as it is when this one records more checkpoints."""
        # An entry of a list or dict is never changed in place, so the two can share entries.
        return type(self)(**{name: copy.copy(value) for name, value in vars(self).items()})

    def record(
        self, step: int, loss: float, logits: Tensor, model: Classifier, scoring: Scoring
    ) -> None:
        """Add a checkpoint, given its training loss and its logits for the scored examples."""
        predictions = scoring.target.encoded_predictions(logits.numpy())
        self.predictions.append(torch.from_numpy(predictions))
        source_losses = scoring.source_losses(logits)
        self.losses.append(source_losses)

        has_diverged = not (math.isfinite(loss) and source_losses.isfinite().all())
        self.checkpoints.append(scoring.scores(step, None if has_diverged else loss, predictions))
        self.log(-1, scoring.target)

        if not self.spec.competes(step):
            return
        if self.is_to_be_averaged:
            self._keep_for_averaging(step, logits, model, scoring)
            return
        if self.spec.keeps_outputs:
            best_steps = self._keep_outputs(step, logits, scoring)
        else:
            best_steps = [self.best_step]
        self._keep_weights(step, best_steps, model, scoring.target)

    def log(self, index: int, target: Target) -> None:
        """Print the line of one checkpoint to the job's log."""
        scores = self.checkpoints[index]
        if scores.loss is None:
            losses = "a loss is not finite"
        else:
            validation_loss = self.losses[index].mean()
            losses = f"training loss {scores.loss:.4g}, validation loss {validation_loss:.4g}"
        score = target.describe_score(scores.validation)
        print(f"Trial {self.trial}, step {scores.step}: {losses}, validation {score}", flush=True)

    @property
    def is_to_be_averaged(self) -> bool:
        """Whether it can be selected only as a part of an average of trials."""
        return self.spec.averages_trials and not self.members

    @property
    def competing(self) -> list[Scores]:
        """The checkpoints that can be selected."""
        return [scores for scores in self.checkpoints if self.spec.competes(scores.step)]

    @property
    def best_step(self) -> int:
        """The earliest step with the best validation score, compared exactly as in DomainBed.

        A trial that is to be averaged goes by `best_merit` instead.
        """
        competing = self.competing
        if self.is_to_be_averaged:
            merits = [_merit(values) for values in self.validations]
            return competing[merits.index(self.best_merit)].step
        return competing[best_index([scores.validation for scores in competing], tolerance=0)].step

    @property
    def halving_score(self) -> float:
        """The best `overall_score` of its checkpoints so far."""
        return max(overall_score(values) for values in self.validations)

    @property
    def best_merit(self) -> tuple[float, float]:
        """The best `overall_score` of its checkpoints, and minus the log loss to break a tie."""
        return max(_merit(values) for values in self.validations)

    @property
    def best_loss(self) -> float:
        """The training loss at its best step, or NaN if it had diverged by then."""
        loss = self.summary().checkpoint_at(self.best_step).loss
        return math.nan if loss is None else loss

    def summary(self) -> TrialSummary:
        """Return the trial as the run's header lists it, but as yet without flags."""
        return TrialSummary(
            trial=self.trial,
            hyperparameters=self.hyperparameters,
            flags=[],
            checkpoints=self.checkpoints,
            best_step=self.best_step,
            saved_steps=[int(step) for step in self.weights if step != INITIAL_WEIGHTS],
            members=self.members,
        )

    def logged_terms(self) -> list[LoggedTerms]:
        """Return what the algorithm logged, as the run's header lists it."""
        entries = []
        for step, terms in self.terms.items():
            # JSON can hold neither NaN nor infinity.
            values = {
                name: value if math.isfinite(value) else None for name, value in terms.items()
            }
            entries.append(LoggedTerms(self.trial, step, values))
        return entries

    def configurations(self) -> list[Configuration]:
        """Return the checkpoints whose outputs were kept, as yet without their test metrics."""
        configurations = []
        for scores, validation in zip(self.competing, self.validations, strict=True):
            if scores.step in self.probabilities:
                configuration = Configuration(
                    trial=self.trial,
                    setting=scores.step,
                    hyperparameters=self.hyperparameters,
                    validation=validation,
                    in_domain_temperature=self.temperatures[scores.step],
                    has_validation_outputs=scores.step in self.validation_probabilities,
                )
                configurations.append(configuration)
        return configurations

    def selection_values(self, configuration: Configuration) -> MetricValues:
        """Return a checkpoint's validation values as selection will see them."""
        return configuration.validation | self.shifted_values.get(configuration.setting, {})

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the predictions, losses and weights, by the names that the run stores them as."""
        tensors = {"predictions": torch.stack(self.predictions), "losses": torch.stack(self.losses)}
        for step, weights in self.weights.items():
            tensors |= {f"{step}/{name}": tensor for name, tensor in weights.items()}
        return {f"trial{self.trial}/{name}": tensor.numpy() for name, tensor in tensors.items()}

    def _keep_outputs(self, step: int, logits: Tensor, scoring: Scoring) -> list[int]:
        """Score and keep a checkpoint's outputs, and return the steps whose weights are needed.

        Those are the steps that some metric selects. A run that keeps every output has no weights.
        """
        probabilities = torch.from_numpy(scoring.target.outputs(logits))
        temperature = scoring.temperature(logits.numpy())
        self.temperatures[step] = temperature
        validation_logits = logits[torch.from_numpy(scoring.is_validation)]
        self.validations.append(scoring.validation_values(validation_logits, temperature))
        self.probabilities[step] = probabilities[torch.from_numpy(scoring.is_target)]
        self.validation_probabilities[step] = probabilities[scoring.validation_sample.tolist()]

        if self.spec.chosen_steps:
            return list(self.spec.chosen_steps)
        if keeps_every_checkpoint(self.spec, scoring):
            return []

        self.shifted_values[step] = scoring.shifted_values(probabilities.numpy(), temperature)
        kept = self.configurations()
        values = [self.selection_values(configuration) for configuration in kept]
        best_steps = [kept[index].setting for index in select_by_each(values)]
        for beaten_step in self.probabilities.keys() - set(best_steps):
            del self.probabilities[beaten_step]
            self.validation_probabilities.pop(beaten_step, None)
        return best_steps

    def _keep_for_averaging(
        self, step: int, logits: Tensor, model: Classifier, scoring: Scoring
    ) -> None:
        """Score a checkpoint on the validation examples, and keep its weights if it is the best."""
        validation_logits = logits[torch.from_numpy(scoring.is_validation)]
        self.validations.append(scoring.validation_values(validation_logits))
        if step == self.best_step:
            self.weights_to_average = merged_weights(model)

    def _keep_weights(
        self, step: int, best_steps: list[int], model: Classifier, target: Target
    ) -> None:
        if self.spec.keep_weights == "best" and step in best_steps:
            self.weights[str(step)] = target.stored_weights(merged_weights(model))
            kept_names = [INITIAL_WEIGHTS, *map(str, best_steps)]
            self.weights = {name: self.weights[name] for name in kept_names if name in self.weights}
        elif self.spec.keep_weights == "all" and step > 0:
            self.weights[str(step)] = target.stored_weights(merged_weights(model))


def keeps_every_checkpoint(spec: Training, scoring: Scoring) -> bool:
    """Return whether a run stores the outputs of all checkpoints, or only of the best ones."""
    if spec.keep_weights != "none":
        # Whatever is selected must have its weights, and only the best checkpoints do.
        return False
    if spec.averages_trials:
        return True  # The average has only one checkpoint.
    if spec.split.forward:
        return False  # Only the best ones are trained again on all sources.
    checkpoints_per_trial = 1 if spec.selects_last else 2 + spec.steps // spec.interval
    n_examples = int(scoring.is_target.sum()) + len(scoring.validation_sample)
    return can_keep_all(
        len(spec.trials) * checkpoints_per_trial, n_examples, scoring.target.n_outputs
    )


def overall_score(values: MetricValues) -> float:
    """Return the score for choices that are made in training. Greater is better.

    Any metric may judge the result later, so this adds up those of the `OVERALL_METRICS` that the
    task has. Rare classes and large errors then count too.
    """
    return sum(_signed(values, name) for name in OVERALL_METRICS if name in values)


def _merit(values: MetricValues) -> tuple[float, float]:
    return overall_score(values), _signed(values, "log_loss")


def _signed(values: MetricValues, name: str) -> float:
    """Return a metric's value with a sign that makes greater better, or −∞ if it has none."""
    value = values.get(name)
    return -math.inf if value is None else METRICS[name].sign * value
