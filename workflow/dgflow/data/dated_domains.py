"""Checks that the setting `period` had an effect, and suggests it where the domains are dates."""

from dgflow.data.example import Reading
from dgflow.data.periods import parse_time_span, period_name
from dgflow.data.survey import Survey

MANY_DATES = 100


def check_dated_domains(survey: Survey, reading: Reading) -> None:
    """Report domains that `period` has not cut, or many dates for which it is not set."""
    if reading.period is None:
        _suggest_period(survey, reading)
    elif not reading.problems:
        _require_periods(survey, reading.period, reading)


def _suggest_period(survey: Survey, reading: Reading) -> None:
    names = list(survey.domains)
    if len(names) < MANY_DATES or not all(map(_is_day, names)):
        return
    # With timestamps, nearly every domain is a single row and the dataset is refused in any case.
    is_refused = len(survey.testable_domains) < 2
    messages = reading.problems if is_refused else reading.warnings
    messages.add(
        f"each of {len(names):,} different dates, such as '{names[0]}', is a domain of its own",
        "To group them into longer periods, set `period: month`, or use quarter or year.",
    )


def _is_day(name: str) -> bool:
    spans = [parse_time_span(name, day_first) for day_first in (True, False)]
    return any(span.length == "day" for span in spans if span)


def _require_periods(survey: Survey, period: str, reading: Reading) -> None:
    """Report a domain that is not named after a period. Only the readers of tables cut dates."""
    for name in survey.domains.keys() - reading.rename.values():
        span = parse_time_span(name, day_first=False)
        if span is None or period_name(span, period) != name:
            reading.problems.add(
                "`period` needs a table with a column of dates, but these domains do not come "
                "from one",
                "Remove `period`, or list the examples in a table that has a column of dates.",
            )
