"""Ranks one experiment's candidates on one dataset, across backbones, and recommends one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import pandas as pd

from dgflow.core.names import join_labels, normalise_name
from dgflow.evaluation.comparison import (
    expected_later_score,
    expected_score,
    holm,
    recommend,
    seeds_needed,
)
from dgflow.evaluation.expectation import Expectation
from dgflow.methods.base import Simplicity
from dgflow.studies.compare.candidate import Candidate
from dgflow.studies.compare.guessing import (
    p_value_of_dependence,
    p_value_of_lead,
    p_value_over_domains,
)
from dgflow.studies.compare.paired_scores import PairedScores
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
    "beats_guessing",
]
"""The columns of leaderboard.csv, which docs/reference/comparisons.md describes."""


class Leaderboard(PairedScores):
    """The candidates of one comparison, with their ranking and the one that is recommended.

    The margin is in the metric's own units, as the scores are.

    Parameters
    ----------
    units : sequence of CompareResults
        The results on each backbone.
    margin, alpha : float
        The config's margin in points, and its significance level. The experiment's settings
        override both.
    """

    def __init__(self, units: Sequence[CompareResults], margin: float, alpha: float) -> None:
        super().__init__([Candidate(unit, method) for unit in units for method in unit.methods])
        first_unit = units[0]
        self.units = units
        self.settings = first_unit.settings
        self.dataset = first_unit.dataset
        self.experiment = first_unit.names.experiment
        self.display_name = first_unit.display_name
        if self.settings.margin is not None:
            margin = self.settings.margin
        self.margin = self.metric.from_points(margin)
        self.alpha = self.settings.alpha or alpha

    @staticmethod
    def of(results: ReportData[CompareResults]) -> Iterator["Leaderboard"]:
        """Yield a leaderboard for each experiment and dataset that has anything to rank."""
        groups = defaultdict(list)
        for unit in results.units:
            groups[unit.dataset, unit.names.experiment].append(unit)
        for units in groups.values():
            leaderboard = _leaderboard(tuple(units), results.options.margin, results.options.alpha)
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
        """Return a candidate's name, with its backbone where that matters."""
        candidate = self.candidates[index]
        name = self.display_name(candidate.name)
        if candidate.method.adjective:
            name = f"{candidate.method.adjective} {name}"
        if not candidate.method.has_backbone or all(unit.backbone == "raw" for unit in self.units):
            return name
        return f"{name} on {self.display_name(candidate.unit.backbone)}"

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
    def constant(self) -> int | None:
        """The method `constant`, if it has finished."""
        return next((index for index in self.ranking if self.candidates[index].is_constant), None)

    @property
    def learners(self) -> list[int]:
        """The candidates other than `constant`, from best to worst."""
        return [index for index in self.ranking if not self.candidates[index].is_constant]

    @cached_property
    def better_than_guessing(self) -> list[int]:
        """The candidates that are shown to beat guessing, after Holm's correction, best first."""
        p_values = holm([self._p_value_against_guessing(index) for index in self.learners])
        return [index for index, p in zip(self.learners, p_values, strict=True) if p <= self.alpha]

    @property
    def only_guesses(self) -> bool:
        """Whether there are learners, and none of them is shown to beat guessing."""
        return bool(self.learners) and not self.better_than_guessing

    @cached_property
    def eligible(self) -> list[int]:
        """The candidates that may be recommended: those that beat guessing, or else `constant`.

        The simplest come first, so that they win ties.
        """
        if len(self.candidates) == 1:
            return [0]
        if not self.better_than_guessing and self.constant is not None:
            return [self.constant]
        candidates = self.better_than_guessing or self.learners
        return sorted(candidates, key=lambda index: (self.simplicities[index], index))

    @property
    def prefers_simpler(self) -> bool:
        """Whether a simpler candidate wins unless it is clearly over the margin behind."""
        return self.settings.recommend == "simplest"

    @cached_property
    def recommended(self) -> int:
        """The best eligible candidate, or a simpler one if `prefers_simpler`."""
        scores = self._signed_scores[self.eligible]
        return self.eligible[recommend(scores, self._tiers, self.margin, self.resolution)]

    @cached_property
    def expected_score(self) -> float:
        """The recommended candidate's score, corrected for the luck of having been chosen."""
        scores = self._signed_scores[self.eligible]
        estimate = expected_later_score if self.settings.is_forward else expected_score
        return self.metric.sign * estimate(scores, self._tiers, self.margin, self.resolution)

    @property
    def expectation(self) -> Expectation:
        """The range in which the recommended candidate should score on one new domain."""
        scores = self.scores[self.recommended]
        return Expectation.from_scores(self.metric, scores, self.domains, self.domain_sizes)

    @cached_property
    def baseline(self) -> str:
        """The name of the baseline. By default it is ERM, or else the first method that learns."""
        methods = [method for unit in self.units for method in unit.methods]
        methods = [method for method in methods if method.skip_reason is None]
        methods.sort(key=lambda method: method.simplicity == Simplicity.CONSTANT)
        names = [method.algorithm for method in methods]
        wanted = normalise_name(self.settings.baseline or "ERM")
        return next((name for name in names if normalise_name(name) == wanted), names[0])

    @property
    def has_one_baseline(self) -> bool:
        """Whether the first backbone's baseline serves all, because an ensemble spans backbones."""
        return any(method.simplicity == Simplicity.ENSEMBLE for method in self.units[0].methods)

    @property
    def baseline_title(self) -> str:
        """What the differences are measured from, in words."""
        name = self.display_name(self.baseline)
        if len(self.units) == 1:
            return name
        if self.has_one_baseline:
            baseline = self.baseline_of(0)
            return name if baseline is None else self.name(baseline)
        return f"{name} on the same backbone"

    def seeds_needed(self, first: int, second: int) -> float:
        """Return how many seeds would show two candidates to be the margin apart, if any would."""
        difference = self.difference(first, second)
        return seeds_needed(difference.deviation, self.margin, self.alpha, difference.example_error)

    def indistinguishable_from(self, index: int) -> list[int]:
        """Return the other learners that are not shown to differ from this one, best first."""
        others = [other for other in self.learners if other != index]
        return [other for other in others if {index, other} not in self._pairs_that_differ]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows of leaderboard.csv, indexed by candidate, best first."""
        rows = [self._row(index) | self._baseline_columns(index) for index in self.ranking]
        frame = pd.DataFrame(rows, index=self.ranking, columns=COLUMNS)
        is_tested = frame.p_value.notna()
        frame.loc[is_tested, "p_value"] = holm(frame.p_value[is_tested].tolist())
        # Where no number of seeds would do, the column is left empty.
        frame["seeds_needed"] = frame.seeds_needed.replace(math.inf, math.nan).astype("Int64")
        return frame

    @property
    def _tiers(self) -> list[int]:
        """How simple each eligible candidate counts as. Within a tier, the best score wins."""
        return [self.simplicities[index] if self.prefers_simpler else 0 for index in self.eligible]

    def _p_value_against_guessing(self, index: int) -> float:
        """Return the largest p-value of the tests that `guessing.py` describes.

        A candidate that gives nearly every example one label is a guess, whatever its score.
        """
        candidate = self.candidates[index]
        if candidate.unit.has_collapsed(candidate.name):
            return 1.0
        p_values = [p_value_of_dependence(candidate, self.seeds, self.domains)]
        if self.constant is not None:
            leads = (self._signed_scores[index] - self._signed_scores[self.constant]).mean(axis=0)
            changes = self._score_changes[index] - self._score_changes[self.constant]
            # Reuse matters where there is no signal, and the other test rules that out.
            error = self.units[0].jackknife.error(changes, allow_for_reuse=False)
            one_example = self.resolution / math.sqrt(len(self.domains))
            p_values.append(p_value_of_lead(float(leads.mean()), error, one_example))
            if self.metric.task == "regression":
                p_values.append(p_value_over_domains(leads))
        return max(p_values)

    @cached_property
    def _pairs_that_differ(self) -> list[set[int]]:
        """The pairs of candidates that differ significantly.

        That is after Holm's correction over all pairs, or else in the test against the baseline.
        """
        pairs = list(combinations(self.learners, 2))
        p_values = holm([self.difference(*pair).p_value for pair in pairs])
        differing = [set(pair) for pair, p in zip(pairs, p_values, strict=True) if p <= self.alpha]
        for index in self.frame.index[self.frame.p_value <= self.alpha]:
            baseline = self.baseline_of(index)
            assert baseline is not None
            differing.append({index, baseline})
        return differing

    def baseline_of(self, index: int) -> int | None:
        """Return the baseline that a candidate is measured against, if it has finished.

        That is the one on the candidate's own backbone, unless `has_one_baseline`.
        """
        unit = self.units[0] if self.has_one_baseline else self.candidates[index].unit
        for other, candidate in enumerate(self.candidates):
            is_comparable = candidate.unit is unit or not candidate.method.has_backbone
            if is_comparable and candidate.name == self.baseline:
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
            "beats_guessing": index in self.better_than_guessing,
        }

    def _baseline_columns(self, index: int) -> dict[str, Any]:
        """Return the columns that compare a candidate with the baseline."""
        baseline = self.baseline_of(index)
        if baseline is None:
            return {"difference": math.nan}
        if baseline == index:
            return {"difference": 0.0}
        difference = self.difference(index, baseline)
        on_new_domains = self.difference_on_new_domains(index, baseline)
        _, low, high = difference.interval
        return {
            "difference": difference.mean,
            "low": low,
            "high": high,
            "p_value": difference.p_value,
            "new_domains_low": on_new_domains.low,
            "new_domains_high": on_new_domains.high,
            "seeds_needed": self.seeds_needed(index, baseline),
        }


@lru_cache(maxsize=8)
def _leaderboard(units: tuple[CompareResults, ...], margin: float, alpha: float) -> Leaderboard:
    """Return the leaderboard of these units, which all tables and figures in a process share."""
    return Leaderboard(units, margin, alpha)
