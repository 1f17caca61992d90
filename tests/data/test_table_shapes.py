"""Tables whose rows or columns are not laid out as their header says. All are synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.api.advice import combined_advice
from dgflow.cli.dataset_flags import AS_FLAGS
from dgflow.inputs.settings import DatasetEntry
from helpers import offered, refusal, surveyed

pytestmark = pytest.mark.usefixtures("project")

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "domain": np.repeat(["a", "b", "c"], 20),
        "label": RNG.choice(["no", "yes"], 60),
        "age": RNG.integers(20, 80, 60),
        "pressure": RNG.integers(90, 180, 60).astype(object),
    }
)


def save_without_empty_ends(table):
    lines = table.to_csv(index=False).splitlines()
    Path("t.csv").write_text("\n".join(line.rstrip(",") for line in lines))


def test_a_row_that_ends_before_a_feature_stops_a_run_until_it_is_accepted():
    table = TABLE.copy()
    table.loc[4, "pressure"] = None
    table.to_csv("whole.csv", index=False)
    save_without_empty_ends(table)
    message = refusal("t.csv")
    assert "t.csv, row 6 has 3 cells, but the header has 4" in message
    (setting,) = offered(message, "accept")
    assert surveyed("t.csv", **setting).domains == surveyed("whole.csv").domains


def test_a_row_may_end_before_a_column_that_is_ignored():
    TABLE.to_csv("whole.csv", index=False)
    save_without_empty_ends(TABLE.assign(remark=np.resize(["", "late"], 60)))
    assert surveyed("t.csv", ignore_columns=["remark"]).domains == surveyed("whole.csv").domains


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    "index", [RNG.normal(37, 1, 60).round(1), pd.date_range("2024-01-01", periods=60)]
)
def test_a_column_without_a_name_is_not_dropped_if_it_holds_measurements(name, index):
    table = TABLE.set_index(pd.Index(index))
    if name.endswith("csv"):
        table.to_csv(name)
    else:
        table.to_parquet(name)
    (setting,) = offered(refusal(name), "ignore_columns")
    assert DatasetEntry(path=name, **setting).ignore_columns == setting["ignore_columns"]
    assert surveyed(name, **setting).feature_names == ["age", "pressure"]


def test_nested_records_are_not_called_images():
    TABLE.assign(vitals=[{"pulse": 60}] * 60).to_json("t.jsonl", orient="records", lines=True)
    assert offered(refusal("t.jsonl"), r"\w+") == [{"ignore_columns": ["vitals"]}]


def test_a_column_that_a_later_file_lacks_can_be_ignored():
    Path("sites").mkdir()
    for domain, rows in TABLE.groupby("domain"):
        columns = ["label", "age", "pressure"] if domain == "a" else ["label", "age"]
        rows[columns].to_csv(f"sites/{domain}.csv", index=False)
    (setting,) = offered(refusal("sites"), "ignore_columns")
    assert surveyed("sites", **setting).feature_names == ["age"]


def test_the_rarer_spelling_of_a_name_is_renamed():
    TABLE.assign(domain=["A"] * 28 + ["a"] * 2 + ["b"] * 30).to_csv("t.csv", index=False)
    assert offered(refusal("t.csv"), "rename") == [{"rename": {"a": "A"}}]


@pytest.mark.parametrize(("cell", "encoding"), [("01/02/2024", "utf-8"), ("Привет", "cp1251")])
def test_a_setting_that_only_the_user_can_know_is_not_filled_in(cell, encoding):
    TABLE.assign(note=cell).to_csv("t.csv", index=False, encoding=encoding)
    message = refusal("t.csv")
    assert offered(message, "(?:day_first|encoding)")
    assert combined_advice([message], {}, AS_FLAGS) == []
