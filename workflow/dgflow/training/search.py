"""DomainBed's random search over hyperparameters.

Trial 0 takes every hyperparameter's default, and later trials draw at random. A draw depends only
on the seed, the trial and the hyperparameter's name. Algorithms therefore share their draws of
`lr` and the like, which makes comparisons between them paired.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dgflow.core.digest import seed_from

Hyperparameters = Mapping[str, Any]
"""A trial's hyperparameters by name. Each is a scalar tensor when trials train as one stack."""

# These are rounded down in every algorithm, with or without `Whole`.
INTEGER_HYPERPARAMETERS = ("batch_size", "anneal_steps")

# A float64 can represent this many evenly spaced values between 0 and 1 exactly.
QUANTILE_STEPS = 2**53


@dataclass(frozen=True)
class Uniform:
    """A hyperparameter that is drawn uniformly from an interval.

    Parameters
    ----------
    default : float
        The value in trial 0.
    low, high : float
        The ends of the interval.

    Examples
    --------
    >>> from dgflow.algorithm import Uniform
    >>> SEARCH = {"focus": Uniform(default=2, low=0, high=5)}
    """

    default: float
    low: float
    high: float

    def at(self, quantile: float) -> float:
        """Return the value at a quantile in [0, 1)."""
        return self.low + quantile * (self.high - self.low)


class LogUniform(Uniform):
    """A hyperparameter whose logarithm is drawn uniformly, as suits a rate or a penalty's weight.

    Parameters
    ----------
    default : float
        The value in trial 0. It may lie outside the interval, and may be 0.
    low, high : float
        The ends of the interval, which must be positive. They are values, and not exponents.

    Examples
    --------
    >>> from dgflow.algorithm import LogUniform
    >>> SEARCH = {"lambda": LogUniform(default=1, low=0.01, high=100)}
    """

    def at(self, quantile: float) -> float:
        """Return the value at a quantile in [0, 1)."""
        return self.low * (self.high / self.low) ** quantile


@dataclass(frozen=True)
class OneOf:
    """A hyperparameter that is drawn from a list of equally likely options.

    If the default and all the options are numbers, the value is a float; use `Whole` for an
    integer. If any is a string, a boolean or None, the value is the option as it was written.

    Parameters
    ----------
    default : object
        The value in trial 0.
    options : tuple
        The values that later trials choose among.

    Examples
    --------
    >>> from dgflow.algorithm import OneOf
    >>> SEARCH = {
    ...     "rho": OneOf(default=0.05, options=(0.01, 0.05, 0.1)),
    ...     "weights": OneOf(default="uniform", options=("uniform", "distance")),
    ... }
    """

    default: Any
    options: tuple[Any, ...]

    def at(self, quantile: float) -> Any:
        """Return the option at a quantile in [0, 1)."""
        return self.options[int(quantile * len(self.options))]


@dataclass(frozen=True)
class Whole:
    """An integer hyperparameter, which is drawn from another distribution and rounded down.

    Parameters
    ----------
    within : Uniform, LogUniform or OneOf
        The distribution to draw from.

    Examples
    --------
    >>> from dgflow.algorithm import LogUniform, Whole
    >>> SEARCH = {"width": Whole(LogUniform(default=256, low=64, high=1024))}
    """

    within: Uniform | OneOf


@dataclass(frozen=True)
class Like:
    """A hyperparameter that has the same distribution as another, and is drawn independently.

    If the config's `search` sets the other one, that applies to this one too.

    Parameters
    ----------
    name : str
        The name of the other hyperparameter.

    Examples
    --------
    >>> from dgflow.algorithm import Like
    >>> SEARCH = {"critic_lr": Like("lr")}
    """

    name: str


def fixed(value: Any) -> OneOf:
    """Declare a hyperparameter that is not searched, but that a config's `search` can set.

    Parameters
    ----------
    value : object
        The value in every trial.

    Returns
    -------
    OneOf
        A distribution with that one option.

    Examples
    --------
    >>> from dgflow.algorithm import fixed
    >>> SEARCH = {"tolerance": fixed(0.3)}
    """
    return OneOf(value, (value,))


