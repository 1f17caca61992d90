"""The record of one method on one split and seed.

A run lists configurations, each with its outputs on the validation and test examples. A model is
selected from them only when a table or an export needs one, so a change of metric trains nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dgflow.core.store import Arrays, array_names
from dgflow.data.preprocessing import ARRAY_NAMES, Preprocessing
from dgflow.data.splits import Split
from dgflow.data.table_encoding import TableEncoding
from dgflow.evaluation.decision import Decision, balancing_offsets, fit_decision, shifted_values
from dgflow.evaluation.metrics import (
    Metric,
    MetricValues,
    Outputs,
    mean_over_groups,
    score_by_domain,
    score_by_group,
)
from dgflow.evaluation.tasks import Task, task_of
from dgflow.experiments.unit import MethodId
from dgflow.jobs.record import Record

MOST_STORED_OUTPUTS = 250_000
"""The most probabilities, a megabyte of them, for which a run keeps every configuration."""

LEAST_IMBALANCE = 0.02
"""A model favours common classes if its accuracy exceeds its balanced accuracy by this much."""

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
    def favours_common_classes(self) -> bool:
        """Whether its likeliest class is right more often for common classes than for rare ones."""
        accuracy = self.validation["accuracy"] or 0
        balanced_accuracy = self.validation["balanced_accuracy"] or 0
        return accuracy - balanced_accuracy > LEAST_IMBALANCE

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


@dataclass(frozen=True, kw_only=True)
class Run(Record):
    """What a job of any method writes. A method may add fields, which `compare` does not read.

    Its file has these arrays:

    - `labels` and `domain` describe the test examples. A network's run lists its validation
      examples there too.
    - `VALIDATION_LABELS` and `VALIDATION_GROUPS` describe a sample of the validation examples.
    - Each configuration has probabilities for both sets, of shape (examples, classes). In a refit
      it has its model's weights, and there are no test examples. In regression, predicted values
      of shape (examples, 1) stand for the probabilities, and every temperature is 1.
    - The fitted `Preprocessing` has arrays of its own.

    Attributes
    ----------
    method : MethodId
    split : Split
    seed : int
    classes, domains : list of str
        The names that the numbers in its arrays stand for. Regression has no classes.
    rule : str
        Which examples validate: each source domain left out in turn ("domain_wise"), folds of the
        only source ("instance_wise"), a part of each source that was held back ("training_domain"),
        or the split's "validation_domains". A forward split validates on several "later_domains"
        in turn, or on its "latest_domain" alone.
    trials : tuple of Trial
    configurations : list of Configuration
        All that were tried, if `has_all_configurations`; otherwise, to save disk, those that some
        metric selects.
    n_tried : int
        The number of different hyperparameter values that were tried.
    setting_name : str
        What a configuration's `setting` is, such as "step" or "log2_c", if anything.
    normalised : str
        The kind of scaling that was fitted.
    table_encoding : TableEncoding
        How a table's categories, dates and missing values were turned into numbers.
    is_calibrated_on_left_out_domains : bool
        Whether each configuration's `temperature` was fitted on domains that it had not seen.
    has_in_domain_temperature : bool
        Whether each configuration's `in_domain_temperature` was fitted. An ensemble has no outputs
        for the examples that its members held back.
    at_edge : list of str
        The metrics whose best configuration may lie beyond the grid that was searched.
    stopped_weak_trials : bool
        Whether successive halving was used.
    class_counts : list of int
        The number of training examples of each class, or an empty list if that is not known.
    notes : list of str
        Sentences for the report, on anything that limits this run.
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
    table_encoding: TableEncoding = field(default_factory=TableEncoding)
    is_calibrated_on_left_out_domains: bool = False
    has_in_domain_temperature: bool = True
    at_edge: list[str] = field(default_factory=list)
    stopped_weak_trials: bool = False
    class_counts: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def task(self) -> Task:
        """What its models predict."""
        return task_of(self.classes)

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
        temperature = self.temperature(configuration)
        values = score_by_domain(*outputs, self.domains, new_metrics, temperature)
        return {domain: values[domain] | stored[domain] for domain in stored}

    def validation_outputs(self, *configurations: Configuration) -> list[Outputs]:
        """Read each configuration's probabilities for the sample of validation examples."""
        names = [configuration.validation_array for configuration in configurations]
        arrays = self.arrays(VALIDATION_LABELS, VALIDATION_GROUPS, *names)
        labels = arrays[VALIDATION_LABELS]
        return [Outputs(labels, arrays[name], arrays[VALIDATION_GROUPS]) for name in names]

    def validation_values(self, metric: Metric) -> list[MetricValues]:
        """Return each configuration's validation values, with this metric's if it can be had.

        That metric's value is the one that a configuration reaches when it is aimed at it.
        """
        configurations = self.configurations
        stored = [configuration.validation for configuration in configurations]
        is_final = not metric.class_balance and all(metric.name in values for values in stored)
        if is_final or not any(c.has_validation_outputs for c in configurations):
            return stored

        readable = [c for c in configurations if c.has_validation_outputs]
        unread_outputs = iter(self.validation_outputs(*readable))
        validations = []
        for configuration in configurations:
            values = configuration.validation
            if configuration.has_validation_outputs:
                values = values | self._aimed_value(configuration, next(unread_outputs), metric)
            validations.append(values)
        return validations

    def decision(self, configuration: Configuration, metric: Metric) -> Decision:
        """Return what aims a configuration's stored probabilities at a metric.

        Without validation outputs to check it on, that is the metric's usual multiple of
        −ln(class share), for a model that favours the common classes.
        """
        if not metric.adjusts_models:
            return Decision()
        temperature = self.temperature(configuration)
        if configuration.has_validation_outputs:
            (outputs,) = self.validation_outputs(configuration)
            outputs = outputs.with_temperature(temperature)
            return fit_decision(outputs, self._class_counts(outputs), metric).scaled(temperature)
        if not (self.class_counts and configuration.favours_common_classes):
            return Decision()
        strength = metric.class_balance if metric.judges_labels else 1
        offsets = strength * balancing_offsets(self.class_counts)
        return Decision(offsets=offsets.tolist()).scaled(temperature)

    def model_arrays(self, configuration: Configuration) -> Arrays:
        """Read the arrays of a configuration's model, which a refit keeps."""
        prefix = configuration.weights_prefix
        names = [name for name in array_names(self.path) if name.startswith(prefix)]
        return {name.removeprefix(prefix): array for name, array in self.arrays(*names).items()}

    def preprocessing(self) -> Preprocessing:
        """Read the preprocessing that was fitted on its training rows."""
        names = [name for name in array_names(self.path) if name in ARRAY_NAMES]
        return Preprocessing(self.normalised, self.arrays(*names), self.table_encoding)

    def temperature(self, configuration: Configuration) -> float:
        """Return the temperature that calibrates a configuration's stored probabilities."""
        return calibrating_temperature(configuration, self.is_calibrated_on_left_out_domains)

    def _aimed_value(
        self, configuration: Configuration, outputs: Outputs, metric: Metric
    ) -> MetricValues:
        """Return a metric's validation value, unless the stored one already holds."""
        temperature = self.temperature(configuration)
        calibrated = outputs.with_temperature(temperature)
        values = shifted_values(calibrated, self._class_counts(outputs), [metric])
        if values or metric.name in configuration.validation:
            return values
        return mean_over_groups(score_by_group(*outputs, [metric], temperature))

    def _class_counts(self, validation: Outputs) -> list[int]:
        """Return the training examples' counts, or else those of the validation sample."""
        if self.class_counts:
            return self.class_counts
        return np.bincount(validation.labels, minlength=len(self.classes)).tolist()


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
