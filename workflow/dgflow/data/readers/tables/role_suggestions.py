"""Suggest which of a table's columns hold its domains and its labels.

The suggestions only go into a message. No column is given a role unless the user asks for it.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dgflow.data.column_names import PERSON_WORDS, QUANTITY_WORDS, name_words, named_thing
from dgflow.data.parsing.cells import MISSING_AMONG_NUMBERS, cast_to_numbers

# The words for a domain, in sets that go from the likeliest to the least likely.
DOMAIN_WORDS = [
    {"domain", "environment", "env"},
    {"site", "hospital", "center", "centre", "clinic", "institution", "location", "station"},
    {"source", "dataset", "study", "cohort", "project", "school", "lab", "scanner", "device"},
    {"country", "region", "state", "city", "district", "neighborhood", "neighbourhood", "batch"},
    PERSON_WORDS,
    {"season", "year"},
]
# These words mark a label wherever they are in a name. The sets are in the same order.
LABEL_WORDS = [
    {"label", "target", "outcome"},
    {"diagnosis", "dx", "disease", "readmitted", "survived", "died", "churn", "fraud", "tomorrow"},
]
# These are common in the names of features, such as `marital_status`, so they must stand alone.
LABEL_NAMES = {"y", "class", "category", "result", "response", "status", "species", "activity"}
# A name that consists of these words marks a numeric label, as `target` and `Sale_Price` do.
AMOUNT_NAMES = {"target", "outcome", "response", "price", "sale", "sales", "demand", "yield"}
# A column with one of these names has few values, but is rarely what a model is to predict.
BACKGROUND_WORDS = {"sex", "gender", "age", "race", "year", "month", "day", "split", "fold"}

MAX_UNNAMED_CLASSES = 20
MIN_ROWS_PER_VALUE = 2
# People are domains only if each has many rows. With fewer rows they are groups.
MIN_ROWS_PER_PERSON = 10

_FRACTION = r"^[-+]?\d*[.,]\d*[1-9]"


@dataclass(frozen=True)
class _Candidate:
    """A column whose values repeat and are not fractions, as those of domains and labels do."""

    name: str
    n_values: int
    rows_per_value: float
    is_sorted_text: bool


def suggest_roles(header: list[str], columns: list[pa.Array]) -> dict[str, str]:
    """Return the likeliest column for "domain" and for "label", keyed by the role.

    Parameters
    ----------
    header : list of str
        The names of the table's columns.
    columns : list of Array
        The first rows of each column, as text or in their own types.

    Returns
    -------
    dict
        The name of a column for each role that has a sensible candidate.

    Examples
    --------
    >>> columns = [pa.array([1, 2, 3, 4]), pa.array(list("aabb")), pa.array([0, 1, 0, 1])]
    >>> suggest_roles(["subject", "SITE_ID", "ill"], columns)
    {'domain': 'SITE_ID', 'label': 'ill'}
    """
    described = map(_describe, header, columns)
    candidates = [candidate for candidate in described if candidate]

    domain = _find_named_domain(candidates)
    amounts = [name for name, column in zip(header, columns, strict=True) if _is_numeric(column)]
    label = _find_label([c for c in candidates if c.name != domain], amounts)
    if domain is None:
        # Tables from several sources are usually joined one after another.
        sorted_names = [candidate.name for candidate in candidates if candidate.is_sorted_text]
        domain = next((name for name in sorted_names if name != label), None)

    roles = {"domain": domain, "label": label}
    return {role: name for role, name in roles.items() if name}


def _describe(name: str, column: pa.Array) -> _Candidate | None:
    """Return a description of a column, or None if it could be neither domains nor labels."""
    try:
        cells = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Images and lists have no form as text.
        return None
    cells = cells.filter(pc.not_equal(cells, ""))
    values = cells.unique()
    if len(values) == 0 or len(cells) < MIN_ROWS_PER_VALUE * len(values):
        return None
    if pc.any(pc.match_substring_regex(values, _FRACTION)).as_py():
        return None

    has_letters = pc.all(pc.match_substring_regex(values, r"\pL")).as_py()
    n_runs = len(pc.run_end_encode(cells).values)
    return _Candidate(
        name=name,
        n_values=len(values),
        rows_per_value=len(cells) / len(values),
        is_sorted_text=has_letters and 1 < len(values) == n_runs,
    )


def _find_named_domain(candidates: list[_Candidate]) -> str | None:
    """Return the column that is most clearly named like a domain.

    It may have a single value, as the first rows of a sorted table all come from one domain.
    """
    for words in DOMAIN_WORDS:
        min_rows = MIN_ROWS_PER_PERSON if words == PERSON_WORDS else MIN_ROWS_PER_VALUE
        names = [
            candidate.name
            for candidate in candidates
            if named_thing(candidate.name) in words and candidate.rows_per_value >= min_rows
        ]
        if names:
            return min(names, key=lambda name: len(name_words(name)))
    return None


def _is_numeric(column: pa.Array) -> bool:
    return cast_to_numbers(column, ".,", MISSING_AMONG_NUMBERS) is not None


def _find_label(candidates: list[_Candidate], amounts: list[str]) -> str | None:
    """Return the column that is named like a label, or else the last one with few values.

    `amounts` names the columns of numbers, which could be the label of a regression.
    """
    words_by_name = {
        candidate.name: set(name_words(candidate.name)) for candidate in reversed(candidates)
    }
    for label_words in LABEL_WORDS:
        for name, words in words_by_name.items():
            if words & label_words and not words & QUANTITY_WORDS:
                return name
    for name, words in words_by_name.items():
        if words and words <= LABEL_NAMES:
            return name
    for name in reversed(amounts):
        words = set(name_words(name))
        if words and words <= AMOUNT_NAMES:
            return name
    for candidate in reversed(candidates):
        is_background = words_by_name[candidate.name] & (BACKGROUND_WORDS | PERSON_WORDS)
        if 1 < candidate.n_values <= MAX_UNNAMED_CLASSES and not is_background:
            return candidate.name
    return None
