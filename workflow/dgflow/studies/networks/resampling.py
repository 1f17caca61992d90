"""How a network's score, in points, changes without each block of the unit's jackknife."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dgflow.studies.networks.results import NetworkResults, Snapshot
from dgflow.studies.shared.resampling import changes_frame
from dgflow.theory.risk_variance import Floats


def held_out_changes(unit: NetworkResults[Any], snapshot: Snapshot) -> Floats:
    """Return the changes of a checkpoint's score on its held-out domain."""
    examples = snapshot.examples("predictions")
    scores = unit.scale.example_scores(examples["labels"], examples["predictions"])
    is_held_out = examples["is_held_out"]
    rows = examples["rows"][is_held_out]
    return unit.scale.points(unit.jackknife.changes_of_mean(scores[is_held_out], rows))


def in_distribution_changes(
    unit: NetworkResults[Any], snapshot: Snapshot, is_pooled: bool
) -> Floats:
    """Return the changes of its score on the source domains, pooled or averaged over them."""
    examples = snapshot.examples("predictions")
    scores = unit.scale.example_scores(examples["labels"], examples["predictions"])
    is_source = ~examples["is_held_out"]
    if is_pooled:
        masks = [is_source]
    else:
        masks = [examples["domain"] == code for code in np.unique(examples["domain"][is_source])]
    changes = [
        unit.jackknife.changes_of_mean(scores[mask], examples["rows"][mask]) for mask in masks
    ]
    return unit.scale.points(np.mean(changes, axis=0))


def changes_by_method(
    unit: NetworkResults[Any], changes_of: Callable[[Snapshot], Floats]
) -> dict[tuple[str, str], pd.DataFrame]:
    """Return a `changes_frame` for each method, of the checkpoints behind `unit.points`."""
    changes: dict[tuple[str, str], dict[tuple[int, str], Floats]] = defaultdict(dict)
    for snapshot in unit.selected(["training_domain"]):
        names = snapshot.names
        changes[snapshot.method][names["seed"], names["held_out"]] = changes_of(snapshot)
    methods = [(method.algorithm, method.batches) for method in unit.methods]
    return {method: changes_frame(changes[method]) for method in methods}
