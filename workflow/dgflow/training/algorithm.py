"""An algorithm as the loop sees it: the hooks of its file, and of each add-on's."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.training.hooks import HOOKS
from dgflow.training.search import Distribution, Space

Hooks = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Algorithm:
    name: str
    parts: tuple[Hooks, ...]
    """Its own file's first."""
    search: Space
    stackable: bool
    static: bool
    """Whether its loss also does the same operations at every step, whose number is a tensor."""

    @classmethod
    def of(cls, module: Any, *add_ons: Any, name: str = "the algorithm") -> "Algorithm":
        modules = (module, *add_ons)
        parts = tuple(_hooks_of(each, name) for each in modules)
        search = {key: value for each in modules for key, value in _search_of(each, name).items()}
        # A stack has one loss and one Adam for all its trials, and no place for modules of theirs.
        stackable = parts[0].keys() <= {"draw", "loss"} and all(
            getattr(each, "STACKABLE", False) for each in modules
        )
        is_static = stackable and getattr(module, "STATIC_LOSS", False)
        return cls(name, parts, search, stackable, is_static)

    @property
    def own(self) -> Hooks:
        return self.parts[0]

    def has(self, hook: str) -> bool:
        return any(hook in hooks for hooks in self.parts)


def _hooks_of(module: Any, algorithm: str) -> Hooks:
    hooks = {name: hook for name in HOOKS if callable(hook := getattr(module, name, None))}
    if "training_step" in hooks:
        hooks.pop("loss", None)  # It is the step's to call.
    for name, hook in hooks.items():
        try:
            inspect.signature(hook).bind(*HOOKS[name])
        except TypeError:
            wanted = f"{name}({', '.join(HOOKS[name])})"
            raise DgflowError(f"{algorithm}: `{name}` must be written as {wanted}.") from None
    return hooks


def _search_of(module: Any, algorithm: str) -> Space:
    search = getattr(module, "SEARCH", {})
    for name, distribution in search.items():
        if not (isinstance(distribution, Distribution) or hasattr(distribution, "at")):
            raise DgflowError(
                f"{algorithm}: SEARCH gives '{name}' no range. Use Uniform, LogUniform or OneOf; "
                "for one value, fixed(value)."
            )
    return search
