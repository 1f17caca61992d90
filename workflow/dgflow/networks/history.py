"""What is kept of a trial at each checkpoint."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgflow.evaluation.metrics import Metrics
from dgflow.evaluation.selection import best_by_any
from dgflow.networks.jobs import Scores, Training, TrialSummary
from dgflow.networks.scoring import Scoring
from dgflow.training.trial import Trial


@dataclass
class History:
    trial: int
    hyperparameters: dict[str, float]
    spec: Training
    checkpoints: list[Scores] = field(default_factory=list)
    predictions: list[Tensor] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list)
    weights: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    validations: list[Metrics] = field(default_factory=list)
    probabilities: dict[int, Tensor] = field(default_factory=dict)
    """On the test domains, at each step that is the best so far by some metric."""
    temperatures: dict[int, float] = field(default_factory=dict)

    @classmethod
    def begin(cls, number: int, trial: Trial, spec: Training) -> "History":
        history = cls(number, dict(trial.hp), spec)
        if spec.keep_weights != "none":
            history.weights["initial"] = _copy_of_weights(trial)
        return history

    def record(
        self, step: int, loss: float, logits: Tensor, trial: Trial, scoring: Scoring
    ) -> None:
        # A network that has diverged predicts no class at all.
        predictions = logits.argmax(dim=1).where(logits.isfinite().all(dim=1), -1)
        losses = cross_entropy(logits, torch.from_numpy(scoring.labels), reduction="none")
        narrow = torch.int16 if logits.shape[1] < 2**15 else torch.int32
        self.predictions.append(predictions.to(narrow))
        self.losses.append(losses[torch.from_numpy(scoring.validates)])
        finite = math.isfinite(loss) and bool(self.losses[-1].isfinite().all())
        correct = predictions.numpy() == scoring.labels
        self.checkpoints.append(scoring.scores(step, loss if finite else None, correct))
        self.log(-1)
        if self.spec.competes(step):
            self._keep(step, logits, predictions, trial, scoring)

    def log(self, index: int) -> None:
        scores, validation_loss = self.checkpoints[index], self.losses[index].mean()
        losses = f"training loss {scores.loss or 0:.4g}, validation loss {validation_loss:.4g}"
        losses = "a loss is not finite" if scores.loss is None else losses
        accuracy = f"validation accuracy {scores.validation:.1%}"
        print(f"Trial {self.trial}, step {scores.step}: {losses}, {accuracy}", flush=True)

    def _keep(
        self, step: int, logits: Tensor, predictions: Tensor, trial: Trial, scoring: Scoring
    ) -> None:
        """What is needed of a checkpoint that some rule may select."""
        leading = [self.best.step]
        if self.spec.has_finalists:
            probabilities = logits.softmax(dim=1).where(predictions[:, None] >= 0, torch.nan)
            self.validations.append(scoring.validation_metrics(probabilities.numpy()))
            self.probabilities[step] = probabilities[torch.from_numpy(scoring.is_target)]
            leading = [self.entrants[index].step for index in best_by_any(self.validations)]
            self.probabilities = {each: self.probabilities[each] for each in leading}
            if step in leading:
                self.temperatures[step] = scoring.temperature(logits.numpy())
        if self.spec.keep_weights == "best" and step in leading:
            self.weights[str(step)] = _copy_of_weights(trial)
            self.weights = {name: self.weights[name] for name in ("initial", *map(str, leading))}
        elif self.spec.keep_weights == "all" and step:
            self.weights[str(step)] = _copy_of_weights(trial)

    @property
    def entrants(self) -> list[Scores]:
        return [scores for scores in self.checkpoints if self.spec.competes(scores.step)]

    @property
    def best(self) -> Scores:
        """The earliest checkpoint with the best validation accuracy."""
        return max(self.entrants, key=lambda checkpoint: checkpoint.validation)

    @property
    def halving_score(self) -> float:
        """Its best validation so far. Rare classes count too, as any metric may choose later."""
        return max(
            (each["accuracy"] or 0) + (each["balanced_accuracy"] or 0) for each in self.validations
        )

    def summary(self) -> TrialSummary:
        """As yet without flags."""
        saved = [int(step) for step in self.weights if step != "initial"]
        return TrialSummary(
            self.trial, self.hyperparameters, self.checkpoints, self.best.step, saved, []
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        tensors = {"predictions": torch.stack(self.predictions), "losses": torch.stack(self.losses)}
        for step, weights in self.weights.items():
            tensors |= {f"{step}/{name}": tensor for name, tensor in weights.items()}
        return {f"trial{self.trial}/{name}": tensor.numpy() for name, tensor in tensors.items()}


def _copy_of_weights(trial: Trial) -> dict[str, Tensor]:
    named = trial.model.state_dict().items()
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in named}
