"""The scores of some candidates on the same seeds and test domains, and their differences."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from dgflow.evaluation.comparison import CONFIDENCE_LEVEL, Difference
from dgflow.evaluation.intervals import Interval, paired_interval
from dgflow.studies.compare.candidate import Candidate
from dgflow.theory.risk_variance import Floats


class PairedScores:
    """The test scores of candidates from one experiment and dataset.

    A candidate is referred to by its index in `candidates`. Scores and differences are in the
    metric's own units, so an accuracy is a fraction.

    Parameters
    ----------
    candidates : sequence of Candidate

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

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._first_unit = candidates[0].unit
        self.metric = self._first_unit.metric
        self.held_out = self._first_unit.held_out

        self.seeds, tables = _tables_on_common_seeds(candidates)
        undefined: set[str] = set()
        for table in tables.values():
            undefined.update(table.columns[table.isna().any()])
        self.domains = [domain for domain in self.held_out if domain not in undefined]
        self.candidates = list(tables) if self.domains else []
        self.scores = np.array([tables[candidate][self.domains] for candidate in self.candidates])

    @cached_property
    def means(self) -> list[float]:
        """Each candidate's mean score."""
        return self.scores.mean(axis=(1, 2)).tolist()

    @property
    def domain_sizes(self) -> list[int]:
        """The number of examples in each of `domains`."""
        sizes: dict[str, int] = {}
        for candidate in self.candidates:
            sizes |= candidate.unit.domain_sizes
        return [sizes[domain] for domain in self.domains]

    @cached_property
    def resolution(self) -> float:
        """The amount by which one test example typically moves a domain's score."""
        return self.metric.scale * math.sqrt(np.mean([1 / size**2 for size in self.domain_sizes]))

    def worst_domain(self, index: int) -> int:
        """Return the position in `domains` of the domain on which a candidate does worst."""
        return int(self._signed_scores[index].mean(axis=0).argmin())

    def score_interval(self, index: int) -> Interval:
        """Return a candidate's mean score, with its interval over seeds and test examples."""
        example_error = self._first_unit.jackknife.error(self._score_changes[index])
        # A score is its own difference from zero.
        mean, low, high = Difference.of(self.scores[index], self.resolution, example_error).interval
        if self.metric.is_fraction:
            high = np.minimum(high, 1)
        if self.metric.is_fraction or not self.metric.greater_is_better:
            low = np.maximum(low, 0)
        return Interval(mean, low, high)

    def difference(self, first: int, second: int) -> Difference:
        """Return the first candidate's score minus the second's, paired by seed and example."""
        changes = self._score_changes[first] - self._score_changes[second]
        example_error = self._first_unit.jackknife.error(changes)
        grid = self.scores[first] - self.scores[second]
        return Difference.of(grid, self.resolution, example_error)

    def difference_on_new_domains(self, first: int, second: int) -> Interval:
        """Return the same difference, with an interval that also allows for other domains."""
        difference = self.difference(first, second)
        grid = self.scores[first] - self.scores[second]
        # Two candidates that agree everywhere get an interval of no width.
        resolution = self.resolution if grid.any() else 0.0
        alpha = 1 - CONFIDENCE_LEVEL
        on_new = paired_interval(grid, "domains", alpha, resolution, difference.example_error)
        # The two intervals floor the seeds' deviation differently, so the wider end is taken.
        mean, low, high = difference.interval
        return Interval(mean, np.minimum(on_new.low, low), np.maximum(on_new.high, high))

    @property
    def _signed_scores(self) -> Floats:
        """The scores with the sign that makes greater better."""
        return self.metric.sign * self.scores

    @cached_property
    def _score_changes(self) -> list[Floats]:
        """How each candidate's mean score changes without each block of test examples."""
        return [candidate.score_changes(self.seeds, self.domains) for candidate in self.candidates]


def _tables_on_common_seeds(
    candidates: Sequence[Candidate],
) -> tuple[list[int], dict[Candidate, pd.DataFrame]]:
    """Return the seeds to compare on, and the score table of each candidate that has them.

    In a partial report, those are the seeds of the candidate that has finished the fewest.
    """
    tables = {}
    for candidate in candidates:
        table = candidate.score_table(candidate.unit.metric)
        if len(table):
            tables[candidate] = table
    seeds = list(min((table.index for table in tables.values()), key=len, default=[]))
    return seeds, {
        candidate: table.loc[seeds]
        for candidate, table in tables.items()
        if set(seeds) <= set(table.index)
    }
