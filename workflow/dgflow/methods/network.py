"""Networks that are trained by an algorithm: a head on frozen features, or a whole backbone.

The training itself is in the package `networks`, which the papers' studies use too.
"""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from dgflow.core.errors import DgflowError, config_error
from dgflow.core.names import normalise_name
from dgflow.core.typed_json import decode
from dgflow.data.splits import Split
from dgflow.evaluation.selection import Choice
from dgflow.experiments.plan import RunPlan
from dgflow.experiments.selected import SelectedModel
from dgflow.experiments.unit import MethodId, MethodSpec
from dgflow.jobs.context import JobRequest
from dgflow.methods.base import Method, MethodPlan, Simplicity
from dgflow.methods.dense import DensePredictor
from dgflow.methods.feature_source import FeatureSet, FeatureSource
from dgflow.methods.settings import MethodSettings
from dgflow.networks import flags
from dgflow.networks.algorithms import Algorithms
from dgflow.networks.jobs import AVERAGED_TRIALS, Batching, FineTune, NetworkRun, TrainHeads
from dgflow.networks.plan import TrainingMethod, TrainingPlanner, count_trials
from dgflow.training.halving import MIN_TRIALS_FOR_HALVING
from dgflow.training.search import Override

FINETUNE_SUFFIX = "+finetune"
"""Ends a fine-tuned method's name, where the same algorithm also runs on frozen features."""


class Network(Method):
    """What heads and fine-tuned backbones have in common.

    A trial and a checkpoint are selected on the part of each source domain that was held back. In
    a forward split they are selected on the latest source, as `networks/forward.py` describes.
    """

    predictor_class = DensePredictor
    takes_sparse = False
    finetunes: ClassVar[bool]

    def __init__(self, unit: MethodPlan, name: str) -> None:
        self.unit = unit
        space = "other" if self.finetunes else "head"
        self.planner = TrainingPlanner(unit, self.finetunes, space)
        (self.algorithm,) = self.planner.find_algorithms("methods", [name])
        self.name = self.algorithm.name
        self.rank = self.algorithm.rank
        self.prefixes = self.algorithm.prefixes
        self.overrides = self.planner.search(self.algorithm)
        self._require_trials_to_average()
        defaults = MethodSettings()
        unit.note_reduction("steps", unit.experiment.steps, defaults.steps)
        unit.note_reduction("trials", self.n_trials, defaults.trials)

    @property
    def n_trials(self) -> int:
        """The number of trials in its search."""
        return count_trials(self.unit.experiment.trials, self.overrides)

    def with_override(self, hyperparameter: str, override: Override) -> Self:
        variant = super().with_override(hyperparameter, override)
        variant._require_trials_to_average()
        return variant

    def _require_trials_to_average(self) -> None:
        if self.algorithm.averages_trials and self.n_trials == 1:
            message = f"{self.name} averages its trials, so it needs at least 2."
            raise config_error(f"{self.unit.config_path}.trials", message)

    @classmethod
    def known_names(cls, unit: MethodPlan) -> list[str]:
        return [file.name for file in Algorithms(unit.user_files).known.values()]

    @property
    def lacks_sources(self) -> bool:
        """Whether its algorithm compares source domains, and no split has more than one."""
        splits = self.unit.splits.values()
        most_sources = max(self.unit.count_sources(split) for split in splits)
        if self.unit.is_forward:
            most_sources -= 1  # The latest source is needed for validation.
        return most_sources == 1 and self.algorithm.compares_domains

    def skip_reason(self) -> str | None:
        if reason := self.planner.skip_reason(self.algorithm):
            return reason
        if self.lacks_sources:
            return "needs at least two source domains, and there is only one"
        return super().skip_reason()

    def spec(self) -> MethodSpec:
        return replace(
            super().spec(),
            batches=self.algorithm.default_batches,
            lacks_sources=self.lacks_sources,
            id=MethodId(self.kind, self.algorithm.name),
        )

    def plan_runs(self, split: Split, seed: int) -> list[RunPlan]:
        experiment = self.unit.experiment
        method = TrainingMethod(self.algorithm, Batching(self.algorithm.default_batches))
        training = self.planner.training(method, split, seed, search=self.overrides)
        # A backbone's trials are separate jobs, and an add-on like SWAD is judged only at its end.
        # An average needs all of its trials. A long list in `search` never turns halving on.
        can_halve = not (self.finetunes or training.selects_last or training.averages_trials)
        training = replace(
            training,
            partitioning=self.partitioning(split),
            keeps_outputs=True,
            keep_weights="best" if split.is_refit or experiment.keep_weights else "none",
            halving=experiment.halving
            and can_halve
            and experiment.trials >= MIN_TRIALS_FOR_HALVING,
        )
        runs = self.planner.plan_runs(training, self.normalise)
        return [_with_second_stage(run) for run in runs] if split.forward else runs

    @classmethod
    def describe_choice(cls, choice: Choice) -> str:
        if AVERAGED_TRIALS in choice.hyperparameters:
            count = choice.hyperparameters[AVERAGED_TRIALS]
            return f"The average of {count} of its {choice.tried} trials"
        return super().describe_choice(choice)

    @classmethod
    def read_run(cls, path: Path) -> NetworkRun:
        return flags.read_run(path)

    @classmethod
    def predictor(cls, selected: SelectedModel) -> DensePredictor:
        predictor = DensePredictor.from_arrays(selected.run.model_arrays(selected.configuration))
        if not np.isfinite(predictor.coef).all():
            name = selected.run.method.name
            raise DgflowError(f"{name} diverged in every trial, so there is no model to save.")
        return predictor


