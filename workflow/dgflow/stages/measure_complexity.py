"""Measures the complexity of every network that one run saved."""

import math

from dgflow.core.store import read_arrays, write_json
from dgflow.stages.task import Task
from dgflow.training.complexity import two_layer_complexity


def run(task: Task) -> None:
    header, arrays = read_arrays(task.inputs[0])
    measured = []
    for trial in header["trials"]:
        prefix = f"trial{trial['trial']}"
        initial = arrays[f"{prefix}/initial/body.0.weight"]
        for step in trial["saved_steps"]:
            first, second = (
                arrays[f"{prefix}/{step}/{name}.weight"] for name in ("body.0", "head")
            )
            value = two_layer_complexity(first, initial, second)
            measured.append(
                {
                    "trial": trial["trial"],
                    "step": step,
                    "complexity": value if math.isfinite(value) else None,
                }
            )
    write_json(task.output, task.header("complexity", measured=measured))
