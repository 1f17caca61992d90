"""The names of a table's columns, and the roles that they give."""

import re
from collections.abc import Callable, Iterable, Sequence

from dgflow.core.errors import suggest
from dgflow.core.names import quoted, tidy
from dgflow.data.example import TableOptions

ROLES = ("domain", "label", "group", "id", "path", "image", "features")
# Only offered, never taken: `site` or `class` can as well be a feature.
SYNONYMS = {
    "domain": "domains site center centre hospital location environment env source subject region",
    "label": "labels class y target category diagnosis tumor outcome",
}
_ROW_NUMBERS = re.compile(
    r"|#|index|idx|level_0|row_?(id|index|names?|no|num|number)|unnamed:_[\d.]+|__index_level_\d+__"
)


def column_key(name: str) -> str:
    return re.sub(r"\s+", "_", tidy(name).casefold())


def count_of(names: Iterable[str]) -> Callable[[list[str]], int]:
    """Rates a row as a header, by how many of these names it holds."""
    keys = set(map(column_key, names))
    return lambda cells: len(keys.intersection(map(column_key, cells)))


def feature_test(options: TableOptions) -> Callable[[str], bool]:
    """Tells by a column's key whether it could be a feature."""
    taken = {*map(column_key, (*options.ignore_columns, *options.columns.values())), *ROLES}
    return lambda key: key not in taken and not _ROW_NUMBERS.fullmatch(key)


def roles_in(keys: Sequence[str], options: TableOptions, roles: Iterable[str]) -> dict[str, int]:
    """The place of each role's column, if it has one that is not ignored."""
    usable = set(keys) - set(map(column_key, options.ignore_columns))
    names = {role: column_key(options.columns.get(role, role)) for role in roles}
    is_told = usable & {"path", "image", "features"} or options.columns.keys() & {
        "path",
        "features",
    }
    if "path" in names and not is_told:
        names["path"] = "file_name"  # Hugging Face's name for it.
    return {role: keys.index(name) for role, name in names.items() if name in usable}


def lacking(path: object, header: Sequence[str], roles: list[str], named: dict[str, str]) -> str:
    """What to say of roles without a column, with the line that would give them one."""
    wanted = named.get(roles[0], roles[0])
    if roles[0] in named:
        return f"{path} has no column '{wanted}'. {suggest(wanted, header[:20])}"
    guesses = {
        role: next((n for n in header if column_key(n) in SYNONYMS.get(role, "").split()), "")
        for role in roles
    }
    line = ", ".join(f"{r}: {quoted(n) if n else 'NAME'}" for r, n in (named | guesses).items())
    choices = "" if all(guesses.values()) else f" {suggest(wanted, filter(None, header[:20]))}"
    return f"{path} has no column '{wanted}'. Set `columns: {{{line}}}`.{choices}"
