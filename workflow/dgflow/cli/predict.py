"""`dgflow predict`, which labels new examples with a saved model."""

import csv
import os
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import lease_card, lease_one_of, visible_cards
from dgflow.core.names import format_count, spreadsheet_safe
from dgflow.core.progress import progress, terminal
from dgflow.data.readers.prediction.unlabelled import count_files, read_unlabelled
from dgflow.evaluation.temperature import Floats
from dgflow.models.labels import NO_CLASS
from dgflow.models.marking import Marker
from dgflow.models.scorer import ScoredChunk, Scorer


def predict(
    model: Path,
    path: Path,
    weights: Path | None,
    device: str,
    probabilities: bool,
    accept: Collection[str] = (),
    unusual: bool = False,
    target_accuracy: float | None = None,
) -> int:
    """Print a row of CSV for each example, as soon as it has been scored.

    Returns the exit status, which is 1 if any example could not be labelled.
    """
    scorer = open_scorer(model, weights, device, accept)
    if probabilities:
        scorer.require_calibration()
    marker = Marker(scorer, unusual, target_accuracy, _warn)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    has_classes = bool(scorer.saved.classes)
    n_labelled = 0
    n_failed = 0
    examples = read_unlabelled(path, scorer.input_schema, _warn)
    n_files = count_files(path, scorer.input_schema)
    with progress(f"Predicting on {path}", n_files, "examples", after=1) as bar:
        for chunk in scorer.score(examples):
            numbers = scorer.numeric_columns(chunk.scores, with_all_classes=probabilities)
            marks = marker.columns(numbers, chunk.is_unusual)
            rows = _to_rows(scorer, chunk, np.column_stack(list(numbers.values())), marks)
            # The header waits for the first row, so that a failure prints nothing.
            if rows and n_labelled == 0:
                first_columns = ["id", "label"] if has_classes else ["id"]
                writer.writerow([*first_columns, *numbers, *marks])
            writer.writerows(rows)
            sys.stdout.flush()
            for fault in chunk.faults:
                _warn(fault)
            n_labelled += len(rows)
            n_failed += len(chunk.faults)
            bar.update(len(chunk.ids))

    if n_labelled == 0 and n_failed:
        raise DgflowError(f"no example in {path} could be predicted. The warnings above say why.")
    if n_labelled == 0:
        raise DgflowError(f"{path} holds no examples.")
    if n_failed:
        terminal.write(
            f"dgflow: predicted {format_count(n_labelled, 'example')}, and skipped {n_failed:,}. "
            "The warnings above say why."
        )
        return 1
    return 0


def open_scorer(model: Path, weights: Path | None, device: str, accept: Collection[str]) -> Scorer:
    """Open a model for a command, which prints its warnings."""
    # Hugging Face's progress bars would garble our own.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    return Scorer(model, weights, partial(_choose_device, device), accept, _warn)


def _to_rows(
    scorer: Scorer, chunk: ScoredChunk, numbers: Floats, marks: Mapping[str, NDArray[np.bool_]]
) -> list[list[str]]:
    """Return the cells to print for each example of a chunk that could be labelled.

    `marks` are the columns of true and false, which come last.
    """
    y_pred = scorer.decide(chunk.scores)
    rows = []
    for row, (class_index, values) in enumerate(zip(y_pred, numbers.tolist(), strict=True)):
        if class_index == NO_CLASS:
            continue
        if scorer.saved.classes:
            label = spreadsheet_safe(scorer.saved.classes[class_index])
            cells = [label, *(f"{value:.6g}" for value in values)]
        else:
            # Values such as times are large, and may differ only in their last digits.
            cells = [f"{value:.12g}" for value in values]
        cells += ["true" if is_marked[row] else "false" for is_marked in marks.values()]
        rows.append([spreadsheet_safe(chunk.ids[row]), *cells])
    return rows


def _warn(message: str) -> None:
    terminal.write(f"dgflow: warning: {message}")


def _choose_device(requested: str) -> str:
    """Reserve a GPU if one is wanted, and return "cuda" or "cpu"."""
    from dgflow.jobs.device import available_device

    if requested == "cuda":
        lease_card(patience=0)
    elif requested == "auto" and not lease_one_of(visible_cards()):
        terminal.write(
            "dgflow: your other dgflow jobs are using every GPU, so this runs on the CPU. To wait "
            "for a GPU instead, use `--device cuda`."
        )
        return "cpu"
    return available_device(requested, "`--device cuda` was given").type
