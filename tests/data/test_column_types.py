"""The types of a table's columns, its missing values and its unlabelled rows. All are synthetic."""

import hashlib
import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgflow.data.example import Reading
from dgflow.data.parsing.dates import parse_date
from dgflow.data.readers import read_examples
from dgflow.data.readers.formats import base
from dgflow.inputs.settings import DatasetEntry
from helpers import offered, refusal, surveyed

N_ROWS = 60
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "domain": np.repeat(["a", "b", "c"], 20),
        "label": RNG.choice(["no", "yes"], N_ROWS),
        "depth": RNG.normal(size=N_ROWS).round(3),
    }
)
DAYS = pd.Series(pd.Timestamp("2023-12-25") + pd.to_timedelta(RNG.integers(0, 400, N_ROWS), "D"))
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="NA"),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=",", na_rep="?"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.fixture(autouse=True)
def folder(project):
    pass


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut every table into blocks of about ten rows."""
    monkeypatch.setattr(base, "BLOCK_BYTES", 150)
    monkeypatch.setattr(base, "MIN_BYTES_PER_COLUMN", 1)


def saved(**columns):
    cycled = {name: np.resize(np.array(cells, object), N_ROWS) for name, cells in columns.items()}
    TABLE.assign(**cycled).to_csv("t.csv", index=False)
    return "t.csv"


def as_options(setting):
    """The reading options that some settings from a config stand for."""
    reading = DatasetEntry(path="t.csv", **setting).runtime().reading
    return {name: getattr(reading, name) for name in setting}


def read(path, **options):
    """The features as a data frame with categories as text, and the type of each column."""
    reading = Reading(**options)
    frames = []
    for rows in read_examples([Path(path)], reading):
        frame = pd.DataFrame(rows.features, columns=reading.feature_names)
        for position, texts in rows.categories.items():
            frame[frame.columns[position]] = pd.Series(texts.to_pylist(), dtype=object)
        frames.append(frame)
    reading.raise_problems("data")
    types = {column.name: column.type for column in reading.feature_columns}
    return pd.concat(frames, ignore_index=True), types


def cells_of(column):
    return [None if pd.isna(cell) else cell for cell in column]


def hours_of(dates):
    return ((dates - pd.Timestamp("1970-01-01")) // pd.Timedelta(hours=1)).tolist()


def fingerprints(path, **options):
    return {name: domain.fingerprint for name, domain in surveyed(path, **options).domains.items()}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_types_and_values(suffix):
    frame = TABLE.assign(
        dose=np.resize([1.5, np.nan, 2.25], N_ROWS),
        ward=np.resize(np.array(["east", "None", None, "west"], object), N_ROWS),
        fasting=np.resize([True, False], N_ROWS),
        seen=DAYS.mask(DAYS.index == 5),
    )
    WRITERS[suffix](frame, f"t.{suffix}")
    features, types = read(f"t.{suffix}")
    assert list(types.values()) == ["number", "number", "category", "boolean", "date"]
    assert cells_of(features.dose[:3]) == [1.5, None, 2.25]
    assert cells_of(features.ward[:4]) == ["east", "None", None, "west"]
    assert features.fasting[:2].tolist() == [1, 0]
    assert cells_of(features.seen) == cells_of(hours_of(frame.seen))
    frame.to_csv("clean.csv", index=False)
    assert fingerprints(f"t.{suffix}") == fingerprints("clean.csv")


def test_a_table_of_numbers_has_the_fingerprint_that_stored_results_were_made_with():
    TABLE.assign(label=TABLE.label.replace("no", 'n"é'), fasting=TABLE.depth > 0).to_csv("t.csv")
    expected = 0
    for number, row in enumerate(pd.read_csv("t.csv")[:20].itertuples(), start=1):
        content = hashlib.sha256(np.float32([row.depth, row.fasting]).tobytes()).hexdigest()[:32]
        text = json.dumps([f"a/{number}", row.label, "", None, content], separators=(",", ":"))
        expected += int(hashlib.sha256(text.encode()).hexdigest(), 16)
    assert fingerprints("t.csv")["a"] == expected % 2**128


def test_a_new_category_in_one_domain_changes_no_other_fingerprint():
    before = fingerprints(saved(ward=["east", "west"]))
    after = fingerprints(saved(ward=["aaa", *np.resize(["west", "east"], N_ROWS - 1)]))
    assert [before[name] == after[name] for name in "abc"] == [False, True, True]


@pytest.mark.parametrize("marker", ["", "NA", "?", " ? ", "nan", "NULL", "None", ".", "#DIV/0!"])
def test_the_usual_markers_are_missing_among_numbers(marker):
    features, types = read(saved(dose=[marker, "1.5", "-2"]))
    assert types["dose"] == "number" and cells_of(features.dose[:3]) == [None, 1.5, -2]


@pytest.mark.parametrize("cells", [["x", "y"], ["1.5", "2"], ["2024-01-31", "2024-02-01"]])
def test_a_column_that_starts_empty_is_read_as_if_it_did_not(cells, request):
    saved(late=[""] * 40 + cells * 10)
    whole = fingerprints("t.csv"), read("t.csv")[1]
    request.getfixturevalue("small_blocks")
    assert (fingerprints("t.csv"), read("t.csv")[1]) == whole


@pytest.mark.parametrize("word", ["untested", "None"])
@pytest.mark.parametrize("words_first", [True, False])
def test_words_among_numbers_never_make_the_numbers_categories(small_blocks, word, words_first):
    numbers = RNG.normal(size=20).round(2).tolist()
    cells = [word] * 40 + numbers if words_first else numbers + [word] * 40
    setting = {}
    if words_first or word != "None":
        (setting,) = offered(refusal(saved(dose=cells)), "missing")
    features, types = read(saved(dose=cells), **as_options(setting))
    assert types["dose"] == "number"
    np.testing.assert_allclose(features.dose.dropna(), numbers, rtol=1e-6)


def test_columns_with_one_fault_share_one_message_whose_advice_works():
    faulty = {f"dose {number}": ["1.5", "n.d.", "2", "3"] for number in range(200)}
    message = refusal(saved(**faulty))
    assert len(message.splitlines()) == 1
    features, _ = read("t.csv", **as_options(offered(message, "missing")[0]))
    assert cells_of(features["dose 199"][:2]) == [1.5, None]


def test_codes_that_mix_numbers_and_words_become_categories_when_asked():
    (setting,) = offered(refusal(saved(diag=["250.1", "038", "V57", "38.0"])), "categorical")
    features, _ = read("t.csv", **setting)
    assert features.diag[:4].tolist() == ["250.1", "38", "V57", "38"]


def test_a_second_row_of_the_header_is_one_fault():
    frame = TABLE.assign(speed=TABLE.depth**2)
    words = pd.DataFrame([["Where?", "Ill?", "How deep?", "How fast?"]], columns=frame.columns)
    pd.concat([words, frame]).to_csv("t.csv", index=False)
    message = refusal("t.csv")
    assert "row 2" in message and "header" in message and len(message.splitlines()) == 1
    assert "ignore_columns" not in message


def test_the_setting_missing_applies_to_its_columns_however_a_value_is_written():
    saved(chol=["0.0", "200", "-9999"], rain=["0", "1.5", "-9999.0"], ward=["0", "-9999", "east"])
    missing = {"*": ["-9999"], "Chol": ["0"]}
    features, _ = read("t.csv", missing=missing, categorical=["ward"])
    assert cells_of(features.chol[:3]) == [None, 200, None]
    assert cells_of(features.rain[:3]) == [0, 1.5, None]
    assert cells_of(features.ward[:3]) == ["0", None, "east"]


@pytest.mark.parametrize("setting", [{"categorical": ["dept"]}, {"missing": {"dept": ["0"]}}])
def test_a_misspelt_column_in_a_setting_is_named(setting):
    assert "Did you mean 'depth'?" in refusal(saved(), **setting)


def test_nan_in_an_array_is_missing_only_when_the_user_says_so():
    features = np.where(np.eye(N_ROWS, 2), np.nan, RNG.normal(size=(N_ROWS, 2)))
    np.savez("t.npz", X=features, domain=list(TABLE.domain), label=list(TABLE.label))
    (setting,) = offered(refusal("t.npz"), "missing")
    assert surveyed("t.npz", **as_options(setting)).is_mixed


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%d/%m/%Y",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%B %d, %Y",
    ],
)
def test_dates_are_read_in_their_usual_forms(form):
    has_time = "%M" in form
    dates = DAYS + pd.to_timedelta(np.arange(N_ROWS) % 24 * has_time, "h")
    features, types = read(saved(seen=dates.dt.strftime(form).tolist()))
    assert types["seen"] == "date" and features.seen.tolist() == hours_of(dates)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)))
def test_any_iso_date_gives_its_hour_exactly_in_32_bits(moment):
    hours = (moment - datetime(1970, 1, 1)) // timedelta(hours=1)
    assert np.float32(parse_date(moment.isoformat(), day_first=True)) == hours


def test_dates_that_can_be_read_in_two_ways_stop_until_the_user_says():
    message = refusal(saved(seen=["01/02/2024", "03/04/2024"]))
    months = []
    for setting in offered(message, "day_first"):
        features, _ = read("t.csv", **setting)
        months.append(pd.to_datetime(int(features.seen[0]), unit="h").month)
    assert months == [2, 1]


def test_rows_without_a_label_are_left_out_and_counted():
    survey = surveyed(saved(label=["0", "NA", "1", "", "?", "1"]))
    assert survey.classes == ["0", "1"] and survey.label_type == "integer"
    assert sum(domain.size for domain in survey.domains.values()) == 30
    (warning,) = survey.warnings
    assert warning.startswith("30 rows have no label and are left out, such as t.csv, row 3")


def test_a_label_column_that_is_empty_is_named_as_the_cause():
    assert "the label is missing in every row" in refusal(saved(label=[""]))


@pytest.mark.parametrize("cell", ["-1,234,567.5", "-1.234.567,5", "-1\xa0234\xa0567,50"])
def test_thousands_separators_are_read_where_the_number_shows_what_they_are(cell):
    assert read(saved(income=[cell, "3"]))[0].income[:2].tolist() == [-1234567.5, 3]


@pytest.mark.parametrize(
    ("name", "separator", "options"),
    [("t.csv", ",", {}), ("t.csv", "'", {}), ("t.txt", ".", {"sep": ";", "decimal": ","})],
)
def test_whole_numbers_may_have_separators_once_fractions_show_the_mark(name, separator, options):
    incomes = np.resize([900, 2558, 1_000_000], N_ROWS)
    cells = [f"{income:,}".replace(",", separator) for income in incomes]
    TABLE.assign(income=cells).to_csv(name, index=False, **options)
    assert read(name)[0].income.tolist() == incomes.tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_separator_that_nothing_explains_can_be_settled_either_way(suffix):
    path = f"t.{suffix}"
    WRITERS[suffix](TABLE.assign(depth=np.resize(["4,698", "881"], N_ROWS)), path)
    settings = offered(refusal(path), "decimal")
    first_values = [read(path, **setting)[0].depth[0] for setting in settings]
    assert first_values == pytest.approx([4.698, 4698])


def test_a_duration_is_a_number_of_seconds():
    TABLE.assign(stay=pd.to_timedelta(np.resize([1, None, 2.5], N_ROWS), "h")).to_parquet(
        "t.parquet"
    )
    np.testing.assert_array_equal(read("t.parquet")[0].stay[:3], [3600, np.nan, 9000])


def test_dates_that_databases_use_for_none_are_missing():
    frame, _ = read(saved(day=["1970-01-02", "0000-00-00", "9999-12-31", "03JAN1970:05:00:00"]))
    np.testing.assert_array_equal(frame.day[:4], [24, np.nan, np.nan, 53])


def test_one_mistyped_date_does_not_turn_the_others_round(small_blocks):
    days = ["01/02/2024"] * 50 + ["02/24/2024"] + ["01/02/2024"] * 9
    assert "'02/24/2024' in t.csv, row 52" in refusal(saved(day=days), day_first=True)


def test_a_row_in_which_several_markers_first_appear_is_no_second_header():
    message = refusal(saved(age=[30, 41, 52, "unknown"], income=[1, 2, 3, "refused"]))
    assert offered(message, "missing") == [{"missing": {"age": ["unknown"], "income": ["refused"]}}]


def test_a_grouped_fraction_shows_the_decimal_mark_of_its_file():
    frame, _ = read(saved(depth=["1.234", "1.200,50"]))
    assert frame.depth[:2].tolist() == [1234, 1200.5]


def test_dates_in_both_orders_are_one_fault():
    message = refusal(saved(day=["24/03/2024", "03/24/2024"]))
    assert "\n" not in message
    assert "2024-01-31" in message


@pytest.mark.parametrize(
    ("cells", "setting"),
    [([*map(str, range(19)), "<0.5"], "missing"), (["0", "1", "0", "m", "f"], "categorical")],
)
def test_the_first_advice_on_words_among_numbers_loses_the_least(cells, setting):
    first_advice = offered(refusal(saved(level=cells)), r"\w+")[0]
    assert list(first_advice) == [setting]
    assert surveyed("t.csv", **as_options(first_advice)).feature_names == ["depth", "level"]


def test_a_column_without_any_value_gets_a_warning():
    (warning,) = surveyed(saved(bmi=[""])).warnings
    assert warning.startswith("no row has a value in the column 'bmi'")


@pytest.mark.parametrize("role", ["domain", "label"])
def test_a_marker_that_is_taken_as_a_name_gets_a_warning(role):
    (warning,) = surveyed(saved(**{role: ["NA", "EU"]})).warnings
    assert warning.startswith("'NA' is read as")


def test_a_dot_among_classes_may_mark_a_missing_label():
    (setting,) = offered(refusal(saved(label=["no", "yes", "."])), "ignore_classes")
    assert surveyed("t.csv", **setting).classes == ["no", "yes"]


def test_a_class_called_na_can_be_kept():
    (warning,) = surveyed(saved(label=["NA", "EU", "AS"])).warnings
    assert surveyed("t.csv", **offered(warning, "accept")[0]).classes == ["AS", "EU", "NA"]


def test_a_domain_without_any_label_is_named():
    survey = surveyed(saved(label=TABLE.label.mask(TABLE.domain == "c", "").tolist()))
    assert list(survey.domains) == ["a", "b"] and "domain 'c'" in survey.warnings[0]


def test_repeated_names_are_numbered_and_can_be_ignored_together_or_alone():
    frame = TABLE.assign(b=TABLE.depth**2, c=TABLE.depth**3, d=TABLE.depth**4)
    frame.to_csv("t.csv", index=False, header=["domain", "label", "x", "X", "x.1", "y"])
    assert surveyed("t.csv").feature_names == ["x", "X.2", "x.1", "y"]
    assert surveyed("t.csv", ignore_columns=["x"]).feature_names == ["x.1", "y"]
    assert surveyed("t.csv", ignore_columns=["x.2"]).feature_names == ["x", "x.1", "y"]
