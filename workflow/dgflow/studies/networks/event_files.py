"""Converts the table of learning curves to TensorBoard's event files.

This module needs the optional package tensorboard.
"""

import re
from pathlib import Path
from typing import Any

import pandas as pd
from torch.utils.tensorboard import SummaryWriter

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names, slug

# Together these identify one trial, which TensorBoard calls a run.
TRIAL_COLUMNS = [
    "experiment",
    "dataset",
    "backbone",
    "algorithm",
    "batches",
    "kind",
    "split",
    "seed",
    "trial",
]
# This ends the name of every event file that dgflow writes, so that it deletes no others.
FILE_SUFFIX = ".dgflow"
# A name such as `CORAL+SWAD (gamma=0.1)` can be a folder's name as it stands.
READABLE_NAME = re.compile(r"\w[\w +=().,-]{0,59}")


def write_event_files(table: Path, folder: Path) -> int:
    """Write an event file for each trial in a table of learning curves, and return their number.

    Any event files that an earlier call left in the folder are deleted.
    """
    curves = _read_curves(table)
    for old_file in list(folder.rglob(f"events.out.tfevents.*{FILE_SUFFIX}")):
        old_file.unlink()

    trials = curves.groupby(TRIAL_COLUMNS, sort=False)
    for _, points in trials:
        trial_folder = folder / _trial_path(points.iloc[0])
        with SummaryWriter(str(trial_folder), filename_suffix=FILE_SUFFIX) as writer:
            for term, value, step in zip(points.term, points.value, points.step, strict=True):
                writer.add_scalar(term, value, step)
    return trials.ngroups


def _read_curves(table: Path) -> pd.DataFrame:
    """Read the table with its names as text, so that a domain called 007 or NA keeps its name."""
    try:
        curves = pd.read_csv(table, dtype=str, keep_default_na=False)
        missing = [name for name in [*TRIAL_COLUMNS, "step", "term", "value"] if name not in curves]
        if missing:
            raise DgflowError(
                f"{table} is not a table of learning curves: it has no {join_names(missing)}."
            )
        # The table guards a term such as `-log p` with a quote, for the sake of spreadsheets.
        curves["term"] = curves["term"].str.removeprefix("'")
        curves["step"] = curves["step"].astype(int)
        curves["value"] = curves["value"].replace("", "nan").astype(float)
    except ValueError as error:
        raise DgflowError(f"{table} is not a table of learning curves: {error}") from error
    return curves


def _trial_path(row: Any) -> Path:
    """Return the folder of a row's trial, which TensorBoard shows as the name of the run."""
    variant = "curve" if row.kind == "curve" else row.batches
    names = [
        row.experiment,
        row.dataset,
        row.backbone,
        f"{row.algorithm}.{variant}",
        row.split,
        f"seed{row.seed}",
        f"trial{row.trial}",
    ]
    return Path(*(name if READABLE_NAME.fullmatch(name) else slug(name) for name in names))
