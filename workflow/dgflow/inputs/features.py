"""Fetch a backbone's weights, and compute the features of one domain's examples."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.backbones.encoder import Encoder, FeatureStream, OnProgress, encoder
from dgflow.backbones.sentences.files import fetch_encoder
from dgflow.backbones.weights import fetch_weights
from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.parquet import column_names, read_chunks, to_column, write_parquet
from dgflow.core.progress import progress
from dgflow.data.manifest import IDENTITY_COLUMNS, TEXT_COLUMN, image_bytes
from dgflow.inputs.examples import image_folder
from dgflow.inputs.jobs import ExtractFeatures, Extraction, FetchedWeights, FetchWeights, Manifest
from dgflow.inputs.saved_features import SavedFeatures, take_rows
from dgflow.jobs.context import JobContext
from dgflow.jobs.record import Provenance
from dgflow.jobs.resuming import SaveTimer, resume_path


def fetch(spec: FetchWeights, context: JobContext) -> None:
    """Download a backbone's weights unless they are local, and record their hash."""
    path = context.runtime.backbones[context.names.backbone].path
    fetch_files = fetch_encoder if spec.origin.library == "sentence_transformers" else fetch_weights
    weights = fetch_files(spec.origin, path)
    if spec.sha256 not in (None, weights.sha256):
        raise DgflowError(f"{path} changed during this run. Run again.")
    receipt = FetchedWeights(weights, weights.sha256, knows_families=True, knows_sizes=True)
    context.write(receipt)


def extract(spec: ExtractFeatures, context: JobContext) -> None:
    """Write one domain's features, a chunk at a time."""
    manifest = Manifest.read(context.input("manifest"))
    if context.inputs("weights"):
        weights = FetchedWeights.read(context.input("weights")).weights
        device, precision = _prepare_device(context)
    else:
        weights = None
        device, precision = "cpu", "float32"
    record = Extraction(
        spec,
        weights,
        device,
        manifest.settings.feature_names,
        columns=manifest.columns,
        text_columns=manifest.settings.text_columns if spec.encoding.reads_text else (),
    )

    if spec.encoding.is_sentence_encoder:
        from dgflow.inputs.text_features import extract_texts  # This imports torch.

        extract_texts(record, manifest, precision, context)
    elif spec.encoding.reads_text or "features" in column_names(manifest.path):
        _copy_rows(record, manifest, precision, context)
    else:
        _extract_images(record, manifest, precision, context)


def _copy_rows(record: Extraction, manifest: Manifest, precision: str, context: JobContext) -> None:
    """Store a table's rows as they are. Only tfidf keeps their texts, which each split fits on."""
    columns = column_names(manifest.path)
    if not record.text_columns:
        columns = [name for name in columns if name != TEXT_COLUMN]
    header = context.header(record, precision)
    chunks = read_chunks(manifest.path, columns)
    write_parquet(context.output, header, chunks, lambda: {"seconds": context.seconds})


def _extract_images(
    record: Extraction, manifest: Manifest, precision: str, context: JobContext
) -> None:
    names = context.names
    timer = SaveTimer()
    backbone = context.runtime.backbones[names.backbone]
    image_encoder = encoder(
        record.settings.encoding,
        record.weights,
        backbone.path,
        record.device,
        context.threads,
        backbone.batch_size,
        precision,
    )
    header = context.header(replace(record, probe=image_encoder.probe()), precision)
    saved = SavedFeatures(resume_path(context.output), header)
    if saved.n_rows:
        print(f"Resuming after {saved.n_rows:,} of {manifest.rows:,} images", flush=True)

    folder = image_folder(context.runtime, names.dataset)
    title = f"Extracting {names.dataset}/{manifest.settings.domain} with {names.backbone}"
    with (
        progress(title, manifest.rows, "images", done=saved.n_rows) as bar,
        closing(encode_manifest(image_encoder, manifest.path, folder, saved.n_rows)) as computed,
    ):
        batches = chain(saved.read(), saved.save_when_due(_counted(computed, bar.update), timer))
        chunks = with_identities(manifest.path, batches)
        write_parquet(context.output, header, chunks, lambda: {"seconds": context.seconds})
    saved.remove()


def encode_manifest(
    image_encoder: Encoder, manifest: Path, folder: Path, first_row: int = 0
) -> FeatureStream:
    """Return the features of a manifest's images from `first_row` on, one batch at a time.

    The paths of the images are relative to `folder`. No batch spans two chunks of the manifest.
    """
    batch_size = image_encoder.batch_size

    def batches() -> Iterator[list[dict[str, Any]]]:
        for chunk in read_chunks(manifest, first_row=first_row):
            for start in range(0, len(chunk), batch_size):
                yield chunk.slice(start, batch_size).to_pylist()

    return image_encoder.stream(batches(), partial(image_bytes, folder=folder))


def with_identities(manifest: Path, batches: Iterator[NDArray[np.float32]]) -> Iterator[pa.Table]:
    """Yield the chunks of a file of features, given the features of a manifest in batches.

    No batch may span two chunks of the manifest, whether it was just computed or saved earlier.
    """
    for identities in read_chunks(manifest, IDENTITY_COLUMNS):
        yield identities.append_column("features", to_column(take_rows(batches, len(identities))))


def _counted(
    batches: Iterable[NDArray[np.float32]], advance: OnProgress
) -> Iterator[NDArray[np.float32]]:
    """Yield the batches, and report the size of each."""
    for batch in batches:
        advance(len(batch))
        yield batch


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
        if not note.exists() or note.read_text(encoding="utf-8") != precision:
            write_text(note, precision)
    return precision


def _stored_precision(folder: Path) -> str | None:
    for file in sorted(folder.glob("[!.]*.parquet")):
        # Snakemake may be deleting the file just now, in order to make it again.
        with suppress(DgflowError):
            return Provenance.read(file).precision or "float32"
    return None
