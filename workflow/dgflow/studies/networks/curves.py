"""Lists the learning curves of every trial as one tidy table."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from dgflow.evaluation.metrics import DEFAULT_METRICS
from dgflow.networks.jobs import NetworkRun
from dgflow.studies.networks.results import NetworkResults, Snapshot
from dgflow.studies.shared.results import ReportData

RUN_COLUMNS = ["split", "held_out", "seed", "kind", "algorithm", "batches"]
POINT_COLUMNS = ["trial", "step", "term", "value"]


def learning_curves(results: ReportData[NetworkResults[Any]]) -> pd.DataFrame:
    """List the value of each term at every checkpoint of every trial.

    The terms are the losses, the validation and held-out scores, and whatever the algorithm logged.
    """
    return results.concat_frames(_curves_of_unit)


def _curves_of_unit(unit: NetworkResults[Any]) -> pd.DataFrame:
    metric = DEFAULT_METRICS[unit.task_name]
    # Only a comparison names its splits. In other studies the held-out domains identify one.
    name_of_split = {split: name for name, split in unit.splits.items()}
    rows = []
    for run, (algorithm, batches) in unit.runs_with_methods():
        held_out = " + ".join(run.split.test)
        split = name_of_split.get(run.split, held_out)
        kind = "curve" if run.settings.is_curve else "sweep"
        for point in _points_of_run(run, metric):
            rows.append((split, held_out, run.seed, kind, algorithm, batches, *point))
    return pd.DataFrame(rows, columns=[*RUN_COLUMNS, *POINT_COLUMNS])


def _points_of_run(run: NetworkRun, metric: str) -> Iterator[tuple[int, int, str, float]]:
    """Yield the trial, step, term and value of each point. A value that is not finite is NaN."""
    logged = {(terms.trial, terms.step): terms.values for terms in run.logged_terms}
    example_losses = run.arrays(*(f"trial{trial.trial}/losses" for trial in run.trials))
    for trial in run.trials:
        validation_losses = example_losses[f"trial{trial.trial}/losses"].mean(axis=1, dtype=float)
        for scores, validation_loss in zip(trial.checkpoints, validation_losses, strict=True):
            snapshot = Snapshot(run, trial, scores)
            terms = {
                "training_loss": scores.loss,
                "validation_loss": validation_loss,
                f"validation_{metric}": snapshot.to_metric(scores.validation),
                f"held_out_{metric}": snapshot.held_out_score,
                **logged.get((trial.trial, scores.step), {}),
            }
            for term, value in terms.items():
                if value is None or not math.isfinite(value):
                    value = math.nan
                yield trial.trial, scores.step, term, value
