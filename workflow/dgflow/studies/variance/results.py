"""The results of the study `variance`, with the selected models' risks by domain or by class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dgflow.experiments.unit import ExperimentUnit
from dgflow.networks.jobs import Scores
from dgflow.studies.networks.results import NetworkResults, Snapshot
from dgflow.studies.variance.settings import VarianceExperiment
from dgflow.theory.risk_variance import Floats, as_weights, gap_bound, split_variance

# If domains differ in size by at most this fraction, weighting correction is in effect RVP.
EQUAL_SIZE_TOLERANCE = 0.05
NOT_APPLICABLE = "the source domains are of equal size, so weighting correction is the same as RVP"

# Risks are measured by the first of these, unless the setting `loss_clip` asks for the second.
ERROR_NAMES = {"classification": "0-1 loss", "regression": "absolute error"}
TRAINING_LOSS_NAMES = {
    "classification": "cross-entropy",
    "regression": "standardised squared error",
}


@dataclass(frozen=True)
class GroupLosses:
    """One model's losses on the validation examples, grouped by source domain or by class.

    Parameters
    ----------
    losses : list of arrays
        The losses of each group's examples.
    train_mixture : array of shape (groups,)
        Each group's share of the training data.
    test_mixture : array of shape (groups,)
        Each group's weight at test time. The weights are equal unless the config sets them.
    anchor : array of shape (groups,)
        The mixture around which the worst-case risk is sought. It is the training mixture unless
        the config sets it.
    """

    losses: list[Floats]
    train_mixture: Floats
    test_mixture: Floats
    anchor: Floats

    @property
    def risks(self) -> Floats:
        """The mean loss of each group."""
        return np.array([group.mean() for group in self.losses])


class VarianceResults(NetworkResults[VarianceExperiment]):
    """The runs of one `variance` experiment on one dataset and backbone."""

    experiment_class = VarianceExperiment

    def __init__(self, unit: ExperimentUnit, *arguments: Any, **options: Any) -> None:
        super().__init__(unit, *arguments, **options)
        self.skipped_methods = [method for method in unit.methods if method.skip_reason]
        self.methods = [method for method in unit.methods if not method.skip_reason]

    def caveats(self) -> list[str]:
        notes = super().caveats()
        for method in self.skipped_methods:
            name = self.display_name(method.algorithm)
            notes.append(f"{name} was not run on {self.title}, as it {method.skip_reason}.")
        return notes

    def method_name(self, algorithm: str, batches: str, between: str) -> str:
        """Name a method by its algorithm and its kind of batch, since this study varies both."""
        return f"{algorithm}{between}{batches}"

    def id_score(self, scores: Scores) -> float:
        """Return the in-distribution score, pooled over examples or averaged over the sources."""
        return scores.pooled if self.settings.id_accuracy == "pooled" else scores.validation

    @property
    def loss_name(self) -> str:
        """The name of the loss that risks are measured in."""
        if clip := self.settings.loss_clip:
            return f"{TRAINING_LOSS_NAMES[self.task_name]} clipped at {clip:g}"
        return ERROR_NAMES[self.task_name]

    @property
    def has_equal_domains(self) -> bool:
        """Whether the source domains have such similar weights that there is none to correct."""
        if self.settings.anchor or self.settings.group_by == "class":
            return False
        sizes_by_run = [run.train_sizes.values() for run in self.sweeps]
        return all(max(sizes) <= (1 + EQUAL_SIZE_TOLERANCE) * min(sizes) for sizes in sizes_by_run)

    def group_losses(self, snapshot: Snapshot) -> GroupLosses:
        """Return a checkpoint's validation losses in each group, and the groups' weights."""
        losses = self._validation_losses_by_group(snapshot)
        if self.settings.group_by == "class":
            class_shares = as_weights([len(group) for group in losses], len(losses))
            return GroupLosses(
                losses,
                train_mixture=class_shares,
                test_mixture=as_weights(None, len(losses)),
                anchor=class_shares,
            )

        train_sizes = snapshot.run.train_sizes
        sources = list(train_sizes)
        domain_shares = as_weights(list(train_sizes.values()), len(sources))
        equal_weights = as_weights(None, len(sources))
        return GroupLosses(
            losses,
            train_mixture=domain_shares,
            test_mixture=_mixture(self.settings.test_mixture, sources, default=equal_weights),
            anchor=_mixture(self.settings.anchor, sources, default=domain_shares),
        )

    def diagnostics(self) -> pd.DataFrame:
        """Return a row for each selected model, with its variances, its gap and the gap's bound.

        The gap is the risk on the test mixture minus the risk on the training mixture.
        """
        rows = []
        for snapshot in self.selected():
            groups = self.group_losses(snapshot)
            gap = float((groups.test_mixture - groups.train_mixture) @ groups.risks)
            bound = gap_bound(groups.risks, groups.train_mixture, groups.test_mixture)
            variances = split_variance(groups.losses)._asdict()
            rows.append({**snapshot.names, **variances, "gap": gap, "gap_bound": bound})
        return pd.DataFrame(rows)

    def _validation_losses_by_group(self, snapshot: Snapshot) -> list[Floats]:
        clip = self.settings.loss_clip
        examples = snapshot.examples("losses" if clip else "predictions")
        is_validation = ~examples["is_held_out"]
        if clip:
            # Losses are stored for the validation examples only. fmin also turns NaN into `clip`.
            losses = np.fmin(examples["losses"].astype(np.float64), clip)
        else:
            errors = snapshot.run.target.errors(examples["predictions"], examples["labels"])
            losses = errors[is_validation]
        group_key = "labels" if self.settings.group_by == "class" else "domain"
        groups = examples[group_key][is_validation]
        return [losses[groups == group] for group in np.unique(groups)]


def _mixture(weights: Mapping[str, float], domains: Sequence[str], default: Floats) -> Floats:
    """Return the domains' weights, scaled to sum to 1, or the default if any has no weight."""
    if any(domain not in weights for domain in domains):
        return default
    return as_weights([weights[domain] for domain in domains], len(domains))
