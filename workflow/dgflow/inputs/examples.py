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
from dgflow.jobs.index import write_index
from dgflow.jobs.record import Provenance
from dgflow.jobs.site import Site
from dgflow.jobs.task import Task


def download_dataset(spec: DownloadDataset, task: Task) -> None:
    from dgflow.data.fetch.download import obtain

    name = task.names.dataset
    site, folder = task.site.datasets[name], task.site.downloads(name)
    files, verified, warnings = obtain(name, site.sources, folder, site.reading, site.classes)
    if not verified:
        terminal.write(
            f"dgflow: the files of '{name}' are unverified, as no checksum is known for them. "
            f"Their hashes are recorded in {task.output}."
        )
    hashed = [RemoteFile(file.name, sha256=file_digest(file)) for file in files]
    task.write(Download(hashed, verified, warnings))


def list_domains(spec: ListDomains, task: Task) -> None:
    """Manifests that are fresh are left as they are."""
    name, refused = task.names.dataset, Messages()
    parts = zip(spec.domains, task.order.parts, strict=True)
    due = {d: part for d, part in parts if not _is_done(Task(part, task.site, task.threads))}
    if due:
        reading = Reading.of(task.site.datasets[name].reading, only_domains=due)
        files = _files(task, reading)
        task.output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=task.output.parent) as spool:
            examples = by_domain(read_examples(files, reading), spool)
            reading.raise_problems(f"dataset '{name}'")
            for domain, part in due.items():
                own = Task(part, task.site, task.threads)
                # One run names the bad images of every domain.
                with suppress(_Refused):
                    _list(own, examples.get(domain, ()), base_folder(files), reading, refused)
    if refused:
        raise DgflowError(
            "\n  ".join([f"'{name}' has unreadable images:", *refused.lines(20)])
            + "\nReplace them, or give the dataset `bad_images: skip` (or `salvage`)."
        )
    write_index(spec, task)


def image_folder(site: Site, dataset: str) -> Path:
    """The folder that the paths in the dataset's manifests start from."""
    own = site.datasets[dataset]
    return base_folder(locate(own.path, Reading.of(own.reading)) if own.path else [])


class _Refused(Exception):
    """Keeps a manifest with unreadable images from being written."""


def _is_done(task: Task) -> bool:
    if not task.output.exists():
        return False
    return Provenance.read(task.output).key in (task.key(), task.order.earlier_key)


def _files(task: Task, reading: Reading) -> list[Path]:
    if path := task.site.datasets[task.names.dataset].path:
        return locate(path, reading)
    folder, receipts = task.site.downloads(task.names.dataset), task.inputs("download")
    files = [folder / file.name for receipt in receipts for file in Download.read(receipt).files]
    if gone := [file for file in files if not file.is_file()]:
        raise DgflowError(
            f"{gone[0]} is gone. Put it back, or delete {receipts[0]} to download it again."
        )
    return files


def _list(
    task: Task, examples: Iterable[Example], folder: Path, reading: Reading, refused: Messages
) -> None:
    spec, dataset = decode(ListDomain, task.order.spec), task.names.dataset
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
        return {"mended": encode(screening.mended), "seconds": task.seconds}

    receipts = list(map(Download.read, task.inputs("download")))
    manifest = Manifest(spec, all(receipt.verified for receipt in receipts))
    if spec.fingerprint is None:
        warnings = [warning for receipt in receipts for warning in receipt.warnings]
        manifest = replace(manifest, warnings=warnings, notes=reading.notes.lines())
    write_parquet(task.output, task.header(manifest), chunks(), totals)
