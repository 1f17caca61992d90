"""Print messages that hold users' own text, in such a way that it cannot control the terminal."""

import unicodedata
from collections.abc import Sequence

MAX_LINES_IN_SECTION = 10
# These reverse the direction of the text that follows them.
_DIRECTION_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def printable(text: str) -> str:
    """Return the text with each control character escaped, in a form that YAML reads back."""
    return "".join(f"\\u{ord(char):04x}" if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return char in _DIRECTION_CONTROLS or unicodedata.category(char) in _CONTROL_CATEGORIES


def print_section(title: str, lines: Sequence[str], most: int = MAX_LINES_IN_SECTION) -> None:
    """Print the first `most` lines under a title, and count the rest. No lines print nothing."""
    if not lines:
        return
    print(f"\n{title}:", *map(printable, lines[:most]), sep="\n  ")
    if len(lines) > most:
        print(f"  ... and {len(lines) - most:,} more")
