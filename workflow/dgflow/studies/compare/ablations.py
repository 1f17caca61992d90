"""Scores each value of an ablation against the baseline, and makes the ablations' tables.

The values are not candidates. They take no part in the leaderboard, the ensemble or the
recommendation, because the best of many test scores is biased upwards. In their place an ablation
has one more row, in which validation selects the value.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from dgflow.experiments.unit import AblationSpec
from dgflow.networks.values import format_value
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.studies.compare.candidate import Candidate
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.paired_scores import PairedScores
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.compare.tables import difference_interval, metric_heading, percent_note
from dgflow.studies.shared.results import ReportData

SELECTED = "selected on validation"
"""This stands in place of a value in an ablation's last row."""

NAME_COLUMNS = ["dataset", "backbone", "method", "hyperparameter", "value"]
COLUMNS = [
    *NAME_COLUMNS,
    "metric",
    "score",
    "score_low",
    "score_high",
    "difference",
    "low",
    "high",
    "new_domains_low",
    "new_domains_high",
    "validation",
    "times_selected",
    "baseline",
    "seeds",
    "runs",
    "failed_runs",
    "experiment",
    "reduced",
]
"""The columns of ablations.csv."""


class Ablation:
    """One method's results at each value of a hyperparameter, beside those of the baseline.

    Parameters
    ----------
    spec : AblationSpec
    leaderboard : Leaderboard
        The comparison that the method is a candidate in.
    index, baseline : int
        The positions of the method and of its baseline among the leaderboard's candidates.
    """

    def __init__(
        self, spec: AblationSpec, leaderboard: Leaderboard, index: int, baseline: int
    ) -> None:
        self.spec = spec
        self.leaderboard = leaderboard
        self.metric = leaderboard.metric
        self.unit = leaderboard.candidates[index].unit
        self.method_title = leaderboard.name(index)
        self.hyperparameter_title = leaderboard.display_name(spec.hyperparameter)
        self.baseline_title = leaderboard.name(baseline)
        if baseline == index:
            self.baseline_title += " with its usual search"

        self.candidates: dict[str, Candidate] = {}
        for value, run_name in zip(spec.values, spec.run_names, strict=True):
            self.candidates[format_value(value)] = self._candidate([run_name])
        self.candidates[SELECTED] = self._candidate(spec.run_names)
        self._baseline = leaderboard.candidates[baseline]
        self._scores = PairedScores([self._baseline, *self.candidates.values()])
        # In a partial report, these are the seeds that every value has finished.
        self.seeds = self._scores.seeds

    @staticmethod
    def of(results: ReportData[CompareResults]) -> Iterator["Ablation"]:
        """Yield every ablation. In a partial report, each of its values must have a whole seed."""
        for leaderboard in Leaderboard.of(results):
            for index, candidate in enumerate(leaderboard.candidates):
                baseline = leaderboard.baseline_of(index)
                for spec in candidate.unit.ablations:
                    if baseline is None or spec.method.algorithm != candidate.name:
                        continue
                    ablation = Ablation(spec, leaderboard, index, baseline)
                    if ablation.has_every_value:
                        yield ablation

    @property
    def has_every_value(self) -> bool:
        """Whether the baseline and all values have scores on some common seed."""
        return self._scores.candidates == [self._baseline, *self.candidates.values()]

    @property
    def baseline_score(self) -> float:
        """The baseline's mean test score."""
        return self._scores.means[0]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A data frame with a row for each value in the config's order, and one for `SELECTED`."""
        rows = [self._row(index, value) for index, value in enumerate(self.candidates, start=1)]
        return pd.DataFrame(rows, columns=COLUMNS)

    def names(self, value: str) -> dict[str, str]:
        """Return the columns that identify one value in a listing."""
        method = self.spec.method.algorithm
        names = [self.unit.dataset, self.unit.backbone, method, self.spec.hyperparameter, value]
        return dict(zip(NAME_COLUMNS, names, strict=True))

    def _candidate(self, run_names: list[str]) -> Candidate:
        return Candidate(self.unit.of_ablation(self.spec.method, run_names), self.spec.method)

    def _count_selections(self, results: CompareResults) -> int:
        """Return the number of splits and seeds in which validation selects one of these runs."""
        return sum(
            model.run.path in results.files and model.run.seed in self.seeds
            for model in self.candidates[SELECTED].unit.selected_models
        )

    def _row(self, index: int, value: str) -> dict[str, Any]:
        scores = self._scores
        results = self.candidates[value].unit
        score = scores.score_interval(index)
        difference = scores.difference(index, 0).interval
        on_new_domains = scores.difference_on_new_domains(index, 0)
        # A split with several test domains has a row for each, all with one validation score.
        models = results.scores.drop_duplicates(["split", "seed"])
        has_failed = results.failures.any(axis=1)
        return {
            **self.names(value),
            "metric": self.metric.name,
            "score": score.effect,
            "score_low": score.low,
            "score_high": score.high,
            "difference": difference.effect,
            "low": difference.low,
            "high": difference.high,
            "new_domains_low": on_new_domains.low,
            "new_domains_high": on_new_domains.high,
            "validation": models.validation[models.seed.isin(self.seeds)].mean(skipna=False),
            "times_selected": self._count_selections(results),
            "baseline": self._baseline.name,
            "seeds": len(self.seeds),
            "runs": len(has_failed),
            "failed_runs": int(has_failed.sum()),
            "experiment": self.unit.names.experiment,
            "reduced": bool(self.unit.reductions),
        }


