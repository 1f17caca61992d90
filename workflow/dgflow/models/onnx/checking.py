"""Runs an ONNX file with onnxruntime, and compares its answers with dgflow's own."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.data.readers.prediction.in_memory import read_in_memory
from dgflow.evaluation.temperature import Floats
from dgflow.models.onnx.examples import Batch
from dgflow.models.onnx.outputs import possible_labels
from dgflow.models.onnx.quiet import first_line
from dgflow.models.scorer import Scorer

TOLERANCE = 1e-3
"""Results may differ by this share of their size, since dgflow computes partly in float32."""
TOLERANCE_WITH_NETWORK = 1e-2
SMALLEST_PROBABILITY = 1e-30
ONLY_FATAL_MESSAGES = 4
SMOOTH_KINDS = ("constant", "linear", "head", "finetune")


class Agreement(NamedTuple):
    """How an ONNX file compared with dgflow, in its probabilities, scores or predicted values."""

    n_examples: int
    largest_difference: float


def check_agreement(path: Path, scorer: Scorer, batches: Iterable[Batch]) -> Agreement:
    """Raise a `DgflowError` unless the ONNX file gives the scorer's answers for these examples."""
    batches = list(batches)
    outputs = _run(path, batches)
    scores = np.concatenate([_scores(scorer, batch) for batch in batches])
    is_labelled = ~np.isnan(scores[:, 0])
    if not is_labelled.any():
        raise DgflowError(
            "dgflow could not predict any of the examples that it generated to check the export."
        )

    has_network = any(backbone.weights for backbone in scorer.saved.backbones)
    tolerance = TOLERANCE_WITH_NETWORK if has_network else TOLERANCE
    if scorer.saved.interval:
        actual = np.column_stack(outputs)
        expected = np.column_stack(list(scorer.numeric_columns(scores, False).values()))
        # The spread is used and not the size, since a value such as a date is far from zero.
        spread = scorer.saved.interval.half_width + np.nanstd(scores)
        agrees = _rows_are_close(actual, expected, relative=1e-9, absolute=tolerance * spread)
    else:
        labels, actual = outputs
        expected = scorer.probabilities(scores) if scorer.saved.calibration else scores
        agrees = _classes_agree(scorer, scores, labels, actual, tolerance)

    is_compared = np.isfinite(actual) & np.isfinite(expected)
    difference = float(np.abs(actual[is_compared] - expected[is_compared]).max(initial=0))
    # A network's features differ in their last digits, which now and then changes a tree's split.
    n_allowed = 1 if has_network and scorer.saved.method_kind not in SMOOTH_KINDS else 0
    n_different = int(np.sum(~agrees))
    if n_different > n_allowed:
        raise DgflowError(
            f"onnxruntime's predictions differ from dgflow's for {n_different} of {len(scores)} "
            f"generated examples, by up to {difference:.2g}. Use `dgflow predict`, or export "
            "another candidate. `dgflow run candidates` saves a model for each."
        )
    return Agreement(len(scores), difference)


def _run(path: Path, batches: Sequence[Batch]) -> list[NDArray[Any]]:
    """Return each of the file's outputs, for the examples of all the batches."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ONLY_FATAL_MESSAGES
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        by_batch = [session.run(None, batch.for_onnx) for batch in batches]
    except Exception as error:  # onnxruntime's errors have no common base class.
        raise DgflowError(
            f"onnxruntime cannot run the converted model ({first_line(error)})."
        ) from error
    return [np.concatenate(parts) for parts in zip(*by_batch, strict=True)]


def _scores(scorer: Scorer, batch: Batch) -> Floats:
    examples = read_in_memory(batch.for_dgflow, scorer.input_schema, warn=lambda message: None)
    return np.concatenate([chunk.scores for chunk in scorer.score(examples)])


def _classes_agree(
    scorer: Scorer, scores: Floats, labels: NDArray[Any], numbers: Floats, tolerance: float
) -> NDArray[np.bool_]:
    """Return whether the file's label and probabilities (or scores) are right for each example."""
    saved = scorer.saved
    merits = scores
    if saved.calibration:
        # Logarithms show a difference even where the model is very sure.
        numbers = np.log(np.maximum(numbers, SMALLEST_PROBABILITY))
        merits = np.log(np.maximum(scorer.probabilities(scores), SMALLEST_PROBABILITY))
    has_right_numbers = _rows_are_close(numbers, merits, relative=tolerance, absolute=tolerance)

    # Where two classes are nearly tied, rounding may choose either.
    merits = merits + np.array(saved.class_offsets or 0.0)
    is_best = merits >= merits.max(axis=1, keepdims=True) - 2 * tolerance
    is_chosen = labels[:, None] == possible_labels(saved)[:-1]
    is_unlabelled = np.isnan(scores[:, 0])
    has_best_label = (is_chosen & is_best).any(axis=1)
    has_right_label = np.where(is_unlabelled, ~is_chosen.any(axis=1), has_best_label)
    return has_right_numbers & has_right_label


def _rows_are_close(
    actual: Floats, expected: Floats, relative: float, absolute: float
) -> NDArray[np.bool_]:
    is_close = np.isclose(actual, expected, rtol=relative, atol=absolute, equal_nan=True)
    return np.asarray(is_close.all(axis=1))
