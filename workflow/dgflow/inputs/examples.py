"""Downloads a dataset, checks its examples, and writes each domain's manifest."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from dgflow.core.digest import file_digest
from dgflow.core.errors import DgflowError
from dgflow.core.parquet import write_parquet
from dgflow.core.progress import terminal
from dgflow.core.typed_json import decode, encode
from dgflow.data.example import Example, Reading
from dgflow.data.fetch.source import RemoteFile
from dgflow.data.manifest import Screening, by_domain, in_chunks
from dgflow.data.messages import Messages
from dgflow.data.readers import base_folder, locate, read_examples
from dgflow.inputs.jobs import Download, DownloadDataset, ListDomain, ListDomains, Manifest
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import write_index
from dgflow.jobs.record import Provenance
from dgflow.jobs.runtime import RuntimeConfig


def download_dataset(spec: DownloadDataset, context: JobContext) -> None:
    from dgflow.data.fetch.download import obtain

    name = context.names.dataset
    site, folder = context.runtime.datasets[name], context.runtime.downloads(name)
    files, verified, warnings = obtain(name, site.sources, folder, site.reading, site.classes)
    if not verified:
        terminal.write(
            f"dgflow: the files of '{name}' are unverified, as no checksum is known for them. "
            f"Their hashes are recorded in {context.output}."
        )
    hashed = [RemoteFile(file.name, sha256=file_digest(file)) for file in files]
    context.write(Download(hashed, verified, warnings))


def list_domains(spec: ListDomains, context: JobContext) -> None:
    """Manifests that are fresh are left as they are."""
    name, refused = context.names.dataset, Messages()
    parts = zip(spec.domains, context.request.parts, strict=True)
    due = {
        d: part
        for d, part in parts
        if not _is_done(JobContext(part, context.runtime, context.threads))
    }
    if due:
        reading = Reading.of(context.runtime.datasets[name].reading, only_domains=due)
        files = _files(context, reading)
        context.output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=context.output.parent) as spool:
            examples = by_domain(read_examples(files, reading), spool)
            reading.raise_problems(f"dataset '{name}'")
            for domain, part in due.items():
                own = JobContext(part, context.runtime, context.threads)
                # One run names the bad images of every domain.
                with suppress(_Refused):
                    _list(own, examples.get(domain, ()), base_folder(files), reading, refused)
    if refused:
        raise DgflowError(
            "\n  ".join([f"'{name}' has unreadable images:", *refused.lines(20)])
            + "\nReplace them, or give the dataset `bad_images: skip` (or `salvage`)."
        )
    write_index(spec, context)


def image_folder(site: RuntimeConfig, dataset: str) -> Path:
    """The folder that the paths in the dataset's manifests start from."""
    own = site.datasets[dataset]
    return base_folder(locate(own.path, Reading.of(own.reading)) if own.path else [])


class _Refused(Exception):
    """Keeps a manifest with unreadable images from being written."""


def _is_done(context: JobContext) -> bool:
    if not context.output.exists():
        return False
    return Provenance.read(context.output).key == context.key()


def _files(context: JobContext, reading: Reading) -> list[Path]:
    if path := context.runtime.datasets[context.names.dataset].path:
        return locate(path, reading)
    folder, receipts = context.runtime.downloads(context.names.dataset), context.inputs("download")
    files = [folder / file.name for receipt in receipts for file in Download.read(receipt).files]
    if gone := [file for file in files if not file.is_file()]:
        raise DgflowError(
            f"{gone[0]} is gone. Put it back, or delete {receipts[0]} to download it again."
        )
    return files


def _list(
    context: JobContext,
    examples: Iterable[Example],
    folder: Path,
    reading: Reading,
    refused: Messages,
) -> None:
    spec, dataset = decode(ListDomain, context.request.spec), context.names.dataset
    screening = Screening(folder, spec.bad_images, spec.pixel_range, refused=refused)

    def chunks() -> Iterator[pa.Table]:
        yield from in_chunks(screening.passed(examples))
        if refused:
            raise _Refused
        if spec.fingerprint not in (None, f"{screening.summary.fingerprint:x}"):
            raise DgflowError(f"'{dataset}' changed during this run. Run again.")
        if screening.summary.size == sum(bad.action == "skipped" for bad in screening.mended):
            raise DgflowError(f"domain '{spec.domain}' of '{dataset}' has no readable example.")

    def totals() -> dict[str, object]:
        return {"mended": encode(screening.mended), "seconds": context.seconds}

    receipts = list(map(Download.read, context.inputs("download")))
    manifest = Manifest(spec, all(receipt.verified for receipt in receipts))
    if spec.fingerprint is None:
        warnings = [warning for receipt in receipts for warning in receipt.warnings]
        manifest = replace(manifest, warnings=warnings, notes=reading.notes.lines())
    write_parquet(context.output, context.header(manifest), chunks(), totals)
