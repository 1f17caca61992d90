"""Saves and restores all that lasts from step to step: an algorithm's state, and random numbers."""

import io
import pickle
import random
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dgflow.core.errors import DgflowError
from dgflow.training.batch import State
from dgflow.training.learner import Learner, Trainable

# What NumPy's arrays and scalars are rebuilt with.
_NUMPY: list[Any] = [
    *(value.__reduce__()[0] for value in (np.zeros(1), np.float64())),
    *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd"),
    np.ndarray,
    np.dtype,
]


def load_plain(file: Any) -> Any:
    """What `torch.save` wrote, if it is only tensors, arrays and plain values."""
    with torch.serialization.safe_globals(_NUMPY):
        return torch.load(file, "cpu", weights_only=True)


class Keeper:
    """Minds one file's `state`. What has a `state_dict` is made again, and then loaded."""

    def __init__(self, algorithm: str) -> None:
        self.algorithm, self.state = algorithm, State()
        self.made_first: set[str] = set()

    def settle(self, like: Tensor) -> None:
        """Takes over what `before_training` made, and moves it to the network's device."""
        self.made_first = {key for key, value in self.state.items() if _is_stateful(value)}
        for value in self.state.values():
            module = value.module if isinstance(value, Learner) else value
            if isinstance(module, nn.Module):
                module.to(like)
        _move(self.state, like.device)

    @property
    def learners(self) -> dict[str, Learner]:
        return {key: value for key, value in self.state.items() if isinstance(value, Learner)}

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Each tensor and parameter, after its key."""
        for key, value in self.state.items():
            found: list[Tensor] = []
            _mapped(value, found.append)
            found += value.parameters() if isinstance(value, Trainable | nn.Module) else ()
            yield from ((key, tensor) for tensor in found)

    def require_savable(self) -> None:
        for key, value in self.state.items():
            is_remade = _is_stateful(value) and key in self.made_first
            if is_remade or _is_plain(value):
                continue
            remedy = (
                "Make it in before_training(network, sources, hp, state), as "
                "Learner(module, lr=...) if it is to be trained."
                if _is_stateful(value)
                else "Keep tensors, arrays and numbers, in lists and dicts, and give each module "
                "or Learner a key of its own."
            )
            fault = f"state[{key!r}], of type {type(value).__name__}, cannot be saved and resumed"
            raise DgflowError(f"{self.algorithm}: {fault}. {remedy}")

    def snapshot(self) -> State:
        return {k: v.state_dict() if _is_stateful(v) else v for k, v in self.state.items()}

    def restore(self, saved: State, device: torch.device) -> None:
        _move(saved, device)
        remade = {key: self.state[key] for key in self.made_first if key in saved}
        for key, value in remade.items():
            value.load_state_dict(saved[key])
        # An optimiser that was made again holds the parameter that was made with it.
        for key, value in self.state.items():
            if isinstance(value, Tensor) and value.requires_grad and key in saved:
                value.data, remade[key] = saved[key].data, value
        self.state = saved | remade


def seed_generators(seed: int) -> None:
    """The global ones, which a module's first weights and its dropout draw from."""
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def generator_states(device: torch.device) -> dict[str, Any]:
    states = {"cpu": torch.get_rng_state(), "numpy": np.random.get_state()}
    on_card = {"cuda": torch.cuda.get_rng_state()} if device.type == "cuda" else {}
    return states | on_card | {"python": random.getstate()}


def restore_generators(states: Mapping[str, Any], device: torch.device) -> None:
    torch.set_rng_state(states["cpu"])
    np.random.set_state(states["numpy"])
    random.setstate(states["python"])
    if device.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"])


def _is_stateful(value: object) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def _is_plain(value: object) -> bool:
    """Tried without its tensors, which are large and can always be saved."""
    if isinstance(value, Tensor):
        return True
    try:
        torch.save(_mapped(value, lambda _: None), file := io.BytesIO())
        load_plain(io.BytesIO(file.getvalue()))
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True


def _move(value: object, device: torch.device) -> None:
    """In place, so that a tensor that an algorithm trains stays the same one."""
    _mapped(value, lambda tensor: setattr(tensor, "data", tensor.data.to(device)))


def _mapped(value: Any, change: Callable[[Tensor], object]) -> Any:
    if type(value) in (dict, OrderedDict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, Tensor) else value
