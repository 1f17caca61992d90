"""Collects the hooks and the search space of an algorithm and its add-ons."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.training.hooks import HOOKS
from dgflow.training.search import Distribution, Space

Hooks = Mapping[str, Callable[..., Any]]
"""The hooks that one file defines, keyed by name."""

# A stack has one loss and one Adam for all its trials, so it cannot run the other hooks.
STACKABLE_HOOKS = {"draw", "loss"}


@dataclass(frozen=True)
class Algorithm:
    """An algorithm and its add-ons, in the form that the training loop uses.

    Attributes
    ----------
    name
        The name to use in error messages, such as "CORAL+SWAD".
    hooks_by_file
        The hooks of the algorithm's file, followed by those of each add-on.
    search
        The ranges of the hyperparameters that the files declare.
    stackable
        Whether several trials can be trained in one batched pass.
    static
        Whether it is stackable and its loss runs the same operations at every step, so that a
        step can be recorded and replayed. `batch.step` is then a tensor.
    is_known_to_suit_regression
        Whether it can train on a regression without being watched for any use of classes.
    """

    name: str
    hooks_by_file: tuple[Hooks, ...]
    search: Space
    stackable: bool
    static: bool
    is_known_to_suit_regression: bool = False

    @classmethod
    def of(cls, module: Any, *add_ons: Any, name: str = "the algorithm") -> "Algorithm":
        """Build an algorithm from its imported module and those of its add-ons."""
        files = (module, *add_ons)
        hooks_by_file = tuple(_read_hooks(file, name) for file in files)
        search: dict[str, Distribution] = {}
        for file in files:
            search.update(_read_search_space(file, name))

        declares_stackable = all(getattr(file, "STACKABLE", False) for file in files)
        stackable = declares_stackable and hooks_by_file[0].keys() <= STACKABLE_HOOKS
        static = stackable and getattr(module, "STATIC_LOSS", False)
        return cls(name, hooks_by_file, search, stackable, static, _suits_regression(module))

    @property
    def main_hooks(self) -> Hooks:
        """The hooks of the algorithm itself, without those of its add-ons."""
        return self.hooks_by_file[0]

    def has(self, hook: str) -> bool:
        """Return whether the algorithm or any add-on defines this hook."""
        return any(hook in hooks for hooks in self.hooks_by_file)


def _suits_regression(module: Any) -> bool:
    """Return whether a file says that it needs no classes. A built-in one need not say so."""
    is_built_in = getattr(module, "__package__", None) == "dgflow.training.algorithms"
    return not getattr(module, "NEEDS_CLASSES", not is_built_in)


def _read_hooks(module: Any, algorithm_name: str) -> Hooks:
    """Return the hooks that a module defines, after checking their arguments."""
    hooks = {}
    for name in HOOKS:
        hook = getattr(module, name, None)
        if callable(hook):
            hooks[name] = hook
    if "training_step" in hooks:
        # A function called `loss` is then only a helper of `training_step`.
        hooks.pop("loss", None)

    for name, hook in hooks.items():
        try:
            inspect.signature(hook).bind(*HOOKS[name])
        except TypeError:
            signature = f"{name}({', '.join(HOOKS[name])})"
            message = f"{algorithm_name}: `{name}` must be written as {signature}."
            raise DgflowError(message) from None
    return hooks


def _read_search_space(module: Any, algorithm_name: str) -> Space:
    """Return a module's `SEARCH`, after checking that every entry is a distribution."""
    search = getattr(module, "SEARCH", {})
    for name, distribution in search.items():
        is_custom_distribution = hasattr(distribution, "at")
        if not isinstance(distribution, Distribution) and not is_custom_distribution:
            raise DgflowError(
                f"{algorithm_name}: SEARCH gives '{name}' no range. Use Uniform, LogUniform or "
                "OneOf to search it, or fixed(value) to keep it constant."
            )
    return search
