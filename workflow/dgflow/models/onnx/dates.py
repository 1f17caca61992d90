"""Reads dates in a graph.

Models use only a date's month, weekday and hour. So in a graph, a date's cell is one code for those
three, which is their position in an array of the shape `CALENDAR_SHAPE`.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from dgflow.data.parsing.cells import MISSING_AMONG_NUMBERS
from dgflow.data.table_encoding import CALENDAR_LEVELS, WEEKDAY_OF_FIRST_DAY, calendar_parts
from dgflow.models.onnx.graph import Graph, Tensor

CALENDAR_SHAPE = tuple(CALENDAR_LEVELS.values())
N_MONTHS, N_WEEKDAYS, N_HOURS = CALENDAR_SHAPE
MONTHS_IN_CYCLE = 400 * N_MONTHS
"""The calendar repeats after 400 years, with the same weekdays."""
FIRST_YEAR = 1970
SPARE_DATE = "1970-01-01"

ISO_DATE = (
    r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
    r"([T ]([01]\d|2[0-3]):[\d:.,]+ ?(Z|UTC|GMT)?([+-][\d:]+)?)?"
)


def date_codes(hours: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the codes of dates that are given as hours since 1970, with NaN where missing."""
    month, weekday, hour = calendar_parts(hours).values()
    return (month * N_WEEKDAYS + weekday) * N_HOURS + hour


def add_date_codes(graph: Graph, texts: Tensor, missing: Collection[str]) -> Tensor:
    """Return the float32 codes of ISO dates: NaN for a missing one, and ∞ for any other text."""
    is_iso = graph.op("RegexFullMatch", texts, pattern=ISO_DATE)
    year, month, day, hour = _add_fields(
        graph, graph.op("Where", is_iso, texts, graph.constant(SPARE_DATE))
    )

    month_starts = np.arange(MONTHS_IN_CYCLE + 1).astype("datetime64[M]").astype("datetime64[D]")
    first_days = month_starts.astype(np.int32)
    months_since_start = graph.op("Mul", graph.op("Sub", year, FIRST_YEAR), N_MONTHS)
    month_in_cycle = graph.op("Mod", graph.op("Add", months_since_start, month), MONTHS_IN_CYCLE)
    first_day_table = graph.cast(first_days, np.int64)
    day_in_cycle = graph.op("Add", graph.op("Gather", first_day_table, month_in_cycle), day)
    next_month = graph.op("Gather", first_day_table, graph.op("Add", month_in_cycle, 1))
    is_date = graph.op("And", is_iso, graph.op("Less", day_in_cycle, next_month))

    weekday = graph.op("Mod", graph.op("Add", day_in_cycle, WEEKDAY_OF_FIRST_DAY), N_WEEKDAYS)
    codes = graph.op("Add", graph.op("Mul", month, N_WEEKDAYS), weekday)
    codes = graph.op("Add", graph.op("Mul", codes, N_HOURS), hour)
    codes = graph.op("Where", is_date, graph.cast(codes, np.float32), np.array(np.inf, np.float32))

    markers = dict.fromkeys(sorted({*MISSING_AMONG_NUMBERS, *missing}), 1.0)
    is_missing = graph.cast(graph.look_up(texts, markers, default=0), bool)
    return graph.op("Where", is_missing, np.array(np.nan, np.float32), codes)


def add_calendar_parts(graph: Graph, codes: Tensor) -> list[Tensor]:
    """Return the months, weekdays and hours of float64 codes, as `calendar_parts` does."""
    is_missing = graph.op("IsNaN", codes)
    remainder = graph.cast(graph.op("Where", is_missing, 0.0, codes), np.int64)
    parts: list[Tensor] = []
    for n_levels in reversed(CALENDAR_SHAPE):
        part = graph.cast(graph.op("Mod", remainder, n_levels), np.float64)
        parts.insert(0, graph.op("Where", is_missing, np.nan, part))
        remainder = graph.op("Div", remainder, n_levels)
    return parts


def _add_fields(graph: Graph, dates: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the year, month, day and hour of ISO dates. All but the year are counted from 0."""
    # The spare date gives the splits their columns even if the batch is empty.
    dates = graph.op("Concat", dates, np.array([SPARE_DATE]), axis=0)
    # "2024-01-31T13:45" is cut into "2024", "01" and "31T13".
    before_colon = graph.op("Gather", graph.op("StringSplit", dates, delimiter=":"), 0, axis=1)
    fields = graph.op("Slice", graph.op("StringSplit", before_colon, delimiter="-"), [0], [-1], [0])
    year, month, day_and_hour = (graph.op("Gather", fields, index, axis=1) for index in range(3))

    hours_into_month: dict[str, float] = {}
    for day in range(31):
        hours_into_month[f"{day + 1:02}"] = day * N_HOURS
        for hour in range(N_HOURS):
            for separator in "T ":
                hours_into_month[f"{day + 1:02}{separator}{hour:02}"] = day * N_HOURS + hour
    hours = graph.cast(graph.look_up(day_and_hour, hours_into_month, default=0), np.int64)
    return (
        graph.cast(year, np.int64),
        graph.op("Sub", graph.cast(month, np.int64), 1),
        graph.op("Div", hours, N_HOURS),
        graph.op("Mod", hours, N_HOURS),
    )
