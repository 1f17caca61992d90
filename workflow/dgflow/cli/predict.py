"""`dgflow predict`: labels new examples with a saved model."""

import csv
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgflow.backbones.encoder import Encode, encoder
from dgflow.core.errors import DgflowError
from dgflow.core.names import spreadsheet_safe
from dgflow.core.progress import progress
from dgflow.data.example import Example, Reading
from dgflow.data.images import UnreadableImage, decode
from dgflow.data.readers import base_folder
from dgflow.data.readers.unlabelled import read_unlabelled
from dgflow.jobs.record import Provenance
from dgflow.studies.linear.jobs import FittedBackbone, SavedModel
from dgflow.svc.model import LinearModel

EXAMPLES_AT_A_TIME = 512


def predict(model_path: Path, path: Path, weights: Path | None, device: str) -> int:
    """Prints nothing unless every example can be labelled."""
    if (kind := Provenance.read(model_path).kind) != "model":
        raise DgflowError(f"{model_path} is a {kind}, not a model. Those are in results/models.")
    saved = SavedModel.read(model_path)
    coef, intercept = saved.arrays("coef", "intercept").values()
    model = LinearModel(saved.classes, coef, intercept, saved.normalise == "l2")
    encode = cache(lambda: _encoder(saved.backbone, weights, device))
    reading, folder = Reading(), base_folder([path])
    examples, rows = read_unlabelled(path, reading, saved.feature_names), []
    with progress(f"Labelling {path}", None, "examples") as bar:
        while chunk := list(islice(examples, EXAMPLES_AT_A_TIME)):
            features = _features(chunk, folder, encode, model.coef.shape[1])
            for example, (label, score) in zip(chunk, model.predict(features), strict=True):
                rows.append((spreadsheet_safe(example.id), spreadsheet_safe(label), f"{score:.6g}"))
            bar.update(len(chunk))
    reading.raise_problems(str(path))
    if not rows:
        raise DgflowError(f"{path} holds no examples.")
    csv.writer(sys.stdout, lineterminator="\n").writerows([("id", "label", "score"), *rows])
    return 0


def _encoder(backbone: FittedBackbone, weights: Path | None, device: str) -> Encode:
    if backbone.weights:
        from dgflow.jobs.device import claim_device

        device = claim_device(device).type
    elif not backbone.network.shape:
        raise DgflowError("this model was fitted on ready features, so it cannot label images.")
    local = weights or (backbone.path and backbone.path.expanduser())
    encoding = replace(backbone.network, local=bool(local))
    return encoder(encoding, backbone.weights, local, device, os.cpu_count() or 1)


def _features(
    chunk: Sequence[Example], folder: Path, encode: Callable[[], Encode], width: int
) -> NDArray[np.float32]:
    vectors = [example.content for example in chunk if isinstance(example.content, np.ndarray)]
    if vectors:
        if others := {len(vector) for vector in vectors} - {width}:
            raise DgflowError(f"the model takes {width} features, and the input has {min(others)}.")
        return np.stack(vectors)
    try:
        return encode()(chunk, lambda example: example.load(folder), lambda count: None)
    except UnreadableImage:
        for example in chunk:
            try:
                decode(example.load(folder))
            except UnreadableImage as fault:
                raise DgflowError(f"{example.id} is unreadable: {fault}") from fault
        raise
