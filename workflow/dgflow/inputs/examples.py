"""Download a dataset, check its examples, and write each domain's manifest."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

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
from dgflow.data.rows import Rows
from dgflow.inputs.indexes import index_domains
from dgflow.inputs.jobs import Download, DownloadDataset, ListDomain, ListDomains, Manifest
from dgflow.inputs.published_copies import describe_copy
from dgflow.inputs.table_manifests import write_from_batches, write_from_survey
from dgflow.jobs.context import JobContext
from dgflow.jobs.record import Provenance
from dgflow.jobs.runtime import RuntimeConfig

MAX_BAD_IMAGES_SHOWN = 20


class _UnreadableImagesError(Exception):
    """Raising this while a manifest is being written keeps its file from appearing."""


def download_dataset(spec: DownloadDataset, context: JobContext) -> None:
    """Download a dataset's files into the data folder, and record their hashes."""
    # Only this job needs the HTTP libraries, which are slow to import.
    from dgflow.data.fetch.download import fetch_benchmark

    name = context.names.dataset
    dataset = context.runtime.datasets[name]
    folder = context.runtime.downloads(name)
    files, is_verified, warnings = fetch_benchmark(
        name, dataset.sources, folder, dataset.reading, dataset.classes
    )
    if not is_verified:
        terminal.write(
            f"dgflow: the files of '{name}' are unverified, as no checksum is known for them. "
            f"Their hashes are recorded in {context.output}."
        )
    hashed_files = [RemoteFile(file.name, sha256=file_digest(file)) for file in files]
    context.write(Download(hashed_files, is_verified, warnings))


def list_domains(spec: ListDomains, context: JobContext) -> None:
    """Write the manifests that are missing or outdated, and then the index of all of them."""
    pending = {}
    for domain, request in zip(spec.domains, context.request.parts, strict=True):
        domain_context = JobContext(request, context.runtime, context.threads)
        if not _is_fresh(domain_context):
            pending[domain] = domain_context
    dataset = context.runtime.datasets[context.names.dataset]
    if pending and not write_from_survey(dataset, pending.values()):
        _write_manifests(context, pending)
    index_domains(spec, context)

    name = context.names.dataset
    manifests = [Manifest.read(request.outputs[0]) for request in context.request.parts]
    if note := describe_copy(manifests, context.runtime.datasets[name].reading.published_totals):
        message = f"dgflow: dataset '{name}': {note}."
        print(message, flush=True)
        terminal.write(message)


def image_folder(runtime: RuntimeConfig, dataset: str) -> Path:
    """Return the folder that the image paths in a dataset's manifests are relative to."""
    location = runtime.datasets[dataset]
    files = locate(location.path, Reading.of(location.reading)) if location.path else []
    return base_folder(files)


def _is_fresh(context: JobContext) -> bool:
    return context.output.exists() and Provenance.read(context.output).key == context.key()


def _write_manifests(context: JobContext, pending: dict[str, JobContext]) -> None:
    """Write the manifests of the domains in `pending`, from one pass over the dataset."""
    name = context.names.dataset
    reading = Reading.of(context.runtime.datasets[name].reading, only_domains=pending)
    files = _dataset_files(context, reading)
    bad_images = Messages()

    context.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=context.output.parent) as spool:
        # A dataset has either only images, or only batches of rows.
        stream: Iterator[Any] = read_examples(files, reading)
        first = list(islice(stream, 1))
        if first and isinstance(first[0], Rows):
            write_from_batches(chain(first, stream), pending.values(), reading, spool)
            return

        examples = by_domain(chain(first, stream), spool)
        reading.raise_problems(f"dataset '{name}'")
        folder = base_folder(files)
        for domain, domain_context in pending.items():
            images = examples.get(domain, ())
            # Go on after a failure, so that one run names the bad images of every domain.
            with suppress(_UnreadableImagesError):
                _write_image_manifest(domain_context, images, folder, reading, bad_images)

    if bad_images:
        lines = [f"'{name}' has unreadable images:", *bad_images.lines(MAX_BAD_IMAGES_SHOWN)]
        remedy = (
            "Replace them, or leave them out with the dataset setting `bad_images: skip`. To use "
            "whatever part can be decoded, set `bad_images: salvage`."
        )
        raise DgflowError("\n  ".join(lines) + "\n" + remedy)


def _dataset_files(context: JobContext, reading: Reading) -> list[Path]:
    """Return the files to read, which are either the user's or those of a download."""
    name = context.names.dataset
    path = context.runtime.datasets[name].path
    if path:
        return locate(path, reading)

    files = []
    for receipt in context.inputs("download"):
        for remote_file in Download.read(receipt).files:
            file = context.runtime.downloads(name) / remote_file.name
            if not file.is_file():
                raise DgflowError(
                    f"the downloaded file {file} is missing. Restore it, or delete {receipt} to "
                    "download it again."
                )
            files.append(file)
    return files


def _write_image_manifest(
    context: JobContext,
    examples: Iterable[Example],
    folder: Path,
    reading: Reading,
    bad_images: Messages,
) -> None:
    """Check one domain's examples and write its manifest. Failures are added to `bad_images`."""
    spec = decode(ListDomain, context.request.spec)
    dataset = context.names.dataset
    screening = Screening(folder, spec.bad_images, spec.pixel_range, refused=bad_images)

    def chunks() -> Iterator[pa.Table]:
        yield from in_chunks(screening.passed(examples))
        # These checks come before the file is complete, so a failure leaves no manifest.
        if bad_images:
            raise _UnreadableImagesError
        if spec.fingerprint not in (None, f"{screening.summary.fingerprint:x}"):
            raise DgflowError(f"'{dataset}' changed during this run. Run again.")
        n_skipped = sum(image.action == "skipped" for image in screening.mended)
        if n_skipped == screening.summary.size:
            raise DgflowError(f"domain '{spec.domain}' of '{dataset}' has no readable example.")

    def totals() -> dict[str, object]:
        return {"mended": encode(screening.mended), "seconds": context.seconds}

    manifest = Manifest.for_job(context, reading.notes.lines())
    write_parquet(context.output, context.header(manifest), chunks(), totals)
