"""Decide from a column's name and values whether it may be something other than a feature."""

import re
from collections.abc import Collection
from typing import Literal

from dgflow.data.column_names import is_named_like_date, name_kind, name_words
from dgflow.data.missing_codes import NumberRange
from dgflow.data.value_sample import ValueSample

Doubt = Literal["identifier", "group", "codes", "units", "dates"]

NEARLY_ALL = 0.9
# People are groups if even a few of them have several rows.
MAX_DISTINCT_SHARE_OF_GROUPS = 0.98
# Two values make the same feature whether they are numbers, categories or anything else.
MIN_VALUES = 3
# With fewer values than these, a column may be all different or have units by chance.
MIN_NAMED_IDENTIFIERS = 8
MIN_UNNAMED_IDENTIFIERS = 20
MIN_AMOUNTS = 5
MIN_NESTED_GROUPS = 10
# An `id` with more values than this stands for individuals, and not for kinds.
MAX_CODES = 100
# Excel, Stata and R count a recent date as more days than this.
MIN_DATE_NUMBER = 10_000
# pandas writes a date to JSON as the milliseconds since 1970. These are the years 2001 to 2036.
RECENT_MILLISECONDS = (1e12, 2.1e12)
# Above this, a 32-bit float rounds different whole numbers to the same one.
MAX_EXACT_NUMBER = 2**24

_PLAIN_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_AMOUNT = re.compile(
    r"""
    [-+(]? ([A-Z]{0,2}[$€£¥₹]\s? | (USD|EUR|GBP|CHF)\s)? [-+]?      # A currency may come first.
    (\d{1,3}([,.'\s]\d{3})+ | \d+) ([.,]\d+)?                        # The number may be grouped.
    (\s?[%$€£¥₹] | \s?°\w? | \s[^\W\d][\w/]{0,11}                    # A unit may follow it,
     | (?!st|nd|rd|th)[a-zµ][^\W\d_]{0,4}(/\w+)? | [KMG]B?)? \)?     # but no "2nd" or "12C".
    """,
    re.VERBOSE,
)


def doubt_about_numbers(name: str, sample: ValueSample, numbers: NumberRange) -> Doubt | None:
    """Return what a column of numbers may really be, which takes a telling name."""
    kind = name_kind(name)
    if kind is None or not numbers.is_whole or not numbers.n_present:
        return None
    # In a table of word counts, "patient" and "code" are words like any other.
    if numbers.is_mostly_zero and (kind == "person" or len(name_words(name)) == 1):
        return None
    is_rounded = numbers.extremes[1] > MAX_EXACT_NUMBER
    if kind == "person" and (sample.n_values >= MIN_VALUES or is_rounded):
        return _person_doubt(sample)
    if _is_nearly_distinct(sample, MIN_NAMED_IDENTIFIERS) or (is_rounded and kind != "code"):
        return "identifier"
    if kind == "record" or sample.n_values < MIN_VALUES:
        return None
    if kind == "id" and (sample.n_values > MAX_CODES or _is_nested_in_domains(sample)):
        return "group"
    return "codes"


def may_hold_dates(name: str, numbers: NumberRange) -> bool:
    """Return whether numbers may be dates, such as 20240131 or a count of days or seconds."""
    if RECENT_MILLISECONDS[0] <= numbers.low and numbers.high <= RECENT_MILLISECONDS[1]:
        return True
    return is_named_like_date(name) and numbers.low >= MIN_DATE_NUMBER


def doubt_about_text(
    name: str, sample: ValueSample, texts: Collection[str], n_domains: int
) -> Doubt | None:
    """Return what a column of text may really be.

    Parameters
    ----------
    name : str
    sample : ValueSample
    texts : collection of str
        The first of its different values.
    n_domains : int
        The number of domains in the dataset.
    """
    kind = name_kind(name)
    if kind == "person" and sample.n_values >= MIN_VALUES:
        return _person_doubt(sample)
    if kind is None and _are_amounts(texts):
        return "units"
    if _is_nearly_distinct(sample, MIN_NAMED_IDENTIFIERS if kind else MIN_UNNAMED_IDENTIFIERS):
        return "identifier"
    if kind == "id" and sample.n_values > MAX_CODES:
        return "group"
    if n_domains > 1 and _is_nested_in_domains(sample) and can_be_group(sample, n_domains):
        return "group"
    return None


def can_be_group(sample: ValueSample, n_domains: int) -> bool:
    """Return whether a column has enough values to divide each domain into several groups."""
    return sample.n_in_several_domains > 0 or sample.n_values >= 2 * n_domains


def _person_doubt(sample: ValueSample) -> Doubt:
    return "group" if sample.distinct_share <= MAX_DISTINCT_SHARE_OF_GROUPS else "identifier"


def _is_nearly_distinct(sample: ValueSample, min_values: int) -> bool:
    return sample.n_values >= min_values and sample.distinct_share >= NEARLY_ALL


def _is_nested_in_domains(sample: ValueSample) -> bool:
    """Return whether many values repeat, and hardly any of them is in a second domain."""
    max_strays = (1 - MAX_DISTINCT_SHARE_OF_GROUPS) * sample.n_repeated
    return sample.n_repeated >= MIN_NESTED_GROUPS and sample.n_in_several_domains <= max_strays


def _are_amounts(texts: Collection[str]) -> bool:
    """Return whether nearly all texts are numbers, and many have a unit such as "$" or "kg"."""
    amounts = [text for text in texts if _AMOUNT.fullmatch(text)]
    with_units = [text for text in amounts if not _PLAIN_NUMBER.fullmatch(text)]
    return len(with_units) >= MIN_AMOUNTS and len(amounts) >= NEARLY_ALL * len(texts)
