"""Cut the dates that serve as a table's domains into years, quarters or months."""

import re
from collections.abc import Callable

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.data.example import Reading
from dgflow.data.messages import list_setting
from dgflow.data.parsing.cells import MISSING_AMONG_NUMBERS
from dgflow.data.parsing.dates import find_two_way_dates, infer_day_first
from dgflow.data.periods import parse_time_span, period_name
from dgflow.data.readers.tables.row_selection import is_among
from dgflow.data.readers.tables.table import ExampleTable
from dgflow.data.rows import Names

_DAY_COUNT = re.compile(r"\d{5}([.,]\d+)?")


class PeriodCutter:
    """A converter of one table's dates into the names of the dataset's `period`."""

    def __init__(self, table: ExampleTable, reading: Reading) -> None:
        assert reading.period is not None
        self._table = table
        self._reading = reading
        self._period = reading.period
        self._day_first: bool | None = None

    def cut(self, dates: Names, locate: Callable[[int], str]) -> Names:
        """Return each date's period, or "" for a missing date. Any other text is reported.

        `locate` gives the words for the row at a position, for a message.
        """
        distinct = list(dict.fromkeys(dates.tolist()))
        if self._day_first is None and (two_way_dates := find_two_way_dates(distinct)):
            self._day_first = self._choose_day_first(two_way_dates)

        periods = {text: self._period_of(text) for text in distinct}
        unreadable = {text for text, period in periods.items() if period is None}
        for position in np.flatnonzero(is_among(dates, unreadable)).tolist():
            self._report_unreadable(dates[position], locate(position))
        # An unreadable date stays as it is, so that `ignore_domains` can name it.
        periods |= {text: text for text in unreadable}
        return np.array([periods[text] for text in dates.tolist()], object)

    def _period_of(self, text: str) -> str | None:
        if text in MISSING_AMONG_NUMBERS:
            return ""
        span = parse_time_span(text, bool(self._day_first))
        return period_name(span, self._period) if span else None

    def _choose_day_first(self, first_dates: list[str]) -> bool:
        """Return whether the day comes first, as the table's dates or else the settings show."""
        day_first = infer_day_first(first_dates)
        if day_first is None:
            # The first rows of a sorted table may all be from the first twelve days of a month.
            texts = set()
            for block in self._table.file.blocks():
                texts.update(self._table.role_texts(block, "domain").tolist())
            day_first = infer_day_first(find_two_way_dates(list(texts)))
        if day_first is None:
            day_first = self._reading.day_first
        if day_first is None:
            raise DgflowError(
                f"{self._table.file.path} has dates such as {first_dates[0]}, which may have "
                "either the day or the month first. Set `day_first: true` or `day_first: false`."
            )
        return day_first

    def _report_unreadable(self, text: str, where: str) -> None:
        reading = self._reading
        if reading.name(text) in reading.ignore_domains:
            return
        to_ignore = list_setting("ignore_domains", reading.ignore_domains, [text])
        remedy = f"Write it in a form such as 2024-01-31, or leave such rows out with {to_ignore}."
        if _DAY_COUNT.fullmatch(text):
            remedy = (
                "This may be a spreadsheet's serial number for a date. If so, format the column "
                "as dates in the spreadsheet."
            )
        reading.problems.add(
            f"{where} has the domain '{text}', which cannot be read as a date within a single "
            f"{self._period}",
            remedy,
            topic="unreadable date",
        )
