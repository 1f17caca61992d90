"""Choosing a trial and a checkpoint, or a C, by any metric after the training is over."""

from collections.abc import Sequence
from dataclasses import dataclass

from dgflow.evaluation.metrics import METRICS, Metrics


@dataclass(frozen=True)
class Configuration:
    """A model that some metric would choose. Its test examples' probabilities are stored."""

    trial: int
    setting: int
    """A network's step, or a linear model's log₂ C."""
    validation: Metrics
    test: dict[str, Metrics]
    """By domain."""
    temperature: float = 1.0
    """Of the stored probabilities."""
    random_temperature: float = 1.0
    """As fitted on the random part of the source domains that it did not train on."""

    @property
    def array(self) -> str:
        return f"probabilities/{self.trial}/{self.setting}"


def best_by(metric: str, validations: Sequence[Metrics]) -> int:
    """The first of the best. Accuracy breaks ties, as the worst class is often 0 throughout."""

    def merit(index: int) -> list[float]:
        return [round(validations[index][name] or 0, 12) for name in (metric, "accuracy")]

    return max(range(len(validations)), key=merit)


def best_by_any(validations: Sequence[Metrics]) -> list[int]:
    return sorted({best_by(metric, validations) for metric in METRICS})
