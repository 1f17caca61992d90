"""Puts domains in the order of time, where their names make that order evident."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import Any

from dgflow.core.names import natural_order
from dgflow.data.parsing.cells import parse_number
from dgflow.data.periods import MONTH_NUMBERS, TimeSpan, parse_time_span

_BEFORE_FIRST_DIGIT = re.compile(r"\D*")
_UP_TO_LAST_SEPARATOR = re.compile(r"(\D*[-_ =])?")
_DIGITS = re.compile(r"[0-9]+")
_YEAR = re.compile(r"(1[6-9]|2[01])\d\d")
# These numbers are probably dates: 122019 and 15122019, or else 52.2019 and 01.02.
_DIGITS_BEFORE_YEAR = re.compile(rf"\d{{1,4}}{_YEAR.pattern}")
_DOTTED_DATE = re.compile(rf"\d\d?\.{_YEAR.pattern}|0\d\.\d+")
# The decimals of these may count, so that .11 comes after .9.
_VERSION = re.compile(rf"(v|version ?|{_YEAR.pattern}(?=\.))[\d.]+", re.IGNORECASE)
# A hyphen is a minus sign unless it is attached to a word.
_ENDS_WITH_MINUS_SIGN = re.compile(r"(.*[_ =])?-")
LAST_NUMBERS_OF_CYCLES = (52, 53, 99)
"""After these, the numbers of weeks and of two-digit years start again."""

SortKeys = list[Any]
"""One way of reading all the names, as a key for each. There may be several ways, or none."""


def time_order(names: Sequence[str], day_first: bool | None = None) -> list[str] | None:
    """Return the names from earliest to latest, or None if their order is not evident.

    Parameters
    ----------
    names : sequence of str
        Dates, periods, numbers, or texts that differ only in those.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February. It is needed only if the dates do not show it.

    Examples
    --------
    >>> time_order(["batch10", "batch2"])
    ['batch2', 'batch10']
    >>> time_order(["Jan 2021", "Dec 2020"])
    ['Dec 2020', 'Jan 2021']
    >>> time_order(["summer", "spring"]) is None
    True
    """
    names = sorted(names, key=natural_order)
    # A shared start, as in "sales_Jan 2020" or "t-0.5", says nothing of the order.
    shared_start = commonprefix(names)  # noqa: RUF071
    variants = [names]
    for pattern in (_UP_TO_LAST_SEPARATOR, _BEFORE_FIRST_DIGIT):
        match = pattern.match(shared_start)
        assert match is not None
        length = match.end() - 1 if _ENDS_WITH_MINUS_SIGN.fullmatch(match[0]) else match.end()
        variants.append([name[length:] for name in names])

    for texts in variants:
        readings = _read_as_times(texts, day_first) or _read_as_months(texts)
        if readings:
            return _agreed_order(names, readings)
    endings = variants[-1]
    if all(map(_DIGITS_BEFORE_YEAR.fullmatch, endings)) or _may_start_again(endings):
        return None
    return _agreed_order(names, _read_as_numbers(names, endings) or _read_as_counters(names))


def _may_start_again(texts: list[str]) -> bool:
    """Return whether whole numbers may be the end of one cycle and the start of the next.

    The weeks 51, 52, 1 and 2 are an example.
    """
    if not all(map(_DIGITS.fullmatch, texts)):
        return False
    numbers = sorted(map(int, texts))
    widest_gap = max((later - earlier for earlier, later in pairwise(numbers)), default=0)
    return (
        numbers[0] <= 1 and numbers[-1] in LAST_NUMBERS_OF_CYCLES and widest_gap > numbers[-1] / 2
    )


def _agreed_order(names: list[str], readings: list[SortKeys]) -> list[str] | None:
    """Return the names in the order that all readings give, or None if there is no such order."""
    orders = set()
    for keys in readings:
        key_of_name = dict(zip(names, keys, strict=True))
        orders.add(tuple(sorted(names, key=key_of_name.__getitem__)))
    return list(orders.pop()) if len(orders) == 1 else None


def _read_as_times(texts: list[str], day_first: bool | None) -> list[SortKeys]:
    """Read dates and periods as `day_first` says, or else with either the day or month first."""
    readings = {}
    for is_day_first in (True, False):
        spans = [span for text in texts if (span := parse_time_span(text, is_day_first))]
        if len(spans) == len(texts) and not _has_doubtful_years(texts, spans):
            readings[is_day_first] = [span.start for span in spans]
    if day_first in readings:
        return [readings[day_first]]
    return list(readings.values())


def _has_doubtful_years(texts: list[str], spans: list[TimeSpan]) -> bool:
    """Return whether periods have years of two digits that are not consecutive.

    Those may be days, as in Mar-01 and Mar-15, or may have been put in the wrong century.
    """
    if any(map(_YEAR.search, texts)) or any(span.length == "day" for span in spans):
        return False
    years = {span.start.year for span in spans}
    return max(years) - min(years) >= len(years)


def _read_as_months(texts: list[str]) -> list[SortKeys]:
    """Read months without a year. With a gap, as in Nov, Dec and Jan, they may span two years."""
    months = [MONTH_NUMBERS.get(text.casefold(), 0) for text in texts]
    are_consecutive = sorted(months) == list(range(min(months), max(months) + 1))
    return [months] if all(months) and are_consecutive else []


def _read_as_numbers(names: list[str], texts: list[str]) -> list[SortKeys]:
    """Read the texts that end these names as numbers, and also as versions if they may be such."""
    numbers = [parse_number(text, ".,") for text in texts]
    if any(math.isnan(number) for number in numbers) or any(map(_DOTTED_DATE.fullmatch, texts)):
        return []
    decimals = [text.partition(".")[2] for text in texts]
    is_padded = len({len(digits) for digits in decimals}) == 1
    has_needless_zero = any(len(digits) > 1 and digits.endswith("0") for digits in decimals)
    if (has_needless_zero or all(map(_VERSION.fullmatch, names))) and not is_padded:
        return [numbers, [natural_order(text) for text in texts]]
    return [numbers]


def _read_as_counters(names: list[str]) -> list[SortKeys]:
    """Read names that have the same words and differ in whole numbers, as "week 3 of 2020" does.

    A year counts for more than any other number. Without one, the first number may count most, as
    in "year1_week9", or the last, as in "week9_year1".
    """
    if len({_DIGITS.sub("0", name.casefold()) for name in names}) > 1:
        return []
    rows = [_DIGITS.findall(name) for name in names]
    columns = [column for column in zip(*rows, strict=True) if len(set(column)) > 1]
    if not columns:
        return []
    if all(map(_YEAR.fullmatch, columns[0])):
        orders_of_columns = [columns]
    elif all(map(_YEAR.fullmatch, columns[-1])):
        orders_of_columns = [[columns[-1], *columns[:-1]], columns[::-1]]
    else:
        orders_of_columns = [columns, columns[::-1]]
    return [
        [tuple(map(int, numbers)) for numbers in zip(*ordered_columns, strict=True)]
        for ordered_columns in orders_of_columns
    ]
