"""Stops an algorithm whose parameters would silently go untrained or unsaved."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from dgflow.core.errors import DgflowError
from dgflow.training.autograd_graph import leaf_tensors
from dgflow.training.learner import Learner
from dgflow.training.network import LiveNetwork
from dgflow.training.trial import Trial

# The first 10 steps of every 100 are watched, because a penalty may begin late.
WATCHED_STEPS = 10
WATCH_PERIOD = 100
MAKE_A_LEARNER = "Make it in before_training, as state[name] = Learner(module, lr=...)"


@dataclass
class Observation:
    """What the audit knows of a tensor that gets gradients."""

    first_values: Tensor
    steps_seen: int = 0


class Audit:
    """Watches which tensors get gradients, and checks that something updates and saves them.

    Parameters
    ----------
    trials
        The trials that train together.
    stacked_weights
        The weights of their stack, if they have one. The stack always updates these.
    """

    def __init__(self, trials: Sequence[Trial], stacked_weights: Sequence[Tensor] = ()) -> None:
        self._trials = trials
        self._stacked_weights = stacked_weights
        self._network_of: dict[Tensor, LiveNetwork] = {}
        for trial in trials:
            for parameter in trial.network.parameters():
                self._network_of[parameter] = trial.network
        # The keys are weak, so that a tensor that is made for one step is forgotten.
        self._observations = WeakTensorKeyDictionary()

    def watch(self, step: int, loss: Tensor, is_last: bool) -> None:
        """Observe a finished step, and raise a `DgflowError` if a parameter is neglected."""
        step_in_period = step % WATCH_PERIOD
        if step_in_period >= WATCHED_STEPS:
            return
        self._observe(loss)
        if is_last or step_in_period == WATCHED_STEPS - 1:
            self._check()

    def _observe(self, loss: Tensor) -> None:
        outside_network = leaf_tensors(loss).difference(self._network_of, self._stacked_weights)
        # An algorithm may leave part of the network alone, but not with an unapplied gradient.
        unapplied = {parameter for parameter in self._network_of if parameter.grad is not None}
        for tensor in outside_network | unapplied:
            if tensor not in self._observations:
                self._observations[tensor] = Observation(tensor.detach().clone())
            self._observations[tensor].steps_seen += 1

    def _check(self) -> None:
        state_entries = self._state_entries()
        for tensor, observation in list(self._observations.items()):
            if observation.steps_seen < 2:
                continue
            has_changed = not torch.equal(tensor, observation.first_values)
            problem = self._problem_with(tensor, has_changed, state_entries.get(tensor))
            if problem:
                raise DgflowError(f"{self._trials[0].algorithm.name}: {problem}")

    def _state_entries(self) -> dict[Tensor, tuple[str, object]]:
        """Map each tensor in the trials' `state` to the key and the value that hold it."""
        entries: dict[Tensor, tuple[str, object]] = {}
        for trial in self._trials:
            for keeper in trial.keepers:
                for key, tensor in keeper.tensors():
                    entries[tensor] = (key, keeper.state[key])
        return entries

    def _problem_with(
        self, tensor: Tensor, has_changed: bool, state_entry: tuple[str, object] | None
    ) -> str | None:
        """Describe what is wrong with a tensor that gets gradients, or return None."""
        if tensor in self._network_of:
            if has_changed or self._network_of[tensor].optimiser.updates:
                return None
            return "the network gets gradients and no update. Call network.descend(loss)."

        if state_entry is None:
            subject = f"a parameter of shape {tuple(tensor.shape)} outside `state`"
            problem = "cannot be saved" if has_changed else "gets gradients and no update"
            return f"{subject} {problem}. {MAKE_A_LEARNER}."

        if has_changed:
            return None
        key, holder = state_entry
        problem = f"state[{key!r}] gets gradients and no update."
        if not isinstance(holder, Learner):
            return f"{problem} {MAKE_A_LEARNER}; or, to keep it fixed, set requires_grad to False."
        if holder.optimiser.updates:
            return None
        return f"{problem} Call its descend(loss) within {WATCHED_STEPS} steps of its first use."
