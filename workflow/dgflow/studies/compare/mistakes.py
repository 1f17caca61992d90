"""Finds the recommended candidate's most confident mistakes, and their pictures."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from dgflow.core.parquet import read_chunks
from dgflow.data.dataset import Dataset
from dgflow.data.images import PixelRange, decode
from dgflow.data.manifest import image_bytes
from dgflow.inputs.jobs import Manifest
from dgflow.report.gallery import Mistake, clipped, thumbnail_of
from dgflow.studies.compare.left_out import WAYS, LeftOut

MOST_MISTAKES = 24


def confident_mistakes(
    left_out: LeftOut, manifests: Sequence[Path], folder: Path, pixel_range: PixelRange
) -> list[Mistake]:
    """Of the first seed. The test domains take turns, or the hardest would fill the gallery."""
    by_domain = {Manifest.read(file).settings.domain: file for file in manifests}
    wrong = pd.DataFrame(
        _surest_in_each_run(left_out), columns=["domain", "row", "label", "predicted", "sureness"]
    ).sort_values("sureness", ascending=False, kind="stable")
    wrong = wrong[wrong.domain.isin(by_domain)].drop_duplicates(["domain", "row"])
    turns = wrong.groupby("domain").cumcount().sort_values(kind="stable")
    found = []
    for domain, own in wrong.loc[turns.index[:MOST_MISTAKES]].groupby("domain"):
        corpus, shown = Dataset.read({domain: by_domain[domain]}), left_out.standings.shown(domain)
        pictures = _pictures(
            by_domain[domain], corpus.stored_at[own.row].tolist(), folder, pixel_range
        )
        for _, row, label, predicted, probability in own.itertuples(index=False):
            names = clipped(shown), clipped(corpus.id[row]), clipped(label), clipped(predicted)
            picture = pictures.get(corpus.stored_at[row], "")
            found.append(Mistake(*names, probability, picture))
    return sorted(found, key=lambda mistake: -mistake.probability)


def _surest_in_each_run(left_out: LeftOut) -> Iterator[tuple[str, int, str, str, float]]:
    for each in left_out.answers(left_out.standings.seeds[:1]):
        said, temperature = each.said, left_out.temperature(each)
        if math.isnan(temperature):
            temperature = left_out.temperature(each, WAYS[1])
        sureness = softmax(each.scores / temperature, axis=1).max(axis=1)
        wrong = np.flatnonzero((said.predicted != said.labels) & (said.predicted >= 0))
        for row in wrong[np.argsort(-sureness[wrong], kind="stable")[:MOST_MISTAKES]]:
            classes = said.classes[said.labels[row]], said.classes[said.predicted[row]]
            yield said.held_out, row, *classes, sureness[row]


def _pictures(
    manifest: Path, places: Sequence[int], folder: Path, pixel_range: PixelRange
) -> dict[int, str]:
    pictures, start = {}, 0
    for chunk in read_chunks(manifest):
        if "features" in chunk.column_names:
            break
        for place in (place for place in places if start <= place < start + len(chunk)):
            (row,) = chunk.slice(place - start, 1).to_pylist()
            pictures[place] = thumbnail_of(decode(image_bytes(row, folder), pixel_range))
        start += len(chunk)
    return pictures
