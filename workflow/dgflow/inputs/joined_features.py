"""Join the stored features that several backbones gave for one domain."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa

from dgflow.backbones.joining import join_features
from dgflow.core.errors import DgflowError
from dgflow.core.parquet import column_names, read_chunks, to_column, write_parquet
from dgflow.data.dataset import Dataset
from dgflow.data.manifest import ROWS_PER_CHUNK
from dgflow.inputs.jobs import Extraction, FeatureFile, JoinFeatures
from dgflow.jobs.context import JobContext


def join(spec: JoinFeatures, context: JobContext) -> None:
    """Write one domain's joined features, in a file that is read like any other backbone's."""
    files = context.inputs("parts")
    extractions = dict(zip(spec.backbones, map(Extraction.read, files), strict=True))
    _require_different_networks(extractions)
    first = extractions[spec.backbones[0]]
    embedding_width = sum(extraction.embedding_width for extraction in extractions.values())
    header = context.header(
        FeatureFile(first.feature_names, first.columns, embedding_width, extractions)
    )
    chunks = _joined_chunks(list(extractions.values()))
    write_parquet(context.output, header, chunks, lambda: {"seconds": context.seconds})


def _require_different_networks(extractions: Mapping[str, Extraction]) -> None:
    for (name, extraction), (other_name, other) in combinations(extractions.items(), 2):
        if extraction.settings == other.settings and extraction.weights == other.weights:
            raise DgflowError(
                f"the backbones '{name}' and '{other_name}' give the same features, so joining "
                "them adds nothing. Keep only one of them."
            )


def _joined_chunks(extractions: Sequence[Extraction]) -> Iterator[pa.Table]:
    """Yield the joined rows. The cells of any columns beside a text come first, and only once."""
    # A `Dataset` sorts its examples by content, so the rows match however each file ordered them.
    datasets = [Dataset.read({"domain": extraction.path}) for extraction in extractions]
    parts = [dataset.read_features() for dataset in datasets]
    first = extractions[0]
    n_cells = parts[0].shape[1] - first.embedding_width if first.embedding_width else 0

    other_names = [name for name in column_names(first.path) if name != "features"]
    others = pa.concat_tables(read_chunks(first.path, other_names))
    others = others.take(datasets[0].stored_at).replace_schema_metadata()
    for start in range(0, len(others), ROWS_PER_CHUNK):
        rows = slice(start, start + ROWS_PER_CHUNK)
        joined = join_features([part[rows, n_cells:] for part in parts])
        features = np.hstack([parts[0][rows, :n_cells], joined])
        yield others[rows].append_column("features", to_column(features))
