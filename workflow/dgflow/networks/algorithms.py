"""Finds the algorithms that a config names, alone or with add-ons, as in `CORAL+SWAD`."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, TypeVar

from dgflow.core.errors import config_error, require_known, suggest
from dgflow.core.layout import PACKAGE
from dgflow.core.names import normalise_name
from dgflow.jobs.code import imported_algorithms, read_constant
from dgflow.networks.algorithm_file import BATCH_KINDS, AlgorithmFile, Limits
from dgflow.networks.jobs import AlgorithmCode
from dgflow.networks.settings import Range, SearchEntry
from dgflow.networks.values import Declaration, Value, is_number
from dgflow.training.algorithms import BUILT_IN_MODULES
from dgflow.training.search import Override, Uniform

T = TypeVar("T")

BUILT_IN = PACKAGE / "training" / "algorithms"

# A single plus sign joins the parts of a name. Two belong to the part before them, as in ERM++.
PART_NAME = re.compile(r"[^+\s][^+]*(?:\+\+)?")

# Every network has these hyperparameters, whichever algorithm trains it.
SHARED_LIMITS: dict[str, Limits] = {
    "lr": {"above": 0},
    "weight_decay": {"at least": 0},
    "batch_size": {"at least": 2},
    "dropout": {"at least": 0, "below": 1},
}
COMPARISONS = {
    "above": operator.gt,
    "at least": operator.ge,
    "below": operator.lt,
    "at most": operator.le,
}


@dataclass(frozen=True)
class AlgorithmSpec:
    """An algorithm together with its add-ons.

    Attributes
    ----------
    parts : tuple of AlgorithmFile
        The algorithm's file, followed by those of its add-ons in order of rank.
    rank : int
        A number that no other combination has. It orders the rows of tables.
    """

    parts: tuple[AlgorithmFile, ...]
    rank: int

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self.parts)

    @property
    def prefixes(self) -> tuple[str, ...]:
        """Return the prefixes of the entries in `search` that apply to it, least specific first.

        For `CORAL+SWAD` these are "", which stands for no prefix, "CORAL", "SWAD" and "CORAL+SWAD".
        """
        return ("", *(part.name for part in self.parts), self.name)

    def declares(self, flag: str) -> bool:
        """Return whether any part sets a flag, such as `FINETUNE_ONLY`, to true."""
        return any(part.declares(flag) for part in self.parts)

    def ignores(self, setting: str) -> bool:
        """Return whether a setting, such as `anchor`, is known not to affect any part."""
        return all(setting in part.ignores for part in self.parts)

    @property
    def batches(self) -> tuple[str, ...]:
        """Return the kinds of batch that every part accepts."""
        accepted = set(BATCH_KINDS)
        for part in self.parts:
            accepted.intersection_update(part.batches)
        return tuple(kind for kind in BATCH_KINDS if kind in accepted)

    @property
    def default_batches(self) -> str:
        """Return the kind of batch that it trains on where a study does not vary that."""
        return "balanced" if "balanced" in self.batches else "proportional"

    @property
    def compares_domains(self) -> bool:
        """Return whether it needs at least two source domains to differ from ERM."""
        return self.declares("COMPARES_DOMAINS")

    @property
    def needs_classes(self) -> bool:
        """Return whether its formula uses classes, so that it cannot train on a regression."""
        return self.declares("NEEDS_CLASSES")

    @property
    def averages_trials(self) -> bool:
        """Return whether its trials are averaged into one model."""
        return any(part.averages_trials for part in self.parts)

    @property
    def interval(self) -> int | None:
        """Return the shortest checkpoint interval that a part asks for, if any does."""
        intervals = [part.interval for part in self.parts if part.interval is not None]
        return min(intervals, default=None)

    @property
    def source(self) -> AlgorithmCode:
        """Return the identity of its code, which goes into the keys of its results."""
        sources = tuple(part.source for part in self.parts)
        if len(sources) == 1:
            return sources[0]
        return AlgorithmCode(self.name, module=None, code=None, parts=sources)

    @property
    def limits(self) -> dict[str, Limits]:
        """Return the limits of all the parts' hyperparameters, keyed by hyperparameter."""
        limits: dict[str, Limits] = {}
        for part in self.parts:
            limits.update(part.limits)
        return limits

    def fault(self) -> str | None:
        """Return the reason why these parts cannot train a network, or None if they can."""
        for part in self.parts:
            if part.is_estimator:
                return (
                    f"{part.name} is a scikit-learn estimator. "
                    "It can run only in the study `compare`, and cannot be combined with an add-on."
                )
        first, *add_ons = self.parts
        if first.is_add_on:
            problem = "is an add-on" if first.built_in else "defines no function `loss`"
            return f"{first.name} {problem}. Write it after an algorithm, as in ERM+{first.name}."
        for part in add_ons:
            if not part.is_add_on:
                return f"{part.name} is an algorithm. Only an add-on, such as SWAD, can follow a +."
        for one, other in combinations(self.parts, 2):
            if "evaluated_weights" in one.hooks and "evaluated_weights" in other.hooks:
                return f"{one.name} and {other.name} both choose the weights to evaluate. Drop one."
            if one.built_in and one.name == "LPFT" and other.averages_trials:
                return f"{other.name} already starts a fine-tune from a fitted head. Drop LPFT."
            shared = sorted(one.limits.keys() & other.limits.keys())
            if shared:
                return (
                    f"{one.name} and {other.name} both have a hyperparameter '{shared[0]}'. "
                    "Rename it in one of them, or drop one."
                )
        if not self.batches:
            return f"the parts of {self.name} have no kind of batch in common in their BATCHES."
        return None


