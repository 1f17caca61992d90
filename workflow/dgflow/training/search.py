"""DomainBed's random search. Trial 0 takes the defaults; draws are shared between algorithms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dgflow.core.digest import seed_from

Hyperparameters = Mapping[str, Any]
"""Numbers by name; or scalar tensors, when trials are trained stacked."""

WHOLE_NUMBERS = ("batch_size", "anneal_steps")


@dataclass(frozen=True)
class Uniform:
    default: float
    low: float
    high: float

    def at(self, quantile: float) -> float:
        return self.low + quantile * (self.high - self.low)


class LogUniform(Uniform):
    def at(self, quantile: float) -> float:
        return self.low * (self.high / self.low) ** quantile


@dataclass(frozen=True)
class OneOf:
    default: Any
    options: tuple[Any, ...]

    def at(self, quantile: float) -> Any:
        return self.options[int(quantile * len(self.options))]


@dataclass(frozen=True)
class Whole:
    """Another range's values, rounded down."""

    within: Uniform | OneOf


@dataclass(frozen=True)
class Like:
    """A draw of its own from the range of another hyper-parameter, such as `lr`."""

    name: str


Distribution = Uniform | OneOf | Whole | Like
Space = Mapping[str, Distribution]
Override = float | list[float] | Uniform
"""A fixed number, a list that trials take in turn, or a new range on the old one's scale."""

_DROPOUT = OneOf(0.0, (0.0, 0.1, 0.5))
SPACES: dict[str, Space] = {
    "small": {
        "lr": LogUniform(1e-3, 10**-4.5, 10**-2.5),
        "weight_decay": OneOf(0.0, (0.0,)),
        "batch_size": LogUniform(64, 2**3, 2**9),
        "dropout": _DROPOUT,
    },
    "other": {
        "lr": LogUniform(5e-5, 1e-5, 10**-3.5),
        "weight_decay": LogUniform(0.0, 1e-6, 1e-2),
        "batch_size": LogUniform(32, 2**3, 2**5.5),
        "dropout": _DROPOUT,
    },
}
# DomainBed's learning rates suit a pretrained backbone, and leave a new head half trained.
SPACES["head"] = {**SPACES["other"], "lr": LogUniform(1e-3, 1e-4, 1e-2)}


def fixed(value: Any) -> OneOf:
    """Not searched, but a config can set it."""
    return OneOf(value, (value,))


def draw_hyperparameters(
    space: Space, overrides: Mapping[str, Override], seed: int, trial: int, step_scale: float = 1.0
) -> dict[str, Any]:
    drawn: dict[str, Any] = {}
    for name, distribution in space.items():
        override, is_whole = overrides.get(name), name in WHOLE_NUMBERS
        while isinstance(distribution, Like):
            override = overrides.get(distribution.name) if override is None else override
            distribution = space[distribution.name]
        if isinstance(distribution, Whole):
            distribution, is_whole = distribution.within, True
        if isinstance(override, Uniform):
            logarithmic = isinstance(distribution, LogUniform) and override.low > 0
            distribution = (LogUniform if logarithmic else Uniform)(**vars(override))
        if override is None or isinstance(override, Uniform):
            quantile = seed_from("search", seed, trial, name) % 2**53 / 2**53
            value = distribution.at(quantile) if trial else distribution.default
        else:
            value = override[trial % len(override)] if isinstance(override, list) else override
        if name == "anneal_steps" and override is None:
            value = round(math.floor(value) * step_scale)
        if is_whole and _is_number(value):
            drawn[name] = math.floor(value)
        elif _is_categorical(distribution):
            drawn[name] = value
        else:
            drawn[name] = float(value)
    return drawn


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_categorical(distribution: object) -> bool:
    """Return whether this is a choice among options that are not all numbers."""
    if not isinstance(distribution, OneOf):
        return False
    return not all(_is_number(option) for option in (distribution.default, *distribution.options))
