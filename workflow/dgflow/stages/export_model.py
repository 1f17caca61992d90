"""Writes the model to take away, with the accuracy to expect of it on a new domain."""

from collections import defaultdict
from statistics import fmean

from dgflow.core.store import read_arrays, write_arrays
from dgflow.stages.task import Task

CARRIED_OVER = ("classes", "log2_c", "normalise", "converged", "backbone", "feature_names")


def run(task: Task) -> None:
    refit, arrays = read_arrays(task.inputs[0])
    by_domain: dict[str, list[float]] = defaultdict(list)
    for path in task.inputs[1:]:
        nested, _ = read_arrays(path, ())
        if "domain_wise" in nested["chosen"]:
            accuracy = nested["curves"]["oracle"][nested["chosen"]["domain_wise"]]
            by_domain[nested["settings"]["held_out"][0]].append(accuracy)
    means = {domain: fmean(accuracies) for domain, accuracies in by_domain.items()}
    expected = (
        {"mean": fmean(means.values()), "worst": min(means.values()), "by_domain": means}
        if means
        else None
    )
    details = {name: refit[name] for name in CARRIED_OVER}
    details["backbone"]["path"] = task.site["backbones"].get(task.settings["backbone"])
    write_arrays(task.output, task.header("model", **details, expected_accuracy=expected), arrays)
