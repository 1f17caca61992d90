"""One experiment's candidates on one dataset, side by side across backbones."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from dgflow.core.names import loose
from dgflow.evaluation.comparison import (
    LEVEL,
    Difference,
    expected_score,
    holm,
    recommend,
    seeds_needed,
)
from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.intervals import paired_interval
from dgflow.evaluation.metrics import in_words
from dgflow.studies.compare.jobs import FINETUNED, LINEAR
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

COLUMNS = [
    "dataset", "backbone", "method", "metric", "score", "worst_domain", "difference", "low", "high",
    "p_value", "new_domains_low", "new_domains_high", "seeds_needed", "recommended",
    "expected_score", "baseline", "worst_domain_name", "seeds", "experiment", "reduced",
    "runs", "failed_runs",
]  # fmt: skip


@dataclass(frozen=True)
class Candidate:
    unit: CompareResults
    method: str

    @property
    def tier(self) -> int:
        """Simplest first: linear, an ERM head, another head, fine-tuned ERM, and the rest."""
        if self.method == LINEAR:
            return 0
        return 1 + (self.method.removesuffix(FINETUNED) != "ERM") + 2 * self.is_finetuned

    @property
    def is_finetuned(self) -> bool:
        return self.unit.is_finetuned(self.method)

    def grid(self) -> pd.DataFrame:
        """By seed and test domain, for the seeds that have finished every split."""
        own = self.unit.scores[self.unit.scores.method == self.method]
        own = own[own.groupby("seed").split.transform("nunique") == len(self.unit.splits)]
        means = own.groupby(["seed", "held_out"])[self.unit.settings.metric].mean()
        return means.unstack("held_out").reindex(columns=self.unit.held_out)


class Leaderboard:
    """Candidates are numbered as in `candidates`, and scores are fractions."""

    def __init__(self, units: Sequence[CompareResults], margin: float, alpha: float = 0) -> None:
        """`margin` and `alpha` are the config's, which the experiment's own replace."""
        self.units, self.settings, self.shown = units, units[0].settings, units[0].shown
        self.dataset, self.experiment = units[0].dataset, units[0].names.experiment
        self.margin = (margin if self.settings.margin is None else self.settings.margin) / 100
        self.alpha = self.settings.alpha or alpha

        every = (Candidate(unit, row.algorithm) for unit in units for row in unit.methods)
        grids = {candidate: grid for candidate in every if len(grid := candidate.grid())}
        # Partial results are compared on the seeds of the candidate that has the fewest.
        self.seeds = list(min((grid.index for grid in grids.values()), key=len, default=()))
        grids = {c: g.loc[self.seeds] for c, g in grids.items() if {*self.seeds} <= {*g.index}}
        undefined = {
            domain for grid in grids.values() for domain in grid.columns[grid.isna().any()]
        }
        self.domains = [domain for domain in units[0].held_out if domain not in undefined]
        self.candidates = list(grids) if self.domains else []
        self.scores = np.array([grids[candidate][self.domains] for candidate in self.candidates])

    @staticmethod
    def of(results: ReportData[CompareResults]) -> Iterator["Leaderboard"]:
        """Each that has something to compare."""
        groups = defaultdict(list)
        for unit in results.units:
            groups[unit.dataset, unit.names.experiment].append(unit)
        options = results.options
        every = (Leaderboard(units, options.margin, options.alpha) for units in groups.values())
        return (standings for standings in every if standings.candidates)

    @property
    def metric_name(self) -> str:
        return in_words(self.settings.metric)

    @property
    def heading(self) -> str:
        """What tells it from the dataset's other comparisons."""
        return "" if self.experiment == self.units[0].study else self.shown(self.experiment)

    def name(self, index: int) -> str:
        """With the backbone, unless that is `raw` for all."""
        candidate = self.candidates[index]
        is_unsaid = candidate.is_finetuned and not candidate.method.endswith(FINETUNED)
        method = "fine-tuned " * is_unsaid + self.shown(candidate.method)
        is_raw = all(unit.backbone == "raw" for unit in self.units)
        return method if is_raw else f"{method} on {self.shown(candidate.unit.backbone)}"

    @cached_property
    def means(self) -> list[float]:
        return self.scores.mean(axis=(1, 2)).tolist()

    @property
    def ranking(self) -> list[int]:
        def place(index: int) -> tuple[float, int]:
            return -round(self.means[index], 12), self.candidates[index].tier

        return sorted(range(len(self.candidates)), key=place)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.shown(self.dataset), self.heading]))

    @property
    def sizes(self) -> list[int]:
        sizes = {name: size for unit in self.units for name, size in unit.domain_sizes.items()}
        return [sizes[domain] for domain in self.domains]

    @cached_property
    def resolution(self) -> float:
        return math.sqrt(np.mean([1 / size**2 for size in self.sizes]))

    @property
    def expectation(self) -> Expectation:
        """Of the recommended candidate."""
        grid = self.scores[self.recommended]
        return Expectation.of(self.settings.metric, grid, self.domains, self.sizes)

    def difference(self, first: int, second: int) -> Difference:
        return Difference.of(self.scores[first] - self.scores[second], self.resolution)

    @cached_property
    def baseline(self) -> str:
        """As given; or else ERM, or the first of the methods."""
        methods = {
            loose(r.algorithm): r.algorithm for r in self.units[0].methods if not r.lacks_sources
        }
        return methods.get(loose(self.settings.baseline or "ERM"), next(iter(methods.values())))

    @cached_property
    def recommended(self) -> int:
        return recommend(self.scores, self.tiers, self.margin, self.resolution)

    @cached_property
    def expected(self) -> float:
        return expected_score(self.scores, self.tiers, self.margin, self.resolution)

    def not_told_from(self, index: int) -> list[int]:
        others = (other for other in self.ranking if other != index)
        return [other for other in others if {index, other} not in self._told_apart]

    @cached_property
    def _told_apart(self) -> list[set[int]]:
        """The pairs that differ with Holm's correction over all pairs, or on the leaderboard."""
        pairs = list(combinations(self.ranking, 2))
        adjusted = holm([self.difference(*pair).p_value for pair in pairs])
        found = [{*pair} for pair, p in zip(pairs, adjusted, strict=True) if p <= self.alpha]
        for index in self.board.index[self.board.p_value <= self.alpha]:
            baseline = Candidate(self.candidates[index].unit, self.baseline)
            found.append({index, self.candidates.index(baseline)})
        return found

    @cached_property
    def board(self) -> pd.DataFrame:
        """The leaderboard, indexed by candidate, best first."""
        board = pd.DataFrame(map(self._entry, self.ranking), self.ranking, COLUMNS)
        is_tested = board.p_value.notna()
        board.loc[is_tested, "p_value"] = holm(board.p_value[is_tested].tolist())
        return board.astype({"seeds_needed": "Int64"})

    @property
    def tiers(self) -> list[int]:
        return [candidate.tier for candidate in self.candidates]

    def _entry(self, index: int) -> dict[str, object]:
        candidate, by_domain = self.candidates[index], self.scores[index].mean(axis=0)
        failed = candidate.unit.failures.any(axis=1)
        failed = failed[failed.index == candidate.method]
        entry = vars(candidate.unit.names) | {
            "method": candidate.method,
            "metric": self.settings.metric,
            "score": self.means[index],
            "worst_domain": by_domain.min(),
            "worst_domain_name": self.domains[by_domain.argmin()],
            "recommended": index == self.recommended,
            "expected_score": self.expected if index == self.recommended else math.nan,
            "baseline": self.baseline,
            "seeds": len(self.seeds),
            "reduced": bool(candidate.unit.reductions),
            "runs": len(failed),
            "failed_runs": int(failed.sum()),
        }
        baseline = Candidate(candidate.unit, self.baseline)
        if baseline == candidate or baseline not in self.candidates:
            return entry | {"difference": 0.0 if baseline == candidate else math.nan}
        gains = self.scores[index] - self.scores[self.candidates.index(baseline)]
        gain = Difference.of(gains, self.resolution)
        anywhere = paired_interval(gains, "domains", 1 - LEVEL, self.resolution * gains.any())
        return entry | {
            "difference": gain.mean,
            "low": gain.interval.low,
            "high": gain.interval.high,
            "p_value": gain.p_value,
            "new_domains_low": anywhere.low,
            "new_domains_high": anywhere.high,
            "seeds_needed": seeds_needed(gain.deviation, self.margin, self.alpha),
        }
