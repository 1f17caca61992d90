"""Runs the simulation for one seed."""

from dgflow.core.store import write_json
from dgflow.stages.task import Task
from dgflow.studies.simulation import simulate


def run(task: Task) -> None:
    found = simulate(task.settings["world"], task.settings["seed"])
    write_json(task.output, task.header("simulation_run", **found))
