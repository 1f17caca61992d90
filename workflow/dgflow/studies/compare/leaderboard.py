"""Ranks one experiment's candidates on one dataset, across backbones, and recommends one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgflow.core.names import join_labels, normalise_name
from dgflow.evaluation.comparison import (
    CONFIDENCE_LEVEL,
    Difference,
    expected_score,
    holm,
    recommend,
    seeds_needed,
)
from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.intervals import paired_interval
from dgflow.experiments.unit import MethodSpec
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

COLUMNS = [
    "dataset",
    "backbone",
    "method",
    "metric",
    "score",
    "worst_domain",
    "difference",
    "low",
    "high",
    "p_value",
    "new_domains_low",
    "new_domains_high",
    "seeds_needed",
    "recommended",
    "expected_score",
    "baseline",
    "worst_domain_name",
    "seeds",
    "experiment",
    "reduced",
    "runs",
    "failed_runs",
]
"""The columns of leaderboard.csv, which docs/outputs.md describes."""


@dataclass(frozen=True)
class Candidate:
    """A method on a backbone."""

    unit: CompareResults
    method: MethodSpec

    @property
    def name(self) -> str:
        """The name of its method."""
        return self.method.algorithm

    def score_table(self) -> pd.DataFrame:
        """Return its scores by seed and test domain, for the seeds that finished every split."""
        unit = self.unit
        rows = unit.scores[unit.scores.method == self.name]
        n_finished_splits = rows.groupby("seed").split.transform("nunique")
        rows = rows[n_finished_splits == len(unit.splits)]
        # Several splits may test on one domain.
        means = rows.groupby(["seed", "held_out"])[unit.metric.name].mean()
        return means.unstack("held_out").reindex(columns=unit.held_out)


class Leaderboard:
    """The candidates of one comparison, scored on the same seeds and test domains.

    A candidate is referred to by its index in `candidates`. Scores, differences and the margin are
    in the metric's own units, so an accuracy is a fraction.

    Parameters
    ----------
    units : sequence of CompareResults
        The results on each backbone.
    margin, alpha : float
        The config's margin in points, and its significance level. The experiment's settings
        override both.

    Attributes
    ----------
    candidates : list of Candidate
        Those that have scores.
    seeds : list of int
    held_out : list of str
        The test domains.
    domains : list of str
        The test domains on which the metric is defined.
    scores : array of shape (candidates, seeds, domains)
    """

    def __init__(self, units: Sequence[CompareResults], margin: float, alpha: float = 0) -> None:
        first_unit = units[0]
        self.units = units
        self.settings = first_unit.settings
        self.metric = first_unit.metric
        self.dataset = first_unit.dataset
        self.experiment = first_unit.names.experiment
        self.held_out = first_unit.held_out
        self.display_name = first_unit.display_name
        if self.settings.margin is not None:
            margin = self.settings.margin
        self.margin = margin / 100
        self.alpha = self.settings.alpha or alpha

        self.seeds, tables = _tables_on_common_seeds(units)
        undefined: set[str] = set()
        for table in tables.values():
            undefined.update(table.columns[table.isna().any()])
        self.domains = [domain for domain in self.held_out if domain not in undefined]
        self.candidates = list(tables) if self.domains else []
        self.scores = np.array([tables[candidate][self.domains] for candidate in self.candidates])

    @staticmethod
    def of(results: ReportData[CompareResults]) -> Iterator["Leaderboard"]:
        """Yield a leaderboard for each experiment and dataset that has anything to rank."""
        groups = defaultdict(list)
        for unit in results.units:
            groups[unit.dataset, unit.names.experiment].append(unit)
        for units in groups.values():
            leaderboard = Leaderboard(units, results.options.margin, results.options.alpha)
            if leaderboard.candidates:
                yield leaderboard

    @property
    def heading(self) -> str:
        """The experiment's name if the user gave it one, and otherwise an empty string."""
        has_own_name = self.experiment != self.units[0].study
        return self.display_name(self.experiment) if has_own_name else ""

    @property
    def title(self) -> str:
        """The dataset's name, followed by any heading."""
        return join_labels(self.display_name(self.dataset), self.heading)

    def name(self, index: int) -> str:
        """Return a candidate's name, with its backbone unless every backbone is `raw`."""
        candidate = self.candidates[index]
        name = self.display_name(candidate.name)
        if candidate.method.adjective:
            name = f"{candidate.method.adjective} {name}"
        if all(unit.backbone == "raw" for unit in self.units):
            return name
        return f"{name} on {self.display_name(candidate.unit.backbone)}"

    @cached_property
    def means(self) -> list[float]:
        """Each candidate's mean score."""
        return self.scores.mean(axis=(1, 2)).tolist()

    @property
    def simplicities(self) -> list[int]:
        """Each candidate's `Method.simplicity`, where lower is simpler."""
        return [candidate.method.simplicity for candidate in self.candidates]

    @cached_property
    def ranking(self) -> list[int]:
        """The candidates from best to worst. Of two that tie, the simpler comes first."""

        def place(index: int) -> tuple[float, int]:
            return -round(self.metric.sign * self.means[index], 12), self.simplicities[index]

        return sorted(range(len(self.candidates)), key=place)

    @cached_property
    def recommended(self) -> int:
        """The simplest candidate that is not shown to be more than the margin behind the best."""
        return recommend(self._signed_scores, self.simplicities, self.margin, self.resolution)

    @cached_property
    def expected_score(self) -> float:
        """The recommended candidate's score, corrected for the luck of having been chosen."""
        signed = expected_score(
            self._signed_scores, self.simplicities, self.margin, self.resolution
        )
        return self.metric.sign * signed

    @property
    def expectation(self) -> Expectation:
        """The range in which the recommended candidate should score on one new domain."""
        scores = self.scores[self.recommended]
        return Expectation.from_scores(self.metric, scores, self.domains, self.domain_sizes)

    @cached_property
    def baseline(self) -> str:
        """The name of the baseline. Unless the config names one, it is ERM or the first method."""
        methods = self.units[0].methods
        names = [method.algorithm for method in methods if method.skip_reason is None]
        wanted = normalise_name(self.settings.baseline or "ERM")
        return next((name for name in names if normalise_name(name) == wanted), names[0])

    @property
    def domain_sizes(self) -> list[int]:
        """The number of examples in each of `domains`."""
        sizes: dict[str, int] = {}
        for unit in self.units:
            sizes |= unit.domain_sizes
        return [sizes[domain] for domain in self.domains]

    @cached_property
    def resolution(self) -> float:
        """The amount by which one test example typically moves a domain's score."""
        return math.sqrt(np.mean([1 / size**2 for size in self.domain_sizes]))

    def difference(self, first: int, second: int) -> Difference:
        """Return the first candidate's score minus the second's, paired by seed."""
        return Difference.of(self.scores[first] - self.scores[second], self.resolution)

    def worst_domain(self, index: int) -> int:
        """Return the position in `domains` of the domain on which a candidate does worst."""
        return int(self._signed_scores[index].mean(axis=0).argmin())

    def indistinguishable_from(self, index: int) -> list[int]:
        """Return the other candidates that are not shown to differ from this one, best first."""
        others = [other for other in self.ranking if other != index]
        return [other for other in others if {index, other} not in self._pairs_that_differ]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows of leaderboard.csv, indexed by candidate, best first."""
        rows = [self._row(index) | self._baseline_columns(index) for index in self.ranking]
        frame = pd.DataFrame(rows, index=self.ranking, columns=COLUMNS)
        is_tested = frame.p_value.notna()
        frame.loc[is_tested, "p_value"] = holm(frame.p_value[is_tested].tolist())
        return frame.astype({"seeds_needed": "Int64"})

    @property
    def _signed_scores(self) -> NDArray[np.float64]:
        """The scores with the sign that makes greater better."""
        return self.metric.sign * self.scores

    @cached_property
    def _pairs_that_differ(self) -> list[set[int]]:
        """The pairs of candidates that differ significantly.

        That is after Holm's correction over all pairs, or else in the test against the baseline.
        """
        pairs = list(combinations(self.ranking, 2))
        p_values = holm([self.difference(*pair).p_value for pair in pairs])
        differing = [set(pair) for pair, p in zip(pairs, p_values, strict=True) if p <= self.alpha]
        for index in self.frame.index[self.frame.p_value <= self.alpha]:
            baseline = self._baseline_of(index)
            assert baseline is not None
            differing.append({index, baseline})
        return differing

    def _baseline_of(self, index: int) -> int | None:
        """Return the baseline on the same backbone as a candidate, if it has finished."""
        unit = self.candidates[index].unit
        for other, candidate in enumerate(self.candidates):
            if candidate.unit is unit and candidate.name == self.baseline:
                return other
        return None

    def _row(self, index: int) -> dict[str, Any]:
        candidate = self.candidates[index]
        unit = candidate.unit
        worst = self.worst_domain(index)
        is_recommended = index == self.recommended
        has_failed = unit.failures[unit.failures.index == candidate.name].any(axis=1)
        return {
            "dataset": unit.dataset,
            "backbone": unit.backbone,
            "method": candidate.name,
            "metric": self.metric.name,
            "score": self.means[index],
            "worst_domain": self.scores[index].mean(axis=0)[worst],
            "recommended": is_recommended,
            "expected_score": self.expected_score if is_recommended else math.nan,
            "baseline": self.baseline,
            "worst_domain_name": self.domains[worst],
            "seeds": len(self.seeds),
            "experiment": self.experiment,
            "reduced": bool(unit.reductions),
            "runs": len(has_failed),
            "failed_runs": int(has_failed.sum()),
        }

    def _baseline_columns(self, index: int) -> dict[str, Any]:
        """Return the columns that compare a candidate with the baseline."""
        baseline = self._baseline_of(index)
        if baseline is None:
            return {"difference": math.nan}
        if baseline == index:
            return {"difference": 0.0}
        difference = self.difference(index, baseline)
        by_seed_and_domain = self.scores[index] - self.scores[baseline]
        # Two candidates that agree everywhere get an interval of no width.
        resolution = self.resolution if by_seed_and_domain.any() else 0.0
        on_new_domains = paired_interval(
            by_seed_and_domain, "domains", 1 - CONFIDENCE_LEVEL, resolution
        )
        return {
            "difference": difference.mean,
            "low": difference.interval.low,
            "high": difference.interval.high,
            "p_value": difference.p_value,
            "new_domains_low": on_new_domains.low,
            "new_domains_high": on_new_domains.high,
            "seeds_needed": seeds_needed(difference.deviation, self.margin, self.alpha),
        }


def _tables_on_common_seeds(
    units: Sequence[CompareResults],
) -> tuple[list[int], dict[Candidate, pd.DataFrame]]:
    """Return the seeds to compare on, and the score table of each candidate that has them.

    In a partial report, those are the seeds of the candidate that has finished the fewest.
    """
    tables = {}
    for unit in units:
        for method in unit.methods:
            candidate = Candidate(unit, method)
            table = candidate.score_table()
            if len(table):
                tables[candidate] = table
    seeds = list(min((table.index for table in tables.values()), key=len, default=[]))
    return seeds, {
        candidate: table.loc[seeds]
        for candidate, table in tables.items()
        if set(seeds) <= set(table.index)
    }
