"""`dgflow predict`: labels new examples with a saved model."""

import csv
import math
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import lease_card, lease_one_of, visible_cards
from dgflow.core.names import spreadsheet_safe
from dgflow.core.progress import progress, terminal
from dgflow.data.readers.unlabelled import count_images, read_unlabelled
from dgflow.models.labelling import Scored, Scorer


def predict(model: Path, path: Path, weights: Path | None, device: str, probabilities: bool) -> int:
    """Prints rows as they are scored. The status is 1 if any example could not be."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would garble our own lines.
    scorer = Scorer(model, weights, partial(_device, device))
    header = ["id", "label", "score"]
    if probabilities:
        scorer.require_calibration()
        header += [f"p_{name}" for name in scorer.saved.classes]
    writer, labelled, failed = csv.writer(sys.stdout, lineterminator="\n"), 0, 0
    examples = read_unlabelled(path, scorer.input_schema, _warn)
    with progress(f"Labelling {path}", count_images(path), "examples", after=1) as bar:
        for chunk in scorer.scored(examples, _warn):
            rows = list(_rows(scorer, chunk, probabilities))
            writer.writerows([header, *rows] if rows and not labelled else rows)
            sys.stdout.flush()
            for fault in chunk.faults:
                _warn(fault)
            labelled, failed = labelled + len(rows), failed + len(chunk.faults)
            bar.update(len(chunk.ids))
    if not labelled:
        raise DgflowError(f"{path} holds no examples{' that can be read' * bool(failed)}.")
    if failed:
        terminal.write(f"dgflow: labelled {labelled:,}, and left out {failed:,} as named above.")
    return int(bool(failed))


def _rows(scorer: Scorer, chunk: Scored, probabilities: bool) -> Iterator[list[str]]:
    numbers = chunk.scores.max(axis=1, keepdims=True)
    if probabilities:
        numbers = np.hstack([numbers, scorer.probabilities(chunk.scores)])
    for name, best, own in zip(chunk.ids, chunk.scores.argmax(1), numbers.tolist(), strict=True):
        if not math.isnan(own[0]):
            texts = map(spreadsheet_safe, (name, scorer.saved.classes[best]))
            yield [*texts, *(f"{number:.6g}" for number in own)]


def _warn(message: str) -> None:
    terminal.write(f"dgflow: warning: {message}")


def _device(wanted: str) -> str:
    from dgflow.jobs.device import available_device

    if wanted == "cuda":
        lease_card(patience=0)
    elif wanted == "auto" and not lease_one_of(visible_cards()):
        terminal.write(
            "dgflow: your other dgflow jobs hold every GPU, so this runs on the CPU. "
            "`--device cuda` would wait for one."
        )
        return "cpu"
    return available_device(wanted, "`--device cuda` was given").type