class Hyperparameter(NamedTuple):
    """The hyperparameter that a name such as `CORAL.gamma` or `lr` stands for in a config.

    Attributes
    ----------
    prefix : str
        The algorithm's proper name, or "" if the name applies to every network.
    name : str
    limits : Limits
    declaration : Declaration
    """

    prefix: str
    name: str
    limits: Limits
    declaration: Declaration

    def check(self, key: str, values: Sequence[Value]) -> list[Value]:
        """Return the values as the algorithm expects them, or raise a config error about `key`."""
        values = [self.declaration.check(key, value) for value in values]
        numbers = [value for value in values if is_number(value)]
        for comparison, bound in self.limits.items():
            if not all(COMPARISONS[comparison](number, bound) for number in numbers):
                wording = " and ".join(f"{word} {limit}" for word, limit in self.limits.items())
                raise config_error(key, f"should be {wording}.")
        return values


class Algorithms:
    """The built-in algorithms and the user's, which can be looked up by name.

    Parameters
    ----------
    user_files : mapping of str to Path
        The config's `algorithms`. One that has the name of a built-in algorithm replaces it.

    Attributes
    ----------
    known : dict of str to AlgorithmFile
        Every algorithm, add-on and estimator, keyed by its name without case or punctuation.
    """

    def __init__(self, user_files: Mapping[str, Path]) -> None:
        self.known: dict[str, AlgorithmFile] = {}
        self._rank_count = len(BUILT_IN_MODULES) + len(user_files)

        for rank, module in enumerate(BUILT_IN_MODULES):
            file = BUILT_IN / f"{module}.py"
            name = read_constant(file, "NAME", default=module)
            self.known[normalise_name(name)] = AlgorithmFile(name, file, built_in=True, rank=rank)

        for rank, name in enumerate(sorted(user_files), start=len(BUILT_IN_MODULES)):
            namesake = self.known.get(normalise_name(name))
            if namesake is not None and not namesake.built_in:
                raise config_error(f"algorithms.{name}", f"the name is taken by '{namesake.name}'.")
            file = user_files[name]
            self.known[normalise_name(name)] = AlgorithmFile(name, file, built_in=False, rank=rank)

    def find(self, key: str, name: str) -> AlgorithmSpec:
        """Return the algorithm of this name, after checking that it can train a network.

        Parameters
        ----------
        key : str
            Where the name stands in the config, for error messages.
        name : str
            A name such as `CORAL` or `coral + swad`. Case and punctuation do not matter.
        """
        algorithm = self._parse(key, name)
        fault = algorithm.fault()
        if fault:
            raise config_error(key, fault)
        return algorithm

    def overrides(
        self, key: str, search: Mapping[str, SearchEntry]
    ) -> dict[str, dict[str, Override]]:
        """Check an experiment's `search`, and group its entries by algorithm.

        Parameters
        ----------
        key : str
            Where `search` stands in the config, for error messages.
        search : mapping
            The setting itself, such as `{"lr": 0.1, "VREx.lambda": [1, 10]}`.

        Returns
        -------
        dict
            For that example, `{"": {"lr": 0.1}, "VREx": {"lambda": [1, 10]}}`. The entries under
            the empty name apply to every network.
        """
        by_algorithm: dict[str, dict[str, Override]] = {"": {}}
        for entry_name, entry in search.items():
            hyperparameter = self.find_hyperparameter(key, entry_name)
            entry_key = f"{key}.{entry_name}"
            override: Override
            if isinstance(entry, Range):
                hyperparameter.check(entry_key, [entry.default, entry.low, entry.high])
                override = Uniform(entry.default, entry.low, entry.high)
            elif isinstance(entry, list):
                override = hyperparameter.check(entry_key, entry)
            else:
                (value,) = hyperparameter.check(entry_key, [entry])
                override = fixed_override(value)
            by_algorithm.setdefault(hyperparameter.prefix, {})[hyperparameter.name] = override
        return by_algorithm

    def find_hyperparameter(self, key: str, full_name: str) -> Hyperparameter:
        """Look up a name such as `CORAL.gamma` or `lr`, or raise a config error about `key`."""
        prefix, _, name = full_name.rpartition(".")
        files = []
        if prefix:
            algorithm = self._parse(key, prefix)
            prefix = algorithm.name
            limits = algorithm.limits
            if not algorithm.parts[0].is_estimator:
                limits = limits | SHARED_LIMITS
            for part in algorithm.parts:
                if name in part.limits:
                    files.append(part.file)
                    files += imported_algorithms(part.file) if part.built_in else []
        else:
            self._require_no_prefix_needed(key, name)
            limits = SHARED_LIMITS
        require_known(key, "hyperparameter", [name], limits)
        return Hyperparameter(prefix, name, limits[name], Declaration(name, files))

    def _require_no_prefix_needed(self, key: str, name: str) -> None:
        """Refuse a bare `lambda`, say, where the user must write `VREx.lambda`."""
        if name in SHARED_LIMITS:
            return
        files = [file for file in self.known.values() if file.file.is_file()]
        if any(name in file.limits for file in files):
            message = f"'{name}' belongs to an algorithm. Write it as ALGORITHM.{name}."
            raise config_error(key, message)

    def _parse(self, key: str, name: str) -> AlgorithmSpec:
        """Look up each part of a name such as `CORAL+SWAD`."""
        # The name that a user gives a single file may itself contain a plus sign.
        part_names = PART_NAME.findall(name)
        if normalise_name(name) in self.known or not part_names:
            part_names = [name]
        first, *add_ons = [self._find_file(key, part_name.strip()) for part_name in part_names]
        parts = (first, *sorted(add_ons, key=lambda part: part.rank))
        # The parts' ranks are the digits of one number, so no two combinations share a rank.
        rank = sum(part.rank * self._rank_count**digit for digit, part in enumerate(parts))
        return AlgorithmSpec(parts, rank)

    def _find_file(self, key: str, name: str) -> AlgorithmFile:
        """Return the file of one algorithm or add-on, after checking that it is usable."""
        part = self.known.get(normalise_name(name))
        if part is None:
            advice = suggest(name, [file.name for file in self.known.values()])
            raise config_error(key, f"unknown algorithm '{name}'. {advice}")
        path_key = f"algorithms.{part.name}.path"
        if not part.file.is_file() or part.file.suffix != ".py":
            raise config_error(path_key, f"there is no Python file {part.file}.")
        fault = part.fault()
        if fault:
            raise config_error(path_key, fault)
        return part


def fixed_override(value: Value) -> Override:
    """Return the override that gives every trial one value."""
    # An override of None would mean that there is none, so only a number stands without a list.
    return value if isinstance(value, float) else [value]


def entries_for(prefixes: Iterable[str], by_prefix: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """Return the entries of `search` or `ablate` that apply to a method. Later prefixes win."""
    entries: dict[str, T] = {}
    for prefix in prefixes:
        entries.update(by_prefix.get(prefix, {}))
    return entries
