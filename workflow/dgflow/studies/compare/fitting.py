"""Fits the linear candidate, with C chosen on examples that it did not train on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.data.dataset import Dataset
from dgflow.data.scaling import Scaling, normalise
from dgflow.data.splits import Indices, stratified_folds, units_of
from dgflow.evaluation.metrics import METRICS, Metrics, mean_metrics, metrics_by_group
from dgflow.evaluation.selection import Configuration, best_by_any
from dgflow.evaluation.temperature import ROWS_FOR_TEMPERATURE, fitted_temperature, spread_of
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.studies.compare.jobs import (
    FOLDS,
    MOST_LEFT_OUT_SINGLY,
    CandidateRun,
    FitCandidate,
    RefitCandidate,
)
from dgflow.svc.line_search import Floats
from dgflow.svc.path import FittedPath, Svc, fit_path
from dgflow.svc.selection import LARGEST_EXPONENT, beyond_edges


class Fold(NamedTuple):
    fitted: Indices
    scored: Indices


def fit_candidate(spec: FitCandidate, context: JobContext) -> None:
    corpus = Dataset.read(Index.read(context.input("features")).by_domain)
    parts = corpus.partition(spec.seed, spec.partitioning)
    is_source = corpus.within(spec.split.sources(corpus.domains))
    train, spare = (np.flatnonzero(part & is_source) for part in (parts.train, parts.test))
    x, test = corpus.read_features(), np.flatnonzero(corpus.within(spec.split.test))
    scaling = normalise(x, parts.train & is_source, spec.normalise)
    search = SearchOfC(corpus, x, _folds(corpus, train, spec.seed, spec.split.validation))
    chosen = search.run(spec.log2_c)

    labels, domain = corpus.label[test], corpus.domain[test]
    names = [corpus.domains[index] for index in np.unique(domain)]
    finalists, arrays = [], {"labels": labels, "domain": domain}
    for c, both in zip(chosen, search.scores(Fold(train, np.r_[test, spare]), chosen), strict=True):
        scores, on_spare = np.split(both, [len(test)])
        temperatures = search.temperature(c), fitted_temperature(on_spare, corpus.label[spare])
        probabilities = softmax(scores / temperatures[0], axis=1).astype(np.float32)
        by_domain = dict(zip(names, metrics_by_group(labels, probabilities, domain), strict=True))
        finalists.append(Configuration(0, c, search.validations[c], by_domain, *temperatures))
        arrays[finalists[-1].array] = probabilities
    context.write(search.record(spec, scaling, finalists), arrays)


def refit_candidate(spec: RefitCandidate, context: JobContext) -> None:
    corpus = Dataset.read(Index.read(context.input("features")).by_domain)
    x, rows = corpus.read_features(), np.arange(len(corpus.label))
    scaling = normalise(x, np.ones(len(x), bool), spec.normalise)
    search = SearchOfC(corpus, x, _folds(corpus, rows, spec.seed))
    chosen = search.run(spec.log2_c)
    path, arrays = search.fit(rows, chosen), dict(scaling.moments)
    for c, coef, intercept in zip(chosen, path.coef, path.intercept, strict=True):
        arrays |= {f"trial0/{c}/head.weight": coef, f"trial0/{c}/head.bias": intercept}
    finalists = [
        Configuration(0, c, search.validations[c], {}, search.temperature(c)) for c in chosen
    ]
    context.write(search.record(spec, scaling, finalists), arrays)


def _folds(
    corpus: Dataset, train: Indices, seed: int, validation: Sequence[str] = ()
) -> list[Fold]:
    """The validation domains; or else each source, folds of sources, or folds of the only one."""
    if validation:
        return [Fold(train, np.flatnonzero(corpus.within(validation)))]
    sources, fold = np.unique(corpus.domain[train], return_inverse=True)
    seed = seed_from("folds", seed)
    if len(sources) > MOST_LEFT_OUT_SINGLY:
        fold = stratified_folds(0 * sources, np.arange(len(sources)), FOLDS, seed)[fold]
    elif len(sources) == 1:
        fold = stratified_folds(corpus.label[train], units_of(corpus.group[train]), FOLDS, seed)
    if fold.max() == 0:
        name = corpus.domains[sources[0]]
        raise DgflowError(f"choosing C on '{name}' alone needs two training examples or groups.")
    return [Fold(train[fold != index], train[fold == index]) for index in np.unique(fold)]


class SearchOfC:
    """Every value here is a log₂ C."""

    def __init__(self, corpus: Dataset, x: Floats, folds: Sequence[Fold]) -> None:
        self.corpus, self.x, self.folds = corpus, x, folds
        self.validations: dict[int, Metrics] = {}
        self.unconverged: set[int] = set()
        self._stride = 1 + sum(len(fold.scored) for fold in folds) // ROWS_FOR_TEMPERATURE
        self._sampled_scores: dict[int, list[Floats]] = defaultdict(list)

    @property
    def grid(self) -> list[int]:
        return sorted(self.validations)

    def run(self, values: Sequence[int]) -> list[int]:
        """Widens the grid while any metric wants that. Returns the values that they choose."""
        while values:
            self.validate(values)
            wanted = {c for metric in METRICS for c in self.wanted_by(metric)}
            values = sorted(c for c in wanted if abs(c) <= LARGEST_EXPONENT)
        return [self.grid[index] for index in best_by_any([self.validations[c] for c in self.grid])]

    def record(
        self, spec: FitCandidate, scaling: Scaling, finalists: list[Configuration]
    ) -> CandidateRun:
        return CandidateRun(
            spec,
            self.corpus.classes,
            self.corpus.domains,
            scaling.kind,
            self.grid,
            [self.validations[c] for c in self.grid],
            finalists,
            sorted(self.unconverged),
            list(filter(self.wanted_by, METRICS)),
        )

    def validate(self, values: Sequence[int]) -> None:
        by_domain: dict[int, list[Metrics]] = defaultdict(list)
        for fold in self.folds:
            labels, domain = self.corpus.label[fold.scored], self.corpus.domain[fold.scored]
            for c, scores in zip(values, self.scores(fold, values), strict=True):
                probabilities = softmax(scores / spread_of(scores), axis=1)
                by_domain[c] += metrics_by_group(labels, probabilities, domain)
                self._sampled_scores[c].append(scores[:: self._stride].astype(np.float32))
        self.validations |= {c: mean_metrics(each) for c, each in by_domain.items()}

    def wanted_by(self, metric: str) -> list[int]:
        curve = [self.validations[c][metric] for c in self.grid]
        return [] if None in curve else beyond_edges(self.grid, np.array(curve))

    def fit(self, rows: Indices, values: Sequence[int]) -> FittedPath:
        path = fit_path(self.x, self.corpus.label, rows, 2.0 ** np.array(values), Svc())
        self.unconverged.update(np.compress(~path.converged, values).tolist())
        return path

    def scores(self, fold: Fold, values: Sequence[int]) -> Iterator[Floats]:
        """For each value in turn, of shape (scored examples, all classes)."""
        path, x = self.fit(fold.fitted, values), self.x[fold.scored]
        for coef, intercept in zip(path.coef, path.intercept, strict=True):
            scores = np.full((len(x), len(self.corpus.classes)), -np.inf)
            scores[:, path.classes] = x @ coef.T.astype(x.dtype) + intercept
            yield scores

    def temperature(self, c: int) -> float:
        labels = [self.corpus.label[fold.scored[:: self._stride]] for fold in self.folds]
        return fitted_temperature(np.concatenate(self._sampled_scores[c]), np.concatenate(labels))
