"""Downloading of a whole benchmark from the first of its sources that works."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dgflow.core.errors import DgflowError
from dgflow.data.checks import check_dataset
from dgflow.data.example import Reading, ReadingOptions
from dgflow.data.fetch.source import RemoteFile, Source
from dgflow.data.fetch.transfer import TransferFailed, download, download_from_hub
from dgflow.data.survey import count_mismatches

MAX_PROBLEMS_SHOWN = 3


class BenchmarkFiles(NamedTuple):
    """The local files of a benchmark that has been downloaded and checked."""

    files: list[Path]
    is_verified: bool
    """This is true if every file matched a published checksum."""
    warnings: list[str]


def fetch_benchmark(
    dataset: str,
    sources: Sequence[Source],
    folder: Path,
    reading: ReadingOptions,
    classes: int | None,
) -> BenchmarkFiles:
    """Download a benchmark unless its files are already there, and check what they hold.

    Parameters
    ----------
    dataset : str
        The benchmark's name, for messages.
    sources : sequence of Source
        The places to try, in order of preference.
    folder : Path
        The folder for the files.
    reading : ReadingOptions
        The options for reading the files, with the published size of each domain.
    classes : int or None
        The published number of classes, if it is known.

    Returns
    -------
    BenchmarkFiles
        The files, whether checksums verified them, and any warnings.

    Raises
    ------
    DgflowError
        If every source fails. The message says why each one did.
    """
    # Sources whose files are already in the folder are tried before any use of the network.
    local_sources = [source for source in sources if _list_local_files(source, folder)]
    remote_sources = [source for source in sources if source not in local_sources]

    failures = []
    for source in local_sources + remote_sources:
        try:
            if source in local_sources:
                remotes = _list_local_files(source, folder)
            else:
                remotes = source.files or _list_hub_shards(source)
            files = [_fetch_file(remote, source, folder) for remote in remotes]
            is_verified = all(remote.md5 or remote.sha256 for remote in remotes)
            warnings = _check_contents(files, reading, classes, is_verified)
        except (TransferFailed, DgflowError) as failure:
            failures.append(f"{_describe(source)}: {failure}")
        else:
            return BenchmarkFiles(files, is_verified, warnings)

    summary = "\n  ".join([f"cannot download the dataset '{dataset}' from any source:", *failures])
    alternatives = " or ".join(_describe(source) for source in sources)
    raise DgflowError(
        f"{summary}\n"
        f"Download {alternatives} yourself into {folder}. If you already have a copy, give its "
        f"path with `datasets: {{{dataset}: {{path: ...}}}}`."
    )


def _describe(source: Source) -> str:
    """Return the words by which messages refer to a source's files."""
    if source.files:
        return " and ".join(file.name for file in source.files)
    return f"the parquet shards of {source.repo}"


def _list_local_files(source: Source, folder: Path) -> list[RemoteFile]:
    """Return a source's files if all of them are in the folder, and an empty list otherwise."""
    if source.files:
        is_complete = all((folder / file.name).is_file() for file in source.files)
        return source.files if is_complete else []

    # A shard's name says how many there are, as in "train-00000-of-00003.parquet".
    shards = sorted(folder.glob("*-of-*.parquet"))
    if shards and shards[0].stem.endswith(f"-of-{len(shards):05d}"):
        return [RemoteFile(shard.name) for shard in shards]
    return []


def _list_hub_shards(source: Source) -> list[RemoteFile]:
    """Ask the Hugging Face Hub for the Parquet files in a repository's `data` folder."""
    from huggingface_hub import HfApi

    try:
        listing = HfApi().list_repo_tree(
            repo_id=str(source.repo),
            path_in_repo="data",
            repo_type="dataset",
            revision=source.revision,
        )
        entries: list[Any] = list(listing)
    except Exception as error:  # The Hub client's errors have no common base class.
        raise TransferFailed(
            f"the repository's files cannot be listed ({type(error).__name__})"
        ) from error

    shards = []
    for entry in sorted(entries, key=lambda entry: entry.path):
        if entry.path.endswith(".parquet"):
            # The Hub gives a SHA-256 only for files that are stored with Git LFS.
            sha256 = entry.lfs.sha256 if entry.lfs else None
            shards.append(RemoteFile(Path(entry.path).name, size=entry.size, sha256=sha256))
    if not shards:
        raise TransferFailed("the revision has no data/*.parquet")
    return shards


def _fetch_file(remote: RemoteFile, source: Source, folder: Path) -> Path:
    """Return the path of a verified file in `folder`, downloading it first if it is absent."""
    target = folder / remote.name
    if target.is_file():
        mismatch = remote.find_mismatch(target)
        if mismatch:
            # The file may be the user's only copy of something, so it is not replaced.
            raise TransferFailed(
                f"{target} already exists, but {mismatch}. Move or delete it to download it again"
            )
        return target

    if source.via == "huggingface":
        download_from_hub(remote, source, target)
        return target

    if not remote.urls:
        raise TransferFailed(f"{remote.name} has no download URL")
    failures = []
    for url in remote.urls:
        try:
            download(remote, url, target, source.via)
        except TransferFailed as failure:
            failures.append(f"{url}: {failure}")
        else:
            return target
    raise TransferFailed("; ".join(failures))


def _check_contents(
    files: list[Path], options: ReadingOptions, n_classes: int | None, is_verified: bool
) -> list[str]:
    """Read the files, and return warnings or raise `TransferFailed` if they are not the benchmark.

    A checksum is better evidence than the published counts. If it matches and every domain is
    there, a wrong count is therefore only a warning.
    """
    reading = Reading.of(options)
    survey = check_dataset(files, reading)
    if reading.problems:
        raise TransferFailed("; ".join(reading.problems.lines(MAX_PROBLEMS_SHOWN)))
    if survey.links:
        # Links are found while planning, when a download's files are not there yet.
        path = files[0] if len(files) == 1 else files[0].parent
        raise DgflowError(
            "it has copies of examples, or groups that span domains, which would leak into the "
            f"test data. To prevent the leak, give the dataset `path: {path}`. To allow it, as a "
            "published protocol may, give the dataset `duplicates: allow`."
        )

    # The published counts do not apply if the user leaves examples out.
    ignored = [*options.ignore_classes, *options.ignore_domains, *options.ignore_files]
    if ignored or options.duplicates == "drop":
        return reading.warnings.lines()

    mismatches = count_mismatches(survey, reading)
    if n_classes is not None and n_classes != len(survey.classes):
        mismatches.append(f"it has {len(survey.classes)} classes, and should have {n_classes}")
    has_every_domain = len(survey.domains) >= len(reading.domains)
    if mismatches and not (is_verified and has_every_domain):
        raise TransferFailed("; ".join(mismatches))

    warnings = [f"its checksum is right, but {mismatch}" for mismatch in mismatches]
    return warnings + reading.warnings.lines()
