"""The job that exports each selected model's prediction for each held-out example."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.core.parquet import to_column, write_parquet
from dgflow.data.dataset import Dataset
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.studies.shared.jobs import ExportedPredictions, ExportPredictions
from dgflow.studies.shared.results import Predictions, StudyResults


def export_predictions(spec: ExportPredictions, context: JobContext) -> None:
    """Write one unit's predictions as a Parquet file, with a row for each model and example."""
    run_files = Index.read(context.input("runs")).files
    manifests = context.input("manifests")
    unit = StudyResults.of(spec.unit, run_files, display_names={}, manifest_index=manifests)
    dataset = unit.examples
    header = context.header(ExportedPredictions(dataset.classes))
    # A generator keeps only one model's predictions in memory at a time.
    tables = (_to_table(predictions, dataset) for predictions in unit.predictions())
    write_parquet(context.output, header, tables)


def _to_table(predictions: Predictions, dataset: Dataset) -> pa.Table:
    """Return one model's rows, with the examples' ids and the classes' names."""
    if predictions.rows is None:
        ids = dataset.id[dataset.within([predictions.held_out])]
    else:
        ids = dataset.id[predictions.rows]
    n_examples = len(ids)
    labels, predicted = predictions.labels, predictions.predicted
    if predictions.classes:
        # A diverged network predicts the class −1, which picks the empty name at the end.
        class_names = np.array([*predictions.classes, ""])
        labels, predicted = class_names[labels], class_names[predicted]
    columns = {
        "held_out": pa.repeat(predictions.held_out, n_examples),
        "seed": pa.repeat(predictions.seed, n_examples),
        "algorithm": pa.repeat(predictions.algorithm, n_examples),
        "batches": pa.repeat(predictions.batches, n_examples),
        "selection": pa.repeat(predictions.selection, n_examples),
        "id": ids,
        "label": labels,
        "predicted": predicted,
    }
    if predictions.split is not None:
        columns["split"] = pa.repeat(predictions.split, n_examples)
    if predictions.probabilities is not None:
        probabilities = pad_classes(predictions.probabilities, predictions.classes, dataset.classes)
        columns["probabilities"] = to_column(probabilities)
    return pa.table(columns)


def pad_classes(
    probabilities: NDArray[np.floating], model_classes: list[str], all_classes: list[str]
) -> NDArray[np.float32]:
    """Return probabilities for all of a dataset's classes, with 0 for any that the split lacks."""
    positions = {name: position for position, name in enumerate(all_classes)}
    padded = np.zeros((len(probabilities), len(all_classes)), np.float32)
    padded[:, [positions[name] for name in model_classes]] = probabilities
    return padded
