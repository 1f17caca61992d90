"""Downloads one file: resumed, retried, and checked before it gets its name."""

import shutil
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from time import sleep
from typing import Any

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from dgflow.core.progress import progress
from dgflow.data.fetch.source import RemoteFile, Source

ATTEMPTS = 4
"""In a row that get no further than an earlier one."""
LONGEST_PAUSE_SECONDS = 60
TIMEOUT_SECONDS = (15, 60)

Advance = Callable[[int, int | None], None]
"""Is told how many bytes there are so far, and of how many."""


class TransferFailed(Exception):
    """This address cannot give the file; the message says why."""


class _TryAgain(TransferFailed):
    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


def download(remote: RemoteFile, url: str, target: Path, via: str = "http") -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Kept after a failure, to be resumed by the next run.
    part = target.with_name(f"{target.name}.part")
    furthest = fruitless = 0

    def advance(done: int, total: int | None) -> None:
        nonlocal furthest, fruitless
        if done > furthest:
            furthest, fruitless = done, 0
        bar.total = total
        bar.update(done - bar.n)

    def attempt() -> None:
        nonlocal fruitless
        resumed, fruitless = part.exists(), fruitless + 1
        (_from_drive if via == "drive" else _from_http)(url, part, advance)
        if fault := remote.fault_in(part):
            part.unlink()
            # The fault may lie in the bytes of an earlier attempt.
            raise _TryAgain(fault) if resumed else TransferFailed(fault)

    def pause(state: RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "pause", 0)
        return min(max(asked, 2 ** max(fruitless - 1, 0)), LONGEST_PAUSE_SECONDS)

    with progress(target.name, None, "B") as bar:
        Retrying(
            sleep,
            stop=lambda state: fruitless >= ATTEMPTS,
            wait=pause,
            retry=retry_if_exception_type(_TryAgain),
            reraise=True,
        )(attempt)
    part.replace(target)


def download_from_hub(remote: RemoteFile, source: Source, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    draft = target.with_name(f"{target.name}.hub")
    place: Any = {"repo_type": "dataset", "revision": source.revision, "local_dir": draft}
    try:
        file = Path(hf_hub_download(str(source.repo), f"data/{remote.name}", **place))
    except Exception as error:  # The Hub client's errors have no common base.
        raise TransferFailed(" ".join(str(error).split())[:200]) from error
    if not (fault := remote.fault_in(file)):
        file.replace(target)
    shutil.rmtree(draft)
    if fault:
        raise TransferFailed(fault)


def _from_http(url: str, part: Path, advance: Advance) -> None:
    have = part.stat().st_size if part.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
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
            with part.open("ab" if have else "wb") as file:
                for block in response.iter_content(2**16):
                    file.write(block)
                    advance(file.tell(), have + length if length else None)
    except requests.RequestException as error:
        cut = isinstance(error, requests.exceptions.ChunkedEncodingError)
        cause = "the transfer was cut" if cut else f"no answer ({type(error).__name__})"
        raise _TryAgain(cause) from error


def _from_drive(url: str, part: Path, advance: Advance) -> None:
    import gdown

    options: Any = {"quiet": True, "resume": True, "use_cookies": False, "timeout": TIMEOUT_SECONDS}
    try:
        gdown.download(url, str(part), progress=advance, **options)
    except requests.RequestException as error:
        raise _TryAgain(f"no whole answer ({type(error).__name__})") from error
    except gdown.exceptions.FileURLRetrievalError as error:
        raise TransferFailed(" ".join(str(error).split())[:200]) from error
    except gdown.exceptions.DownloadError as error:
        raise _TryAgain("the transfer was cut") from error
