"""Finds the recommended candidate's worst mistakes, and their pictures or texts."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dgflow.core.parquet import read_chunks
from dgflow.data.dataset import Dataset
from dgflow.data.images import PixelRange, decode
from dgflow.data.manifest import image_bytes
from dgflow.evaluation.metrics import METRICS
from dgflow.evaluation.temperature import to_probabilities
from dgflow.inputs.jobs import Manifest
from dgflow.inputs.typed_features import read_texts
from dgflow.report.gallery import Mistake, encode_thumbnail, make_excerpt, shorten_name
from dgflow.studies.compare.left_out import RANDOM_FOLDS, LeftOutPredictions

MOST_MISTAKES = 24


class WrongPrediction(NamedTuple):
    """An example that a model got wrong. `row` is its position within its domain.

    Its `severity` is the probability given to the wrong class, or in regression the absolute error.
    """

    domain: str
    row: int
    label: str
    predicted: str
    severity: float


def worst_mistakes(
    left_out: LeftOutPredictions, manifests: Sequence[Path], folder: Path, pixel_range: PixelRange
) -> list[Mistake]:
    """Return the first seed's most confident mistakes or largest errors, the worst first.

    Parameters
    ----------
    left_out : LeftOutPredictions
    manifests : sequence of Path
        The manifest of each of the dataset's domains.
    folder : Path
        The folder that holds the dataset's images.
    pixel_range : PixelRange
    """
    manifest_by_domain = {Manifest.read(path).settings.domain: path for path in manifests}
    is_regression = left_out.leaderboard.metric.task == "regression"
    find_mistakes = _largest_errors if is_regression else _most_confident_in_each_run
    wrong = pd.DataFrame(find_mistakes(left_out), columns=WrongPrediction._fields)
    wrong = wrong.sort_values("severity", ascending=False, kind="stable")
    wrong = wrong[wrong.domain.isin(manifest_by_domain)].drop_duplicates(["domain", "row"])
    # The domains take turns, or else the hardest one would fill the gallery.
    turn = wrong.groupby("domain").cumcount().sort_values(kind="stable")
    wrong = wrong.loc[turn.index[:MOST_MISTAKES]]

    mistakes = []
    for domain, predictions in wrong.groupby("domain"):
        manifest = manifest_by_domain[domain]
        dataset = Dataset.read({domain: manifest})
        positions = dataset.stored_at[predictions.row].tolist()
        thumbnails = _thumbnails(manifest, positions, folder, pixel_range)
        texts = read_texts(dataset)
        for prediction, position in zip(predictions.itertuples(), positions, strict=True):
            mistake = Mistake(
                shorten_name(left_out.leaderboard.display_name(domain)),
                shorten_name(dataset.id[prediction.row]),
                shorten_name(prediction.label),
                shorten_name(prediction.predicted),
                prediction.severity,
                thumbnails.get(position, ""),
                excerpt=None if texts is None else make_excerpt(texts[prediction.row]),
            )
            mistakes.append(mistake)
    return sorted(mistakes, key=lambda mistake: -mistake.severity)


def _largest_errors(left_out: LeftOutPredictions) -> Iterator[WrongPrediction]:
    error_metric = left_out.candidate.unit.scaled(METRICS["mae"])
    values = left_out.values
    values = values.assign(error=(values.predicted - values.label).abs())
    values = values[values.error > 0].sort_values("error", ascending=False, kind="stable")
    for example in values.groupby("held_out").head(MOST_MISTAKES).itertuples():
        yield WrongPrediction(
            domain=example.held_out,
            row=example.row,
            label=error_metric.format_value(example.label),
            predicted=error_metric.format_value(example.predicted),
            severity=example.error,
        )


def _most_confident_in_each_run(left_out: LeftOutPredictions) -> Iterator[WrongPrediction]:
    first_seed = left_out.leaderboard.seeds[0]
    for outputs in left_out.outputs([first_seed]):
        temperature = left_out.temperature(outputs)
        if math.isnan(temperature):
            temperature = left_out.temperature(outputs, RANDOM_FOLDS)
        probabilities = to_probabilities(outputs.scores, temperature)

        predictions = outputs.predictions
        y_true = predictions.labels
        y_pred = predictions.predicted
        confidence = probabilities[np.arange(len(y_pred)), y_pred]
        # A network that has diverged predicts −1, which is no confident mistake.
        rows = np.flatnonzero((y_pred != y_true) & (y_pred >= 0))
        by_confidence = np.argsort(-confidence[rows], kind="stable")
        for row in rows[by_confidence[:MOST_MISTAKES]]:
            yield WrongPrediction(
                domain=predictions.held_out,
                row=row,
                label=predictions.classes[y_true[row]],
                predicted=predictions.classes[y_pred[row]],
                severity=confidence[row],
            )


def _thumbnails(
    manifest: Path, positions: Sequence[int], folder: Path, pixel_range: PixelRange
) -> dict[int, str]:
    """Return a thumbnail for each of these positions in a manifest. Tables and texts have none."""
    thumbnails = {}
    start = 0
    for chunk in read_chunks(manifest):
        if "image" not in chunk.column_names:
            break
        for position in positions:
            if start <= position < start + len(chunk):
                (row,) = chunk.slice(position - start, 1).to_pylist()
                image = decode(image_bytes(row, folder), pixel_range)
                thumbnails[position] = encode_thumbnail(image)
        start += len(chunk)
    return thumbnails