Distribution = Uniform | OneOf | Whole | Like
Space = Mapping[str, Distribution]

# A config can replace a distribution by one number, by a list whose values the trials take in
# turn, or by a new interval. A list may also hold the words, booleans or None of a `OneOf`.
Override = float | list[Any] | Uniform

_DROPOUT = OneOf(0.0, (0.0, 0.1, 0.5))

# These are the hyperparameters that every network has. DomainBed has the space "small" for small
# images such as MNIST's, and the space "other" for everything else.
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
# DomainBed's learning rates suit a pretrained backbone, and would leave a new head half trained.
SPACES["head"] = {**SPACES["other"], "lr": LogUniform(1e-3, 1e-4, 1e-2)}
# LoRA's best rate is about ten times that of full fine-tuning (Schulman et al., 2025).
SPACES["lora"] = {**SPACES["other"], "lr": LogUniform(5e-4, 1e-4, 10**-2.5)}


def mild_space(space: Space) -> Space:
    """Return narrow ranges with the same defaults, for trials whose weights will be averaged.

    For the space "other" these are DiWA's. Any other keeps their proportions to its defaults.
    """
    defaults = draw_hyperparameters(space, overrides={}, seed=0, trial=0)
    lr = defaults["lr"]
    return {
        **space,
        "lr": OneOf(lr, (lr / 5, 3 * lr / 5, lr)),
        "weight_decay": OneOf(0.0, (1e-6, 1e-4)),
        "batch_size": fixed(defaults["batch_size"]),
    }


def draw_hyperparameters(
    space: Space, overrides: Mapping[str, Override], seed: int, trial: int, step_scale: float = 1.0
) -> dict[str, Any]:
    """Return the hyperparameters of one trial, keyed by name.

    Parameters
    ----------
    space : mapping of str to Distribution
        The hyperparameters to draw.
    overrides : mapping of str to Override
        What the config's `search` puts in place of some of the distributions.
    seed, trial : int
        The same seed and trial always give the same values.
    step_scale : float
        The length of training as a fraction of DomainBed's. `anneal_steps` shrinks by this
        factor, unless it is overridden.
    """
    hp: dict[str, Any] = {}
    for name, distribution in space.items():
        override = overrides.get(name)
        while isinstance(distribution, Like):
            if override is None:
                override = overrides.get(distribution.name)
            distribution = space[distribution.name]

        is_integer = name in INTEGER_HYPERPARAMETERS
        if isinstance(distribution, Whole):
            is_integer = True
            distribution = distribution.within

        if override is None:
            value = _draw(distribution, seed, trial, name)
            if name == "anneal_steps":
                value = round(math.floor(value) * step_scale)
        elif isinstance(override, Uniform):
            value = _draw(_with_interval(distribution, override), seed, trial, name)
        elif isinstance(override, list):
            value = override[trial % len(override)]
        else:
            value = override

        if is_integer and _is_number(value):
            hp[name] = math.floor(value)
        elif _is_categorical(distribution):
            hp[name] = value
        else:
            hp[name] = float(value)
    return hp


def _draw(distribution: Uniform | OneOf, seed: int, trial: int, name: str) -> Any:
    """Return the default in trial 0, and a reproducible random value in any other."""
    if trial == 0:
        return distribution.default
    quantile = seed_from("search", seed, trial, name) % QUANTILE_STEPS / QUANTILE_STEPS
    return distribution.at(quantile)


def _with_interval(distribution: Uniform | OneOf, interval: Uniform) -> Uniform:
    """Return a distribution on the config's interval, keeping a log scale where possible."""
    if isinstance(distribution, LogUniform) and interval.low > 0:
        return LogUniform(interval.default, interval.low, interval.high)
    return Uniform(interval.default, interval.low, interval.high)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_categorical(distribution: Uniform | OneOf) -> bool:
    """Return whether this is a choice among options that are not all numbers."""
    if not isinstance(distribution, OneOf):
        return False
    return not all(_is_number(option) for option in (distribution.default, *distribution.options))
