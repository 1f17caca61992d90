"""Downloads a backbone's weights into its library's cache, and records their hash."""

from dgflow.backbones.weights import fetch_weights
from dgflow.core.store import write_json
from dgflow.stages.task import Task


def run(task: Task) -> None:
    local = task.location("backbones", task.settings["backbone"])
    write_json(
        task.output, task.header("weights", weights=fetch_weights(task.settings["origin"], local))
    )
