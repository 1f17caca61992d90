"""Keeps the converters' notes to their own developers away from the user."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

MAX_ERROR_CHARACTERS = 200


@contextmanager
def silenced() -> Iterator[None]:
    """Hide whatever Python code prints, logs or warns of."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(previous_level)


def first_line(error: BaseException) -> str:
    """Return the start of the message of an error's first cause. The rest can fill pages."""
    while error.__cause__:
        error = error.__cause__
    line, _, _ = str(error).strip().partition("\n")
    return line[:MAX_ERROR_CHARACTERS].rstrip(". ") or type(error).__name__
