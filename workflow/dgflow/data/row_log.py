"""A record of every row's names, from which the few rows that may be linked are picked out."""

import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.data.rows import Rows

Mask = NDArray[np.bool_]

_NAMES = ["digest", "domain", "id", "label", "group"]
_SCHEMA = pa.schema([*((name, pa.string()) for name in _NAMES), ("short_hash", pa.uint64())])


def short_hashes(digests: Sequence[str]) -> NDArray[np.uint64]:
    """Return the first 64 bits of each digest as a number."""
    return np.frombuffer(bytes.fromhex("".join(digests)), ">u8")[::2].astype(np.uint64)


class RowLog:
    """The digest, domain, id, label and group of each row, in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._writer = pa.ipc.new_stream(self._file, _SCHEMA)

    def add(self, rows: Rows) -> None:
        """Add a batch of rows."""
        names = [rows.digests, rows.domain, rows.id, rows.label, rows.group]
        self._writer.write_batch(pa.record_batch([*names, short_hashes(rows.digests)], _SCHEMA))

    def linked_rows(self, copies: Sequence[str] | None) -> Iterator[tuple[Any, ...]]:
        """Yield the rows that are copies, share a group with one, or whose group spans domains.

        This can be called only once, after all rows were added.

        Parameters
        ----------
        copies : sequence of str, or None
            The digests of the copies. With None, they are all those that occur more than once.

        Yields
        ------
        tuple
            The digest, domain, id, label and group of a row, and its position in its domain,
            counted from 1.
        """
        self._writer.close()
        is_linked = self._add_groups(self._are_copies(copies))
        if not is_linked.any():
            return
        domain_sizes: Counter[str] = Counter()
        start = 0
        for batch in self._batches():
            wanted = np.flatnonzero(is_linked[start : start + len(batch)])
            columns = [column.to_pylist() for column in batch.select(_NAMES).take(wanted).columns]
            numbers = _number_within_domains(batch["domain"], domain_sizes)
            yield from zip(*columns, numbers[wanted].tolist(), strict=True)
            start += len(batch)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """Return the batches from the start of the file."""
        self._file.seek(0)
        return iter(pa.ipc.open_stream(self._file))

    def _are_copies(self, copies: Sequence[str] | None) -> Mask:
        """Return which rows have one of these digests, or with None, one that recurs."""
        hashes = np.concatenate([np.array(batch["short_hash"]) for batch in self._batches()])
        if copies is not None:
            return _are_among(hashes, short_hashes(copies))
        ascending = np.sort(hashes)
        return _are_among(hashes, ascending[1:][ascending[1:] == ascending[:-1]])

    def _add_groups(self, is_copy: Mask) -> Mask:
        """Return which rows are copies, share a group with one, or have one that spans domains."""
        groups = self._hashes_of("group")
        has_group = groups != hash("")
        if not has_group.any():
            return is_copy
        order = np.argsort(groups)
        is_same_group = np.diff(groups[order]) == 0
        is_same_domain = np.diff(self._hashes_of("domain")[order]) == 0
        spanning = groups[order[1:][is_same_group & ~is_same_domain]]
        return is_copy | (has_group & _are_among(groups, np.r_[spanning, groups[is_copy]]))

    def _hashes_of(self, column: str) -> NDArray[np.int64]:
        """Return a hash of each name in a column. These differ from process to process."""
        hashes = []
        for batch in self._batches():
            encoded = batch[column].dictionary_encode()
            names = encoded.dictionary.to_numpy(zero_copy_only=False)
            hashes.append(np.fromiter(map(hash, names), np.int64)[encoded.indices.to_numpy()])
        return np.concatenate(hashes)


def _are_among(hashes: NDArray[Any], wanted: NDArray[Any]) -> Mask:
    """Return `np.isin(hashes, wanted)`, but without the memory that it takes to sort `hashes`."""
    if not len(wanted):
        return np.zeros(len(hashes), bool)
    ascending = np.sort(wanted)
    return ascending.take(ascending.searchsorted(hashes), mode="clip") == hashes


def _number_within_domains(domains: pa.StringArray, sizes: Counter[str]) -> NDArray[np.intp]:
    """Return each row's position in its domain, and add the rows to the domains' `sizes`."""
    encoded = domains.dictionary_encode()
    codes = encoded.indices.to_numpy()
    numbers = np.empty(len(codes), np.intp)
    for code, name in enumerate(encoded.dictionary.to_pylist()):
        rows = np.flatnonzero(codes == code)
        numbers[rows] = sizes[name] + np.arange(1, len(rows) + 1)
        sizes[name] += len(rows)
    return numbers
