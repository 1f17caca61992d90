"""Ready features in the files that they come in. All data are synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.io import savemat

from helpers import blobs, contents, offered, refusal, surveyed

ARRAYS = blobs(sizes=(9, 9, 9), width=4, domains=["art_work", "photo", "sketch"])
X, DOMAIN, Y = ARRAYS["X"].round(3), ARRAYS["domain"], ARRAYS["label"]
NAMES = pd.DataFrame({"domain": DOMAIN, "label": Y})
TABLE = NAMES.join(pd.DataFrame(X).add_prefix("f"))
CLEAN = sorted((str(d), str(y), x.tobytes()) for d, y, x in zip(DOMAIN, Y, X, strict=True))
DATA = Path("data")


@pytest.fixture(autouse=True)
def folder(project):
    DATA.mkdir()


def each_domain(save):
    for domain in np.unique(DOMAIN):
        save(f"data/{domain}", X[domain == DOMAIN], Y[domain == DOMAIN])


def in_own_folder(stem, x, y):
    Path(stem).mkdir()
    np.save(f"{stem}/X.npy", x)
    np.save(f"{stem}/y.npy", y)


def by_split(stem, x, y):
    for split, rows in (("train", slice(6)), ("test", slice(6, None))):
        pd.DataFrame(x[rows]).assign(label=y[rows]).to_csv(f"{stem}_{split}.csv")


PER_DOMAIN = {
    "mat": lambda s, x, y: savemat(f"{s}_SURF_L10.mat", {"fts": x, "labels": y[:, None] * 1.0}),
    "mat, turned": lambda s, x, y: savemat(f"{s}.mat", {"a": sparse.csc_array(x.T), "b": y}),
    "npz": lambda s, x, y: np.savez(s, X=x, y=y),
    "npy": lambda s, x, y: np.save(s, np.c_[x, y]),
    "npy pairs": lambda s, x, y: (np.save(f"{s}_features", x), np.save(f"{s}_labels", y)),
    "npy in folders": in_own_folder,
    "no header": lambda s, x, y: np.savetxt(f"{s}.csv", np.c_[x, y], delimiter=","),
    "label first": lambda s, x, y: np.savetxt(f"{s}.tsv.gz", np.c_[y, x], delimiter="\t"),
    "pandas' header": lambda s, x, y: pd.DataFrame(np.c_[x, y]).to_csv(f"{s}.csv", index=False),
    "decimal commas": lambda s, x, y: pd.DataFrame(np.c_[x, y]).to_csv(
        f"{s}.csv", sep=";", decimal=",", header=False, index=False
    ),
    "splits": by_split,
}


@pytest.mark.parametrize("form", PER_DOMAIN)
def test_a_file_for_each_domain(form):
    each_domain(PER_DOMAIN[form])
    assert contents(DATA, judged=True) == CLEAN


def arrow(path):
    table = pa.Table.from_pandas(TABLE)
    with pa.ipc.new_stream(path, table.schema) as file:
        file.write_table(table)


def with_title_and_notes(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Some notes"]]).to_excel(book, sheet_name="about")
        TABLE.to_excel(book, startrow=2, index=False)


WHOLE = {
    **{f"t.csv.{packing}": TABLE.to_csv for packing in ("gz", "bz2", "xz", "zip")},
    "t.xlsx": with_title_and_notes,
    "t.arrow": arrow,
    "t.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "by domain": lambda path: TABLE.to_parquet(path, partition_cols=["domain"]),
    "by both": lambda path: TABLE.assign(day=1).to_parquet(
        path, partition_cols=["day", "label", "domain"]
    ),
    "list.parquet": NAMES.assign(embedding=list(X), text="words").to_parquet,
    "list.csv": NAMES.assign(vector=X.tolist()).to_csv,
    "t.mat": lambda path: savemat(path, {"X": X, "label": Y, "domain": DOMAIN.astype(object)}),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_table_in_another_format_alone_or_in_a_folder(name):
    WHOLE[name](f"data/{name}")
    assert contents(DATA / name, judged=True) == contents(DATA, judged=True) == CLEAN


def test_a_layout_picks_files_and_names_their_domains():
    each_domain(lambda s, x, y: savemat(f"{s}.v2.mat", {"X": x, "y": y}))
    savemat("data/means.mat", {"X": X})
    assert contents(DATA, layout="{domain}.v2.mat") == CLEAN


def test_a_file_for_each_example():
    for number, (domain, label, x) in enumerate(zip(DOMAIN, Y, X, strict=True)):
        (DATA / domain / str(label)).mkdir(parents=True, exist_ok=True)
        np.save(DATA / domain / str(label) / f"v{number}", x)
    assert contents(DATA, **offered(refusal(DATA), "layout")[0]) == CLEAN


def test_shards_are_not_taken_for_domains():
    for part in (0, 1):
        TABLE[part::2].rename(columns={"domain": "site"}).to_csv(f"data/part-{part}.csv")
    assert contents(DATA, **offered(refusal(DATA), "columns")[0]) == CLEAN


@pytest.mark.parametrize(
    "save",
    [
        lambda s, x, y: savemat(f"{s}.mat", {"X": x, "fold": y[::-1], "gnd": y}),
        lambda s, x, y: np.savetxt(f"{s}.csv", np.c_[y > 0, x, y], delimiter=","),
        lambda s, x, y: np.save(s, np.c_[y > 0, x, y]),
    ],
)
def test_labels_that_could_be_in_two_places_are_not_guessed(save):
    each_domain(save)
    choices = [contents(DATA, **each) for each in offered(refusal(DATA), "columns")]
    labels = [sorted(label for _, label, _ in found) for found in choices]
    assert len(choices) == 2 and sorted(map(str, Y)) in labels


@pytest.mark.parametrize("other", ["west.xls", "west.txt"])
def test_a_domains_file_of_another_kind_is_not_lost_silently(other):
    each_domain(by_split)
    (DATA / other).write_text("label,0,1,2,3")
    assert f"{other} is skipped" in refusal(DATA)


def test_files_without_headers_must_be_equally_wide():
    each_domain(PER_DOMAIN["no header"])
    np.savetxt("data/wide.csv", np.c_[X, X[:, 0], Y], delimiter=",")
    assert "wide.csv has columns that the first file lacks: column 5" in refusal(DATA)


def test_a_second_sheet_of_rows_is_not_lost_silently():
    with pd.ExcelWriter("t.xlsx") as book:
        TABLE.to_excel(book, sheet_name="May")
        TABLE.to_excel(book, sheet_name="June")
    assert "the sheet 'May' of t.xlsx is read, and not June" in refusal("t.xlsx")


@pytest.mark.parametrize("column", ["path", "image", "file_name", "features", "group", "id"])
def test_ignore_columns_wins_over_any_role(column):
    TABLE.assign(**{column: "gone.jpg"}).to_csv("t.csv")
    assert contents(Path("t.csv"), judged=True, ignore_columns=[column]) == CLEAN


def test_features_beside_paths_that_are_gone_get_the_setting_that_reads_them():
    TABLE.assign(path="gone.jpg").to_csv("t.csv")
    assert contents(Path("t.csv"), **offered(refusal("t.csv"), "ignore_columns")[0]) == CLEAN


def named(classes, rows=1):
    table = pd.concat([TABLE] * rows).assign(label=lambda t: np.array(classes)[t.label])
    return table.join(pd.DataFrame(np.zeros((27, 100))).add_prefix("g")).to_csv(index=False)


@pytest.mark.parametrize(
    ("classes", "encoding"),
    [
        *((["猫", "狗", "σΔ"], each) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")),
        *((["été", "µg", "l’eau"], each) for each in ("utf-8", "cp1252", "utf-16-le")),
    ],
)
def test_encodings_that_can_be_told_apart_are_read(classes, encoding):
    Path("t.csv").write_bytes(named(classes, rows=10).encode(encoding))
    assert set(surveyed("t.csv").classes) == set(classes)


@pytest.mark.parametrize(
    ("classes", "encoding"),
    [
        (["杯子", "钥匙", "钢笔"], "gbk"),
        (["кот", "пёс", "ёж"], "cp1251"),
        (["ねこ", "犬", "鳥"], "sjis"),
    ],
)
def test_any_other_encoding_is_refused_until_it_is_named(classes, encoding):
    Path("t.csv").write_bytes(named(classes).encode(encoding))
    assert offered(refusal("t.csv"), "encoding")
    assert set(surveyed("t.csv", encoding=encoding).classes) == set(classes)


@pytest.mark.parametrize("rows", [1, 30])
def test_one_stray_byte_in_utf_8_is_refused_wherever_it_is(rows):
    before, _, after = named(["café", "thé", "eau"], rows).encode().rpartition(b"eau")
    Path("t.csv").write_bytes(before + b"eau\xa0" + after)
    assert offered(refusal("t.csv"), "encoding")


def test_windows_1252_is_found_by_its_one_accent_at_the_very_end():
    before, _, after = named(["a", "b", "cafe"], 30).rpartition("cafe")
    Path("t.csv").write_bytes(f"{before}café{after}".encode("cp1252"))
    assert surveyed("t.csv").classes == ["a", "b", "cafe", "café"]
