"""The selection of one model from a method's runs, and that model's scores on the test domains."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dgflow.evaluation.decision import Decision
from dgflow.evaluation.metrics import (
    METRICS,
    Metric,
    MetricValues,
    Outputs,
    score_by_domain,
)
from dgflow.evaluation.selection import select, with_usable_probabilities
from dgflow.experiments.run import Configuration, Run, Trial

MOST_KEPT_PROBABILITIES = 20_000
"""Test outputs up to this size stay in memory, because a leaderboard asks for them many times."""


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
    chosen_by : Metric
        The metric itself, or the one that had to stand in for want of validation values.
    new_domain_factor : float
        The factor by which its temperature grows on a new domain, if that is known.
    """

    run: Run
    configuration: Configuration
    metric: Metric
    validation: float | None
    chosen_by: Metric
    new_domain_factor: float = 1.0
    _kept_outputs: list[Outputs] = field(default_factory=list, init=False, compare=False)

    @cached_property
    def decision(self) -> Decision:
        """The repair and the offsets that aim its stored probabilities at the metric."""
        return self.run.decision(self.configuration, self.metric)

    @property
    def trial(self) -> Trial:
        return next(trial for trial in self.run.trials if trial.trial == self.configuration.trial)

    @property
    def flags(self) -> list[str]:
        """The names of anything that went wrong in its training or its search."""
        flags = self.relevant_flags(self.trial.flags)
        if self.metric.name in self.run.at_edge and self.decision.offsets is None:
            flags.append("edge_of_grid")
        return flags + self.configuration.flags

    def relevant_flags(self, flags: list[str]) -> list[str]:
        """Return a trial's flags, without those on its likeliest class if offsets replace that."""
        if self.decision.offsets is None:
            return list(flags)
        return [flag for flag in flags if flag not in ("no_better_than_majority", "collapsed")]

    @property
    def is_chosen_from_kept_subset(self) -> bool:
        """Whether the metric is newer than the run, which did not keep every configuration."""
        is_new_metric = self.metric.name not in self.configuration.validation
        return is_new_metric and not self.run.has_all_configurations

    def test_outputs(self) -> Outputs:
        """Read its test outputs, with any repair but with no offsets or further temperature."""
        if self._kept_outputs:
            return self._kept_outputs[0]
        outputs = self.run.test_outputs(self.configuration)
        outputs = outputs._replace(probabilities=self.decision.repair(outputs.probabilities))
        if outputs.probabilities.size <= MOST_KEPT_PROBABILITIES:
            self._kept_outputs.append(outputs)
        return outputs

    def scored_outputs(self) -> Outputs:
        """Read its test outputs in the form in which its metric scores them."""
        return self._as_scored_by(self.metric, self.test_outputs())

    def test_values(self, metrics: Sequence[Metric]) -> dict[str, MetricValues]:
        """Return its metrics by test domain, with the labels that it gives under its own metric."""
        if self.decision == Decision() and self.new_domain_factor == 1:
            return self.run.test_values(self.configuration, metrics)
        outputs = self.test_outputs()
        values: dict[str, MetricValues] = {domain: {} for domain in self.configuration.test}
        for metric in metrics:
            scored = self._as_scored_by(metric, outputs)
            for domain, value in score_by_domain(*scored, self.run.domains, [metric]).items():
                values[domain] |= value
        return values

    def setting(self, name: str) -> int | None:
        """Return its "step" or its "log2_c", or None if its method has no such setting."""
        return self.configuration.setting if self.run.setting_name == name else None

    def _as_scored_by(self, metric: Metric, outputs: Outputs) -> Outputs:
        if metric.needs_calibration:
            temperature = self.run.temperature(self.configuration)
            return outputs.with_temperature(temperature * self.new_domain_factor)
        if metric.judges_labels:
            return outputs._replace(probabilities=self.decision.shift(outputs.probabilities))
        return outputs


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
    validations = [values for run in runs for values in run.validation_values(metric)]
    is_computed_for_all = all(metric.name in values for values in validations)
    is_defined_for_any = any(values.get(metric.name) is not None for values in validations)
    chosen_by = (
        metric if is_computed_for_all and is_defined_for_any else runs[0].task.default_metric
    )

    def best_by(criterion: Metric) -> SelectedModel:
        eligible = list(range(len(candidates)))
        if not criterion.judges_labels and not criterion.needs_calibration:
            eligible = with_usable_probabilities(validations)
        best = eligible[select([validations[index] for index in eligible], criterion)]
        run, configuration = candidates[best]
        value = validations[best].get(metric.name)
        return SelectedModel(run, configuration, metric, value, chosen_by=criterion)

    selected = best_by(chosen_by)
    has_outputs = selected.configuration.has_validation_outputs
    if metric.class_balance and not has_outputs and selected.decision.offsets:
        # The stored values are those before the offsets, whereas AUROC holds for any offsets.
        return replace(best_by(METRICS["auroc"]), validation=None)
    return selected
