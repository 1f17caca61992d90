"""What an algorithm's file says of itself, read without running it."""

import ast
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.core.names import listed
from dgflow.jobs import code
from dgflow.jobs.code import assignments, declared, parsed
from dgflow.networks.jobs import AlgorithmCode
from dgflow.training.hooks import HOOKS, TRAINS

KINDS_OF_BATCH = ("balanced", "proportional")
DECLARATIONS = (
    "SEARCH", "BATCHES", "STACKABLE", "COMPARES_DOMAINS", "FINETUNE_ONLY", "SELECTS_LAST",
    "CHECKPOINT_INTERVAL", "NAME", *code.ABOUT,
)  # fmt: skip


@dataclass(frozen=True)
class AlgorithmFile:
    name: str
    file: Path
    built_in: bool
    rank: int

    def says(self, flag: str) -> bool:
        return bool(declared(self.file, flag, False))

    def fault(self) -> str | None:
        if self.is_estimator:
            return None
        if not self.hooks:
            return f"{self.file} defines no function `loss`, nor `training_step`, nor `estimator`."
        if self.is_add_on and "draw" in self.hooks:
            return f"{self.file} defines no function `loss`, and an add-on cannot `draw`."
        return None

    @cached_property
    def hooks(self) -> list[str]:
        found = [name for name in HOOKS if name in self._names]
        return [name for name in found if name != "loss" or "training_step" not in found]

    @property
    def is_estimator(self) -> bool:
        """Whether the file defines a scikit-learn estimator, rather than how to train a network."""
        return "estimator" in self._names and not self.hooks

    @property
    def is_add_on(self) -> bool:
        return not self.is_estimator and not any(name in self.hooks for name in TRAINS)

    @property
    def batches(self) -> tuple[str, ...]:
        given = declared(self.file, "BATCHES", KINDS_OF_BATCH)
        is_list = isinstance(given, tuple | list | set)
        if not (is_list and given and all(kind in KINDS_OF_BATCH for kind in given)):
            raise DgflowError(
                f'{self.file}: BATCHES is {given!r}. Write ("balanced",) or ("proportional",), '
                "with the comma, or leave it out for both."
            )
        return tuple(kind for kind in KINDS_OF_BATCH if kind in given)

    @property
    def interval(self) -> int | None:
        given = declared(self.file, "CHECKPOINT_INTERVAL", None)
        if given is not None and not (isinstance(given, int) and given > 0):
            raise DgflowError(f"{self.file}: CHECKPOINT_INTERVAL must be a number of steps.")
        return given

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

    @cached_property
    def limits(self) -> dict[str, Any]:
        """For each of its own hyper-parameters; a user's are not limited."""
        if self.built_in:
            files = (*code.siblings_of(self.file), self.file)
            return {k: v for file in files for k, v in declared(file, "LIMITS", {}).items()}
        search = assignments(self.file).get("SEARCH")
        keys = search.keys if isinstance(search, ast.Dict) else []
        return {str(key.value): {} for key in keys if isinstance(key, ast.Constant)}

    @cached_property
    def warning(self) -> str:
        """Of what looks meant for dgflow, since nothing else uses it: a guessed hook, say."""
        trees = map(parsed, code.with_neighbours(self.file))
        nodes: list[Any] = [node for tree in trees for node in ast.walk(tree)]
        read = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
        used = {getattr(node, "id", getattr(node, "attr", "")) for node in read}
        known = {*used, *self.hooks, *DECLARATIONS}
        if self.is_estimator:
            known.add("estimator")
        unused = [f"`{name}`" for name in self._defined if name not in known and name[0] != "_"]
        if self.built_in or not unused:
            return ""
        hooks = listed(list(HOOKS), most=len(HOOKS))
        return f"{self.file}: nothing uses {listed(unused)}. The hooks are {hooks}."

    @property
    def _defined(self) -> list[str]:
        body = parsed(self.file).body
        functions = (node.name for node in body if isinstance(node, ast.FunctionDef))
        return [*functions, *assignments(self.file)]

    @cached_property
    def _names(self) -> set[str]:
        imports = (node for node in parsed(self.file).body if isinstance(node, ast.ImportFrom))
        return {*self._defined, *(a.asname or a.name for node in imports for a in node.names)}
