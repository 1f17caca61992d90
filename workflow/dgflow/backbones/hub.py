"""Access to single files on the Hugging Face Hub.

Planning may read such a file, so this module must not import any heavy library.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path
from typing import Literal, overload

from dgflow.core.errors import DgflowError

# A model's image preprocessing is described in one of these two files. The second is the newer.
PREPROCESSOR_CONFIG = "preprocessor_config.json"
PROCESSOR_CONFIG = "processor_config.json"
PROCESSOR_NAMES = (PREPROCESSOR_CONFIG, PROCESSOR_CONFIG)

MAX_ERROR_CHARACTERS = 200

_may_download = ContextVar("may_download", default=True)


@contextmanager
def downloads_allowed(is_allowed: bool) -> Iterator[None]:
    """Decide, for a block, whether a backbone's missing files are downloaded or are an error."""
    token = _may_download.set(is_allowed)
    try:
        yield
    finally:
        _may_download.reset(token)


def require_download_allowed(description: str) -> None:
    """Raise a `DgflowError` if the described file, which is not cached, may not be downloaded."""
    if not _may_download.get():
        raise DgflowError(
            f"{description} is not in this node's cache, and jobs on a cluster do not download. "
            "Check that HF_HOME and TORCH_HOME are shared with the login node. If they are, "
            "delete the backbone's file in results/weights, and run `dgflow run downloads` on the "
            "login node."
        )


@overload
def hub_file(repo: str, name: str, revision: str, optional: Literal[False] = False) -> Path: ...


@overload
def hub_file(repo: str, name: str, revision: str, optional: bool) -> Path | None: ...


def hub_file(repo: str, name: str, revision: str, optional: bool = False) -> Path | None:
    """Return the local path of a repository's file, using the network only if it is not cached.

    Parameters
    ----------
    repo : str
        The model's repository, such as "facebook/dinov2-small".
    name : str
        The file's name in the repository.
    revision : str
        A commit or a branch.
    optional : bool, optional
        Whether to return None, and not raise an error, if the repository has no such file.

    Raises
    ------
    DgflowError
        If the file cannot be downloaded.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # The cache gives a path, None if it knows nothing of the file, or a special value if it
        # remembers that the Hub does not have the file.
        cached = try_to_load_from_cache(repo, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if optional and (cached is not None or _is_noted_as_absent(repo, name, revision)):
            return None
        require_download_allowed(f"{name} of {repo}")
        return Path(hf_hub_download(repo, name, revision=revision))
    except DgflowError:
        raise
    except Exception as error:  # The Hub client's errors have no common base class.
        if optional and _is_not_found(error):
            _note_absence(repo, name, revision)
            return None
        raise download_error(f"{name} of {repo}", error) from error


def cached_hub_file(repo: str, name: str, revision: str) -> Path | None:
    """Return the local path of a repository's file, or None if it has not been downloaded."""
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repo, name, revision=revision)
    except ValueError:  # The job that downloads the model will report its invalid name.
        return None
    return Path(cached) if isinstance(cached, str) else None


def _note_absence(repo: str, name: str, revision: str) -> None:
    """Remember that a repository lacks a file, so that no later job has to ask for it.

    The Hub's client does that only if the answer names a commit, which a mirror's often does not.
    """
    if note := _absence_note(repo, name, revision):
        with suppress(OSError):  # The cache may be read-only.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def _is_noted_as_absent(repo: str, name: str, revision: str) -> bool:
    note = _absence_note(repo, name, revision)
    return note is not None and note.exists()


def _absence_note(repo: str, name: str, revision: str) -> Path | None:
    """Return the path that notes a file's absence, or None if the revision is not in the cache."""
    from huggingface_hub import constants

    repo_cache = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
    branch = repo_cache / "refs" / revision
    commit = branch.read_text(encoding="utf-8") if branch.is_file() else revision
    if not (repo_cache / "snapshots" / commit).is_dir():
        return None
    return repo_cache / ".dgflow_absent" / commit / name


def _is_not_found(error: Exception) -> bool:
    """Return whether an error comes from an HTTP 404 response."""
    # The client wraps a mirror's plain 404 in another error, so the cause is looked at too.
    for candidate in (error, error.__cause__):
        response = getattr(candidate, "response", None)
        if getattr(response, "status_code", None) == HTTPStatus.NOT_FOUND:
            return True
    return False


def download_error(description: str, error: Exception) -> DgflowError:
    """Return the error to raise when the described file of a backbone cannot be downloaded."""
    cause = " ".join(str(error).split())[:MAX_ERROR_CHARACTERS]
    return DgflowError(
        f"cannot download {description}: {cause}\n"
        "Check the backbone's `model`, or give it the `path` of a local copy."
    )
