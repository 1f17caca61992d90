"""Measures the complexity of every network that one run saved."""

import math
from dataclasses import dataclass

from dgflow.jobs.context import JobContext
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record
from dgflow.networks.jobs import RUN_STEM, NetworkRun
from dgflow.training.complexity import two_layer_complexity


@dataclass(frozen=True)
class MeasureComplexity(Spec):
    KIND = "complexity"
    OUTPUTS = (RUN_STEM + ".complexity.json",)
    RUN = "dgflow.studies.complexity.jobs:measure"
    DERIVED = True

    code: str
    """The measure's revision, or a digest of it once it has been edited."""


@dataclass(frozen=True)
class Measurement:
    trial: int
    step: int
    complexity: float | None


@dataclass(frozen=True)
class Measurements(Record):
    measured: list[Measurement]


def measure(spec: MeasureComplexity, context: JobContext) -> None:
    run, measured = NetworkRun.read(context.input("run")), []
    for trial, step in ((t.trial, step) for t in run.trials for step in t.saved_steps):
        names = (f"{step}/body.0", "initial/body.0", f"{step}/head")
        weights = run.arrays(*(f"trial{trial}/{name}.weight" for name in names))
        value = two_layer_complexity(*weights.values())
        measured.append(Measurement(trial, step, value if math.isfinite(value) else None))
    context.write(Measurements(measured))
