"""What is kept of a trial at each checkpoint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgflow.data.corpus import Corpus, Split
from dgflow.training.trial import Trial


class Scoring:
    """The examples that are scored: the sources' test splits, and all of the held-out domains."""

    def __init__(self, corpus: Corpus, split: Split, held_out: Sequence[str]) -> None:
        self.corpus, self.held_out = corpus, held_out
        is_held_out = corpus.within(held_out)
        self.rows = np.flatnonzero(split.test | is_held_out)
        self.labels, self.is_test = corpus.label[self.rows], split.test[self.rows]
        self.domain, self.validates = corpus.domain[self.rows], ~is_held_out[self.rows]

    def accuracies(self, correct: NDArray[np.bool_]) -> dict[str, Any]:
        found: dict[str, Any] = {"train": {}, "test": {}, "whole": {}}
        for index, name in enumerate(self.corpus.domains):
            here = self.domain == index
            found["test"][name] = float(correct[here & self.is_test].mean())
            if name in self.held_out:
                found["train"][name] = float(correct[here & ~self.is_test].mean())
                found["whole"][name] = float(correct[here].mean())
        validation = fmean(
            value for name, value in found["test"].items() if name not in self.held_out
        )
        return found | {"validation": validation, "pooled": float(correct[self.validates].mean())}

    def majority_share(self) -> float:
        return float(np.bincount(self.labels[self.validates]).max() / self.validates.sum())

    def description(self) -> dict[str, Any]:
        return {"classes": self.corpus.classes, "domains": self.corpus.domains}

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "rows": self.rows,
            "labels": self.labels,
            "domain": self.domain,
            "is_test": self.is_test,
        }


@dataclass
class History:
    trial: int
    hyperparameters: dict[str, float]
    keep_weights: str
    checkpoints: list[dict[str, Any]] = field(default_factory=list)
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
        self.predictions.append(
            predictions.to(torch.int16 if logits.shape[1] < 2**15 else torch.int32)
        )
        self.losses.append(losses[torch.from_numpy(scoring.validates)])
        finite = math.isfinite(loss) and bool(self.losses[-1].isfinite().all())
        scores = scoring.accuracies(predictions.numpy() == scoring.labels)
        self.checkpoints.append({"step": step, "loss": loss if finite else None, **scores})
        if self.keep_weights == "best" and self.best["step"] == step:
            self.weights = {"initial": self.weights["initial"], str(step): _copy_of_weights(trial)}
        elif self.keep_weights == "all" and step:
            self.weights[str(step)] = _copy_of_weights(trial)

    @property
    def best(self) -> dict[str, Any]:
        """The earliest checkpoint with the best accuracy on the source domains."""
        return max(self.checkpoints, key=lambda checkpoint: checkpoint["validation"])

    def summary(self, scoring: Scoring) -> dict[str, Any]:
        faults = {
            "diverged": any(checkpoint["loss"] is None for checkpoint in self.checkpoints),
            "no_better_than_majority": self.best["pooled"] <= scoring.majority_share(),
        }
        return {
            "trial": self.trial,
            "hyperparameters": self.hyperparameters,
            "checkpoints": self.checkpoints,
            "best_step": self.best["step"],
            "saved_steps": [int(step) for step in self.weights if step != "initial"],
            "flags": [name for name, found in faults.items() if found],
        }

    def arrays(self) -> dict[str, NDArray[Any]]:
        tensors = {"predictions": torch.stack(self.predictions), "losses": torch.stack(self.losses)}
        for step, weights in self.weights.items():
            tensors |= {f"{step}/{name}": tensor for name, tensor in weights.items()}
        return {f"trial{self.trial}/{name}": tensor.numpy() for name, tensor in tensors.items()}


def _copy_of_weights(trial: Trial) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in trial.model.state_dict().items()}
