"""The type of a dataset's labels is the one that pandas or NumPy gives for the same file."""

import numpy as np
import pandas as pd
import pytest

from helpers import surveyed

TYPE_BY_KIND = {"i": "integer", "f": "float", "b": "boolean"}
FORMATS = {
    "csv": (lambda frame, path: frame.to_csv(path, index=False), pd.read_csv),
    "parquet": (lambda frame, path: frame.to_parquet(path), pd.read_parquet),
    "xlsx": (lambda frame, path: frame.to_excel(path, index=False), pd.read_excel),
    "jsonl": (
        lambda frame, path: frame.to_json(path, orient="records", lines=True),
        lambda path: pd.read_json(path, lines=True),
    ),
}
LABELS = [
    [0, 1],
    [0.5, 1.5],
    [True, False],
    ["0", "1"],
    ["01", "02"],
    ["true", "false"],
    ["a", "1"],
]


def table(labels):
    n_rows = 4 * len(labels)
    x = np.random.default_rng(0).normal(size=n_rows)
    return pd.DataFrame({"domain": np.repeat(["p", "q"], n_rows // 2), "label": labels * 4, "x": x})


@pytest.mark.parametrize("labels", LABELS, ids=str)
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_table_has_the_type_that_pandas_reads(tmp_path, suffix, labels):
    write, read = FORMATS[suffix]
    path = tmp_path / f"data.{suffix}"
    write(table(labels), path)
    assert surveyed(path).label_type == TYPE_BY_KIND.get(read(path)["label"].dtype.kind, "text")


@pytest.mark.parametrize("labels", LABELS, ids=str)
def test_an_array_keeps_its_type(tmp_path, labels):
    frame = table(labels)
    y = np.array(labels * 4)
    np.savez(tmp_path / "data.npz", X=frame[["x"]], label=y, domain=list(frame["domain"]))
    assert surveyed(tmp_path / "data.npz").label_type == TYPE_BY_KIND.get(y.dtype.kind, "text")


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        ([0, 1], {"rename": {"0": "no", "1": "yes"}}, "text"),
        ([0, 1, 2], {"rename": {"2": "1"}}, "integer"),
        (["1", "01"], {"accept": ["equal_numbers"]}, "text"),
        (["0", "1", "?"], {"ignore_classes": ["?"]}, "text"),
        (["0", "1", ""], {"ignore_classes": [""]}, "integer"),
    ],
)
def test_settings_that_change_the_classes(tmp_path, labels, settings, expected):
    table(labels).to_csv(tmp_path / "data.csv", index=False)
    assert surveyed(tmp_path / "data.csv", **settings).label_type == expected
