"""The functions that an algorithm's file may define. Planning reads this, so it needs no torch."""

from dataclasses import dataclass

HOOKS = {
    "before_training": ("network", "sources", "hp", "state"),
    "draw": ("rng", "domains", "hp"),
    "loss": ("network", "batch", "hp", "state"),
    "training_step": ("network", "batch", "hp", "state"),
    "after_step": ("network", "step", "hp", "state"),
    "after_validation": ("network", "validation", "hp", "state"),
    "evaluated_weights": ("network", "hp", "state"),
}
"""With their arguments, in the order in which they are first called."""

TRAINS = ("loss", "training_step")
"""A file with neither is an add-on, which goes after an algorithm and a +."""


@dataclass(frozen=True)
class Validation:
    """How the weights in training score on the examples that select a checkpoint."""

    step: int
    losses: tuple[float, ...]
    """Each domain's mean cross-entropy."""
    accuracies: tuple[float, ...]

    @property
    def loss(self) -> float:
        return sum(self.losses) / len(self.losses)

    @property
    def accuracy(self) -> float:
        return sum(self.accuracies) / len(self.accuracies)
