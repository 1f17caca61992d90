"""Saves and restores an algorithm's `state` and the global random number generators."""

import copy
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

# These are NumPy's codes for its boolean, integer and floating-point dtypes.
NUMPY_DTYPE_CODES = "?bBhHiIlLqQefd"
# `torch.load` must be allowed to call these in order to rebuild NumPy's arrays and scalars.
NUMPY_CONSTRUCTORS: list[Any] = [
    np.ndarray,
    np.dtype,
    np.zeros(1).__reduce__()[0],
    np.float64().__reduce__()[0],
    *(type(np.dtype(code)) for code in NUMPY_DTYPE_CODES),
]


def load_plain(file: Any) -> Any:
    """Load what `torch.save` wrote, accepting only tensors, arrays and plain Python values."""
    with torch.serialization.safe_globals(NUMPY_CONSTRUCTORS):
        return torch.load(file, map_location="cpu", weights_only=True)


def copy_to_cpu(snapshot: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of a snapshot, with its tensors on the CPU."""
    # `deepcopy` itself would keep a tensor's device, and copy the whole stack that it is a view of.
    copies_by_id = {
        id(tensor): tensor.detach().to("cpu", copy=True).requires_grad_(tensor.requires_grad)
        for tensor in _tensors_in(snapshot)
    }
    return copy.deepcopy(dict(snapshot), copies_by_id)


class StateKeeper:
    """Holds the `state` of one algorithm or add-on, and saves and restores it.

    Tensors, arrays and plain values are saved as they are. An object with a `state_dict`, such as
    a module or a `Learner`, is saved as that dict. On resuming, `before_training` makes the object
    again, and the dict is loaded into it.
    """

    def __init__(self, algorithm_name: str) -> None:
        self.state: State = {}
        self._algorithm_name = algorithm_name
        # These are the keys under which `before_training` put an object with a `state_dict`.
        self._rebuilt_keys: set[str] = set()

    def finish_setup(self, like: Tensor) -> None:
        """Note what `before_training` made, and move it to the device of `like`.

        Modules are also given the dtype of `like`.
        """
        self._rebuilt_keys = {key for key, value in self.state.items() if _has_state_dict(value)}
        for value in self.state.values():
            module = value.module if isinstance(value, Learner) else value
            if isinstance(module, nn.Module):
                module.to(like)
        _move_tensors(self.state, like.device)

    @property
    def learners(self) -> dict[str, Learner]:
        """The learners in the state, by key."""
        return {key: value for key, value in self.state.items() if isinstance(value, Learner)}

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Yield every tensor and parameter in the state, with the key that holds it."""
        for key, value in self.state.items():
            tensors = _tensors_in(value)
            if isinstance(value, Trainable | nn.Module):
                tensors.extend(value.parameters())
            for tensor in tensors:
                yield key, tensor

    def require_savable(self) -> None:
        """Raise a `DgflowError` if some value in the state could not be saved and restored."""
        for key, value in self.state.items():
            is_rebuilt = _has_state_dict(value) and key in self._rebuilt_keys
            if is_rebuilt or _is_plain(value):
                continue
            if _has_state_dict(value):
                remedy = (
                    "Make it in before_training(network, sources, hp, state), as "
                    "Learner(module, lr=...) if it is to be trained."
                )
            else:
                remedy = (
                    "Keep tensors, arrays and numbers, in lists and dicts, and give each module "
                    "or Learner a key of its own."
                )
            raise DgflowError(
                f"{self._algorithm_name}: state[{key!r}], of type {type(value).__name__}, "
                f"cannot be saved and resumed. {remedy}"
            )

    def snapshot(self) -> State:
        """Return the state in a form that `torch.save` can write and `load_plain` can read."""
        self.require_savable()
        return {
            key: value.state_dict() if _has_state_dict(value) else value
            for key, value in self.state.items()
        }

    def restore(self, saved: State, device: torch.device) -> None:
        """Replace the state with a snapshot. `before_training` must already have run."""
        _move_tensors(saved, device)
        restored = dict(saved)
        for key, value in self.state.items():
            if key not in saved:
                continue
            if key in self._rebuilt_keys:
                value.load_state_dict(saved[key])
                restored[key] = value
            elif isinstance(value, Tensor) and value.requires_grad:
                # Keep the same tensor object, because a rebuilt optimiser may refer to it.
                value.data = saved[key].data
                restored[key] = value
        self.state = restored


def seed_generators(seed: int) -> None:
    """Seed the global generators, from which a module draws its initial weights and dropout."""
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def generator_states(device: torch.device) -> dict[str, Any]:
    """Return the states of the global generators of torch, NumPy and Python."""
    states = {
        "cpu": torch.get_rng_state(),
        "numpy": np.random.get_state(),
        "python": random.getstate(),
    }
    if device.type == "cuda":
        states["cuda"] = torch.cuda.get_rng_state()
    return states


def restore_generators(states: Mapping[str, Any], device: torch.device) -> None:
    """Restore what `generator_states` returned, which may have been on another device."""
    torch.set_rng_state(states["cpu"])
    np.random.set_state(states["numpy"])
    random.setstate(states["python"])
    if device.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"])


def _has_state_dict(value: object) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def _is_plain(value: object) -> bool:
    """Return whether `load_plain` could read the value back, by trying it."""
    if isinstance(value, Tensor):
        return True
    # Tensors can always be saved, and are left out because they are large.
    without_tensors = _map_tensors(value, lambda _: None)
    file = io.BytesIO()
    try:
        torch.save(without_tensors, file)
        file.seek(0)
        load_plain(file)
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True


def _move_tensors(value: object, device: torch.device) -> None:
    """Move tensors to the device in place, so that references to them stay valid."""
    for tensor in _tensors_in(value):
        tensor.data = tensor.data.to(device)


def _tensors_in(value: object) -> list[Tensor]:
    """Return the tensors in nested dicts, lists and tuples."""
    tensors: list[Tensor] = []
    _map_tensors(value, tensors.append)
    return tensors


def _map_tensors(value: Any, function: Callable[[Tensor], object]) -> Any:
    """Copy nested dicts, lists and tuples, replacing each tensor with `function(tensor)`."""
    if type(value) in (dict, OrderedDict):
        return {key: _map_tensors(item, function) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_map_tensors(item, function) for item in value]
    return function(value) if isinstance(value, Tensor) else value
