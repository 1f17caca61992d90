"""Files of the Hugging Face Hub. Planning may read one, so this imports no heavy library."""

from http import HTTPStatus
from pathlib import Path

from dgflow.core.errors import DgflowError

PROCESSOR_NAMES = ("preprocessor_config.json", "processor_config.json")


def hub_file(repo: str, name: str, revision: str, optional: bool = False) -> Path | None:
    """From the cache, without the network, if it is there."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repo, name, revision=revision)
        if cached is None or not (optional or isinstance(cached, str)):
            return Path(hf_hub_download(repo, name, revision=revision))
    except Exception as error:  # The Hub client's errors have no common base.
        # A mirror's plain 404 comes wrapped in another error.
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if optional and any(
            getattr(r, "status_code", 0) == HTTPStatus.NOT_FOUND for r in responses
        ):
            return None
        raise not_fetched(f"{name} of {repo}", error) from error
    # The cache also remembers files that the Hub does not have.
    return Path(cached) if isinstance(cached, str) else None


def not_fetched(what: str, error: Exception) -> DgflowError:
    cause = " ".join(str(error).split())[:200]
    return DgflowError(
        f"cannot download {what}: {cause}\n"
        "Check the backbone's `model`, or give it a `path` to a copy."
    )
