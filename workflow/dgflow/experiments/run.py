"""The record of one method on one split and seed, and the selection of a model from it.

A run lists configurations, each with its outputs on the validation and test examples. A model is
selected from them only when a table or an export needs one, so a change of metric trains nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dgflow.core.store import Arrays, array_names
from dgflow.data.preprocessing import ARRAY_NAMES, Preprocessing
from dgflow.data.splits import Split
from dgflow.evaluation.metrics import (
    METRICS,
    Labels,
    Metric,
    MetricValues,
    Probabilities,
    mean_over_groups,
    score_by_domain,
    score_by_group,
)
from dgflow.evaluation.selection import select
from dgflow.evaluation.temperature import rescale_probabilities
from dgflow.experiments.unit import MethodId
from dgflow.jobs.record import Record

MOST_STORED_OUTPUTS = 250_000
"""The most probabilities, a megabyte of them, for which a run keeps every configuration."""

VALIDATION_LABELS = "validation/labels"
VALIDATION_GROUPS = "validation/groups"


@dataclass(frozen=True)
class Trial:
    """One draw of a method's hyperparameters, and the flags of anything that went wrong in it."""

    trial: int
    hyperparameters: dict[str, Any]
    flags: list[str]


@dataclass(frozen=True)
class Configuration:
    """One model that selection can choose: a value of C, a trial, or a trial at a checkpoint.

    Attributes
    ----------
    trial : int
    setting : int
        Its checkpoint's step or its log₂ C, as `Run.setting_name` says, or 0 if it has neither.
    hyperparameters : dict
    validation : dict
        The mean of each metric over the validation domains.
    test : dict
        The metrics on each test domain. Selection never looks at them.
    temperature : float
        The temperature of its stored probabilities.
    in_domain_temperature : float
        The temperature fitted on the source domains' own examples that were not trained on.
    flags : list of str
        What went wrong in this configuration alone, besides its trial's flags.
    has_validation_outputs : bool
        Whether its validation probabilities are stored, as its test probabilities always are.
    """

    trial: int
    setting: int
    hyperparameters: dict[str, Any]
    validation: MetricValues = field(default_factory=dict)
    test: dict[str, MetricValues] = field(default_factory=dict)
    temperature: float = 1.0
    in_domain_temperature: float = field(default=1.0, metadata={"stored_as": "random_temperature"})
    flags: list[str] = field(default_factory=list)
    has_validation_outputs: bool = True

    @property
    def test_array(self) -> str:
        """The name of the array of its probabilities for the test examples."""
        return f"probabilities/{self.trial}/{self.setting}"

    @property
    def validation_array(self) -> str:
        """The name of the array of its probabilities for a sample of the validation examples."""
        return f"validation/{self.test_array}"

    @property
    def weights_prefix(self) -> str:
        """The start of the names of its weights' arrays, in a run that keeps weights."""
        return f"trial{self.trial}/{self.setting}/"


class Outputs(NamedTuple):
    """A model's probabilities for some examples, with each example's label and group."""

    labels: Labels
    probabilities: Probabilities
    groups: Labels


@dataclass(frozen=True, kw_only=True)
class Run(Record):
    """What a job of any method writes. A method may add fields, which `compare` does not read.

    Its file has these arrays:

    - `labels` and `domain` describe the test examples. A network's run lists its validation
      examples there too.
    - `VALIDATION_LABELS` and `VALIDATION_GROUPS` describe a sample of the validation examples.
    - Each configuration has probabilities for both sets, of shape (examples, classes). In a refit
      it has its model's weights, and there are no test examples.
    - The fitted `Preprocessing` has arrays of its own.

    Attributes
    ----------
    method : MethodId
    split : Split
    seed : int
    classes, domains : list of str
        The names that the numbers in its arrays stand for.
    rule : {"domain_wise", "instance_wise", "training_domain", "validation_domains"}
        Which examples validate: each source domain left out in turn, folds of the only source, a
        part of each source that was held back, or the split's validation domains.
    trials : tuple of Trial
    configurations : list of Configuration
        All that were tried, if `has_all_configurations`; otherwise, to save disk, those that some
        metric selects.
    n_tried : int
        The number of different hyperparameter values that were tried.
    setting_name : str
        What a configuration's `setting` is, such as "step" or "log2_c", if anything.
    normalised : str
        The kind of preprocessing that was fitted.
    is_calibrated_on_left_out_domains : bool
        Whether each configuration's `temperature` was fitted on domains that it had not seen.
    at_edge : list of str
        The metrics whose best configuration may lie beyond the grid that was searched.
    stopped_weak_trials : bool
        Whether successive halving was used.
    """

    method: MethodId
    split: Split
    seed: int
    classes: list[str]
    domains: list[str]
    rule: str
    trials: tuple[Trial, ...]
    configurations: list[Configuration] = field(metadata={"stored_as": "finalists"})
    has_all_configurations: bool
    n_tried: int
    setting_name: str = ""
    normalised: str = "none"
    is_calibrated_on_left_out_domains: bool = False
    at_edge: list[str] = field(default_factory=list)
    stopped_weak_trials: bool = False

    def test_outputs(self, configuration: Configuration) -> Outputs:
        """Read a configuration's probabilities for the test examples, grouped by domain."""
        arrays = self.arrays("labels", "domain", configuration.test_array)
        test_domains = [self.domains.index(name) for name in self.split.test]
        is_test = np.isin(arrays["domain"], test_domains)
        return Outputs(
            labels=arrays["labels"][is_test],
            probabilities=arrays[configuration.test_array],
            groups=arrays["domain"][is_test],
        )

    def test_values(
        self, configuration: Configuration, metrics: Sequence[Metric]
    ) -> dict[str, MetricValues]:
        """Return a configuration's metrics by test domain, computing any that were not stored."""
        stored = configuration.test
        stored_names = next(iter(stored.values())).keys()
        new_metrics = [metric for metric in metrics if metric.name not in stored_names]
        if not new_metrics:
            return stored
        outputs = self.test_outputs(configuration)
        temperature = self._temperature(configuration)
        values = score_by_domain(*outputs, self.domains, new_metrics, temperature)
        return {domain: values[domain] | stored[domain] for domain in stored}

    def validation_values(self, configuration: Configuration, metric: Metric) -> MetricValues:
        """Return a configuration's validation values, with this metric's if it can be had."""
        stored = configuration.validation
        if metric.name in stored or not configuration.has_validation_outputs:
            return stored
        arrays = self.arrays(VALIDATION_LABELS, configuration.validation_array, VALIDATION_GROUPS)
        outputs = Outputs(*arrays.values())
        by_group = score_by_group(*outputs, [metric], self._temperature(configuration))
        return stored | mean_over_groups(by_group)

    def model_arrays(self, configuration: Configuration) -> Arrays:
        """Read the arrays of a configuration's model, which a refit keeps."""
        prefix = configuration.weights_prefix
        names = [name for name in array_names(self.path) if name.startswith(prefix)]
        return {name.removeprefix(prefix): array for name, array in self.arrays(*names).items()}

    def preprocessing(self) -> Preprocessing:
        """Read the preprocessing that was fitted on its training rows."""
        names = [name for name in array_names(self.path) if name in ARRAY_NAMES]
        return Preprocessing(self.normalised, self.arrays(*names))

    def _temperature(self, configuration: Configuration) -> float:
        return calibrating_temperature(configuration, self.is_calibrated_on_left_out_domains)


