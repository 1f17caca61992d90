"""Fetch a backbone's weights, and compute the features of one domain's examples."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from dgflow.backbones.encoder import encoder
from dgflow.backbones.weights import fetch_weights
from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.parquet import read_chunks, to_column, write_parquet
from dgflow.core.progress import progress
from dgflow.data.manifest import IDENTITY_COLUMNS, image_bytes
from dgflow.inputs.examples import image_folder
from dgflow.inputs.jobs import ExtractFeatures, Extraction, FetchedWeights, FetchWeights, Manifest
from dgflow.jobs.context import JobContext
from dgflow.jobs.record import Provenance


def fetch(spec: FetchWeights, context: JobContext) -> None:
    """Download a backbone's weights unless they are local, and record their hash."""
    path = context.runtime.backbones[context.names.backbone].path
    weights = fetch_weights(spec.origin, path)
    if spec.sha256 not in (None, weights.sha256):
        raise DgflowError(f"{path} changed during this run. Run again.")
    receipt = FetchedWeights(weights, weights.sha256, knows_families=True, knows_sizes=True)
    context.write(receipt)


def extract(spec: ExtractFeatures, context: JobContext) -> None:
    """Write one domain's features, a chunk at a time. Rows of a table are copied as they are."""
    names = context.names
    manifest = Manifest.read(context.input("manifest"))
    if context.inputs("weights"):
        weights = FetchedWeights.read(context.input("weights")).weights
        device, precision = _prepare_device(context)
    else:
        weights = None
        device, precision = "cpu", "float32"

    backbone = context.runtime.backbones[names.backbone]
    folder = image_folder(context.runtime, names.dataset)
    compute_features = encoder(
        spec.encoding,
        weights,
        backbone.path,
        device,
        context.threads,
        backbone.batch_size,
        precision,
    )

    def read_image(row: dict[str, Any]) -> bytes:
        return image_bytes(row, folder)

    def chunks() -> Iterator[pa.Table]:
        title = f"Extracting {names.dataset}/{manifest.settings.domain} with {names.backbone}"
        with progress(title, manifest.rows, "images") as bar:
            for chunk in read_chunks(manifest.path):
                if "features" in chunk.column_names:
                    yield chunk
                    continue
                features = compute_features(chunk.to_pylist(), read_image, bar.update)
                yield chunk.select(IDENTITY_COLUMNS).append_column("features", to_column(features))

    record = Extraction(spec, weights, device, manifest.settings.feature_names)
    header = context.header(record, precision)
    write_parquet(context.output, header, chunks(), lambda: {"seconds": context.seconds})


def _prepare_device(context: JobContext) -> tuple[str, str]:
    """Claim a device for the backbone, and return its type and the precision to compute in."""
    # This imports torch, which the backbone `raw` does not need.
    from dgflow.jobs.device import choose_kernels, claim_device, precision_on

    device = claim_device(context.runtime.device)
    choose_kernels(device, context.runtime.deterministic)
    precision = _agree_on_precision(
        context.output.parent, context.request.precision, precision_on(device, "auto")
    )
    return device.type, precision


def _agree_on_precision(folder: Path, requested: str, best_for_device: str) -> str:
    """Return the precision for a feature file in `folder`, and note it for the other domains' jobs.

    All domains of a dataset need one precision, or rounding would add a shift between them. Under
    `auto`, that is the precision of the finished domains, or else of the first job that started.
    """
    from filelock import FileLock

    note = folder / ".precision"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".precision.lock"):
        if requested != "auto":
            precision = requested
        elif stored := _stored_precision(folder):
            precision = stored
        elif note.exists():
            precision = note.read_text(encoding="utf-8")
        else:
            precision = best_for_device
        write_text(note, precision)
    return precision


def _stored_precision(folder: Path) -> str | None:
    for file in sorted(folder.glob("[!.]*.parquet")):
        # Snakemake may be deleting the file just now, in order to make it again.
        with suppress(DgflowError):
            return Provenance.read(file).precision or "float32"
    return None
