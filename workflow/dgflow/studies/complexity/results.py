"""Reads the runs of the study `complexity`, together with their measured complexities."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from dgflow.studies.complexity.jobs import MEASUREMENTS_SUFFIX, Measurements
from dgflow.studies.complexity.settings import ComplexityExperiment
from dgflow.studies.networks.results import NetworkResults, Snapshot, best_of_each_trial

COMPLEXITY_COLUMNS = [
    "held_out",
    "seed",
    "kind",
    "algorithm",
    "trial",
    "step",
    "complexity",
    "accuracy",
    "flags",
]


class ComplexityResults(NetworkResults[ComplexityExperiment]):
    """The results of one unit of the study `complexity`."""

    experiment_class = ComplexityExperiment

    def complexities(self) -> pd.DataFrame:
        """Return the complexity and the held-out accuracy of each network.

        The column `kind` is "selected" for a trial at its best checkpoint, and "checkpoint" for a
        point along the long ERM run. The complexity is NaN where it was not measured.
        """
        measurements = self._read_measurements()
        snapshots = list(self.snapshots_to_measure())
        kinds = []
        complexities = []
        for snapshot in snapshots:
            kinds.append("checkpoint" if snapshot.run.settings.is_curve else "selected")
            key = (snapshot.run.path, snapshot.trial.trial, snapshot.scores.step)
            complexities.append(measurements.get(key))
        frame = self.to_frame(snapshots).rename(columns={"ood_accuracy": "accuracy"})
        frame = frame.assign(kind=kinds, complexity=complexities)
        return frame[COMPLEXITY_COLUMNS].astype({"complexity": float, "accuracy": float})

    def _read_measurements(self) -> dict[tuple[Path, int, int], float | None]:
        """Return the measured complexities, keyed by the run's file, the trial and the step."""
        complexities = {}
        for file in self.files:
            if not file.name.endswith(MEASUREMENTS_SUFFIX):
                continue
            run_file = file.with_name(file.name.removesuffix(MEASUREMENTS_SUFFIX) + ".npz")
            for measurement in Measurements.read(file).measured:
                complexities[run_file, measurement.trial, measurement.step] = measurement.complexity
        return complexities

    def snapshots_to_measure(self) -> Iterator[Snapshot]:
        """Yield each trial's best checkpoint, and every saved checkpoint of the long ERM runs."""
        for run in self.runs:
            if run.settings.is_curve:
                (trial,) = run.trials
                for scores in trial.checkpoints:
                    if scores.step in trial.saved_steps:
                        yield Snapshot(run, trial, scores)
            elif len(run.settings.split.test) == 1:
                yield from best_of_each_trial([run])
