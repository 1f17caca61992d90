"""The study's runs, and the C that each rule selects."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from dgflow.studies.linear.jobs import DomainsRun, LinearRun
from dgflow.studies.linear.settings import LinearExperiment
from dgflow.studies.shared.results import Predictions, StudyResults
from dgflow.studies.shared.summaries import rule_name
from dgflow.svc.selection import best_index

CURVES = ("novel", "seen", "oracle", "domain_wise", "instance_wise", "source_ramp", "target_ramp")
SAMPLE_COLUMNS = ["held_out", "seed", "domains", "examples", "accuracies", "converged"]


class LinearResults(StudyResults[LinearExperiment]):
    experiment_class = LinearExperiment

    @cached_property
    def runs(self) -> list[LinearRun]:
        return [LinearRun.read(file) for file in self.files if file.suffix == ".npz"]

    @property
    def has_runs(self) -> bool:
        return bool(self.runs)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each fit of `domain_counts`: its `best_log2_c`, and its `accuracy`.

        The accuracy is at the one C that is best on average for samples of its size and domains.
        Each fit's own best C would flatter whichever samples give the noisiest curves.
        """
        rows = [
            vars(path) | {"seed": run.settings.seed}
            for run in (DomainsRun.read(file) for file in self.files if file.suffix == ".json")
            for path in run.paths
        ]
        fits = pd.DataFrame(rows, columns=SAMPLE_COLUMNS).assign(accuracy=np.nan)
        curves, grid = fits.pop("accuracies").map(np.array), self.settings.log2_c
        for alike in fits.groupby(["domains", "examples"]).groups.values():
            stacked = np.stack(curves[alike].tolist())
            fits.loc[alike, "accuracy"] = stacked[:, best_index(stacked.mean(axis=0))]
        return fits.assign(best_log2_c=[grid[best_index(curve)] for curve in curves])

    def sample_means(self) -> pd.DataFrame:
        """Over held-out domains, for each seed."""
        by_seed = self.samples.groupby(["examples", "domains", "seed"], as_index=False)
        return by_seed[["accuracy", "best_log2_c"]].mean()

    def choices(self) -> Iterator[tuple[LinearRun, str, int]]:
        """Each run with each rule, and the index of the C that the rule takes."""
        for run in self.runs:
            for rule in self.settings.selection:
                yield run, rule, best_index(np.array(getattr(run.curves, rule)))

    def selections(self) -> pd.DataFrame:
        rows = []
        for run, rule, index in self.choices():
            spec, accuracy = run.settings, run.curves.oracle[index]
            grid = spec.model.log2_c
            faults = {
                "edge_of_grid": len(grid) > 1 and index in (0, len(grid) - 1),
                "not_converged": not all(run.converged),
                "no_better_than_majority": accuracy <= run.majority,
            }
            flags = " ".join(name for name, found in faults.items() if found)
            rows.append((*spec.split.test, spec.seed, rule, grid[index], accuracy, flags))
        columns = ["held_out", "seed", "selection", "log2_c", "accuracy", "flags"]
        return pd.DataFrame(rows, columns=columns)

    def curves(self) -> pd.DataFrame:
        frames = []
        for run in self.runs:
            spec = run.settings
            where = {"held_out": spec.split.test[0], "seed": spec.seed, "log2_c": spec.model.log2_c}
            scores = {name: getattr(run.curves, name) or np.nan for name in CURVES}
            frames.append(pd.DataFrame(where | scores))
        return pd.concat(frames, ignore_index=True).rename(columns={"oracle": "whole_domain"})

    def headline(self) -> str:
        means = 100 * self.selections().groupby("selection").accuracy.mean()
        return ", ".join(f"{rule_name(rule)} {mean:.1f}" for rule, mean in means.items())

    def predictions(self) -> Iterator[Predictions]:
        for run, rule, index in self.choices():
            rows, labels, predicted = run.arrays("rows", "labels", "predictions").values()
            names = run.settings.split.test[0], run.settings.seed, "SVC", "", rule
            yield Predictions(*names, rule_name(rule), run.classes, rows, labels, predicted[index])

    def flags(self) -> pd.DataFrame:
        return self.selections().rename(columns={"selection": "name"})
