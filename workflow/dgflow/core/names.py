"""Compares, sorts and escapes the names that users give to things, and words lists and counts."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence

from dgflow.core.digest import digest

# Stored results are found by their slugs, so these three must never change.
_SAFE_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}")
_SLUG_STEM_LENGTH = 40
_SLUG_HASH_LENGTH = 8

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
# These reverse the direction of the text that follows them.
_DIRECTION_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def tidy(name: object) -> str:
    """Return the name without surrounding spaces, and with its accents in one Unicode form."""
    return unicodedata.normalize("NFC", str(name)).strip()


def normalise_name(name: str) -> str:
    """Return a key for comparing names that ignores case, spaces and punctuation.

    For example, `Real World` and `real_world` have the same key. A double plus sign does count,
    so `ERM++` has the key of `ERMPlusPlus` and not that of `ERM`.
    """
    return re.sub(r"[\W_]+", "", name.casefold().replace("++", "plusplus"))


def slug(name: str) -> str:
    """Return a version of the name that is safe to use as a file name.

    A short name of ASCII letters, digits, `_` and `-` is returned unchanged. Any other is
    simplified, and gets a hash at its end so that two names never share a file.
    """
    if _SAFE_FILE_NAME.fullmatch(name):
        return name
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9]+", "_", ascii_name).strip("_")
    stem = stem[:_SLUG_STEM_LENGTH] or "x"
    return f"{stem}-{digest(name)[:_SLUG_HASH_LENGTH]}"


def natural_order(name: str) -> tuple[list[tuple[int, int, str]], str]:
    """Return a sort key that compares digits as numbers, so that `5` comes before `15`.

    Stored runs number their classes in this order. The natsort library cannot replace it, because
    natsort puts accented names in a different order.
    """
    parts = []
    for part in re.findall(r"[0-9]+|[^0-9]+", name.casefold()):
        # The first element of each tuple sorts numbers before text.
        if part.isascii() and part.isdigit():
            parts.append((0, int(part), ""))
        else:
            parts.append((1, 0, part))
    # The name itself breaks ties, such as that between `A` and `a`.
    return parts, name


def displayed(text: str, display_names: Mapping[str, str]) -> str:
    """Replace a name, or each of several comma-separated names, with its display name."""
    if text in display_names:
        return display_names[text]
    return ", ".join(display_names.get(name, name) for name in text.split(", "))


def join_labels(*labels: str) -> str:
    """Join with commas the labels that are not empty."""
    return ", ".join(label for label in labels if label)


def join_names(names: Sequence[str], most: int = 5) -> str:
    """Join names into a phrase for a message, with at most `most` items.

    Examples
    --------
    >>> join_names(["a", "b", "c"])
    'a, b and c'
    >>> join_names(["a", "b", "c", "d"], most=3)
    'a, b and 2 more'
    """
    if not names:
        return ""
    items = list(names)
    if len(names) > most:
        items = items[: most - 1]
        items.append(f"{len(names) - len(items)} more")
    start = ", ".join(items[:-1])
    last = items[-1]
    if start and last:
        return f"{start} and {last}"
    return start or last


def format_count(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 core" or "1,200 examples"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(text: str) -> str:
    """Return the text as a quoted string that can be pasted into a YAML file."""
    return json.dumps(text, ensure_ascii=False)


def spreadsheet_safe(text: str) -> str:
    """Put a quote in front of text that a spreadsheet would otherwise run as a formula."""
    if text.startswith(_FORMULA_PREFIXES) and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def terminal_safe(text: str) -> str:
    """Return the text with each control character escaped, in a form that YAML reads back."""
    return "".join(f"\\u{ord(char):04x}" if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return char in _DIRECTION_CONTROLS or unicodedata.category(char) in _CONTROL_CATEGORIES
