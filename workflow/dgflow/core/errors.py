"""Errors that are shown to the user as a message, without a traceback."""

import difflib
from collections.abc import Collection, Iterable

MIN_SIMILARITY = 0.5
"""A choice is only suggested if difflib finds it at least this similar, on a scale of 0 to 1."""


class DgflowError(Exception):
    """Raised for a problem that the user can fix. The message says how."""


class ShiftWarning(UserWarning):
    """Issued when a model is given examples that differ from those it was trained on."""


def config_error(key: str, message: str) -> DgflowError:
    """Return an error about one config key, such as `experiments[0].seeds`."""
    return DgflowError(f"config: {key}: {message}")


def describe_os_error(error: OSError) -> str:
    """Return the file that the system's error is about, and its cause."""
    return f"{error.filename or 'output'}: {error.strerror or error}"


def suggest(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to a misspelled name.

    If no choice is close, the sentence lists them all. Case is ignored.

    Examples
    --------
    >>> suggest("liner", ["linear", "variance"])
    "Did you mean 'linear'?"
    """
    spellings = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(str(name).casefold(), spellings, n=1, cutoff=MIN_SIMILARITY)
    if matches:
        return f"Did you mean '{spellings[matches[0]]}'?"
    all_choices = ", ".join(spellings.values()) or "(none)"
    return f"Choose from: {all_choices}."


def require_known(key: str, kind: str, names: Iterable[str], known: Collection[str]) -> None:
    """Raise a config error for the first name that is not among the known ones.

    Parameters
    ----------
    key
        The config key that holds the names.
    kind
        What the names refer to, such as "dataset" or "domain".
    names
        The names that the user wrote.
    known
        The names that exist.
    """
    for name in names:
        if name not in known:
            raise config_error(key, f"unknown {kind} '{name}'. {suggest(name, known)}")
