"""The risks of the variance study's selected models, by source domain or by class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dgflow.report.neural_results import Model, selected_models, sweeps
from dgflow.report.results import Cell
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


def loss_name(cell: Cell) -> str:
    clip = cell.settings["loss_clip"]
    return f"cross-entropy clipped at {clip:g}" if clip else "0-1 loss"


def has_equal_domains(cell: Cell) -> bool:
    if cell.settings["anchor"] or cell.settings["group_by"] == "class":
        return False
    sizes = [list(run.header["train_sizes"].values()) for run in sweeps(cell)]
    return all(max(own) <= (1 + EQUAL_SIZES_WITHIN) * min(own) for own in sizes)


def group_losses(cell: Cell, model: Model) -> GroupLosses:
    """The model's bounded losses on the validation examples."""
    settings, clip = cell.settings, cell.settings["loss_clip"]
    examples = model.examples("losses" if clip else "predictions")
    validates = ~examples["is_held_out"]
    if clip:
        losses = np.fmin(examples["losses"].astype(np.float64), clip)
    else:
        losses = (examples["predictions"] != examples["labels"])[validates].astype(np.float64)
    groups = examples["labels" if settings["group_by"] == "class" else "domain"][validates]
    split = [losses[groups == group] for group in np.unique(groups)]
    if settings["group_by"] == "class":
        shares = as_weights([len(group) for group in split], len(split))
        return GroupLosses(split, shares, as_weights(None, len(split)), shares)
    sizes = model.run.header["train_sizes"]

    def mixture(given: dict[str, float], otherwise: list[int] | None) -> Floats:
        named = given.keys() >= sizes.keys()
        return as_weights([given[name] for name in sizes] if named else otherwise, len(sizes))

    test, anchor = (
        mixture(settings["test_mixture"], None),
        mixture(settings["anchor"], list(sizes.values())),
    )
    return GroupLosses(split, mixture(sizes, None), test, anchor)


def diagnostics(cell: Cell) -> pd.DataFrame:
    rows = []
    for model in selected_models(cell):
        groups = group_losses(cell, model)
        gap = float((groups.test_mixture - groups.train_mixture) @ groups.risks)
        bound = gap_bound(groups.risks, groups.train_mixture, groups.test_mixture)
        rows.append(
            model.names | split_variance(groups.losses)._asdict() | {"gap": gap, "gap_bound": bound}
        )
    return pd.DataFrame(rows).rename(columns={"algorithm": "method"})
