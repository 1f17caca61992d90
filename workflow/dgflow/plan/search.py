"""Checks an experiment's `search`, and gives each algorithm its part."""

from collections.abc import Callable, Mapping
from typing import Any

from dgflow.config.load import config_error, require_known
from dgflow.config.studies import Range
from dgflow.plan.algorithms import AlgorithmFile, Algorithms

Override = float | list[float] | Range

SHARED = ("lr", "weight_decay", "batch_size", "dropout")
FRACTION = (lambda value: 0 <= value < 1, "at least 0 and below 1")
POSITIVE = (lambda value: value > 0, "above 0")
NOT_NEGATIVE = (lambda value: value >= 0, "at least 0")
ALLOWED: dict[str, tuple[Callable[[float], bool], str]] = {
    "lr": POSITIVE,
    "weight_decay": NOT_NEGATIVE,
    "batch_size": (lambda value: value >= 2, "at least 2"),
    "dropout": FRACTION,
    "feature_drop": FRACTION,
    "batch_drop": FRACTION,
    "alpha": POSITIVE,
    "lambda": NOT_NEGATIVE,
    "gamma": NOT_NEGATIVE,
    "eta": NOT_NEGATIVE,
    "anneal_steps": NOT_NEGATIVE,
    "floor": (lambda value: value <= 0, "at most 0"),
}


def overrides_by_algorithm(
    key: str, search: Mapping[str, Override], algorithms: Algorithms
) -> Callable[[AlgorithmFile], dict[str, Any]]:
    """`lr` applies to every algorithm, and `VREx.lambda` to that one."""
    by_owner: dict[str, dict[str, Any]] = {}
    for written, override in search.items():
        owner, _, name = written.rpartition(".")
        algorithm = algorithms.find(key, owner) if owner else None
        known = [*SHARED, *(algorithm.hyperparameters if algorithm else ())]
        if not owner and name in ALLOWED and name not in SHARED:
            raise config_error(
                key, f"'{name}' belongs to an algorithm. Write it as ALGORITHM.{name}."
            )
        require_known(key, "hyper-parameter", [name], known)
        plain = override.model_dump() if isinstance(override, Range) else override
        if name in SHARED or (algorithm and algorithm.built_in):
            allows, wording = ALLOWED[name]
            if not all(map(allows, _numbers_in(override))):
                raise config_error(f"{key}.{written}", f"should be {wording}.")
        by_owner.setdefault(algorithm.name if algorithm else "", {})[name] = plain
    return lambda algorithm: by_owner.get("", {}) | by_owner.get(algorithm.name, {})


def _numbers_in(override: Override) -> list[float]:
    if isinstance(override, Range):
        return [override.default, override.low, override.high]
    return override if isinstance(override, list) else [override]
