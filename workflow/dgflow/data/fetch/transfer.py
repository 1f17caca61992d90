"""Downloads one file: resumed, retried a few times, and checked before it gets its name."""

from http import HTTPStatus
from pathlib import Path
from time import sleep

import requests

from dgflow.core.progress import progress
from dgflow.data.fetch.source import RemoteFile

ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60
TIMEOUT_SECONDS = (15, 60)


class TransferFailed(Exception):
    """This address cannot give the file; the message says why."""


class _TryAgain(TransferFailed):
    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


def download(
    remote: RemoteFile,
    url: str,
    target: Path,
    via: str = "http",
    headers: dict[str, str] | None = None,
) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Kept after a failure, to be resumed by the next run.
    part = target.with_name(f"{target.name}.part")
    for attempt in range(1, ATTEMPTS + 1):
        resumed = part.exists()
        try:
            if via == "drive":
                _from_drive(url, part)
            else:
                _from_http(url, part, headers or {})
            if fault := remote.fault_in(part):
                part.unlink()
                # The fault may lie in the bytes of an earlier attempt.
                raise _TryAgain(fault) if resumed else TransferFailed(fault)
        except _TryAgain as failure:
            if attempt == ATTEMPTS:
                raise TransferFailed(f"{failure} ({ATTEMPTS} attempts)") from failure
            pause = max(failure.pause, FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
            sleep(min(pause, LONGEST_PAUSE_SECONDS))
        else:
            part.replace(target)
            return


def _from_http(url: str, part: Path, headers: dict[str, str]) -> None:
    have = part.stat().st_size if part.exists() else 0
    headers = {**headers, "Accept-Encoding": "identity"} | (
        {"Range": f"bytes={have}-"} if have else {}
    )
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            status = response.status_code
            if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and have:
                return  # Nothing more to send; the checks decide whether it is whole.
            if status == HTTPStatus.TOO_MANY_REQUESTS or status >= 500:
                wait = response.headers.get("Retry-After", "")
                raise _TryAgain(
                    f"HTTP {status} {response.reason}", int(wait) if wait.isdigit() else 0
                )
            if not response.ok:
                raise TransferFailed(f"HTTP {status} {response.reason}")
            if "text/html" in response.headers.get("Content-Type", ""):
                raise TransferFailed("it is a web page, not the file")
            if status != HTTPStatus.PARTIAL_CONTENT:
                have = 0
            length = int(response.headers.get("Content-Length", 0))
            total = have + length if length else None
            with (
                part.open("ab" if have else "wb") as file,
                progress(part.stem, total, "B", have) as bar,
            ):
                for block in response.iter_content(2**16):
                    bar.update(file.write(block))
    except requests.RequestException as error:
        cut = isinstance(error, requests.exceptions.ChunkedEncodingError)
        cause = "the transfer was cut" if cut else f"no answer ({type(error).__name__})"
        raise _TryAgain(cause) from error


def _from_drive(url: str, part: Path) -> None:
    import gdown

    try:
        with progress(part.stem, None, "B") as bar:

            def show(done: int, total: int | None) -> None:
                bar.total = total
                bar.update(done - bar.n)

            gdown.download(
                url, str(part), quiet=True, resume=True, use_cookies=False, progress=show
            )
    except requests.RequestException as error:
        raise _TryAgain(f"no whole answer ({type(error).__name__})") from error
    except gdown.exceptions.FileURLRetrievalError as error:
        raise TransferFailed(" ".join(str(error).split())[:200]) from error
    except gdown.exceptions.DownloadError as error:
        raise _TryAgain("the transfer was cut") from error