def calibrating_temperature(
    configuration: Configuration, is_calibrated_on_left_out_domains: bool
) -> float:
    """Return the temperature to apply to a configuration's stored probabilities, or 1 for none."""
    if is_calibrated_on_left_out_domains:
        return 1.0
    return configuration.in_domain_temperature / configuration.temperature


def can_keep_all(n_configurations: int, n_examples: int, n_classes: int) -> bool:
    """Return whether the outputs of every configuration are small enough to store."""
    return n_configurations * n_examples * n_classes <= MOST_STORED_OUTPUTS


@dataclass(frozen=True)
class SelectedModel:
    """The configuration that a metric selects, with the run that it belongs to.

    Attributes
    ----------
    run : Run
    configuration : Configuration
    metric : Metric
    validation : float or None
        Its validation value of the metric.
    is_chosen_by_accuracy : bool
        Whether accuracy had to stand in, because the metric has no validation value.
    """

    run: Run
    configuration: Configuration
    metric: Metric
    validation: float | None
    is_chosen_by_accuracy: bool

    @property
    def trial(self) -> Trial:
        return next(trial for trial in self.run.trials if trial.trial == self.configuration.trial)

    @property
    def flags(self) -> list[str]:
        """The names of anything that went wrong in its training or its search."""
        flags = list(self.trial.flags)
        if self.metric.name in self.run.at_edge:
            flags.append("edge_of_grid")
        return flags + self.configuration.flags

    @property
    def is_chosen_from_kept_subset(self) -> bool:
        """Whether the metric is newer than the run, which did not keep every configuration."""
        is_new_metric = self.metric.name not in self.configuration.validation
        return is_new_metric and not self.run.has_all_configurations

    def scored_outputs(self) -> Outputs:
        """Read its test outputs in the form in which its metric scores them."""
        outputs = self.run.test_outputs(self.configuration)
        if not self.metric.needs_calibration:
            return outputs
        temperature = calibrating_temperature(
            self.configuration, self.run.is_calibrated_on_left_out_domains
        )
        calibrated = rescale_probabilities(outputs.probabilities, temperature)
        return outputs._replace(probabilities=calibrated)

    def setting(self, name: str) -> int | None:
        """Return its "step" or its "log2_c", or None if its method has no such setting."""
        return self.configuration.setting if self.run.setting_name == name else None


def select_model(runs: Sequence[Run], metric: Metric) -> SelectedModel:
    """Select the configuration with the best validation value of a metric.

    Parameters
    ----------
    runs : sequence of Run
        The runs of one method on one split and seed. Most methods have one, and fine-tuning has
        one for each trial.
    metric : Metric
    """
    candidates = [(run, configuration) for run in runs for configuration in run.configurations]
    validations = [
        run.validation_values(configuration, metric) for run, configuration in candidates
    ]
    is_computed_for_all = all(metric.name in values for values in validations)
    is_defined_for_any = any(values.get(metric.name) is not None for values in validations)
    has_metric = is_computed_for_all and is_defined_for_any
    index = select(validations, metric if has_metric else METRICS["accuracy"])
    run, configuration = candidates[index]
    return SelectedModel(
        run=run,
        configuration=configuration,
        metric=metric,
        validation=validations[index].get(metric.name),
        is_chosen_by_accuracy=not has_metric,
    )