def ablation_listing(results: ReportData[CompareResults]) -> pd.DataFrame:
    """List the mean scores at each value of every ablation."""
    frames = [ablation.frame for ablation in Ablation.of(results)]
    return pd.concat(frames) if frames else pd.DataFrame(columns=COLUMNS)


def ablation_runs(results: ReportData[CompareResults]) -> pd.DataFrame:
    """List every metric for each value of an ablation, split, seed and test domain."""
    frames = []
    for ablation in Ablation.of(results):
        unit = ablation.unit
        for value, candidate in ablation.candidates.items():
            scores = candidate.unit.scores
            runs = scores[scores.seed.isin(ablation.seeds)].assign(**ablation.names(value))
            runs = runs[[*NAME_COLUMNS, *runs.columns.drop(NAME_COLUMNS)]]
            runs = runs.assign(experiment=unit.names.experiment, reduced=bool(unit.reductions))
            frames.append(runs)
    return pd.concat(frames) if frames else pd.DataFrame(columns=NAME_COLUMNS)


def ablation_table(results: ReportData[CompareResults]) -> Table:
    """Show the ablations of one dataset, with a section for each."""
    ablations = list(Ablation.of(results))
    has_failures = any(ablation.frame.failed_runs.any() for ablation in ablations)
    rows = [row for ablation in ablations for row in _table_rows(ablation, has_failures)]
    columns = ["Ablation", "Value", "Test score", "95% CI", "Difference", "95% CI of difference"]
    columns += ["Validation score", "Selected"]
    if has_failures:
        columns.append("Failed trials")

    percent = percent_note([ablation.leaderboard for ablation in ablations])
    caption = (
        f"Each row fixes the hyperparameter at one value. Scores{percent} are means over seeds and "
        "test domains. The difference from the baseline is paired by seed and test example. The "
        "confidence intervals (CI) cover other seeds and other examples from these domains, and "
        "are not adjusted for the number of values. The best test score among the values is "
        "optimistic, since it is picked with the test data. The last row has no such bias: in "
        "each split and seed it uses the value with the best validation score. 'Selected' "
        "counts how often each value was used there."
    )
    title = f"Ablations on {results.dataset_title}"
    return Table(title, caption, columns, rows, heading_columns=1, literal_columns=["Value"])


def _table_rows(ablation: Ablation, with_failures: bool) -> list[list[Entry]]:
    metric = ablation.metric
    heading = (
        f"{ablation.hyperparameter_title} of {ablation.method_title}: "
        f"{metric_heading(ablation.leaderboard)}, against {ablation.baseline_title} "
        f"({metric.format_value(ablation.baseline_score)})"
    )

    def number(value: float, sign: str = "") -> Number:
        # No score is in bold, since that would invite choosing a value by its test score.
        return Number(metric.display_factor * value, form=f"{sign}.{metric.decimals}f")

    n_selections = ablation.frame.times_selected.iloc[-1]
    rows = []
    for row in ablation.frame.itertuples():
        score_interval = MISSING
        if not math.isnan(row.score_low):
            low, _ = number(row.score_low).parts()
            high, _ = number(row.score_high).parts()
            score_interval = f"{low} to {high}"
        entries: list[Entry] = [
            heading,
            row.value,
            replace(number(row.score), n=row.seeds),
            score_interval,
            number(row.difference, sign="+"),
            difference_interval(row.low, row.high, metric),
            number(row.validation),
            "" if row.value == SELECTED else f"{row.times_selected} of {n_selections}",
        ]
        if with_failures:
            entries.append(f"{row.failed_runs} of {row.runs}")
        rows.append(entries)
    return rows
