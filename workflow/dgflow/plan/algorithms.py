"""The algorithms that a config can name: the package's own, and users' files."""

import ast
from dataclasses import dataclass
from pathlib import Path

from dgflow.config.load import config_error
from dgflow.config.root import Config
from dgflow.core.errors import suggest
from dgflow.core.names import loose
from dgflow.plan.code import assignments, declared, modules_in, parsed


@dataclass(frozen=True)
class AlgorithmFile:
    name: str
    file: Path
    built_in: bool

    @property
    def batches(self) -> tuple[str, ...]:
        return declared(self.file, "BATCHES", ("balanced", "proportional"))

    @property
    def hyperparameters(self) -> list[str]:
        return search_keys(self.file, "SEARCH")


def search_keys(file: Path, name: str) -> list[str]:
    search = assignments(file).get(name)
    keys = search.keys if isinstance(search, ast.Dict) else []
    return [str(key.value) for key in keys if isinstance(key, ast.Constant)]


class Algorithms:
    def __init__(self, config: Config) -> None:
        self.own = config.algorithms
        files = modules_in("training/algorithms")
        known = [AlgorithmFile(declared(file, "NAME", file.stem), file, True) for file in files]
        self._known = {loose(algorithm.name): algorithm for algorithm in known}
        for name, entry in self.own.items():
            if loose(name) in self._known:
                taken = self._known[loose(name)].name
                raise config_error(f"algorithms.{name}", f"the name is taken by '{taken}'.")
            self._known[loose(name)] = AlgorithmFile(name, Path(entry.path).expanduser(), False)

    def find(self, key: str, name: str) -> AlgorithmFile:
        """The algorithm of this name, whatever its case and punctuation."""
        algorithm = self._known.get(loose(name))
        if algorithm is None:
            advice = suggest(name, (known.name for known in self._known.values()))
            raise config_error(key, f"unknown algorithm '{name}'. {advice}")
        path_key = f"algorithms.{algorithm.name}.path"
        if not algorithm.file.is_file() or algorithm.file.suffix != ".py":
            raise config_error(path_key, f"there is no Python file {algorithm.file}.")
        functions = [getattr(node, "name", "") for node in parsed(algorithm.file).body]
        if "loss" not in (*functions, *assignments(algorithm.file)):
            raise config_error(path_key, f"{algorithm.file} defines no function `loss`.")
        return algorithm
