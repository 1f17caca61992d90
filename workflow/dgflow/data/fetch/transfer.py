"""Downloading of a single file, which gets its final name only after it has been verified."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from time import sleep
from typing import Any

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from dgflow.core.progress import progress
from dgflow.data.fetch.source import RemoteFile, Source

# A download is given up after this many attempts in a row get no further than an earlier one.
MAX_STALLED_ATTEMPTS = 4
MAX_PAUSE_SECONDS = 60
# The first timeout is for connecting, and the second is for each read.
TIMEOUT_SECONDS = (15, 60)
BLOCK_BYTES = 2**16
MAX_ERROR_CHARACTERS = 200

OnProgress = Callable[[int, int | None], None]
"""This function is called with the bytes received so far and the total, if that is known."""


class TransferFailed(Exception):
    """A file cannot be had from this address, for the reason that the message gives."""


class _TemporaryFailure(TransferFailed):
    """An attempt has failed in a way that is worth retrying.

    `retry_after` is the number of seconds that the server asked its client to wait.
    """

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass
class _ResumableDownload:
    """A download into the file `partial`, which remembers how far its attempts have got."""

    remote: RemoteFile
    url: str
    via: str
    partial: Path
    progress_bar: Any
    most_bytes_received: int = 0
    stalled_attempts: int = 0

    def attempt(self) -> None:
        """Try once to download the rest of the file, and verify it."""
        is_resumed = self.partial.exists()
        # The attempt counts as stalled until `_on_progress` sees it get further.
        self.stalled_attempts += 1
        if self.via == "drive":
            _download_from_drive(self.url, self.partial, self._on_progress)
        else:
            _download_over_http(self.url, self.partial, self._on_progress)

        mismatch = self.remote.find_mismatch(self.partial)
        if mismatch:
            self.partial.unlink()
            if is_resumed:
                # The bad bytes may have come from an earlier attempt, so a fresh start may work.
                raise _TemporaryFailure(mismatch)
            raise TransferFailed(mismatch)

    def should_give_up(self, state: RetryCallState) -> bool:
        """Return whether too many attempts in a row have made no progress."""
        return self.stalled_attempts >= MAX_STALLED_ATTEMPTS

    def seconds_to_pause(self, state: RetryCallState) -> float:
        """Return a pause that doubles with each stalled attempt, or the server's if longer."""
        seconds: float = 2 ** max(self.stalled_attempts - 1, 0)
        failure = state.outcome.exception() if state.outcome else None
        if isinstance(failure, _TemporaryFailure):
            seconds = max(failure.retry_after, seconds)
        return min(seconds, MAX_PAUSE_SECONDS)

    def _on_progress(self, received: int, total: int | None) -> None:
        """Move the progress bar, and note whether this attempt has got further than any before."""
        if received > self.most_bytes_received:
            self.most_bytes_received = received
            self.stalled_attempts = 0
        self.progress_bar.total = total
        self.progress_bar.update(received - self.progress_bar.n)


def download(remote: RemoteFile, url: str, target: Path, via: str = "http") -> None:
    """Download a file from one URL to `target`, resuming and retrying after temporary failures.

    `via` is "http", or "drive" for Google Drive. Any lasting failure raises `TransferFailed`.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    # This file is kept after a failure, so that the next run can resume it.
    partial = target.with_name(f"{target.name}.part")
    with progress(target.name, None, "B") as progress_bar:
        transfer = _ResumableDownload(remote, url, via, partial, progress_bar)
        retrying = Retrying(
            sleep=sleep,
            stop=transfer.should_give_up,
            wait=transfer.seconds_to_pause,
            retry=retry_if_exception_type(_TemporaryFailure),
            reraise=True,
        )
        retrying(transfer.attempt)
    partial.replace(target)


def download_from_hub(remote: RemoteFile, source: Source, target: Path) -> None:
    """Download a file from the `data` folder of a Hugging Face dataset to `target`."""
    from huggingface_hub import hf_hub_download

    staging_folder = target.with_name(f"{target.name}.hub")
    try:
        downloaded = hf_hub_download(
            repo_id=str(source.repo),
            filename=f"data/{remote.name}",
            repo_type="dataset",
            revision=source.revision,
            local_dir=staging_folder,
        )
    except Exception as error:  # The Hub client's errors have no common base class.
        raise TransferFailed(_shorten(error)) from error

    file = Path(downloaded)
    mismatch = remote.find_mismatch(file)
    if mismatch:
        shutil.rmtree(staging_folder)
        raise TransferFailed(mismatch)
    file.replace(target)
    shutil.rmtree(staging_folder)


def _download_over_http(url: str, partial: Path, on_progress: OnProgress) -> None:
    """Make one request for the bytes that `partial` still lacks, and write them to it."""
    offset = partial.stat().st_size if partial.exists() else 0
    # Byte offsets match the file only if the server does not compress it.
    headers = {"Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"

    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                # The server has nothing more to send. Verification decides if the file is whole.
                return
            _raise_for_bad_response(response)
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                # The server is sending the file from its start.
                offset = 0
            remaining = int(response.headers.get("Content-Length", 0))
            total = offset + remaining if remaining else None
            with partial.open("ab" if offset else "wb") as file:
                for block in response.iter_content(BLOCK_BYTES):
                    file.write(block)
                    on_progress(file.tell(), total)
    except requests.exceptions.ChunkedEncodingError as error:
        raise _TemporaryFailure("the download was interrupted") from error
    except requests.RequestException as error:
        raise _TemporaryFailure(f"no response ({type(error).__name__})") from error


def _raise_for_bad_response(response: requests.Response) -> None:
    """Raise a temporary or a lasting failure if a response does not carry the file."""
    status = response.status_code
    message = f"HTTP {status} {response.reason}"
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        retry_after = response.headers.get("Retry-After", "")
        seconds = int(retry_after) if retry_after.isdigit() else 0
        raise _TemporaryFailure(message, retry_after=seconds)
    if not response.ok:
        raise TransferFailed(message)
    if "text/html" in response.headers.get("Content-Type", ""):
        raise TransferFailed("it is a web page, not the file")


def _download_from_drive(url: str, partial: Path, on_progress: OnProgress) -> None:
    """Make one attempt to download a file from Google Drive to `partial`."""
    import gdown

    options: Any = {"quiet": True, "resume": True, "use_cookies": False, "timeout": TIMEOUT_SECONDS}
    try:
        gdown.download(url, str(partial), progress=on_progress, **options)
    except requests.RequestException as error:
        raise _TemporaryFailure(f"no complete response ({type(error).__name__})") from error
    except gdown.exceptions.FileURLRetrievalError as error:
        raise TransferFailed(_shorten(error)) from error
    except gdown.exceptions.DownloadError as error:
        raise _TemporaryFailure("the download was interrupted") from error


def _shorten(error: Exception) -> str:
    """Return the start of a library's error message, on one line."""
    return " ".join(str(error).split())[:MAX_ERROR_CHARACTERS]
