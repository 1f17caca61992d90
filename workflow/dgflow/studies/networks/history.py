"""What is kept of a trial at each checkpoint."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgflow.data.corpus import Corpus, Partition
from dgflow.data.splits import Split
from dgflow.studies.networks.jobs import Scores, TrialSummary
from dgflow.training.trial import Trial


class Scoring:
    """The examples that are scored: the sources' test splits, and all of the held-out domains."""

    def __init__(self, corpus: Corpus, parts: Partition, split: Split) -> None:
        self.domains, self.held_out = corpus.domains, split.held_out
        is_held_out = corpus.within(split.held_out)
        is_source = corpus.within(split.sources(corpus.domains))
        self.rows = np.flatnonzero(parts.test & is_source | is_held_out)
        self.labels, self.is_test = corpus.label[self.rows], parts.test[self.rows]
        self.domain, self.validates = corpus.domain[self.rows], ~is_held_out[self.rows]

    def scores(self, step: int, loss: float | None, correct: NDArray[np.bool_]) -> Scores:
        train, test, whole = {}, {}, {}
        for index in np.unique(self.domain):
            name, here = self.domains[index], self.domain == index
            test[name] = float(correct[here & self.is_test].mean())
            if name in self.held_out:
                train[name] = float(correct[here & ~self.is_test].mean())
                whole[name] = float(correct[here].mean())
        validation = fmean(value for name, value in test.items() if name not in self.held_out)
        pooled = float(correct[self.validates].mean())
        return Scores(step, loss, train, test, whole, validation, pooled)

    def majority_share(self) -> float:
        return float(np.bincount(self.labels[self.validates]).max() / self.validates.sum())

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in ("rows", "labels", "domain", "is_test")}


@dataclass
class History:
    trial: int
    hyperparameters: dict[str, float]
    keep_weights: str
    checkpoints: list[Scores] = field(default_factory=list)
    predictions: list[Tensor] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list)
    weights: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    @classmethod
    def begin(cls, number: int, trial: Trial, keep_weights: str) -> "History":
        history = cls(number, dict(trial.hp), keep_weights)
        if keep_weights != "none":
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
        if self.keep_weights == "best" and self.best.step == step:
            self.weights = {"initial": self.weights["initial"], str(step): _copy_of_weights(trial)}
        elif self.keep_weights == "all" and step:
            self.weights[str(step)] = _copy_of_weights(trial)

    @property
    def best(self) -> Scores:
        """The earliest checkpoint with the best accuracy on the source domains."""
        return max(self.checkpoints, key=lambda checkpoint: checkpoint.validation)

    def summary(self, scoring: Scoring) -> TrialSummary:
        faults = {
            "diverged": any(checkpoint.loss is None for checkpoint in self.checkpoints),
            "no_better_than_majority": self.best.pooled <= scoring.majority_share(),
        }
        saved = [int(step) for step in self.weights if step != "initial"]
        flags = [name for name, found in faults.items() if found]
        return TrialSummary(
            self.trial, self.hyperparameters, self.checkpoints, self.best.step, saved, flags
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        tensors = {"predictions": torch.stack(self.predictions), "losses": torch.stack(self.losses)}
        for step, weights in self.weights.items():
            tensors |= {f"{step}/{name}": tensor for name, tensor in weights.items()}
        return {f"trial{self.trial}/{name}": tensor.numpy() for name, tensor in tensors.items()}


def _copy_of_weights(trial: Trial) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in trial.model.state_dict().items()}
