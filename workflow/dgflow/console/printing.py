"""Format text for the terminal: durations and lists."""

from collections.abc import Sequence

from dgflow.core.names import format_count, terminal_safe

MAX_LINES_IN_SECTION = 10
MINUTE = 60
HOUR = 3600


def print_section(title: str, lines: Sequence[str], most: int = MAX_LINES_IN_SECTION) -> None:
    """Print the first `most` lines under a title, and count the rest. No lines print nothing."""
    if not lines:
        return
    print(f"\n{title}:", *map(terminal_safe, lines[:most]), sep="\n  ")
    if len(lines) > most:
        print(f"  ... and {len(lines) - most:,} more")


def format_rough_duration(seconds: float) -> str:
    """Return a forecast's duration without false precision, such as "45 seconds" or "3 minutes"."""
    if seconds < 2 * MINUTE:
        return format_count(max(5, 5 * round(seconds / 5)), "second")
    if seconds < 2 * HOUR:
        return format_count(round(seconds / MINUTE), "minute")
    return format_count(round(seconds / HOUR), "hour")
