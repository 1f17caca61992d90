"""Fits and scores the paths of the study `linear`, which are SVCs or ridge regressions."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from dgflow.data.columns import Column
from dgflow.data.dataset import Dataset
from dgflow.data.preprocessing import FeatureMatrix, Preprocessing
from dgflow.data.splits import Indices
from dgflow.evaluation.cross_validation import Fold, cross_validate
from dgflow.evaluation.metrics import Labels
from dgflow.evaluation.tasks import Classification, task_of
from dgflow.evaluation.temperature import Floats
from dgflow.inputs.typed_features import read_typed_features
from dgflow.methods.cross_validated import Examples
from dgflow.methods.linear import make_fitter
from dgflow.ridge.forms import RidgePath
from dgflow.studies.linear.jobs import SvcPath
from dgflow.studies.shared.example_scores import EXAMPLE_SCORES
from dgflow.svc.path import FittedPath, Svc


class StoredFeatures(NamedTuple):
    """A dataset with its features before preprocessing."""

    dataset: Dataset
    cells: FeatureMatrix
    columns: Sequence[Column]

    @classmethod
    def read(cls, dataset: Dataset) -> Self:
        """Read the features from a dataset's files."""
        cells, columns = read_typed_features(dataset)
        return cls(dataset, cells, columns)


class Paths:
    """A dataset's preprocessed examples, on any rows of which a path can be fitted and scored.

    A path is a model for each value of C. Scores are in the task's default metric, and come as an
    array with a value for each C.
    """

    def __init__(
        self, examples: Examples, preprocessing: Preprocessing, svc: Svc, log2_c: Sequence[int]
    ) -> None:
        self.examples = examples
        self.preprocessing = preprocessing
        self.svc = svc
        self._cs = 2.0 ** np.array(log2_c)
        self._metric = examples.task.default_metric
        self._fitter = make_fitter(examples, svc)

    @classmethod
    def prepare(cls, stored: StoredFeatures, train: Indices, model: SvcPath) -> Self:
        """Fit the preprocessing on the rows `train`, and apply it to all of the features."""
        dataset, cells, columns = stored
        task = task_of(dataset.classes)
        is_training_row = np.isin(np.arange(len(cells)), train)
        # Unless the table is mixed, each fit of an SVC standardises by its own rows, and folds that
        # into its coefficients.
        svc_standardises = model.normalise == "standard" and isinstance(task, Classification)
        normalise = "if_mixed" if svc_standardises else model.normalise
        preprocessing = Preprocessing.fit(cells, is_training_row, normalise, columns)
        standardise = svc_standardises and not preprocessing.table_encoding.is_mixed
        svc = Svc(model.solver, model.loss, model.multiclass, model.intercept_scaling, standardise)

        if preprocessing.kind != "none":
            cells = cells.copy()  # They are scaled in place, and the caller may need them again.
        features = preprocessing.transform_dataset(cells, columns)
        return cls(Examples(features, dataset.label, task), preprocessing, svc, model.log2_c)

    def fit(self, rows: Indices) -> FittedPath | RidgePath:
        """Return the path that is fitted on these rows."""
        return self._fitter.fit(rows, self._cs)

    def has_converged(self) -> list[bool]:
        """Return whether each C has converged in every fit so far."""
        return self._fitter.has_converged(self._cs)

    def score(self, path: FittedPath | RidgePath, rows: Indices) -> Floats:
        """Return a path's scores on these rows."""
        return self.score_predictions(path.predict(self.examples.features, rows), rows)

    def score_predictions(self, predictions: Labels, rows: Indices) -> Floats:
        """Return the scores of predictions for these rows, whose shape is (rows, values of C)."""
        score_examples = EXAMPLE_SCORES[self._metric.name]
        return score_examples(self.examples.labels[rows, None], predictions).mean(axis=0)

    def cross_validate(self, folds: Sequence[Fold]) -> Floats:
        """Return the mean of the scores on each fold's validation rows."""
        self._fitter.expect_folds(folds)
        fit_and_predict = partial(self._fitter.fit_and_predict, cs=self._cs)
        results = cross_validate(
            fit_and_predict, folds, self.examples.labels, self.examples.task, [self._metric]
        )
        return np.array([result.values[self._metric.name] for result in results])
