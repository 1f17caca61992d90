"""Decides which datasets take part in the verdicts across datasets, and which count as one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dgflow.core.errors import config_error, require_known
from dgflow.experiments.plan import UnitPlan
from dgflow.pipeline.config import Config
from dgflow.studies.shared.settings import is_demonstration


def is_pooled(unit: UnitPlan[Any]) -> bool:
    """Return whether a unit's results count in the verdicts across datasets."""
    return bool(unit.report_code.pooled_evidence) and not is_demonstration(unit.experiment)


def pooled_dataset_names(units: Sequence[UnitPlan[Any]], config: Config) -> dict[str, str]:
    """Return the name under which each pooled dataset counts.

    Two datasets count as one if they are read from the same path, or if the config's
    `claims.same_dataset` says so.
    """
    _check_same_dataset(config)
    first_names: dict[Path | str, str] = {}
    names = {}
    for dataset in sorted({unit.names.dataset for unit in units if is_pooled(unit)}):
        original = config.claims.same_dataset.get(dataset, dataset)
        path = config.datasets[original].runtime().path
        identity = path.resolve() if path else original
        names[dataset] = first_names.setdefault(identity, dataset)
    return names


def _check_same_dataset(config: Config) -> None:
    key = "claims.same_dataset"
    same_dataset = config.claims.same_dataset
    require_known(key, "dataset", [*same_dataset, *same_dataset.values()], config.datasets)
    for version, original in same_dataset.items():
        if same_dataset.get(original, original) != original:
            raise config_error(
                key,
                f"'{version}' counts as '{original}', which itself counts as "
                f"'{same_dataset[original]}'. Give every version the name of one original.",
            )
