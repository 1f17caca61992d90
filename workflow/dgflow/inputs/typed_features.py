"""Reads a dataset's stored features together with the names and types of their columns."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgflow.core.parquet import column_names, read_chunks
from dgflow.data.columns import Column
from dgflow.data.dataset import Dataset
from dgflow.data.manifest import TEXT_COLUMN, category_column
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.rows import Names
from dgflow.inputs.jobs import FeatureFile


def read_typed_features(dataset: Dataset) -> tuple[FeatureMatrix, tuple[Column, ...]]:
    """Return a dataset's cells, coded as `data/columns.py` describes, and their columns.

    Parameters
    ----------
    dataset : Dataset
        A dataset that was read from feature files.

    Returns
    -------
    features : array of shape (examples, columns)
        It has no columns if the files hold only texts, which `read_texts` gives.
    columns : tuple of Column
        Each categorical column lists the categories of all domains, in alphabetical order. The
        tuple is empty if the features have no names.
    """
    if "features" not in column_names(dataset.files[0]):
        return np.empty((len(dataset.label), 0), np.float32), ()
    header = FeatureFile.read(dataset.files[0])
    columns = list(header.columns or map(Column, header.feature_names))
    features = dataset.read_features()

    positions = [index for index, column in enumerate(columns) if column.type == "category"]
    if not positions:
        return features, tuple(columns)

    # A stored cell holds only a hash of its category, which two categories may share.
    names = [category_column(position) for position in positions]
    texts = pa.concat_tables(chunk for file in dataset.files for chunk in read_chunks(file, names))
    for position, name in zip(positions, names, strict=True):
        categories = pc.unique(texts[name]).drop_null().sort()
        codes = pc.index_in(texts[name], value_set=categories).cast(pa.float32())
        features[:, position] = codes.to_numpy()[dataset.stored_at]
        columns[position] = replace(columns[position], categories=tuple(categories.to_pylist()))
    return features, tuple(columns)


def read_texts(dataset: Dataset) -> Names | None:
    """Return each example's free text, or None if the dataset's files have none.

    Manifests have the texts, and so do the feature files of `tfidf`, which has yet to be fitted.
    """
    if TEXT_COLUMN not in column_names(dataset.files[0]):
        return None
    chunks = [chunk for file in dataset.files for chunk in read_chunks(file, [TEXT_COLUMN])]
    return pa.concat_tables(chunks)[TEXT_COLUMN].to_numpy()[dataset.stored_at]
