"""The assumptions that a prediction makes only if the user accepts them.

The command line imports this module, so it imports no library.
"""

from typing import Literal, get_args

Assumption = Literal["column_order", "extra_pages", "dark_images", "huge_values", "other_version"]
"""docs/reference/models.md says what each of these means."""

ASSUMPTIONS: tuple[Assumption, ...] = get_args(Assumption)


def how_to_accept(assumption: Assumption) -> str:
    """Return the end of a message, which names the flag and the argument that let a user go on."""
    return f"use `--accept {assumption}` (in Python, `dgflow.load(..., accept=['{assumption}'])`)"
