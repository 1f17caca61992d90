"""Stops an algorithm whose parameters would silently go untrained, or unsaved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from dgflow.core.errors import DgflowError
from dgflow.training.learner import Learner
from dgflow.training.trial import Trial

# The first ten steps of every hundred are watched, since a penalty may begin late.
WATCHED, EVERY = 10, 100
MAKE_A_LEARNER = "Make it in before_training, as state[name] = Learner(module, lr=...)"


@dataclass
class Sighting:
    first_values: Tensor
    steps: int = 0


class Audit:
    def __init__(self, trials: Sequence[Trial], stacked_weights: Sequence[Tensor] = ()) -> None:
        self.algorithm, self.stacked_weights = trials[0].algorithm.name, stacked_weights
        self.keepers = [keeper for trial in trials for keeper in trial.keepers]
        self.networks = {p: trial.network for trial in trials for p in trial.network.parameters()}
        # Weak, so that a tensor made for one step, like IRM's scale, drops out.
        self.seen = WeakTensorKeyDictionary()

    def watch(self, step: int, loss: Tensor, is_last: bool) -> None:
        if step % EVERY >= WATCHED:
            return
        # An algorithm may well leave some of the network alone, but not with a gradient pending.
        pending = {p for p in self.networks if p.grad is not None}
        for tensor in _leaves(loss).difference(self.networks, self.stacked_weights) | pending:
            if tensor not in self.seen:
                self.seen[tensor] = Sighting(tensor.detach().clone())
            self.seen[tensor].steps += 1
        if is_last or step % EVERY == WATCHED - 1:
            for fault in self._faults():
                raise DgflowError(f"{self.algorithm}: {fault}")

    def _faults(self) -> Iterator[str]:
        homes = {t: (key, each.state[key]) for each in self.keepers for key, t in each.tensors()}
        for tensor, sighting in list(self.seen.items()):
            if sighting.steps < 2:
                continue
            has_moved = not torch.equal(tensor, sighting.first_values)
            key, owner = homes.get(tensor, (None, None))
            idle = f"state[{key!r}] gets gradients and no update."
            if tensor in self.networks:
                if not (has_moved or self.networks[tensor].optimiser.updates):
                    yield "the network gets gradients and no update. Call network.descend(loss)."
            elif owner is None:
                fate = "cannot be saved" if has_moved else "gets gradients and no update"
                what = f"a parameter of shape {tuple(tensor.shape)} outside `state`"
                yield f"{what} {fate}. {MAKE_A_LEARNER}."
            elif isinstance(owner, Learner):
                if not (has_moved or owner.optimiser.updates):
                    yield f"{idle} Call its descend(loss) within {WATCHED} steps of its first use."
            elif not has_moved:
                yield f"{idle} {MAKE_A_LEARNER}; or, to keep it fixed, set requires_grad to False."


def _leaves(loss: Tensor) -> set[Tensor]:
    """The tensors that the loss has a gradient in."""
    nodes = [loss.grad_fn] if loss.grad_fn else []
    visited = set(nodes)
    for node in nodes:
        new = {before for before, _ in node.next_functions if before} - visited
        visited |= new
        nodes += new
    return {node.variable for node in nodes if hasattr(node, "variable")}
