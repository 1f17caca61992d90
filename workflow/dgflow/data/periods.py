"""Reads dates and the names of periods, such as "Q1 2020", and names the period of a date."""

import calendar
import math
import re
from datetime import datetime, timedelta
from typing import NamedTuple

from dgflow.data.parsing.dates import EPOCH, parse_date

PERIODS = ("year", "quarter", "month", "day")
"""The lengths of time that a text can stand for, from the longest to the shortest."""

MONTHS_PER_QUARTER = 3
MONTH_NUMBERS = {
    name.casefold(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
    if name
} | {"sept": 9}

_YEAR = r"(?P<year>(1[6-9]|2[01])\d\d)"
_YEAR_OR_TWO_DIGITS = r"(?P<year>(1[6-9]|2[01])?\d\d)"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_TWO_DIGIT_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_MONTH_NAME = rf"(?P<month>{'|'.join(MONTH_NUMBERS)})"
_QUARTER = r"(?P<quarter>[1-4])"
_GAP = r"[-/_., ]{0,2}"

_PERIOD_PATTERNS = (
    _YEAR,  # 2020
    rf"{_YEAR}{_GAP}q{_QUARTER}",  # 2020-Q1
    rf"q{_QUARTER}{_GAP}'?{_YEAR_OR_TWO_DIGITS}",  # Q1 2020 or Q1 '20
    rf"{_QUARTER}q{_GAP}{_YEAR_OR_TWO_DIGITS}",  # 1Q20
    rf"{_YEAR}[-/_ m]{_MONTH}",  # 2020-01 or 2020M1
    rf"{_YEAR}\.?{_TWO_DIGIT_MONTH}",  # 202001 or 2020.01
    rf"{_MONTH}[-/_. ]{_YEAR}",  # 01/2020
    rf"{_YEAR}{_GAP}{_MONTH_NAME}",  # 2020 Jan
    rf"{_MONTH_NAME}{_GAP}{_YEAR}",  # January 2020
    rf"{_MONTH_NAME}(-| ?')(?P<year>\d\d)",  # Jan-20, as spreadsheets write it, or Jan '20
)
_COMPACT_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)")


class TimeSpan(NamedTuple):
    """The time that a text stands for: when it starts, and which of `PERIODS` it lasts."""

    start: datetime
    length: str


def parse_time_span(text: str, day_first: bool) -> TimeSpan | None:
    """Return the year, quarter, month or day that a text names, or None if it names none.

    `day_first` says whether 01/02/2024 is the first of February.

    Examples
    --------
    >>> parse_time_span("Q2 2020", day_first=False)
    TimeSpan(start=datetime.datetime(2020, 4, 1, 0, 0), length='quarter')
    """
    if match := _COMPACT_DATE.fullmatch(text):
        text = "-".join(match.groups())
    hours = parse_date(text, day_first)
    if not math.isnan(hours):
        return TimeSpan(EPOCH + timedelta(hours=hours), "day")
    for pattern in _PERIOD_PATTERNS:
        if match := re.fullmatch(pattern, text.casefold(), re.ASCII):
            return _time_span_of(match.groupdict())
    return None


def period_name(span: TimeSpan, period: str) -> str | None:
    """Return the name of the period that a span lies in, or None if it covers several periods.

    The names are of the forms "2020", "2020-Q1" and "2020-01".
    """
    if PERIODS.index(span.length) < PERIODS.index(period):
        return None
    start = span.start
    if period == "year":
        return str(start.year)
    if period == "quarter":
        return f"{start.year}-Q{math.ceil(start.month / MONTHS_PER_QUARTER)}"
    return f"{start.year}-{start.month:02}"


def _time_span_of(parts: dict[str, str]) -> TimeSpan:
    """Return the span of a year that is given as text, or of one of its quarters or months."""
    year_format = "%y" if len(parts["year"]) == 2 else "%Y"
    new_year = datetime.strptime(parts["year"], year_format)
    if quarter := parts.get("quarter"):
        first_month = 1 + MONTHS_PER_QUARTER * (int(quarter) - 1)
        return TimeSpan(new_year.replace(month=first_month), "quarter")
    if month := parts.get("month"):
        return TimeSpan(new_year.replace(month=MONTH_NUMBERS.get(month) or int(month)), "month")
    return TimeSpan(new_year, "year")
