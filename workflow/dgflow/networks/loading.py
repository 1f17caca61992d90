"""Imports an algorithm's code inside a job.

This module must not import torch, because it also loads the files of scikit-learn estimators.
"""

import importlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError
from dgflow.jobs.code import built_in_version, with_local_imports
from dgflow.jobs.read_guard import guard_reads
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.jobs.user_files import UserFiles
from dgflow.networks.jobs import AlgorithmCode
from dgflow.training.algorithm import Algorithm

# These are the names in `sys.modules` of the helpers that the latest user's file imported.
_imported_helpers: list[str] = []


def load_algorithm(planned: AlgorithmCode, runtime: RuntimeConfig) -> Algorithm:
    """Import an algorithm and its add-ons, and collect their hooks for the training loop."""
    parts = planned.parts or (planned,)
    modules = [load_module(part, runtime) for part in parts]
    return Algorithm.of(*modules, name=planned.name)


def load_module(planned: AlgorithmCode, runtime: RuntimeConfig) -> ModuleType:
    """Import the file of one algorithm, add-on or estimator.

    Parameters
    ----------
    planned : AlgorithmCode
        The file's name, and the version of its code when the job was planned.
    runtime : RuntimeConfig
        The locations of the user's files.

    Raises
    ------
    DgflowError
        If the code was edited after planning, since its result would get the wrong key.
    """
    if planned.module:
        module = importlib.import_module(f"dgflow.training.algorithms.{planned.module}")
        _require_unchanged(planned, built_in_version(Path(str(module.__file__))))
        return module
    file = runtime.algorithms[planned.name]
    _require_unchanged(planned, UserFiles(file).version())
    return import_afresh(file)


def import_afresh(file: Path) -> ModuleType:
    """Import a user's file and the helper modules beside it, as they are on disk now."""
    file = file.absolute()
    sources = with_local_imports(file)
    _discard_bytecode(sources)

    # An algorithm and its add-on may each have a different helper of the same name.
    for name in _imported_helpers:
        sys.modules.pop(name, None)
    _imported_helpers.clear()

    guard_reads(file)
    names_before = set(sys.modules)
    module = _execute(file)
    helper_files = sources[1:]
    for name in sys.modules.keys() - names_before:
        location = getattr(sys.modules[name], "__file__", None)
        if location and Path(location) in helper_files:
            _imported_helpers.append(name)
    return module


def _discard_bytecode(sources: list[Path]) -> None:
    """Stop Python from using its bytecode cache, which can miss two edits within one second."""
    sys.dont_write_bytecode = True
    for source in sources:
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(source))).unlink()


def _execute(file: Path) -> ModuleType:
    """Run a file as a new module."""
    name = f"dgflow_own_algorithm_{digest(str(file))[:8]}"
    folder = str(file.parent)
    # Putting the folder on the path allows `import helper`, as in a script.
    sys.path.insert(0, folder)
    # Giving the module a search location allows `from . import helper`, as in a package.
    spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[folder])
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def _require_unchanged(planned: AlgorithmCode, current_code: str) -> None:
    if current_code != planned.code:
        raise DgflowError(
            f"the code of '{planned.name}' changed during this run, or its tracked files did. "
            "Run again."
        )
