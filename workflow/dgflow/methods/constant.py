"""The method `constant`, which gives every example the same answer.

That is the commonest class of the training rows, or in regression their median or mean. It is the
score of guessing, which any useful model must beat.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dgflow.data.splits import Indices, Split
from dgflow.experiments.run import Configuration
from dgflow.experiments.unit import MethodId
from dgflow.jobs.job import Cost
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.methods.base import Simplicity
from dgflow.methods.cross_validated import CrossValidatedMethod, Examples, FitMethod, Search
from dgflow.methods.dense import DensePredictor


class ConstantSearch(Search):
    """Has a configuration for each of the task's constants, as a linear model with no slopes."""

    def configurations(self) -> list[Configuration]:
        n_constants = len(self.examples.task.constant_outputs(self.examples.labels))
        return [Configuration(trial, setting=0, hyperparameters={}) for trial in range(n_constants)]

    def fit(
        self, rows: Indices, configurations: Sequence[Configuration]
    ) -> Iterator[DensePredictor]:
        task = self.examples.task
        intercepts = task.constant_outputs(self.examples.labels[rows])
        no_slopes = np.zeros((task.n_outputs, self.examples.features.shape[1]), np.float32)
        for configuration in configurations:
            yield DensePredictor(no_slopes, intercepts[configuration.trial])


class FitConstant(FitMethod):
    """Finds the constants that suit a split's training rows."""

    KIND = "constant_run"

    @property
    def method(self) -> MethodId:
        return MethodId(Constant.kind, Constant.kind)

    def search(self, examples: Examples, runtime: RuntimeConfig) -> Search:
        return ConstantSearch(examples)


class Constant(CrossValidatedMethod):
    """Gives one answer, whatever the example."""

    kind = "constant"
    predictor_class = DensePredictor
    description = "a constant, which gives every example the same answer"
    has_backbone = False
    simplicity = Simplicity.CONSTANT
    rank = -2

    def job_spec(self, split: Split, seed: int) -> FitMethod:
        return FitConstant("none", split, self.partitioning(split), seed)

    def cost(self) -> Cost:
        return self.unit.cost_of_paths(budgeted_paths=0, expected_paths=0)
