"""Passes one domain's examples through one backbone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from dgflow.backbones.encoder import Encode, encoder
from dgflow.core.parquet import read_chunks, read_header, to_column, write_parquet
from dgflow.core.progress import progress
from dgflow.core.store import read_json
from dgflow.data.example import Reading
from dgflow.data.manifest import IDENTITY_COLUMNS, image_bytes
from dgflow.data.readers import base_folder, locate
from dgflow.stages.task import Task


def run(task: Task) -> None:
    settings, manifest = task.settings, task.inputs[0]
    listed, weights = read_header(manifest), weights_record(task)
    device = "cpu"
    if weights:
        from dgflow.stages.device import claim_device

        device = claim_device(task.site["device"]).type
    local = task.location("backbones", settings["backbone"])
    encode = encoder(settings["network"], weights, local, device, task.threads)
    header = task.header(
        "features",
        weights=weights,
        device=device,
        feature_names=listed["settings"]["feature_names"],
    )
    chunks = _chunks(task, encode, image_folder(task, listed), listed["rows"])
    write_parquet(task.output, header, chunks, lambda: {"seconds": round(task.seconds, 2)})


def weights_record(task: Task) -> dict[str, Any] | None:
    receipts = task.inputs_like(".json")
    return read_json(receipts[0])["weights"] if receipts else None


def image_folder(task: Task, manifest_header: dict[str, Any]) -> Path:
    path = task.location("datasets", task.settings["dataset"])
    return base_folder(
        locate(path, Reading.of(manifest_header["settings"]["reading"])) if path else []
    )


def _chunks(task: Task, encode: Encode, folder: Path, total: int) -> Iterator[pa.Table]:
    what = "Extracting {dataset}/{domain} with {backbone}".format(**task.settings)
    with progress(what, total, "images") as bar:
        for chunk in read_chunks(task.inputs[0]):
            if "features" in chunk.column_names:
                yield chunk
            else:
                features = encode(
                    chunk.to_pylist(), lambda row: image_bytes(row, folder), bar.update
                )
                yield chunk.select(IDENTITY_COLUMNS).append_column("features", to_column(features))
