"""Compute a sentence encoder's features for one domain's texts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from dgflow.backbones.encoder import FeatureStream, OnProgress
from dgflow.backbones.probe import to_probe
from dgflow.backbones.sentences.extractor import TextExtractor
from dgflow.backbones.sentences.network import load_encoder
from dgflow.core.parquet import read_chunks, to_column, to_matrix, write_parquet
from dgflow.core.progress import progress
from dgflow.data.manifest import TEXT_COLUMN
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.inputs.jobs import Extraction, Manifest
from dgflow.inputs.saved_features import SavedFeatures, take_rows
from dgflow.jobs.context import JobContext
from dgflow.jobs.resuming import SaveTimer, resume_path

TEXTS_PER_BLOCK = 1024
"""This many texts are sorted by length together. A stopped job resumes after a whole block."""


def extract_texts(
    record: Extraction, manifest: Manifest, precision: str, context: JobContext
) -> None:
    """Write a file of features, each row of which has a table's other cells and the embedding."""
    assert record.weights is not None
    names = context.names
    backbone = context.runtime.backbones[names.backbone]
    encoder = load_encoder(record.settings.encoding, record.weights, backbone.path)
    extractor = TextExtractor(
        encoder, record.device, context.threads, backbone.batch_size, precision
    )

    probe_features = extractor.probe_features()
    texts = chain.from_iterable(_blocks_of_texts(manifest.path))
    record = replace(
        record,
        probe=to_probe(probe_features),
        embedding_width=len(probe_features),
        max_tokens=encoder.settings.max_tokens,
        n_cut_texts=sum(encoder.tokenize(text).is_cut for text in texts),
    )
    header = context.header(record, precision)
    saved = SavedFeatures(resume_path(context.output), header)
    if saved.n_rows:
        print(f"Resuming after {saved.n_rows:,} of {manifest.rows:,} texts", flush=True)

    title = f"Extracting {names.dataset}/{manifest.settings.domain} with {names.backbone}"
    with progress(title, manifest.rows, "texts", done=saved.n_rows) as bar:
        computed = _encode_manifest(extractor, manifest.path, saved.n_rows, bar.update)
        embeddings = chain(saved.read(), saved.save_when_due(computed, SaveTimer()))
        chunks = (
            _with_embeddings(chunk, take_rows(embeddings, len(chunk)))
            for chunk in read_chunks(manifest.path)
        )
        write_parquet(context.output, header, chunks, lambda: {"seconds": context.seconds})
    saved.remove()


def _blocks_of_texts(manifest: Path, first_row: int = 0) -> Iterator[list[str]]:
    """Yield a manifest's texts from `first_row` on. No block spans two chunks of the manifest."""
    for chunk in read_chunks(manifest, [TEXT_COLUMN], first_row):
        for start in range(0, len(chunk), TEXTS_PER_BLOCK):
            yield chunk[TEXT_COLUMN].slice(start, TEXTS_PER_BLOCK).to_pylist()


def _encode_manifest(
    extractor: TextExtractor, manifest: Path, first_row: int, advance: OnProgress
) -> FeatureStream:
    for texts in _blocks_of_texts(manifest, first_row):
        yield extractor([extractor.encoder.tokenize(text) for text in texts], advance)


def _with_embeddings(chunk: pa.Table, embeddings: FeatureMatrix) -> pa.Table:
    """Return a chunk of a manifest without its texts, and with their embeddings after its cells."""
    chunk = chunk.drop_columns(TEXT_COLUMN).replace_schema_metadata()
    if "features" not in chunk.column_names:
        return chunk.append_column("features", to_column(embeddings))
    features = np.hstack([to_matrix(chunk["features"]), embeddings])
    return chunk.drop_columns("features").append_column("features", to_column(features))
