"""Gets a benchmark from the first of its sources that gives all of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.data.checks import examine
from dgflow.data.example import Reading, ReadingOptions
from dgflow.data.fetch.source import RemoteFile, Source
from dgflow.data.fetch.transfer import TransferFailed, download, download_from_hub
from dgflow.data.survey import count_mismatches


def obtain(
    dataset: str,
    sources: Sequence[Source],
    folder: Path,
    reading: ReadingOptions,
    classes: int | None,
) -> tuple[list[Path], bool, list[str]]:
    """The files in `folder`, whether published checksums vouch for them, and any warnings."""
    failures: list[str] = []
    # Files that are already here come before any use of the network.
    here = [(source, _listed_here(source, folder)) for source in sources]
    attempts: list[tuple[Source, list[RemoteFile] | None]] = [
        (s, files) for s, files in here if files
    ]
    attempts += [(source, None) for source, files in here if not files]
    for source, present in attempts:
        try:
            remotes = present or _listed_online(source)
            files = [_get(remote, source, folder) for remote in remotes]
            is_verified = all(remote.md5 or remote.sha256 for remote in remotes)
            warnings = _check_contents(files, reading, classes, is_verified)
        except (TransferFailed, DgflowError) as failure:
            failures.append(f"{_title(source)}: {failure}")
        else:
            return files, is_verified, warnings
    by_hand = " or ".join(map(_title, sources))
    raise DgflowError(
        "\n  ".join([f"no source gave the dataset '{dataset}':", *failures])
        + f"\nPut {by_hand} in {folder}, "
        + f"or point `datasets: {{{dataset}: {{path: ...}}}}` at a copy."
    )


def _title(source: Source) -> str:
    names = " and ".join(file.name for file in source.files)
    return names or f"the parquet shards of {source.repo}"


def _listed_here(source: Source, folder: Path) -> list[RemoteFile]:
    """The source's files, if all are in the folder."""
    if source.files:
        return source.files if all((folder / f.name).is_file() for f in source.files) else []
    shards = sorted(folder.glob("*-of-*.parquet"))
    whole = shards and shards[0].stem.endswith(f"-of-{len(shards):05d}")
    return [RemoteFile(shard.name) for shard in shards] if whole else []


def _listed_online(source: Source) -> list[RemoteFile]:
    """The source's files. Asks the Hub only where the catalogue does not name them."""
    if source.files:
        return source.files
    from huggingface_hub import HfApi

    place: Any = {"repo_id": source.repo, "repo_type": "dataset", "revision": source.revision}
    try:
        tree: list[Any] = list(HfApi().list_repo_tree(path_in_repo="data", **place))
    except Exception as error:  # The Hub client's errors have no common base.
        raise TransferFailed(f"cannot be listed ({type(error).__name__})") from error
    files = [
        RemoteFile(Path(entry.path).name, size=entry.size, sha256=entry.lfs and entry.lfs.sha256)
        for entry in sorted(tree, key=lambda entry: entry.path)
        if entry.path.endswith(".parquet")
    ]
    if not files:
        raise TransferFailed("the revision has no data/*.parquet")
    return files


def _get(remote: RemoteFile, source: Source, folder: Path) -> Path:
    target = folder / remote.name
    if target.is_file():
        if fault := remote.fault_in(target):
            # It may be the user's only copy of something, so it is not replaced.
            raise TransferFailed(f"{target} is there, but {fault}; move it away to download anew")
        return target
    if source.via == "huggingface":
        download_from_hub(remote, source, target)
        return target
    failures = []
    for url in remote.urls:
        try:
            download(remote, url, target, source.via)
        except TransferFailed as failure:
            failures.append(f"{url}: {failure}")
        else:
            return target
    raise TransferFailed("; ".join(failures) or f"{remote.name} has no address")


def _check_contents(
    files: list[Path], options: ReadingOptions, classes: int | None, is_verified: bool
) -> list[str]:
    """A checksum outranks the counts, which are only reported."""
    reading = Reading.of(options)
    survey = examine(files, reading)
    is_whole = not (
        options.ignore_classes or options.ignore_domains or options.duplicates == "drop"
    )
    mismatches = count_mismatches(survey, reading) if is_whole else []
    if is_whole and classes not in (None, len(survey.classes)):
        mismatches.append(f"it has {len(survey.classes)} classes, and should have {classes}")
    has_every_domain = len(survey.domains) >= len(reading.domains)
    if reading.problems or (mismatches and not (is_verified and has_every_domain)):
        raise TransferFailed("; ".join(reading.problems.lines(3) or mismatches))
    return [f"its checksum is right, but {each}" for each in mismatches] + reading.warnings.lines()
