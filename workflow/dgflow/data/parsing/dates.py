"""Read a date that is written as text, as the whole hours since the start of 1970."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

EPOCH = datetime(1970, 1, 1)
DAYS_REMEMBERED = 2**16

_DATE = re.compile(
    r"""
    (?P<day>
        \d{4} [-/.] \d\d? [-/.] \d\d?                # 2024-01-31
        | \d\d? [-/] \d\d? [-/] (\d{4}|\d\d)         # 31/01/2024 or 1/31/24
        | \d\d? \. \d\d? \. \d{4} | \d\d\.\d\d\.\d\d # 31.1.2024, but not the version 1.2.10
        | \d\d? [-\ ] [a-z]{3,9} [-\ ] (\d{4}|\d\d)  # 31-Jan-24
        | \d\d [a-z]{3} \d{4}                        # 31jan2024, as in Stata and SAS
        | [a-z]{3,9} \.? \  \d\d? ,? \  \d{4}        # January 31, 2024
    )
    ( [T\ ,:]+ (?P<hour>\d\d?) : [\d:.,]+ \ ? (?P<half>[ap]m)? \ ? (Z|UTC|GMT)? ([+-][\d:]+)? )?
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_CLEAR_FORMATS = (
    "%Y %m %d",
    "%d %b %Y",
    "%d %B %Y",
    "%d %b %y",
    "%d %B %y",
    "%b %d %Y",
    "%B %d %Y",
)
_DAY_FIRST_FORMATS = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST_FORMATS = ("%m %d %Y", "%m %d %y")
_TWO_WAY_DATE = re.compile(r"\d\d?[-/]\d\d?[-/]")


def parse_date(text: str, day_first: bool) -> float:
    """Return a date's hours since 1970 by its own clock, or NaN if the text is no date.

    `day_first` says whether 01/02/2024 is the first of February. With dots it always is.
    """
    match = _DATE.fullmatch(text)
    if match is None:
        return math.nan
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].casefold() == "pm" else 0)
    return _parse_day(match["day"], day_first) + hour


def is_date(text: str) -> bool:
    """Return whether a text is a date, with either its day or its month first."""
    return any(not math.isnan(parse_date(text, day_first)) for day_first in (True, False))


def find_two_way_dates(texts: Sequence[str]) -> list[str]:
    """Return the dates of a form such as 31/01/2024, which some write with the month first."""
    return [text for text in texts if _TWO_WAY_DATE.match(text) and is_date(text)]


def infer_day_first(dates: Sequence[str]) -> bool | None:
    """Return whether more of these dates exist with the day first, or None if equally many do."""
    n_wrong_day_first = sum(math.isnan(parse_date(date, day_first=True)) for date in dates)
    n_wrong_month_first = sum(math.isnan(parse_date(date, day_first=False)) for date in dates)
    if n_wrong_day_first == n_wrong_month_first:
        return None
    return n_wrong_day_first < n_wrong_month_first


@lru_cache(DAYS_REMEMBERED)
def _parse_day(text: str, day_first: bool) -> float:
    """Return the hours from 1970 to the start of a day, or NaN if there is no such day."""
    formats = _DAY_FIRST_FORMATS if day_first or "." in text else _MONTH_FIRST_FORMATS
    words = " ".join(re.findall(r"\d+|[A-Za-z]+", text))
    for date_format in (*_CLEAR_FORMATS, *formats):
        with suppress(ValueError):
            return (datetime.strptime(words, date_format) - EPOCH) / timedelta(hours=1)
    return math.nan
