"""Loads the algorithm that a job names."""

import importlib
import importlib.util
import sys

from dgflow.stages.task import Task
from dgflow.training.trial import Algorithm


def load_algorithm(task: Task) -> Algorithm:
    if built_in := task.settings["module"]:
        return Algorithm.of(importlib.import_module(f"dgflow.training.algorithms.{built_in}"))
    path = task.location("algorithms", task.settings["algorithm"])
    spec = importlib.util.spec_from_file_location("dgflow_own_algorithm", path)
    assert spec and spec.loader and path
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    # Compiled here, as Python's bytecode cache can miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return Algorithm.of(module)
