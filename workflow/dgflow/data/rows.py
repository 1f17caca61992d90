"""A batch of examples from a table or an array, which is held a column at a time."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.data.example import content_digest

Names = NDArray[np.object_]
"""This array holds one string for each row."""


@dataclass(frozen=True)
class Rows:
    """Some examples that have ready features, a free text, or both.

    Attributes
    ----------
    domain, label, id, group : array of str, of shape (n_rows,)
        These have the same meaning as in an `Example`.
    features : array of shape (n_rows, n_features)
        The cells, as `data/columns.py` describes. A category has no index until a whole dataset is
        known, so its cell holds a hash of its text, which is a whole number below 2**24.
    categories : dict
        The text of each categorical column, keyed by the column's position in `features`. A
        column may be absent if all of these rows lack a value in it.
    texts : array of str, of shape (n_rows,), or None
        Each example's free text, if the dataset has any. There may then be no features.
    """

    domain: Names
    label: Names
    id: Names
    group: Names
    features: NDArray[np.float32]
    categories: dict[int, pa.DictionaryArray] = field(default_factory=dict)
    texts: Names | None = None

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def digests(self) -> list[str]:
        """The hash of each row's features and text."""
        if self.texts is None:
            return self.cell_digests
        return [
            digest_with_text(cells, text)
            for cells, text in zip(self.cell_digests, self.texts, strict=True)
        ]

    @cached_property
    def cell_digests(self) -> list[str]:
        """The hash of each row's features, which is "" if there are none."""
        return row_digests(self.features)

    @cached_property
    def positions_by_domain(self) -> dict[str, NDArray[np.intp]]:
        """The positions of each domain's rows."""
        domains = pa.array(self.domain).dictionary_encode()
        codes = domains.indices.to_numpy()
        ends = np.cumsum(np.bincount(codes))
        positions = np.split(np.argsort(codes, kind="stable"), ends)[:-1]
        return dict(zip(domains.dictionary.to_pylist(), positions, strict=True))

    def take(self, positions: NDArray[Any]) -> "Rows":
        """Return the rows at these positions."""
        return Rows(
            domain=self.domain[positions],
            label=self.label[positions],
            id=self.id[positions],
            group=self.group[positions],
            features=self.features[positions],
            categories={index: texts.take(positions) for index, texts in self.categories.items()},
            texts=None if self.texts is None else self.texts[positions],
        )


def row_digests(features: NDArray[np.float32]) -> list[str]:
    """Return the hash of each row of a matrix, which is "" if it has no columns."""
    if not features.shape[1]:
        return [""] * len(features)
    features = np.ascontiguousarray(features)
    row_type = np.dtype((np.void, features.itemsize * features.shape[1]))
    row_bytes: list[Any] = features.view(row_type).ravel().tolist()
    return [content_digest(row) for row in row_bytes]


def digest_with_text(cell_digest: str, text: str) -> str:
    """Return the hash of an example that has a free text, given the hash of its other cells."""
    return content_digest((cell_digest + text).encode())
