"""Dates that are cut into periods, and the order of domains in time. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest

from dgflow.data.time_order import time_order
from helpers import blobs, offered, refusal, surveyed

DATES = pd.Series(pd.date_range("2019-11-01 09:30", "2020-07-31", freq="31h"))
PANDAS_PERIODS = {"year": ("Y", "%Y"), "quarter": ("Q", "%Y-Q%q"), "month": ("M", "%Y-%m")}


def table_with(dates):
    rng = np.random.default_rng(0)
    labels = rng.choice(["no", "yes"], len(dates))
    return pd.DataFrame({"domain": dates, "x": rng.normal(size=len(dates)), "label": labels})


def saved(tmp_path, dates):
    table_with(dates).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def sizes(path, **settings):
    return {name: domain.size for name, domain in surveyed(path, **settings).domains.items()}


def sizes_by_pandas(period, dates=DATES):
    frequency, name_format = PANDAS_PERIODS[period]
    return dates.dt.to_period(frequency).dt.strftime(name_format).value_counts().to_dict()


@pytest.mark.parametrize("period", PANDAS_PERIODS)
@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d %H:%M", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%Y%m%d", "%b %Y", "%Y-%m"],
)
def test_written_dates_are_cut_as_pandas_cuts_them(tmp_path, date_format, period):
    path = saved(tmp_path, DATES.dt.strftime(date_format))
    assert sizes(path, period=period) == sizes_by_pandas(period)


@pytest.mark.parametrize("dates", [DATES, DATES.dt.date, DATES.dt.tz_localize("Asia/Tokyo")])
def test_parquet_dates_are_cut_by_their_own_clock(tmp_path, dates):
    table_with(dates).to_parquet(tmp_path / "t.parquet")
    assert sizes(tmp_path / "t.parquet", period="month") == sizes_by_pandas("month")


def test_excel_dates_are_cut(tmp_path):
    table_with(DATES).to_excel(tmp_path / "t.xlsx", index=False)
    assert sizes(tmp_path / "t.xlsx", period="quarter") == sizes_by_pandas("quarter")


def test_dates_that_can_be_read_both_ways_need_day_first(tmp_path):
    dates = DATES[DATES.dt.day <= 12]
    path = saved(tmp_path, dates.dt.strftime("%d/%m/%Y"))
    assert "day_first: true" in refusal(path, period="month")
    assert sizes(path, period="month", day_first=True) == sizes_by_pandas("month", dates)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("soon", "row 5 has the domain 'soon'"),
        ("2020-02-30", "row 5 has the domain '2020-02-30'"),
        ("2020", "within a single month"),
        ("", "row 5 has no domain"),
        ("N/A", "row 5 has no domain"),
    ],
)
def test_a_bad_date_is_located_and_can_be_left_out(tmp_path, cell, words):
    dates = DATES.dt.strftime("%Y-%m-%d")
    dates[3] = cell
    path = saved(tmp_path, dates)
    message = refusal(path, period="month")
    assert words in message
    (remedy,) = offered(message, "ignore_domains")
    kept = sizes(path, period="month", **remedy)
    assert kept == sizes_by_pandas("month", DATES.drop(3))


def test_a_spreadsheets_count_of_days_is_named_as_the_cause(tmp_path):
    assert "serial number" in refusal(saved(tmp_path, range(43831, 43900)), period="month")


def test_many_dates_get_the_advice_to_set_a_period(tmp_path):
    assert "`period: month`" in refusal(saved(tmp_path, DATES))
    warnings = surveyed(saved(tmp_path, DATES.dt.date.repeat(4))).warnings
    assert any("`period: month`" in warning for warning in warnings)


def test_a_period_that_cannot_apply_is_refused(tmp_path):
    np.savez(tmp_path / "t.npz", **blobs(domains=["2020-01-05", "2020-01-06", "2020-02-01"]))
    assert "do not come from one" in refusal(tmp_path / "t.npz", period="month")


@pytest.mark.parametrize(
    "names",
    [
        ["batch1", "batch2", "batch10"],
        ["batch-1", "batch-2", "batch-10"],
        ["-10", "-2", "-0.5"],
        ["-1", "0", "0.25", "0.5", "10"],
        ["t-2", "t-1", "t0", "t1"],
        ["t0.25", "t0.5", "t1"],
        ["31/12/2019", "31/01/2020", "01/02/2020"],
        ["12/31/2019", "01/31/2020", "02/01/2020"],
        ["01/01/2020", "01/02/2020", "01/03/2020"],
        ["Dec 2019", "Jan 2020", "February 2020"],
        ["Dec-19", "Jan-20", "Feb-20"],
        ["12.2019", "01.2020", "02.2020"],
        ["2019-Q4", "2020-Q1", "2020-Q2"],
        ["Q4 2019", "Q1 2020", "Q2 2020"],
        ["sales_Nov 2019", "sales_Jan 2020", "sales_Mar 2020"],
        ["2019-W52", "2020-W2", "2020-W10"],
        ["week 52 of 2019", "week 2 of 2020", "week 10 of 2020"],
        ["H2 2019", "H1 2020", "H2 2020"],
        ["March", "April", "May"],
        ["day -3", "day -2", "day -1"],
        ["run-1", "run-2", "run-10", "run-12"],
        ["51.2019", "52.2019", "01.2020"],
        ["Dec-67", "Dec-68", "Dec-69"],
        ["Nov-99", "Dec-99", "Jan-00"],
        ["1990-1994", "1995-1999", "2000-2004"],
    ],
)
def test_names_are_put_in_the_order_of_time(names):
    assert time_order(names[::-1]) == names
    assert time_order(sorted(names)) == names


@pytest.mark.parametrize(
    "names",
    [
        ["spring", "summer", "autumn"],
        ["Nov", "Dec", "Jan"],
        ["pilot", "wave1", "wave2"],
        ["v1.8", "v1.9", "v1.10"],
        ["v1.8", "v1.9", "v1.11"],
        ["2020.9", "2020.11", "2020.12"],
        ["FY98", "FY99", "FY00", "FY01"],
        ["W51", "W52", "W1"],
        ["112019", "122019", "012020"],
        ["15112019", "15122019", "15012020"],
        ["30.01", "31.01", "01.02"],
        ["Mar-01", "Mar-15", "Apr-01", "Apr-15"],
        ["week9_year1", "week1_year2", "week2_year2"],
        ["02/01/2020", "01/02/2020", "03/03/2020"],
    ],
)
def test_an_order_that_is_not_evident_is_not_guessed(names):
    assert time_order(names) is None


def test_day_first_settles_the_order_of_dates():
    names = ["02/01/2020", "01/02/2020"]
    assert time_order(names, day_first=True) == names
    assert time_order(names, day_first=False) == names[::-1]
