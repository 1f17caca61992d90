"""A user's own scikit-learn classifier, from a file that defines `estimator(hp)`.

A fitted estimator is saved with skops rather than pickled, and is loaded with skops's default list
of trusted types, so that opening a model's file can run no code of its author's.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np

from dgflow.core.array_checks import require_array, require_modest_unpacked_size, require_only
from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError, config_error
from dgflow.core.names import join_names, normalise_name, slug
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.splits import Indices, Split
from dgflow.evaluation.metrics import Labels
from dgflow.evaluation.tasks import Classification, Task
from dgflow.evaluation.temperature import Floats
from dgflow.experiments.run import Configuration
from dgflow.experiments.unit import MethodId
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.methods.base import MethodPlan, Simplicity
from dgflow.methods.cross_validated import CrossValidatedMethod, Examples, FitMethod, Search
from dgflow.methods.settings import MethodSettings
from dgflow.networks.algorithm_file import AlgorithmFile
from dgflow.networks.algorithms import Algorithms
from dgflow.networks.jobs import AlgorithmCode
from dgflow.networks.loading import load_module
from dgflow.training.search import OneOf, Override, draw_hyperparameters

# This much probability is spread over the classes before logarithms are taken. An estimator such
# as nearest neighbours gives exact zeros, which no temperature could calibrate.
SMOOTHING = 0.01


@dataclass(frozen=True)
class EstimatorPredictor:
    """A fitted scikit-learn classifier, whose classes are numbers below `n_classes`."""

    estimator: Any
    n_features: int
    n_classes: int

    @property
    def seen_classes(self) -> Indices:
        return np.asarray(self.estimator.classes_)

    def outputs(self, features: FeatureMatrix) -> Floats:
        scores = np.full((len(features), self.n_classes), -np.inf)
        # The features are copied, because an estimator may change them in place.
        seen_scores = self._scores_of_seen_classes(features.copy())
        if seen_scores.shape != (len(features), len(self.seen_classes)):
            raise DgflowError("the estimator does not give one score for each of its classes.")
        scores[:, self.seen_classes] = seen_scores
        return scores

    def to_arrays(self) -> Arrays:
        import skops.io

        saved = skops.io.dumps(self.estimator)
        if untrusted := skops.io.get_untrusted_types(data=saved):
            raise DgflowError(
                f"this estimator cannot be saved safely, because it holds {join_names(untrusted)}. "
                "A model's file takes only the types that skops trusts. Linear models, SVMs, "
                "nearest neighbours and naive Bayes work, but trees and your own classes do not."
            )
        return {
            "estimator": np.frombuffer(saved, np.uint8),
            "estimator_shape": np.array([self.n_features, self.n_classes]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        import skops.io

        saved = arrays["estimator"].tobytes()
        if untrusted := skops.io.get_untrusted_types(data=saved):
            raise DgflowError(
                f"this model holds {join_names(untrusted)}, which skops does not trust, so it was "
                "not loaded."
            )
        n_features, n_classes = arrays["estimator_shape"].tolist()
        return cls(skops.io.loads(saved), n_features, n_classes)

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, task: Task) -> Self:
        n_classes = task.n_outputs
        from sklearn.base import BaseEstimator, is_classifier

        require_only(arrays, ["estimator", "estimator_shape"])
        require_array(arrays, "estimator_shape", np.integer, (2,))
        saved = require_array(arrays, "estimator", np.uint8, (None,))
        require_modest_unpacked_size(io.BytesIO(saved.tobytes()))

        predictor = cls.from_arrays(arrays)
        estimator = predictor.estimator
        if not (isinstance(estimator, BaseEstimator) and is_classifier(estimator)):
            raise ValueError("its estimator is no scikit-learn classifier")
        n_features = getattr(estimator, "n_features_in_", predictor.n_features)
        if (predictor.n_features, predictor.n_classes) != (n_features, n_classes):
            raise ValueError(
                f"its 'estimator_shape' is not {n_features} features and {n_classes} classes"
            )
        classes = np.asarray(getattr(estimator, "classes_", []))
        n_known = len(np.intersect1d(classes, np.arange(n_classes)))
        if classes.dtype.kind not in "iu" or classes.shape != (n_known,) or n_known == 0:
            raise ValueError(f"its estimator's classes are not different numbers below {n_classes}")
        return predictor

    def _scores_of_seen_classes(self, features: FeatureMatrix) -> Floats:
        estimator = self.estimator
        n_seen = len(estimator.classes_)
        if hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(features)
            if scores.ndim == 1:
                return np.column_stack([-scores, scores]) / 2
            # With `decision_function_shape="ovo"`, there is a column for each pair of classes.
            if not _scores_pairs_of_classes(estimator):
                return scores
        if hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(features)
        else:
            probabilities = estimator.predict(features)[:, None] == estimator.classes_
        return np.log(probabilities + SMOOTHING / n_seen)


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
            estimator = self._fit_trial(configuration.trial, features, self.examples.labels[rows])
            predictor = EstimatorPredictor(
                estimator, features.shape[1], self.examples.task.n_outputs
            )
            if configuration.trial not in self.savable_trials:
                # This fails now, and not after the whole comparison, if it cannot be exported.
                predictor.to_arrays()
                self.savable_trials.add(configuration.trial)
            yield predictor

    def flags(self, configuration: Configuration) -> list[str]:
        return ["not_converged"] if configuration.trial in self.unconverged_trials else []

    def _fit_trial(self, trial: int, features: FeatureMatrix, labels: Labels) -> Any:
        from sklearn.dummy import DummyClassifier
        from sklearn.exceptions import ConvergenceWarning

        estimator = self._new_estimator(trial)
        if len(np.unique(labels)) == 1:
            # Many estimators refuse a single class, which a fold of small domains can have.
            estimator = DummyClassifier()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            try:
                estimator.fit(features, labels)
                # Some estimators find out only when predicting that they had too few examples.
                estimator.predict(features[:1])
            except ValueError as error:
                raise DgflowError(
                    f"{self.name} failed in trial {trial}, with the hyperparameters "
                    f"{self.hyperparameters[trial]} and {len(labels):,} training examples: {error}"
                ) from error
        for warning in caught:
            print(f"{self.name}, trial {trial}: {warning.message}")
            if issubclass(warning.category, ConvergenceWarning):
                self.unconverged_trials.add(trial)
        return estimator

    def _new_estimator(self, trial: int) -> Any:
        """Return the trial's estimator, unfitted, and set up to be repeatable and savable."""
        from sklearn.base import BaseEstimator, clone, is_classifier

        estimator = self.make_estimator(dict(self.hyperparameters[trial]))
        if not (isinstance(estimator, BaseEstimator) and is_classifier(estimator)):
            raise DgflowError(
                f"{self.name}: `estimator` must return a scikit-learn classifier, such as "
                f"LogisticRegression(), and it returned {estimator!r}."
            )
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
        self.overrides = overrides.get(file.name, {})
        if fault := file.fault():
            raise config_error(f"algorithms.{file.name}.path", fault)
        if file.warning:
            unit.warnings.append(file.warning)
        if file.limits:
            unit.note_reduction("trials", unit.experiment.trials, MethodSettings().trials)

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
            trials=self.unit.experiment.trials,
            overrides=self.overrides,
        )


def try_estimator(name: str, module: ModuleType) -> None:
    """Fit, save and load a file's estimator on synthetic data, so that any fault is raised."""
    n_classes = 3
    labels = np.arange(300) % n_classes
    noise = np.random.default_rng(0).uniform(size=(len(labels), 8))
    features = (noise + labels[:, None] / n_classes).astype(np.float32)
    examples = Examples(features, labels, Classification(n_classes))
    search = EstimatorSearch(examples, name, module, MethodSettings().trials, {}, seed=0)
    for predictor in search.fit(np.arange(len(labels)), search.configurations()):
        EstimatorPredictor.from_arrays(predictor.to_arrays()).outputs(features)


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


def _scores_pairs_of_classes(estimator: Any) -> bool:
    return any(
        name.endswith("decision_function_shape") and value == "ovo"
        for name, value in estimator.get_params().items()
    )
