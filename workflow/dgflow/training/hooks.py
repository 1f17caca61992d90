"""Lists the functions that an algorithm's file may define.

Planning imports this module, so it must not import torch.
"""

from dataclasses import dataclass

from dgflow.core.errors import DgflowError

HOOKS = {
    "before_training": ("network", "sources", "hp", "state"),
    "draw": ("rng", "domains", "hp"),
    "loss": ("network", "batch", "hp", "state"),
    "training_step": ("network", "batch", "hp", "state"),
    "after_step": ("network", "step", "hp", "state"),
    "after_validation": ("network", "validation", "hp", "state"),
    "evaluated_weights": ("network", "hp", "state"),
}
"""Each hook's arguments. The hooks are listed in the order in which they are first called."""

TRAINING_HOOKS = ("loss", "training_step")
"""The hooks that train the network. A file with neither is an add-on, like SWAD in "ERM+SWAD"."""

RECORDED_TERMS = (
    "training_loss",
    "validation_loss",
    "validation_accuracy",
    "validation_mae",
    "held_out_accuracy",
    "held_out_mae",
)
"""The terms that dgflow itself puts in the learning curves. An algorithm cannot log these names."""

NO_CLASSES = (
    "but a regression has no classes. Use `batch.losses`, which suits both tasks, or add "
    "`NEEDS_CLASSES = True` to the algorithm's file, so that it is skipped for a regression."
)
"""This ends the message for an algorithm that uses classes without declaring it."""


@dataclass(frozen=True)
class Validation:
    """The validation scores of the current weights, as passed to `after_validation`.

    Attributes
    ----------
    step
        The training step of this checkpoint.
    losses
        The mean of `batch.losses` on each validation domain.
    """

    step: int
    losses: tuple[float, ...]
    _accuracies: tuple[float, ...] | None

    @property
    def accuracies(self) -> tuple[float, ...]:
        """The accuracy on each validation domain. It is an error to ask for it in a regression."""
        if self._accuracies is None:
            raise DgflowError(f"the algorithm reads the validation accuracy, {NO_CLASSES}")
        return self._accuracies

    @property
    def loss(self) -> float:
        """The mean of the domains' losses."""
        return sum(self.losses) / len(self.losses)

    @property
    def accuracy(self) -> float:
        """The mean of the domains' accuracies."""
        return sum(self.accuracies) / len(self.accuracies)
