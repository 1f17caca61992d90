"""The job that measures the complexity of every network that one run saved."""

import math
from dataclasses import dataclass

from dgflow.jobs.context import JobContext
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record
from dgflow.networks.jobs import RUN_STEM, NetworkRun
from dgflow.training.complexity import two_layer_complexity

MEASUREMENTS_SUFFIX = ".complexity.json"
"""A run's measurements are stored beside it, with this suffix in place of `.npz`."""


@dataclass(frozen=True)
class MeasureComplexity(Spec):
    """Measures one run. It is a job of its own, so that editing the measure retrains nothing."""

    KIND = "complexity"
    OUTPUTS = (RUN_STEM + MEASUREMENTS_SUFFIX,)
    RUN = "dgflow.studies.complexity.jobs:measure"
    DERIVED = True

    code: str
    """The revision of the measure's source file, or a hash of that file if it has been edited."""


@dataclass(frozen=True)
class Measurement:
    """The complexity of one checkpoint. It is None if it is not finite, as after divergence."""

    trial: int
    step: int
    complexity: float | None


@dataclass(frozen=True)
class Measurements(Record):
    """The result of a `MeasureComplexity` job."""

    measured: list[Measurement]


def measure(spec: MeasureComplexity, context: JobContext) -> None:
    """Measure each checkpoint whose weights the run saved."""
    run = NetworkRun.read(context.input("run"))
    measurements = []
    for trial in run.trials:
        for step in trial.saved_steps:
            complexity = _checkpoint_complexity(run, trial.trial, step)
            measurements.append(Measurement(trial.trial, step, complexity))
    context.write(Measurements(measurements))


def _checkpoint_complexity(run: NetworkRun, trial: int, step: int) -> float | None:
    hidden_weights, initial_hidden_weights, output_weights = run.arrays(
        f"trial{trial}/{step}/body.0.weight",
        f"trial{trial}/initial/body.0.weight",
        f"trial{trial}/{step}/head.weight",
    ).values()
    complexity = two_layer_complexity(hidden_weights, initial_hidden_weights, output_weights)
    return complexity if math.isfinite(complexity) else None
