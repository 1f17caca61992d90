"""A temporary file in which a table's rows wait, sorted by domain, for their manifests.

It is a zip file. Each piece of a domain is a member in Arrow's format, with a manifest's columns.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO
from zipfile import ZipFile

import pyarrow as pa

from dgflow.core.parquet import to_column
from dgflow.core.typed_json import decode, encode
from dgflow.data.columns import Column
from dgflow.data.manifest import IDENTITY_COLUMNS, ROWS_PER_CHUNK, TEXT_COLUMN, category_column
from dgflow.data.rows import Rows
from dgflow.data.survey import DomainSummary

CONTENTS_MEMBER = "contents.json"


@dataclass(frozen=True)
class Contents:
    """A description of the stored rows.

    Attributes
    ----------
    members : dict
        The names of each domain's members, in order.
    fingerprints : dict
        Each domain's fingerprint, in hexadecimal.
    columns : list of Column
    """

    members: dict[str, list[str]]
    fingerprints: dict[str, str]
    columns: list[Column]


class RowWriter:
    """A writer of the store, which is given each batch of rows in turn and is then finished."""

    def __init__(self, file: IO[bytes]) -> None:
        self._archive = ZipFile(file, "w")
        self._members: dict[str, list[str]] = defaultdict(list)

    def add(self, rows: Rows) -> None:
        """Store a batch of rows, which may be of several domains."""
        columns = {
            "id": rows.id,
            "label": rows.label,
            "group": rows.group,
            "digest": rows.digests,
        }
        if rows.features.shape[1]:
            columns["features"] = to_column(rows.features)
        if rows.texts is not None:
            columns[TEXT_COLUMN] = pa.array(rows.texts, pa.string())
        for position, texts in rows.categories.items():
            columns[category_column(position)] = texts
        table = pa.table(columns)

        for domain, positions in rows.positions_by_domain.items():
            member = f"{len(self._archive.filelist)}.arrow"
            self._members[domain].append(member)
            with (
                self._archive.open(member, "w", force_zip64=True) as file,
                pa.ipc.new_stream(file, table.schema) as writer,
            ):
                writer.write_table(table.take(positions))

    def finish(self, domains: Mapping[str, DomainSummary], columns: Sequence[Column]) -> None:
        """Describe the rows that were added, after which the file can be read."""
        fingerprints = {name: f"{domain.fingerprint:x}" for name, domain in domains.items()}
        contents = Contents(dict(self._members), fingerprints, list(columns))
        self._archive.writestr(CONTENTS_MEMBER, json.dumps(encode(contents)))
        self.close()

    def close(self) -> None:
        """Stop writing. The file itself stays open."""
        self._archive.close()


class RowStore:
    """A reader of the store.

    Attributes
    ----------
    contents : Contents
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._archive = ZipFile(file)
        self.contents = decode(Contents, json.loads(self._archive.read(CONTENTS_MEMBER)))

    def chunks(self, domain: str) -> Iterator[pa.Table]:
        """Yield a domain's rows in the chunks that its manifest is to have."""
        pieces = []
        n_rows = 0
        for member in self.contents.members[domain]:
            piece = pa.ipc.open_stream(self._archive.read(member)).read_all()
            pieces.append(self._with_every_category(piece))
            n_rows += len(piece)
            if n_rows >= ROWS_PER_CHUNK:
                yield pa.concat_tables(pieces)
                pieces = []
                n_rows = 0
        if pieces:
            yield pa.concat_tables(pieces)

    def _with_every_category(self, piece: pa.Table) -> pa.Table:
        """Add the categorical columns that were empty when this piece was read, in their order."""
        stored_names = set(piece.column_names)
        names = (*IDENTITY_COLUMNS, "features", TEXT_COLUMN)
        columns = {name: piece[name] for name in names if name in stored_names}
        for position, column in enumerate(self.contents.columns):
            if column.type == "category":
                name = category_column(position)
                texts = piece[name] if name in stored_names else pa.nulls(len(piece))
                columns[name] = texts.cast(pa.string())
        return pa.table(columns)
