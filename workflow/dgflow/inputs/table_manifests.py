"""Write the manifests of a table's domains, if possible without reading the table again.

Each function takes the `parts` of the job, which each write one domain's manifest.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import replace
from typing import IO
from zipfile import BadZipFile

from dgflow.core.errors import DgflowError
from dgflow.core.parquet import write_parquet
from dgflow.core.typed_json import decode
from dgflow.data.columns import encoded_types, needs_encoding
from dgflow.data.example import Reading
from dgflow.data.row_store import RowStore, RowWriter
from dgflow.data.rows import Rows
from dgflow.data.survey import DomainSummary
from dgflow.inputs.jobs import ListDomain, Manifest
from dgflow.inputs.survey import stored_rows_path
from dgflow.jobs.context import JobContext
from dgflow.jobs.runtime import DatasetRuntime


def write_from_survey(dataset: DatasetRuntime, parts: Collection[JobContext]) -> bool:
    """Write the manifests from the rows that planning stored, and return whether that worked."""
    path = stored_rows_path(dataset.path, dataset.reading)
    try:
        with path.open("rb") as file:
            store = RowStore(file)
            if not all(_has_planned_rows(store, part) for part in parts):
                return False
            for part in parts:
                _write_manifest(part, store, notes=[])
    except (FileNotFoundError, BadZipFile):
        return False
    finally:
        path.unlink(missing_ok=True)
    return True


def write_from_batches(
    batches: Iterable[Rows], parts: Collection[JobContext], reading: Reading, spool: IO[bytes]
) -> None:
    """Write the manifests from rows as they are read. They wait in the temporary file `spool`."""
    domains: dict[str, DomainSummary] = defaultdict(DomainSummary)
    with closing(RowWriter(spool)) as writer:
        for rows in batches:
            writer.add(rows)
            for domain, positions in rows.positions_by_domain.items():
                domains[domain].add_rows(rows, positions)
        writer.finish(domains, reading.feature_columns)

    store = RowStore(spool)
    for part in parts:
        dataset = part.names.dataset
        reading.raise_problems(f"dataset '{dataset}'")
        if not _has_planned_rows(store, part):
            raise DgflowError(f"'{dataset}' changed during this run. Run again.")
        _write_manifest(part, store, reading.notes.lines())


def _has_planned_rows(store: RowStore, context: JobContext) -> bool:
    """Return whether the store has a domain's rows, and they are those that its job was given."""
    spec = decode(ListDomain, context.request.spec)
    fingerprint = store.contents.fingerprints.get(spec.domain)
    if spec.fingerprint is None:  # A download is not read while planning.
        return fingerprint is not None
    columns = store.contents.columns
    return (
        fingerprint == spec.fingerprint
        and tuple(column.name for column in columns) == spec.feature_names
        and encoded_types(columns) == spec.feature_types
    )


def _write_manifest(context: JobContext, store: RowStore, notes: list[str]) -> None:
    """Write one domain's manifest from the stored rows of a table."""
    manifest = Manifest.for_job(context, notes)
    if needs_encoding(store.contents.columns):
        manifest = replace(manifest, columns=tuple(store.contents.columns))
    chunks = store.chunks(manifest.settings.domain)
    header = context.header(manifest)
    write_parquet(context.output, header, chunks, lambda: {"seconds": context.seconds})
