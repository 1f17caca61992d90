"""A user's own scikit-learn classifier or regressor, from a file that defines `estimator(hp)`."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError, config_error
from dgflow.core.names import normalise_name, slug
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.splits import Indices, Split
from dgflow.evaluation.metrics import Labels
from dgflow.evaluation.tasks import Classification, Regression, Task
from dgflow.experiments.run import Configuration
from dgflow.experiments.unit import MethodId
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.methods.base import MethodPlan, Simplicity
from dgflow.methods.cross_validated import CrossValidatedMethod, Examples, FitMethod, Search
from dgflow.methods.estimator_predictor import MAKE_DENSE, EstimatorPredictor
from dgflow.methods.estimator_targets import (
    ClassifierTarget,
    RegressorTarget,
    estimator_type,
    fit_target,
)
from dgflow.methods.settings import MethodSettings
from dgflow.networks.algorithm_file import AlgorithmFile
from dgflow.networks.algorithms import Algorithms, entries_for
from dgflow.networks.jobs import AlgorithmCode
from dgflow.networks.loading import load_module
from dgflow.networks.plan import count_trials
from dgflow.training.search import OneOf, Override, draw_hyperparameters


class EstimatorSearch(Search):
    """Has a configuration for each trial of a random search over the file's `SEARCH`.

    Parameters
    ----------
    examples : Examples
    name : str
        The estimator's name in the config, for messages.
    module : module
        The user's file.
    n_trials : int
    overrides : dict
        The config's changes to the ranges of its hyperparameters.
    seed : int
    """

    def __init__(
        self,
        examples: Examples,
        name: str,
        module: ModuleType,
        n_trials: int,
        overrides: dict[str, Override],
        seed: int,
    ) -> None:
        super().__init__(examples)
        self.name = name
        self.make_estimator = module.estimator
        self.seed = seed
        self.hyperparameters = _draw_trials(
            getattr(module, "SEARCH", {}), overrides, n_trials, seed
        )
        self.unconverged_trials: set[int] = set()
        self.savable_trials: set[int] = set()

    def configurations(self) -> list[Configuration]:
        return [
            Configuration(trial, setting=0, hyperparameters=_as_json(hp))
            for trial, hp in self.hyperparameters.items()
        ]

    def fit(
        self, rows: Indices, configurations: Sequence[Configuration]
    ) -> Iterator[EstimatorPredictor]:
        for configuration in configurations:
            # Each fit gets its own copy of the rows, since an estimator may change them in place.
            features = self.examples.features[rows]
            predictor = self._fit_trial(configuration.trial, features, self.examples.labels[rows])
            if configuration.trial not in self.savable_trials:
                # This fails now, and not after the whole comparison, if it cannot be exported.
                predictor.to_arrays()
                self.savable_trials.add(configuration.trial)
            yield predictor

    def flags(self, configuration: Configuration) -> list[str]:
        return ["not_converged"] if configuration.trial in self.unconverged_trials else []

    def _fit_trial(self, trial: int, features: FeatureMatrix, labels: Labels) -> EstimatorPredictor:
        from sklearn.exceptions import ConvergenceWarning

        estimator = self._new_estimator(trial)
        target = fit_target(self.examples.task, estimator, labels)
        if len(np.unique(labels)) == 1:
            # Many estimators refuse a single class, which a fold of small domains can have.
            estimator = target.constant_estimator()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            try:
                estimator.fit(features, target.encode(labels))
                # Some estimators find out only when predicting that they had too few examples.
                estimator.predict(features[:1])
            except (TypeError, ValueError) as error:
                if "sparse" in str(error).lower() and not isinstance(features, np.ndarray):
                    raise DgflowError(
                        f"{self.name} cannot take the sparse features of tfidf. {MAKE_DENSE}"
                    ) from error
                raise DgflowError(
                    f"{self.name} failed in trial {trial}, with the hyperparameters "
                    f"{self.hyperparameters[trial]} and {len(labels):,} training examples: {error}"
                ) from error
        for warning in caught:
            print(f"{self.name}, trial {trial}: {warning.message}")
            if issubclass(warning.category, ConvergenceWarning):
                self.unconverged_trials.add(trial)
        return EstimatorPredictor(estimator, features.shape[1], target)

    def _new_estimator(self, trial: int) -> Any:
        """Return the trial's estimator, unfitted, and set up to be repeatable and savable."""
        from sklearn.base import clone

        estimator = self.make_estimator(dict(self.hyperparameters[trial]))
        _require_suitable(self.name, estimator, self.examples.task)
        estimator = clone(estimator)
        parameters = estimator.get_params()
        for name, value in parameters.items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: seed_from("estimator", self.seed, trial) % 2**32})
            # Skops does not trust the search trees of nearest neighbours. A brute-force search
            # finds the same neighbours.
            step = name.removesuffix("algorithm")
            if name.endswith("algorithm") and f"{step}leaf_size" in parameters:
                estimator.set_params(**{name: "brute"})
        return estimator


