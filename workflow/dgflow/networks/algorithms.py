"""The algorithms that a config can name, alone or with add-ons, as in CORAL+SWAD."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from operator import ge, gt, le, lt
from pathlib import Path
from typing import Any

from dgflow.core.errors import config_error, require_known, suggest
from dgflow.core.layout import PACKAGE
from dgflow.core.names import loose
from dgflow.jobs.code import declared
from dgflow.networks.algorithm_file import KINDS_OF_BATCH, AlgorithmFile
from dgflow.networks.jobs import AlgorithmCode
from dgflow.networks.settings import Range, SearchEntry
from dgflow.training.search import Override, Uniform

BUILT_IN = PACKAGE / "training" / "algorithms"
RESERVED = 13
"""A user's own algorithm takes the name of any later built-in one, as it may have had it first."""
SHARED_LIMITS = {
    "lr": {"above": 0},
    "weight_decay": {"at least": 0},
    "batch_size": {"at least": 2},
    "dropout": {"at least": 0, "below": 1},
}
TESTS = {"above": gt, "at least": ge, "below": lt, "at most": le}


@dataclass(frozen=True)
class AlgorithmSpec:
    """An algorithm's file, and then its add-ons'."""

    parts: tuple[AlgorithmFile, ...]
    rank: int

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self.parts)

    def says(self, flag: str) -> bool:
        return any(part.says(flag) for part in self.parts)

    def ignores(self, setting: str) -> bool:
        return all(setting in part.ignores for part in self.parts)

    @property
    def batches(self) -> tuple[str, ...]:
        each = [part.batches for part in self.parts]
        return tuple(kind for kind in KINDS_OF_BATCH if all(kind in own for own in each))

    @property
    def compares_domains(self) -> bool:
        """Whether one source domain would leave it nothing to add to ERM."""
        return self.says("COMPARES_DOMAINS")

    @property
    def interval(self) -> int | None:
        return min(filter(None, (part.interval for part in self.parts)), default=None)

    @property
    def source(self) -> AlgorithmCode:
        sources = tuple(part.source for part in self.parts)
        return sources[0] if len(sources) == 1 else AlgorithmCode(self.name, None, None, sources)

    @property
    def limits(self) -> dict[str, Any]:
        return {name: limit for part in self.parts for name, limit in part.limits.items()}

    def fault(self) -> str | None:
        """Why these files cannot go together."""
        for part in self.parts:
            if part.is_estimator:
                return (
                    f"{part.name} is a scikit-learn estimator. "
                    "It can run only in the study `compare`, and takes no add-on."
                )
        first, *add_ons = self.parts
        if first.is_add_on:
            remedy = f"Write it after an algorithm, as in ERM+{first.name}."
            fault = "is an add-on" if first.built_in else "defines no function `loss`"
            return f"{first.name} {fault}. {remedy}"
        for part in add_ons:
            if not part.is_add_on:
                return f"{part.name} is an algorithm, and only an add-on such as SWAD can follow +."
        for one, other in combinations(self.parts, 2):
            if "evaluated_weights" in one.hooks and "evaluated_weights" in other.hooks:
                return f"{one.name} and {other.name} both name the weights to evaluate. Drop one."
            if shared := sorted(one.limits.keys() & other.limits.keys()):
                return f"{one.name} and {other.name} both search '{shared[0]}'. Rename or drop one."
        return None if self.batches else f"the parts of {self.name} need different BATCHES."


class Algorithms:
    def __init__(self, own: Mapping[str, Path]) -> None:
        files = sorted(BUILT_IN.glob("[!_.]*.py"), key=lambda f: (declared(f, "PLACE", 1e9), f))
        listed = [(declared(file, "NAME", file.stem), file, True) for file in files]
        listed += [(name, file, False) for name, file in sorted(own.items())]
        self.known: dict[str, AlgorithmFile] = {}
        self._ranks = len(listed)
        for rank, (name, file, built_in) in enumerate(listed):
            taken = self.known.get(loose(name))
            if taken and (taken.rank < RESERVED or not taken.built_in):
                raise config_error(f"algorithms.{name}", f"the name is taken by '{taken.name}'.")
            self.known[loose(name)] = AlgorithmFile(name, file, built_in, rank)

    def find(self, key: str, name: str) -> AlgorithmSpec:
        """The algorithm of this name, whatever its case and punctuation."""
        recipe = self._recipe(key, name)
        if fault := recipe.fault():
            raise config_error(key, fault)
        return recipe

    def overrides(
        self, key: str, search: Mapping[str, SearchEntry]
    ) -> dict[str, dict[str, Override]]:
        """By owner: `VREx.lambda` is under "VREx", and `lr`, which is everyone's, under ""."""
        by_owner: dict[str, dict[str, Override]] = {"": {}}
        for written, entry in search.items():
            owner, _, name = written.rpartition(".")
            algorithm = self._recipe(key, owner) if owner else None
            limits = algorithm.limits if algorithm else {}
            if algorithm is None or not algorithm.parts[0].is_estimator:
                limits = limits | SHARED_LIMITS
            built_in = (known for known in self.known.values() if known.built_in)
            if not owner and name not in limits and any(name in known.limits for known in built_in):
                fault = f"'{name}' belongs to an algorithm. Write it as ALGORITHM.{name}."
                raise config_error(key, fault)
            require_known(key, "hyper-parameter", [name], limits)
            override = Uniform(**vars(entry)) if isinstance(entry, Range) else entry
            _require_within(f"{key}.{written}", override, limits[name])
            by_owner.setdefault(algorithm.name if algorithm else "", {})[name] = override
        return by_owner

    def _recipe(self, key: str, name: str) -> AlgorithmSpec:
        # A user's own name may hold a +.
        names = [name] if loose(name) in self.known else name.split("+")
        first, *add_ons = (self._file(key, each.strip()) for each in names)
        parts = first, *sorted(add_ons, key=lambda part: part.rank)
        # As digits, so that no two recipes share a rank.
        return AlgorithmSpec(parts, sum(part.rank * self._ranks**n for n, part in enumerate(parts)))

    def _file(self, key: str, name: str) -> AlgorithmFile:
        found = self.known.get(loose(name))
        if found is None:
            advice = suggest(name, (known.name for known in self.known.values()))
            raise config_error(key, f"unknown algorithm '{name}'. {advice}")
        path_key = f"algorithms.{found.name}.path"
        if not found.file.is_file() or found.file.suffix != ".py":
            raise config_error(path_key, f"there is no Python file {found.file}.")
        if fault := found.fault():
            raise config_error(path_key, fault)
        return found


def _require_within(key: str, override: Override, limits: Mapping[str, float]) -> None:
    if isinstance(override, Uniform):
        override = [override.default, override.low, override.high]
    numbers = override if isinstance(override, list) else [override]
    if not all(TESTS[word](number, limit) for word, limit in limits.items() for number in numbers):
        wording = " and ".join(f"{word} {limit}" for word, limit in limits.items())
        raise config_error(key, f"should be {wording}.")
