"""Imports an algorithm's files: the built-in, and a user's with the modules beside it."""

import importlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError
from dgflow.jobs.code import built_in_code, code_digest, with_neighbours
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.networks.jobs import AlgorithmCode
from dgflow.training.algorithm import Algorithm

_neighbours_imported: list[str] = []


def load_algorithm(planned: AlgorithmCode, site: RuntimeConfig) -> Algorithm:
    modules = (load_module(part, site) for part in planned.parts or [planned])
    return Algorithm.of(*modules, name=planned.name)


def import_afresh(file: Path) -> ModuleType:
    """A user's file, and the modules beside it, as they are on disk now."""
    file = file.absolute()
    files, name = with_neighbours(file), f"dgflow_own_algorithm_{digest(str(file))[:8]}"
    # Python's bytecode cache can miss an edit made within the same second.
    sys.dont_write_bytecode = True
    for source in files:
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(source))).unlink()
    # An algorithm and its add-on may each have a `helper` of their own.
    while _neighbours_imported:
        sys.modules.pop(_neighbours_imported.pop(), None)
    before = set(sys.modules)
    # As for a script, and as for a package: `import helper` and `from . import helper` both work.
    sys.path.insert(0, folder := str(file.parent))
    spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[folder])
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    new = {each: getattr(sys.modules[each], "__file__", "") for each in sys.modules.keys() - before}
    _neighbours_imported.extend(n for n, source in new.items() if Path(source or "") in files[1:])
    return module


def load_module(planned: AlgorithmCode, runtime: RuntimeConfig) -> ModuleType:
    """Import one algorithm's file, after checking that it is still the code that was planned."""
    if planned.module:
        module = importlib.import_module(f"dgflow.training.algorithms.{planned.module}")
        _require(planned, built_in_code(Path(str(module.__file__))))
        return module
    file = runtime.algorithms[planned.name]
    _require(planned, code_digest(with_neighbours(file.absolute())))
    return import_afresh(file)


def _require(planned: AlgorithmCode, found: str) -> None:
    if found != planned.code:
        raise DgflowError(f"the code of '{planned.name}' changed during this run. Run again.")