@dataclass(frozen=True)
class FitEstimator(FitMethod):
    """Runs `trials` of a user's estimator, with the config's `overrides` of its `SEARCH`."""

    KIND = "estimator_run"

    code: AlgorithmCode
    trials: int
    overrides: dict[str, Override]

    @property
    def libraries(self) -> tuple[str, ...]:
        # The user's file takes its search ranges from dgflow.algorithm, which imports torch.
        return (*super().libraries, "skops.io", "torch")

    @property
    def method(self) -> MethodId:
        return MethodId(Estimator.kind, self.code.name)

    def search(self, examples: Examples, runtime: RuntimeConfig) -> Search:
        module = load_module(self.code, runtime)
        name = self.code.name
        return EstimatorSearch(examples, name, module, self.trials, self.overrides, self.seed)


class Estimator(CrossValidatedMethod):
    """An entry under the config's `algorithms` whose file defines `estimator(hp)`."""

    kind = "estimator"
    predictor_class = EstimatorPredictor
    description = "the scikit-learn estimator {method}, fitted on {inputs}"
    simplicity = Simplicity.OTHER_ON_FROZEN_FEATURES

    def __init__(self, unit: MethodPlan, file: AlgorithmFile, algorithms: Algorithms) -> None:
        self.unit = unit
        self.name = file.name
        self.rank = file.rank
        self.file = file
        overrides = algorithms.overrides(f"{unit.config_path}.search", unit.experiment.search)
        self.prefixes = (file.name,)
        self.overrides = entries_for(self.prefixes, overrides)
        if fault := file.fault():
            raise config_error(f"algorithms.{file.name}.path", fault)
        if file.warning:
            unit.warnings.append(file.warning)
        if file.limits:
            unit.note_reduction("trials", self.n_trials, MethodSettings().trials)

    @property
    def n_trials(self) -> int:
        """The number of trials in its search."""
        return count_trials(self.unit.experiment.trials, self.overrides)

    @classmethod
    def known_names(cls, unit: MethodPlan) -> list[str]:
        return list(unit.user_files)

    @classmethod
    def find(cls, unit: MethodPlan, name: str) -> Self | None:
        algorithms = Algorithms(unit.user_files)
        file = algorithms.known.get(normalise_name(name))
        if file is None or not file.is_estimator:
            return None
        return cls(unit, file, algorithms)

    @property
    def run_name(self) -> str:
        return f"{slug(self.name)}.estimator"

    def job_spec(self, split: Split, seed: int) -> FitMethod:
        return FitEstimator(
            normalise=self.normalise,
            split=split,
            partitioning=self.partitioning(split),
            seed=seed,
            code=self.file.source,
            trials=self.n_trials,
            overrides=self.overrides,
        )


def try_estimator(name: str, module: ModuleType) -> None:
    """Fit, save and load a file's estimator on synthetic data, so that any fault is raised."""
    n_classes = 3
    classes = np.arange(300) % n_classes
    noise = np.random.default_rng(0).uniform(size=(len(classes), 8))
    features = (noise + classes[:, None] / n_classes).astype(np.float32)
    examples = Examples(features, classes, Classification(n_classes))

    defaults = _draw_trials(getattr(module, "SEARCH", {}), {}, n_trials=1, seed=0)[0]
    if estimator_type(module.estimator(defaults)) == RegressorTarget.estimator_type:
        examples = Examples(features, 1 + classes + noise[:, 0], Regression())

    search = EstimatorSearch(examples, name, module, MethodSettings().trials, {}, seed=0)
    for predictor in search.fit(np.arange(len(features)), search.configurations()):
        EstimatorPredictor.from_arrays(predictor.to_arrays()).outputs(features)


def _require_suitable(name: str, estimator: object, task: Task) -> None:
    """Raise an error unless a file has returned the kind of estimator that the task needs."""
    found_type = estimator_type(estimator)
    if found_type is None:
        raise DgflowError(
            f"{name}: `estimator` must return a scikit-learn classifier or regressor, such as "
            f"{ClassifierTarget.example} or {RegressorTarget.example}, and it returned "
            f"{estimator!r}."
        )
    wanted = RegressorTarget if isinstance(task, Regression) else ClassifierTarget
    if found_type != wanted.estimator_type:
        raise DgflowError(
            f"{name}: this dataset's task is {task.name}, so `estimator` must return a "
            f"scikit-learn {wanted.estimator_type}, such as {wanted.example}. It returned the "
            f"{found_type} {estimator!r}. Change it, take {name} out of `methods`, or set the "
            "dataset's `task`."
        )


def _draw_trials(
    space: dict[str, Any], overrides: dict[str, Override], n_trials: int, seed: int
) -> dict[int, dict[str, Any]]:
    """Return each trial's hyperparameters, without the trials that repeat an earlier one."""
    trials: dict[int, dict[str, Any]] = {}
    for trial in range(n_trials):
        hp = draw_hyperparameters(space, overrides, seed, trial)
        for name, distribution in space.items():
            # Numbers are drawn as floats, but scikit-learn refuses 5.0 where it needs a count.
            if _has_no_float_options(distribution) and isinstance(hp[name], float):
                hp[name] = int(hp[name]) if hp[name].is_integer() else hp[name]
        if hp not in trials.values():
            trials[trial] = hp
    return trials


def _has_no_float_options(distribution: object) -> bool:
    if not isinstance(distribution, OneOf):
        return False
    return not any(isinstance(option, float) for option in distribution.options)


def _as_json(hyperparameters: dict[str, Any]) -> dict[str, Any]:
    """Return the hyperparameters with anything that a header cannot hold written as text."""
    return {
        name: value if isinstance(value, int | float | str | None) else repr(value)
        for name, value in hyperparameters.items()
    }
