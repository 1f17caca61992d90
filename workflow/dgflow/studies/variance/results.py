"""The risks of the selected models, by source domain or by class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dgflow.networks.jobs import Scores
from dgflow.studies.networks.results import NetworkResults, Snapshot
from dgflow.studies.variance.settings import VarianceExperiment
from dgflow.theory.risk_variance import Floats, as_weights, gap_bound, split_variance

# Domains this close in size make weighting correction and RVP the same method in effect.
EQUAL_SIZES_WITHIN = 0.05
NOT_APPLICABLE = "the source domains are of equal size, so weighting correction is the same as RVP"


@dataclass(frozen=True)
class GroupLosses:
    losses: list[Floats]
    train_mixture: Floats
    test_mixture: Floats
    anchor: Floats

    @property
    def risks(self) -> Floats:
        return np.array([group.mean() for group in self.losses])


class VarianceResults(NetworkResults[VarianceExperiment]):
    experiment_class = VarianceExperiment

    def method_name(self, algorithm: str, batches: str, between: str) -> str:
        return f"{algorithm}{between}{batches}"

    def id_accuracy(self, scores: Scores) -> float:
        return scores.pooled if self.settings.id_accuracy == "pooled" else scores.validation

    @property
    def loss_name(self) -> str:
        clip = self.settings.loss_clip
        return f"cross-entropy clipped at {clip:g}" if clip else "0-1 loss"

    @property
    def has_equal_domains(self) -> bool:
        if self.settings.anchor or self.settings.group_by == "class":
            return False
        sizes = [run.train_sizes.values() for run in self.sweeps]
        return all(max(own) <= (1 + EQUAL_SIZES_WITHIN) * min(own) for own in sizes)

    def group_losses(self, snapshot: Snapshot) -> GroupLosses:
        """Its bounded losses on the validation examples."""
        clip, by_class = self.settings.loss_clip, self.settings.group_by == "class"
        examples = snapshot.examples("losses" if clip else "predictions")
        validates = ~examples["is_held_out"]
        if clip:
            losses = np.fmin(examples["losses"].astype(np.float64), clip)
        else:
            losses = (examples["predictions"] != examples["labels"])[validates].astype(np.float64)
        groups = examples["labels" if by_class else "domain"][validates]
        split = [losses[groups == group] for group in np.unique(groups)]
        if by_class:
            shares = as_weights([len(group) for group in split], len(split))
            return GroupLosses(split, shares, as_weights(None, len(split)), shares)
        sizes = snapshot.run.train_sizes
        shares = as_weights(list(sizes.values()), len(sizes))

        def mixture(given: dict[str, float], otherwise: Floats) -> Floats:
            named = given.keys() >= sizes.keys()
            return as_weights([given[name] for name in sizes], len(sizes)) if named else otherwise

        test = mixture(self.settings.test_mixture, as_weights(None, len(sizes)))
        return GroupLosses(split, shares, test, mixture(self.settings.anchor, shares))

    def diagnostics(self) -> pd.DataFrame:
        rows = []
        for snapshot in self.selected():
            groups = self.group_losses(snapshot)
            gap = float((groups.test_mixture - groups.train_mixture) @ groups.risks)
            bound = gap_bound(groups.risks, groups.train_mixture, groups.test_mixture)
            variances = split_variance(groups.losses)._asdict()
            rows.append(snapshot.names | variances | {"gap": gap, "gap_bound": bound})
        return pd.DataFrame(rows)
