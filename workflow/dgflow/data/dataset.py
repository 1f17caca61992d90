"""All domains of a dataset in one order, with one class map, and their splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.core.names import natural_order
from dgflow.core.parquet import read_chunks, to_matrix
from dgflow.data.manifest import IDENTITY_COLUMNS
from dgflow.data.splits import Indices, Partitioning, Split, hold_back, shuffled_ranks, units_of

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Partition:
    """Each domain's examples, divided into a train part and a test part."""

    train: Mask
    test: Mask


@dataclass(frozen=True)
class Dataset:
    """Examples stand by domain and then by content, so that names and row order change nothing."""

    domains: list[str]
    classes: list[str]
    domain: Indices
    label: Indices
    group: NDArray[np.str_]
    id: NDArray[np.str_]
    stored_at: Indices
    """Each example's row among the files, taken one after another."""
    files: list[Path]

    @classmethod
    def read(cls, by_domain: Mapping[str, Path]) -> "Dataset":
        """From the manifests or the feature files of every domain."""
        files = list(by_domain.values())
        tables = [pa.concat_tables(read_chunks(file, IDENTITY_COLUMNS)) for file in files]
        joined = pa.concat_tables(tables)
        text = {name: np.array(joined[name].to_pylist()) for name in IDENTITY_COLUMNS}
        domain = np.repeat(np.arange(len(files)), [len(table) for table in tables])
        order = np.lexsort((text["id"], text["label"], text["digest"], domain))
        classes = sorted(np.unique(text["label"]).tolist(), key=natural_order)
        codes = {name: code for code, name in enumerate(classes)}
        label = np.array([codes[name] for name in text["label"][order].tolist()])
        group, ids = text["group"][order], text["id"][order]
        return cls(list(by_domain), classes, domain, label, group, ids, order, files)

    def read_features(self) -> NDArray[np.float32]:
        chunks = (chunk for file in self.files for chunk in read_chunks(file, ["features"]))
        blocks = (to_matrix(chunk["features"]) for chunk in chunks)
        places, done, x = np.argsort(self.stored_at), 0, None
        for block in blocks:
            x = np.empty((len(places), block.shape[1]), np.float32) if x is None else x
            x[places[done : done + len(block)]] = block
            done += len(block)
        assert x is not None
        return x

    def within(self, domains: Sequence[str]) -> Mask:
        return np.isin(self.domain, [self.domains.index(name) for name in domains])

    def trains_in(self, split: Split, seed: int, how: Partitioning) -> Mask:
        """The train parts of the split's sources."""
        return self.partition(seed, how).train & self.within(split.sources(self.domains))

    def partition(self, seed: int, how: Partitioning) -> Partition:
        """A domain's parts depend on the seed and on that domain's name and contents alone.

        The one exception is a group that spans domains, which must fall on one side in all.
        """
        train, test = np.zeros((2, len(self.domain)), bool)
        strata = self.label if how.stratify else np.zeros_like(self.label)
        units, fraction = units_of(self.group), how.test_fraction
        spans = np.bincount(np.unique(np.stack([units, self.domain]), axis=1)[0])[units] > 1
        if spans.any():
            test[spans] = hold_back(
                0 * units[spans], units[spans], fraction, seed_from("shared", seed)
            )
        for index, name in enumerate(self.domains):
            here = self.domain == index
            if (own := here & ~spans).any():
                test[own] = hold_back(
                    strata[own], units[own], fraction, seed_from("split", seed, name)
                )
            rest = np.flatnonzero(here & ~test)
            if not len(rest) or not test[here].any():
                raise DgflowError(
                    f"domain '{name}' has too few examples or groups ({len(set(units[here]))}) "
                    "to be split into train and test."
                )
            ranks = shuffled_ranks(
                strata[rest], np.arange(len(rest)), seed_from("shrink", seed, name)
            )
            train[rest] = ranks <= max(how.train_fraction.get(name, 1), ranks.min())
        return Partition(train, test)