class Head(Network):
    """A two-layer network on frozen features."""

    kind = TrainHeads.METHOD_KIND
    description = "a two-layer network, trained by {method} on {inputs}"
    finetunes = False

    def __init__(self, unit: MethodPlan, name: str) -> None:
        super().__init__(unit, name)
        is_erm = self.algorithm.name == "ERM"
        self.simplicity = Simplicity.ERM_HEAD if is_erm else Simplicity.OTHER_ON_FROZEN_FEATURES

    @classmethod
    def find(cls, unit: MethodPlan, name: str) -> Self | None:
        finetune = unit.experiment.finetune
        if finetune is True or not _names_an_algorithm(unit, name):
            return None
        algorithm = Algorithms(unit.user_files).find(f"{unit.config_path}.methods", name)
        if finetune == "both" and algorithm.declares("FINETUNE_ONLY"):
            return None
        return cls(unit, name)


class FineTuned(Network):
    """A pretrained backbone with a linear head. The setting `tune` says how much is trained."""

    kind = FineTune.METHOD_KIND
    description = "{backbone}, fine-tuned by {method}"
    finetunes = True

    def __init__(self, unit: MethodPlan, name: str) -> None:
        super().__init__(unit, name)
        is_erm = self.algorithm.name == "ERM"
        self.simplicity = Simplicity.FINE_TUNED_ERM if is_erm else Simplicity.OTHER_FINE_TUNED
        if unit.experiment.finetune == "both":
            self.name += FINETUNE_SUFFIX

    @classmethod
    def find(cls, unit: MethodPlan, name: str) -> Self | None:
        if unit.experiment.finetune and _names_an_algorithm(unit, name):
            return cls(unit, name)
        return None

    def skip_reason(self) -> str | None:
        if self.unit.inputs.is_joined(self.unit.names.backbone):
            return "cannot fine-tune a joined backbone"
        return super().skip_reason()

    def spec(self) -> MethodSpec:
        has_suffix = self.name != self.algorithm.name
        return replace(super().spec(), adjective="" if has_suffix else "fine-tuned")

    @classmethod
    def feature_sets(cls, selected: SelectedModel, refit: JobRequest) -> list[FeatureSet]:
        weights = selected.run.model_arrays(selected.configuration)
        tuned_weights = {
            name.removeprefix("body."): array
            for name, array in weights.items()
            if name.startswith("body.network")
        }
        source = FeatureSource(
            name=refit.names.backbone,
            encoding=decode(FineTune, refit.spec).encoding,
            pretrained=NetworkRun.read(selected.run.path).weights,
            tuned_weights=tuned_weights,
        )
        return [(source,)]


def _with_second_stage(run: RunPlan) -> RunPlan:
    """Return a forward split's run with the time to train its trials twice, which is the most."""
    cost = run.cost
    gpu_minutes = None if cost.gpu_minutes is None else 2 * cost.gpu_minutes
    doubled = replace(
        cost, seconds=2 * cost.seconds, minutes=2 * cost.minutes, gpu_minutes=gpu_minutes
    )
    return replace(run, cost=doubled)


def _names_an_algorithm(unit: MethodPlan, name: str) -> bool:
    """Return whether a name is meant as an algorithm's, alone or with add-ons as in ERM+SWAD."""
    file = Algorithms(unit.user_files).known.get(normalise_name(name))
    if file is None:
        return "+" in name
    return not file.is_estimator
