"""Columns and files that could be lost or misread without a word. All data are synthetic."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.data.example import Reading
from dgflow.data.readers import read_examples
from helpers import blobs, offered, refusal, surveyed

ARRAYS = blobs(sizes=(9, 9, 9), width=2)
FEATURES = ["depth", "speed"]
TABLE = pd.DataFrame(ARRAYS["X"], columns=FEATURES)
TABLE = TABLE.assign(domain=ARRAYS["domain"], label=ARRAYS["label"])
ROWS = np.arange(27)
COUNTS = [ROWS + 1001, np.random.default_rng(0).permutation(27), ROWS % 9 + 1, ROWS * 3 // 2]


@pytest.fixture(autouse=True)
def folder(project):
    Path("data").mkdir()


def saved(name, values):
    TABLE.assign(**{name: values}).to_csv("t.csv", index=False)
    return "t.csv"


def save_each_domain():
    for domain, rows in TABLE.groupby("domain"):
        rows.drop(columns="domain").to_csv(f"data/{domain}.csv", index=False)


@pytest.mark.parametrize("name", ["Row No.", "PassengerId", "sample_id", "index"])
def test_a_column_is_dropped_if_both_its_name_and_its_values_show_an_index(name):
    for values in COUNTS:
        assert surveyed(saved(name, values)).feature_names == FEATURES


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(("dose_mg", values) for values in COUNTS),
        ("lipid", ROWS),
        ("index", 1.5 + ROWS**2 % 7 / 100),
        ("Index", ROWS % 2),
        ("fold", ROWS % 5),
    ],
)
def test_a_column_that_may_be_no_feature_stops_until_the_user_says(name, values):
    message = refusal(saved(name, values))
    (keep,) = offered(message, "keep_columns")
    (ignore,) = offered(message, "ignore_columns")
    assert surveyed("t.csv", **keep).feature_names == [*FEATURES, name]
    assert surveyed("t.csv", **ignore).feature_names == FEATURES


@pytest.mark.parametrize("values", [ROWS % 9 + 2001, ROWS**2, ROWS % 2])
def test_other_whole_numbers_are_features(values):
    assert surveyed(saved("n", values)).feature_names == [*FEATURES, "n"]


def test_a_misspelt_column_in_a_setting_stops_a_run():
    saved("risk_mm", ROWS**2)
    assert "Correct it to 'risk_mm'" in refusal("t.csv", ignore_columns=["risk_m"])
    assert "'dose', which is not among the features" in refusal("t.csv", keep_columns=["dose"])


def test_a_column_that_only_a_later_file_has_stops_a_run():
    save_each_domain()
    pd.read_csv("data/c.csv").assign(age=ROWS[:9] ** 2).to_csv("data/c.csv")
    (setting,) = offered(refusal("data"), "ignore_columns")
    assert setting == {"ignore_columns": ["age"]}
    assert surveyed("data", **setting).feature_names == FEATURES


@pytest.mark.parametrize("domain", ["a", "c"])
def test_a_domain_whose_file_has_only_a_header_stops_a_run(domain):
    save_each_domain()
    Path(f"data/{domain}.csv").write_text("depth,speed,label\n")
    (setting,) = offered(refusal("data"), "ignore_domains")
    assert set(surveyed("data", **setting).domains) == {"a", "b", "c"} - {domain}


def test_an_empty_shard_does_no_harm():
    TABLE.to_csv("data/part-0.csv")
    TABLE[:0].to_csv("data/part-1.csv")
    assert list(surveyed("data").domains) == ["a", "b", "c"]


def test_a_table_in_another_format_stops_a_run_unless_it_repeats_one_that_is_read():
    TABLE.to_parquet("data/all.parquet")
    TABLE.to_csv("data/all.csv")
    assert not surveyed("data").warnings
    TABLE.to_csv("data/more [new].csv")
    assert not surveyed("data", **offered(refusal("data"), "ignore_files")[0]).warnings


def test_json_lines_keep_a_group_that_the_first_row_lacks():
    groups = ["", *(f"person{row // 3}" for row in ROWS[1:])]
    records = TABLE.assign(group=groups).to_dict("records")
    del records[0]["group"]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    (rows,) = read_examples([Path("t.jsonl")], Reading())
    assert list(rows.group) == groups


def test_a_group_that_an_array_file_lacks_is_not_passed_over():
    np.savez("t.npz", **ARRAYS, patients=ROWS // 3)
    assert "has no array 'patient'" in refusal("t.npz", columns={"group": "patient"})
