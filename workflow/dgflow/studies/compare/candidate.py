"""One row of a leaderboard, and how much its score owes to the choice of test examples."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgflow.data.splits import Indices
from dgflow.evaluation.metrics import Labels, Metric, Probabilities, predicted_classes
from dgflow.experiments.unit import MethodSpec
from dgflow.methods.base import Simplicity
from dgflow.studies.compare.results import CompareResults
from dgflow.theory.risk_variance import Floats


class DomainTest(NamedTuple):
    """What one selected model gave on one test domain.

    Attributes
    ----------
    rows : array of shape (examples,)
        The examples' positions in the dataset.
    labels, probabilities
        What the metric was computed from.
    classes : list of str
        The names of the model's classes, which are fewer than the dataset's in some splits.
    weight : float
        Its share of the seed's mean over the test domains.
    """

    rows: Indices
    labels: Labels
    probabilities: Probabilities
    classes: list[str]
    weight: float


@dataclass(frozen=True)
class Candidate:
    """A method on a backbone."""

    unit: CompareResults
    method: MethodSpec

    @property
    def name(self) -> str:
        """The name of its method."""
        return self.method.algorithm

    @property
    def is_constant(self) -> bool:
        """Whether it is the method `constant`, which only guesses."""
        return self.method.simplicity == Simplicity.CONSTANT

    def score_table(self, metric: Metric) -> pd.DataFrame:
        """Return its scores by seed and test domain, for the seeds that finished every split."""
        unit = self.unit
        rows = unit.scores[unit.scores.method == self.name]
        n_finished_splits = rows.groupby("seed").split.transform("nunique")
        rows = rows[n_finished_splits == len(unit.splits)]
        # Several splits may test on one domain.
        means = rows.groupby(["seed", "held_out"])[metric.name].mean()
        return means.unstack("held_out").reindex(columns=unit.held_out)

    def tests(self, seed: int, domains: Sequence[str]) -> Iterator[DomainTest]:
        """Yield the outputs of one seed's selected models on each of these domains."""
        unit = self.unit
        n_splits = Counter(domain for split in unit.splits.values() for domain in split.test)
        for model in unit.models_of(self.method.id):
            run = model.run
            if run.seed != seed:
                continue
            outputs = model.scored_outputs()
            for domain in run.split.test:
                if domain not in domains:
                    continue
                in_domain = outputs.groups == run.domains.index(domain)
                yield DomainTest(
                    rows=np.flatnonzero(unit.examples.within([domain])),
                    labels=outputs.labels[in_domain],
                    probabilities=outputs.probabilities[in_domain],
                    classes=run.classes,
                    weight=1 / (len(domains) * n_splits[domain]),
                )

    def score_changes(self, seeds: Sequence[int], domains: Sequence[str]) -> Floats:
        """Return how its mean score changes without each block of the unit's `Jackknife`."""
        changes = np.zeros(self.unit.jackknife.n_blocks)
        for seed in seeds:
            for test in self.tests(seed, domains):
                changes += test.weight * self._changes_in(test)
        return changes / len(seeds)

    def score_changes_by_domain(
        self, seeds: Sequence[int], domains: Sequence[str]
    ) -> Mapping[str, NDArray[np.float64]]:
        """Return how its score on each domain changes without each block of the `Jackknife`."""
        examples = self.unit.examples
        changes = {domain: np.zeros(self.unit.jackknife.n_blocks) for domain in domains}
        for seed in seeds:
            for test in self.tests(seed, domains):
                domain = examples.domains[examples.domain[test.rows[0]]]
                weight = test.weight * len(domains) / len(seeds)
                changes[domain] += weight * self._changes_in(test)
        return changes

    def _changes_in(self, test: DomainTest) -> Floats:
        jackknife = self.unit.jackknife
        if self.unit.metric.name == "accuracy":
            # Accuracy is a mean over examples, for which the jackknife has a quick formula.
            is_right = predicted_classes(test.probabilities) == test.labels
            return jackknife.changes_of_mean(is_right, test.rows)
        return jackknife.changes(partial(self._score, test), test.rows)

    def _score(self, test: DomainTest, is_kept: NDArray[np.bool_]) -> float:
        return self.unit.metric.function(test.labels[is_kept], test.probabilities[is_kept])
