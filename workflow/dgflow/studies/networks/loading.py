"""Loads the algorithm that a job names, and makes sure that it is the one that was planned."""

import importlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.jobs.code import built_in_code, code_digest, with_neighbours
from dgflow.jobs.site import Site
from dgflow.studies.networks.jobs import AlgorithmCode
from dgflow.training.trial import Algorithm


def load_algorithm(planned: AlgorithmCode, site: Site) -> Algorithm:
    if planned.module:
        module = importlib.import_module(f"dgflow.training.algorithms.{planned.module}")
        _require(planned, built_in_code(Path(str(module.__file__))))
        return Algorithm.of(module)
    file = site.algorithms[planned.name].absolute()
    files = with_neighbours(file)
    _require(planned, code_digest(files))
    # Python's bytecode cache can miss an edit made within the same second.
    sys.dont_write_bytecode = True
    for source in files:
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(source))).unlink()
    # As for a script, and as for a package: `import helper` and `from . import helper` both work.
    sys.path.insert(0, folder := str(file.parent))
    spec = importlib.util.spec_from_file_location(
        "dgflow_own_algorithm", file, submodule_search_locations=[folder]
    )
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return Algorithm.of(module)


def _require(planned: AlgorithmCode, found: str) -> None:
    if found != planned.code:
        raise DgflowError(f"the code of '{planned.name}' changed during this run. Run again.")
