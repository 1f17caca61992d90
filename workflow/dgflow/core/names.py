"""Users' names: how they are compared, ordered and turned into file names."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence

from dgflow.core.digest import digest


def tidy(name: object) -> str:
    """The name as written, less outer spaces, with accents in one Unicode form."""
    return unicodedata.normalize("NFC", str(name)).strip()


def loose(name: str) -> str:
    """A key under which `Real World` and `real_world` are the same."""
    return re.sub(r"[\W_]+", "", name.casefold())


def slug(name: str) -> str:
    """A safe file name. A plain name is its own slug; others get a hash, so that none collide."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")[:40]
    return f"{stem or 'x'}-{digest(name)[:8]}"


def natural_order(name: str) -> tuple[list[tuple[int, int, str]], str]:
    """A sort key that puts `5` before `15`.

    Not natsort's, which sorts accented names otherwise: stored runs number classes in this order.
    """
    parts = [part for part in re.split(r"([0-9]+)", name.casefold()) if part]
    return [(0, int(p), "") if p[0] in "0123456789" else (1, 0, p) for p in parts], name


def displayed(text: str, display_names: Mapping[str, str]) -> str:
    """A name, or several with commas between, as the user wants them shown."""
    parts = [text] if text in display_names else text.split(", ")
    return ", ".join(display_names.get(part, part) for part in parts)


def listed(names: Sequence[str], most: int = 5) -> str:
    """As in "a, b and c", and never very long."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(text: str) -> str:
    """The text as it can stand in YAML."""
    return json.dumps(text, ensure_ascii=False)


def spreadsheet_safe(text: str) -> str:
    """The text, with a leading quote if a spreadsheet would run it as a formula."""
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text)
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) and not is_number else text
