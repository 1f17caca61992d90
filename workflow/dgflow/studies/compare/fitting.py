"""Fits the linear candidate, with C chosen on examples that it did not train on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.data.corpus import Corpus
from dgflow.data.splits import Indices, stratified_folds, units_of
from dgflow.jobs.index import Index
from dgflow.jobs.task import Task
from dgflow.metrics.choice import Finalist, best_by_any
from dgflow.metrics.scores import METRICS, Metrics, mean_metrics, metrics_by_group
from dgflow.metrics.temperature import fitted_temperature, spread_of
from dgflow.studies.compare.jobs import FOLDS, MOST_LEFT_OUT_SINGLY, CandidateRun, FitCandidate
from dgflow.svc.line_search import Floats
from dgflow.svc.path import Svc, fit_path
from dgflow.svc.scaling import normalise
from dgflow.svc.selection import LARGEST_EXPONENT, beyond_edges

ROWS_FOR_TEMPERATURE = 5000


class Fold(NamedTuple):
    fitted: Indices
    scored: Indices


def fit_candidate(spec: FitCandidate, task: Task) -> None:
    corpus = Corpus.read(Index.read(task.input("features")).by_domain)
    is_train = corpus.trains_in(spec.split, spec.seed, spec.partitioning)
    x, train = corpus.read_features(), np.flatnonzero(is_train)
    normalised = normalise(x, is_train, spec.normalise)

    search, more = SearchOfC(corpus, x, _folds(spec, corpus, train)), list(spec.log2_c)
    while more:
        search.validate(more)
        wanted = {c for metric in METRICS for c in search.wanted_by(metric)}
        more = sorted(c for c in wanted if abs(c) <= LARGEST_EXPONENT)

    test = Fold(train, np.flatnonzero(corpus.within(spec.split.test)))
    labels, domain = corpus.label[test.scored], corpus.domain[test.scored]
    names = [corpus.domains[index] for index in np.unique(domain)]
    validations = [search.validations[c] for c in search.grid]
    chosen = [search.grid[index] for index in best_by_any(validations)]
    finalists, arrays = [], {"labels": labels, "domain": domain}
    for c, scores in zip(chosen, search.scores(test, chosen), strict=True):
        probabilities = softmax(scores / search.temperature(c), axis=1).astype(np.float32)
        by_domain = dict(zip(names, metrics_by_group(labels, probabilities, domain), strict=True))
        finalists.append(Finalist(0, c, search.validations[c], by_domain))
        arrays[finalists[-1].array] = probabilities
    faults = sorted(search.unconverged), list(filter(search.wanted_by, METRICS))
    found = normalised, search.grid, validations, finalists, *faults
    task.write(CandidateRun(spec, corpus.classes, corpus.domains, *found), arrays)


def _folds(spec: FitCandidate, corpus: Corpus, train: Indices) -> list[Fold]:
    """The validation domains; or else each source, folds of sources, or folds of the only one."""
    if spec.split.validation:
        return [Fold(train, np.flatnonzero(corpus.within(spec.split.validation)))]
    sources, fold = np.unique(corpus.domain[train], return_inverse=True)
    seed = seed_from("folds", spec.seed)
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

    def __init__(self, corpus: Corpus, x: Floats, folds: Sequence[Fold]) -> None:
        self.corpus, self.x, self.folds = corpus, x, folds
        self.validations: dict[int, Metrics] = {}
        self.unconverged: set[int] = set()
        self._stride = 1 + sum(len(fold.scored) for fold in folds) // ROWS_FOR_TEMPERATURE
        self._sampled_scores: dict[int, list[Floats]] = defaultdict(list)

    @property
    def grid(self) -> list[int]:
        return sorted(self.validations)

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

    def scores(self, fold: Fold, values: Sequence[int]) -> Iterator[Floats]:
        """For each value in turn, of shape (scored examples, all classes)."""
        path = fit_path(self.x, self.corpus.label, fold.fitted, 2.0 ** np.array(values), Svc())
        self.unconverged.update(np.compress(~path.converged, values).tolist())
        x = self.x[fold.scored]
        for coef, intercept in zip(path.coef, path.intercept, strict=True):
            scores = np.full((len(x), len(self.corpus.classes)), -np.inf)
            scores[:, path.classes] = x @ coef.T.astype(x.dtype) + intercept
            yield scores

    def temperature(self, c: int) -> float:
        labels = [self.corpus.label[fold.scored[:: self._stride]] for fold in self.folds]
        scores = np.concatenate(self._sampled_scores[c], dtype=np.float64)
        return fitted_temperature(scores, np.concatenate(labels))
