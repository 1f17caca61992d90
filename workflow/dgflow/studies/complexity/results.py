from collections.abc import Iterator

import pandas as pd

from dgflow.studies.complexity.jobs import Measurements
from dgflow.studies.complexity.settings import ComplexityExperiment
from dgflow.studies.networks.results import NetworkResults, Snapshot, best_of_each_trial

COLUMNS = [
    "held_out", "seed", "kind", "algorithm", "trial", "step", "complexity", "accuracy", "flags",
]  # fmt: skip


class ComplexityResults(NetworkResults[ComplexityExperiment]):
    experiment_class = ComplexityExperiment

    def complexities(self) -> pd.DataFrame:
        """Each trial at its selected checkpoint, and each checkpoint of the ERM curve."""
        measured = {
            (file.with_suffix("").with_suffix(".npz"), entry.trial, entry.step): entry.complexity
            for file in self.files
            if file.suffix == ".json"
            for entry in Measurements.read(file).measured
        }
        points = list(self._plotted())
        frame = self.frame(points).rename(columns={"ood_accuracy": "accuracy"})
        frame["kind"] = ["checkpoint" if p.run.settings.is_curve else "selected" for p in points]
        where = ((point.run.path, point.trial.trial, point.scores.step) for point in points)
        frame["complexity"] = list(map(measured.get, where))
        return frame[COLUMNS].astype({"complexity": float, "accuracy": float})

    def _plotted(self) -> Iterator[Snapshot]:
        for run in self.runs:
            if run.settings.is_curve:
                (trial,) = run.trials
                saved = (scores for scores in trial.checkpoints if scores.step in trial.saved_steps)
                yield from (Snapshot(run, trial, scores) for scores in saved)
            elif len(run.settings.split.test) == 1:
                yield from best_of_each_trial([run])
