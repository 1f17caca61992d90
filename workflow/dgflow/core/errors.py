"""The one error that users see without a traceback."""

import difflib
from collections.abc import Collection, Iterable


class DgflowError(Exception):
    """A fault that the user can put right; the message says how."""


def suggest(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values()) or '(none)'}."


def config_error(key: str, message: str) -> DgflowError:
    return DgflowError(f"config: {key}: {message}")


def require_known(key: str, kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise config_error(key, f"unknown {kind} '{name}'. {suggest(name, known)}")
