"""Reads an algorithm's hooks and declarations from its source, without running it.

Running the file would import torch, and planning has to stay fast.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.jobs import code
from dgflow.jobs.user_files import UserFiles
from dgflow.networks.jobs import AlgorithmCode
from dgflow.training.hooks import HOOKS, TRAINING_HOOKS

# These are the values that one hyperparameter may take, such as {"at least": 0, "below": 1}.
Limits = Mapping[str, float]

BATCH_KINDS = ("balanced", "proportional")

# These are all the constants that dgflow reads from an algorithm's file.
DECLARATIONS = (
    "SEARCH",
    "BATCHES",
    "STACKABLE",
    "FINETUNE_ONLY",
    "SELECTS_LAST",
    "CHECKPOINT_INTERVAL",
    "NAME",
    "TRACKED_FILES",
    *code.UNHASHED_DECLARATIONS,
    *code.UNHASHED_USER_DECLARATIONS,
)


@dataclass(frozen=True)
class AlgorithmFile:
    """A Python file that defines an algorithm, an add-on or a scikit-learn estimator.

    Attributes
    ----------
    name : str
        The name by which a config refers to it.
    file : Path
        Its location, which need not exist until it is used.
    built_in : bool
        Whether it comes with dgflow.
    rank : int
        Its position among all the files, with the built-in ones first.
    """

    name: str
    file: Path
    built_in: bool
    rank: int

    def declares(self, flag: str) -> bool:
        """Return whether the file sets a flag, such as `FINETUNE_ONLY`, to true."""
        return bool(code.read_constant(self.file, flag, default=False))

    def fault(self) -> str | None:
        """Return the reason why the file cannot be used, or None if it can."""
        if self.is_estimator:
            return None
        if not self.hooks:
            return f"{self.file} defines no function `loss`, nor `training_step`, nor `estimator`."
        if self.is_add_on and "draw" in self.hooks:
            return f"{self.file} defines no function `loss`, and an add-on cannot `draw`."
        return None

    @cached_property
    def hooks(self) -> list[str]:
        """Return the names of the file's functions that the training loop will call."""
        hooks = [name for name in HOOKS if name in self._top_level_names]
        if "training_step" in hooks and "loss" in hooks:
            # The loop calls only `training_step`, which may use `loss` as a helper.
            hooks.remove("loss")
        return hooks

    @property
    def is_estimator(self) -> bool:
        """Return whether the file exists, and defines a scikit-learn estimator and no hooks."""
        return self.file.is_file() and "estimator" in self._top_level_names and not self.hooks

    @property
    def is_add_on(self) -> bool:
        """Return whether the file trains nothing itself, and so must follow an algorithm."""
        return not self.is_estimator and not any(name in self.hooks for name in TRAINING_HOOKS)

    @property
    def batches(self) -> tuple[str, ...]:
        """Return the kinds of batch that the algorithm accepts."""
        kinds = code.read_constant(self.file, "BATCHES", default=BATCH_KINDS)
        is_collection = isinstance(kinds, tuple | list | set)
        if not (is_collection and kinds and all(kind in BATCH_KINDS for kind in kinds)):
            raise DgflowError(
                f'{self.file}: BATCHES is {kinds!r}. Write ("balanced",) or ("proportional",), '
                "with the comma, or leave it out for both."
            )
        return tuple(kind for kind in BATCH_KINDS if kind in kinds)

    @property
    def interval(self) -> int | None:
        """Return the number of steps that the file wants between checkpoints, if it says."""
        steps = code.read_constant(self.file, "CHECKPOINT_INTERVAL", default=None)
        if steps is not None and not (isinstance(steps, int) and steps > 0):
            raise DgflowError(f"{self.file}: CHECKPOINT_INTERVAL must be a number of steps.")
        return steps

    @cached_property
    def source(self) -> AlgorithmCode:
        """Return the identity of the file's code, which goes into the keys of its results."""
        if self.built_in:
            version = code.built_in_version(self.file)
            return AlgorithmCode(self.name, module=self.file.stem, code=version)
        return AlgorithmCode(self.name, module=None, code=UserFiles(self.file).version())

    @cached_property
    def ignores(self) -> tuple[str, ...]:
        """Return the settings that cannot change the algorithm's result.

        Only a built-in algorithm as released is taken at its word, since an edited one might
        have started to read any setting.
        """
        if not code.is_released(self.source.code):
            return ()
        return code.read_constant(self.file, "IGNORES", default=())

    @cached_property
    def limits(self) -> dict[str, Limits]:
        """Return the limits of the file's own hyperparameters, keyed by hyperparameter.

        A built-in algorithm also has those of any other that it imports. A user's file has an
        entry with no limits for each key of its `SEARCH`.
        """
        limits: dict[str, Limits] = {}
        if self.built_in:
            for file in [*code.imported_algorithms(self.file), self.file]:
                limits.update(code.read_constant(file, "LIMITS", default={}))
            return limits
        search = code.top_level_assignments(self.file).get("SEARCH")
        if isinstance(search, ast.Dict):
            for key in search.keys:
                if isinstance(key, ast.Constant):
                    limits[str(key.value)] = {}
        return limits

    @cached_property
    def warning(self) -> str:
        """Return a warning about functions and constants that nothing uses, or an empty string.

        Such a name was probably meant for dgflow, as a misspelt hook is.
        """
        if self.built_in:
            return ""
        used = {*self.hooks, *DECLARATIONS}
        if self.is_estimator:
            used.add("estimator")
        for file in code.with_local_imports(self.file):
            used.update(_names_read_in(file))

        public_names = [name for name in self._defined_names if not name.startswith("_")]
        unused = [f"`{name}`" for name in public_names if name not in used]
        if not unused:
            return ""
        hooks = join_names(list(HOOKS), most=len(HOOKS))
        return f"{self.file}: nothing uses {join_names(unused)}. The hooks are {hooks}."

    @property
    def _defined_names(self) -> list[str]:
        """Return the names of the file's top-level functions, and then of its constants."""
        statements = code.parsed(self.file).body
        functions = [node.name for node in statements if isinstance(node, ast.FunctionDef)]
        return [*functions, *code.top_level_assignments(self.file)]

    @cached_property
    def _top_level_names(self) -> set[str]:
        """Return the names that the file defines, or gets by `from ... import`."""
        names = set(self._defined_names)
        for node in code.parsed(self.file).body:
            if isinstance(node, ast.ImportFrom):
                names.update(alias.asname or alias.name for alias in node.names)
        return names


def _names_read_in(file: Path) -> set[str]:
    """Return the name of every variable and attribute that a file reads."""
    names = set()
    for node in ast.walk(code.parsed(file)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            names.add(node.attr)
    return names
