"""Format text for the terminal: counts, durations, and users' names, which must not control it."""

import unicodedata
from collections.abc import Sequence

MAX_LINES_IN_SECTION = 10
MINUTE = 60
HOUR = 3600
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


def format_count(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 core" or "4 cores"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_rough_duration(seconds: float) -> str:
    """Return a forecast's duration without false precision, such as "45 seconds" or "3 minutes"."""
    if seconds < 2 * MINUTE:
        return format_count(max(5, 5 * round(seconds / 5)), "second")
    if seconds < 2 * HOUR:
        return format_count(round(seconds / MINUTE), "minute")
    return format_count(round(seconds / HOUR), "hour")
