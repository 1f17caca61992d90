"""Reads a random sample of each domain's features, whose size does not grow with the dataset's."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgflow.core.digest import seed_from
from dgflow.core.parquet import column_names, read_chunks, to_column, to_matrix
from dgflow.data.columns import Column
from dgflow.data.dataset import Dataset
from dgflow.data.manifest import IDENTITY_COLUMNS, TEXT_COLUMN, category_column
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.rows import Names
from dgflow.data.splits import Indices
from dgflow.data.table_encoding import MAX_CATEGORIES
from dgflow.inputs.jobs import FeatureFile

MOST_ROWS = 40_000
MOST_CELLS = 2**24
FEWEST_ROWS_PER_DOMAIN = 20
MOST_FEATURES = 2048
"""If there are more features than this, as an image has pixels, a fixed random choice is used."""


@dataclass(frozen=True)
class DomainSample:
    """Some examples of every domain. Each domain's are together, and in a random order.

    Attributes
    ----------
    rows : array of shape (examples,)
        The examples' positions in the dataset.
    features, columns
        These are as `read_typed_features` gives them, with only the sample's categories.
    texts : array of str, of shape (examples,), or None
        The texts, if the backbone is `tfidf`.
    """

    rows: Indices
    features: FeatureMatrix
    columns: tuple[Column, ...]
    texts: Names | None


def read_sample(dataset: Dataset) -> DomainSample:
    """Return a sample of a dataset that was read from feature files. A small one is kept whole."""
    header = FeatureFile.read(dataset.files[0])
    columns = list(header.columns or map(Column, header.feature_names))
    sizes = np.bincount(dataset.domain)
    n_per_domain = _rows_per_domain(sizes, columns, _is_plain_table(header))

    rows = []
    tables = []
    starts = np.cumsum(sizes) - sizes
    for name, file, start, size in zip(dataset.domains, dataset.files, starts, sizes, strict=True):
        generator = np.random.default_rng(seed_from("profile", name))
        chosen = start + generator.permutation(size)[:n_per_domain]
        rows.append(chosen)
        tables.append(_read_rows(file, dataset.stored_at[chosen] - start, len(columns)))
    table = pa.concat_tables(tables)

    features = np.empty((len(table), 0), np.float32)
    if "features" in table.column_names:
        features = to_matrix(table["features"]).copy()
    for position, column in enumerate(columns):
        if column.type == "category":
            cells = table[category_column(position)]
            categories = pc.unique(cells).drop_null().sort()
            features[:, position] = pc.index_in(cells, value_set=categories).to_numpy()
            columns[position] = replace(column, categories=tuple(categories.to_pylist()))
    texts = table[TEXT_COLUMN].to_numpy() if TEXT_COLUMN in table.column_names else None
    return DomainSample(np.concatenate(rows), features, tuple(columns), texts)


def choose_features(n_features: int) -> Indices:
    """Return the positions of at most `MOST_FEATURES` features, which are always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(n_features)[:MOST_FEATURES])


def _is_plain_table(header: FeatureFile) -> bool:
    """Return whether all the features are named columns, with no text beside them."""
    has_text = header.embedding_width > 0 or TEXT_COLUMN in column_names(header.path)
    return bool(header.feature_names) and not has_text


def _rows_per_domain(sizes: Indices, columns: list[Column], is_plain_table: bool) -> int:
    """Return the most rows that a domain may give, so that the encoded sample fits its bounds."""
    width = sum(MAX_CATEGORIES if column.type == "category" else 1 for column in columns)
    if not is_plain_table:
        width += MOST_FEATURES
    budget = min(MOST_ROWS, MOST_CELLS // width)
    n_rows = bisect_right(range(1, budget + 1), budget, key=lambda n: np.minimum(sizes, n).sum())
    return max(n_rows, FEWEST_ROWS_PER_DOMAIN)


def _read_rows(file: Path, positions: Indices, n_named: int) -> pa.Table:
    """Return these rows of a feature file in this order, holding one chunk of it at a time."""
    names = [name for name in column_names(file) if name not in IDENTITY_COLUMNS]
    ascending = np.sort(positions)
    pieces = []
    start = 0
    for chunk in read_chunks(file, names):
        stop = start + len(chunk)
        wanted = ascending[(ascending >= start) & (ascending < stop)]
        if len(wanted):
            pieces.append(_with_fewer_features(chunk.take(wanted - start), n_named))
        start = stop
    return pa.concat_tables(pieces).take(np.searchsorted(ascending, positions))


def _with_fewer_features(rows: pa.Table, n_named: int) -> pa.Table:
    """Return the rows with their named columns, and at most `MOST_FEATURES` further features."""
    if "features" not in rows.column_names:
        return rows
    features = to_matrix(rows["features"])
    further = n_named + choose_features(features.shape[1] - n_named)
    kept = features[:, np.concatenate([np.arange(n_named), further])]
    return rows.drop_columns("features").append_column("features", to_column(kept))
