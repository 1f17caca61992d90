"""The algorithms that a config can name. Each one's file holds all that is known of it."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import ge, gt, le, lt
from pathlib import Path
from typing import Any

from dgflow.core.errors import config_error, require_known, suggest
from dgflow.core.layout import PACKAGE
from dgflow.core.names import loose
from dgflow.jobs import code
from dgflow.jobs.code import assignments, declared, parsed
from dgflow.studies.networks.jobs import AlgorithmCode
from dgflow.studies.networks.settings import Range, SearchEntry
from dgflow.training.search import Override, Uniform

BUILT_IN = PACKAGE / "training" / "algorithms"
SHARED_LIMITS = {
    "lr": {"above": 0},
    "weight_decay": {"at least": 0},
    "batch_size": {"at least": 2},
    "dropout": {"at least": 0, "below": 1},
}
TESTS = {"above": gt, "at least": ge, "below": lt, "at most": le}


@dataclass(frozen=True)
class AlgorithmFile:
    name: str
    file: Path
    built_in: bool
    rank: int

    @property
    def batches(self) -> tuple[str, ...]:
        return declared(self.file, "BATCHES", ("balanced", "proportional"))

    @property
    def compares_domains(self) -> bool:
        """Whether one source domain would leave it nothing to add to ERM."""
        return bool(declared(self.file, "COMPARES_DOMAINS", False))

    @cached_property
    def source(self) -> AlgorithmCode:
        if self.built_in:
            return AlgorithmCode(self.name, self.file.stem, code.built_in_code(self.file))
        return AlgorithmCode(self.name, None, code.code_digest(code.with_neighbours(self.file)))

    @cached_property
    def ignores(self) -> tuple[str, ...]:
        """Settings that cannot change its result. Edited code might read any."""
        is_released = str(self.source.code).startswith("revision")
        return declared(self.file, "IGNORES", ()) if is_released else ()

    @property
    def limits(self) -> dict[str, Any]:
        """For each of its own hyper-parameters; a user's are not limited."""
        search = assignments(self.file).get("SEARCH")
        keys = search.keys if isinstance(search, ast.Dict) else []
        limits = declared(self.file, "LIMITS", {}) if self.built_in else {}
        names = [str(key.value) for key in keys if isinstance(key, ast.Constant)]
        return {name: limits.get(name, {}) for name in names}


class Algorithms:
    def __init__(self, own: Mapping[str, Path]) -> None:
        files = sorted(BUILT_IN.glob("[!_.]*.py"), key=lambda f: (declared(f, "PLACE", 1e9), f))
        listed = [(declared(file, "NAME", file.stem), file, True) for file in files]
        listed += [(name, file, False) for name, file in sorted(own.items())]
        self.known: dict[str, AlgorithmFile] = {}
        for rank, (name, file, built_in) in enumerate(listed):
            if taken := self.known.get(loose(name)):
                raise config_error(f"algorithms.{name}", f"the name is taken by '{taken.name}'.")
            self.known[loose(name)] = AlgorithmFile(name, file, built_in, rank)

    def find(self, key: str, name: str) -> AlgorithmFile:
        """The algorithm of this name, whatever its case and punctuation."""
        algorithm = self.known.get(loose(name))
        if algorithm is None:
            advice = suggest(name, (known.name for known in self.known.values()))
            raise config_error(key, f"unknown algorithm '{name}'. {advice}")
        path_key = f"algorithms.{algorithm.name}.path"
        if not algorithm.file.is_file() or algorithm.file.suffix != ".py":
            raise config_error(path_key, f"there is no Python file {algorithm.file}.")
        functions = [getattr(node, "name", "") for node in parsed(algorithm.file).body]
        if "loss" not in (*functions, *assignments(algorithm.file)):
            raise config_error(path_key, f"{algorithm.file} defines no function `loss`.")
        return algorithm

    def overrides(
        self, key: str, search: Mapping[str, SearchEntry]
    ) -> dict[str, dict[str, Override]]:
        """By owner: `VREx.lambda` is under "VREx", and `lr`, which is everyone's, under ""."""
        by_owner: dict[str, dict[str, Override]] = {"": {}}
        for written, entry in search.items():
            owner, _, name = written.rpartition(".")
            algorithm = self.find(key, owner) if owner else None
            limits = (algorithm.limits if algorithm else {}) | SHARED_LIMITS
            built_in = (known for known in self.known.values() if known.built_in)
            if not owner and name not in limits and any(name in known.limits for known in built_in):
                fault = f"'{name}' belongs to an algorithm. Write it as ALGORITHM.{name}."
                raise config_error(key, fault)
            require_known(key, "hyper-parameter", [name], limits)
            override = Uniform(**vars(entry)) if isinstance(entry, Range) else entry
            _require_within(f"{key}.{written}", override, limits[name])
            by_owner.setdefault(algorithm.name if algorithm else "", {})[name] = override
        return by_owner


def _require_within(key: str, override: Override, limits: Mapping[str, float]) -> None:
    if isinstance(override, Uniform):
        override = [override.default, override.low, override.high]
    numbers = override if isinstance(override, list) else [override]
    if not all(TESTS[word](number, limit) for word, limit in limits.items() for number in numbers):
        wording = " and ".join(f"{word} {limit}" for word, limit in limits.items())
        raise config_error(key, f"should be {wording}.")
