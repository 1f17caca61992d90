"""Reads the runs of the study `linear`, and finds the C that each selection rule chooses."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dgflow.evaluation.selection import best_index
from dgflow.evaluation.tasks import task_of
from dgflow.studies.linear.jobs import DomainsRun, LinearRun
from dgflow.studies.linear.settings import LinearExperiment
from dgflow.studies.shared.results import Predictions, StudyResults
from dgflow.studies.shared.summaries import rule_name

SELECTION_COLUMNS = ["held_out", "seed", "selection", "log2_c", "score", "flags"]
SAMPLE_COLUMNS = ["held_out", "seed", "domains", "examples", "accuracies", "converged"]
SCORE_CURVES = ["novel", "seen", "whole_domain", "domain_wise", "instance_wise"]

MODEL_NAMES = {"classification": "SVC", "regression": "Ridge"}
MODEL_TITLES = {"classification": "Linear SVC", "regression": "Ridge regression"}
NO_BETTER_FLAGS = {
    "classification": "no_better_than_majority",
    "regression": "no_better_than_constant",
}


class SelectedC(NamedTuple):
    """The value of C that one rule selects in one run."""

    run: LinearRun
    rule: str
    c_index: int

    @property
    def log2_c(self) -> int:
        return self.run.settings.model.log2_c[self.c_index]

    @property
    def held_out_score(self) -> float:
        return self.run.curves.oracle[self.c_index]

    def flags(self) -> list[str]:
        """Return the reasons to distrust this model."""
        grid = self.run.settings.model.log2_c
        flags = []
        if len(grid) > 1 and self.c_index in (0, len(grid) - 1):
            flags.append("edge_of_grid")
        if not all(self.run.converged):
            flags.append("not_converged")
        task = task_of(self.run.classes)
        if task.default_metric.sign * (self.held_out_score - self.run.majority) <= 0:
            flags.append(NO_BETTER_FLAGS[task.name])
        return flags


class LinearResults(StudyResults[LinearExperiment]):
    """The results of one unit of the study `linear`."""

    experiment_class = LinearExperiment

    @cached_property
    def runs(self) -> list[LinearRun]:
        """The finished runs, one for each held-out domain and seed."""
        return [LinearRun.read(file) for file in self.files if file.suffix == ".npz"]

    @property
    def has_runs(self) -> bool:
        # The files of `domain_counts` are not enough for the study's main tables.
        return bool(self.runs)

    @property
    def model_title(self) -> str:
        """The name of its kind of model, as it starts a title."""
        return MODEL_TITLES[self.task_name]

    def best_c_index(self, curve: ArrayLike) -> int:
        """Return the index of the best score along the grid. Ties go to the smaller C."""
        return best_index(self.scale.metric.sign * np.asarray(curve))

    def selected(self) -> Iterator[SelectedC]:
        """Yield the choice of each rule in each run."""
        for run in self.runs:
            for rule in self.settings.selection:
                curve = np.array(run.curves.for_rule(rule))
                yield SelectedC(run, rule, self.best_c_index(curve))

    def selections(self) -> pd.DataFrame:
        """Return a row for each run and rule, with the selected C and its held-out `score`."""
        rows = []
        for choice in self.selected():
            rows.append(
                {
                    "held_out": choice.run.settings.split.test[0],
                    "seed": choice.run.settings.seed,
                    "selection": choice.rule,
                    "log2_c": choice.log2_c,
                    "score": choice.held_out_score,
                    "flags": " ".join(choice.flags()),
                }
            )
        return pd.DataFrame(rows, columns=SELECTION_COLUMNS)

    def curves(self) -> pd.DataFrame:
        """Return a row for each run and value of C, with the scores that `Curves` describes."""
        frames = []
        for run in self.runs:
            columns = {
                "held_out": run.settings.split.test[0],
                "seed": run.settings.seed,
                "log2_c": run.settings.model.log2_c,
                "novel": run.curves.novel,
                "seen": run.curves.seen,
                "whole_domain": run.curves.oracle,
                "domain_wise": run.curves.domain_wise or np.nan,
                "instance_wise": run.curves.instance_wise or np.nan,
                "source_ramp": run.curves.source_ramp or np.nan,
                "target_ramp": run.curves.target_ramp or np.nan,
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample that `domain_counts` fitted, with `best_log2_c` and `score`.

        The score is not taken at the sample's own best C, which would flatter the samples with
        the noisiest curves. It is taken at the C that is best on average for all samples with the
        same numbers of domains and examples.
        """
        rows = []
        for file in self.files:
            if file.suffix == ".json":
                run = DomainsRun.read(file)
                rows += [{"seed": run.settings.seed, **asdict(path)} for path in run.paths]
        samples = pd.DataFrame(rows, columns=SAMPLE_COLUMNS)
        curves = samples.pop("accuracies").map(np.array)

        samples["score"] = np.nan
        for group_rows in samples.groupby(["domains", "examples"]).groups.values():
            group_curves = np.stack(curves[group_rows].tolist())
            c_index = self.best_c_index(group_curves.mean(axis=0))
            samples.loc[group_rows, "score"] = group_curves[:, c_index]
        samples["best_log2_c"] = [
            self.settings.log2_c[self.best_c_index(curve)] for curve in curves
        ]
        return samples

    def sample_means(self) -> pd.DataFrame:
        """Return `samples` averaged over the held-out domains, separately for each seed."""
        groups = self.samples.groupby(["examples", "domains", "seed"], as_index=False)
        return groups[["score", "best_log2_c"]].mean()

    def predictions(self) -> Iterator[Predictions]:
        for choice in self.selected():
            run = choice.run
            arrays = run.arrays("rows", "labels", "predictions")
            yield Predictions(
                held_out=run.settings.split.test[0],
                seed=run.settings.seed,
                algorithm=MODEL_NAMES[self.task_name],
                batches="",
                selection=choice.rule,
                heading=rule_name(choice.rule),
                classes=run.classes,
                rows=arrays["rows"],
                labels=arrays["labels"],
                predicted=arrays["predictions"][choice.c_index],
            )

    def flags(self) -> pd.DataFrame:
        return self.selections().rename(columns={"selection": "name"})
