"""Tables as people and spreadsheets save them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgflow.core.errors import DgflowError
from helpers import (
    config_for,
    contents,
    hub_parquet,
    image_files,
    listing,
    packed,
    run_here,
    write_files,
)

TEXT = "domain,label,f1,f2\nNA,007,1.5,-2\nNA,café,0.25,1e3\n15,007,3,4.125\n"
ROWS = [("NA", "007", [1.5, -2]), ("NA", "café", [0.25, 1000]), ("15", "007", [3, 4.125])]
CLEAN = sorted((domain, label, np.float32(x).tobytes()) for domain, label, x in ROWS)


def with_column(name):
    lines = TEXT.splitlines()
    return "\n".join(f"{index or name},{line}" for index, line in enumerate(lines))


FORMS = {
    "clean": TEXT.encode(),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "tabs": TEXT.replace(",", "\t").encode(),
    "decimal commas": TEXT.replace(",", ";").replace(".", ",").encode(),
    "header case and spaces": TEXT.replace("domain,label", " Domain , LABEL").encode(),
    "empty rows": TEXT.replace("\n", "\n\n,,,\n").encode(),
    "title rows": f"My features, by domain\nExported today,,,\n\n{TEXT}".encode(),
    "trailing delimiter": TEXT.replace("\n", ",\n").encode(),
    **{f"column '{name}'": with_column(name).encode() for name in ("", "Unnamed: 0", "id", "ID")},
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_like_a_clean_one(project, form):
    (project / "t.csv").write_bytes(FORMS[form])
    assert contents(project / "t.csv") == CLEAN


def test_parquet_and_npz_read_the_same(project):
    frame = pd.read_csv(
        io.StringIO(TEXT), dtype={"domain": str, "label": str}, keep_default_na=False
    )
    frame.set_axis([7, 5, 9]).to_parquet(project / "wide.parquet")
    x = frame[["f1", "f2"]].to_numpy()
    frame[["domain", "label"]].assign(features=list(x)).to_parquet(project / "lists.parquet")
    np.savez(
        project / "t.npz", X=x, domain=frame.domain.to_numpy(str), label=frame.label.to_numpy(str)
    )
    for name in ("wide.parquet", "lists.parquet", "t.npz"):
        assert contents(project / name) == CLEAN


def test_columns_can_be_mapped_and_ignored(project):
    (project / "t.csv").write_text(with_column("age").replace("domain,label", "Site,kind"))
    with pytest.raises(DgflowError, match=r"no column 'domain'.*Choose from: age, Site, kind"):
        contents(project / "t.csv")
    mapped = {"columns": {"domain": "site", "label": "kind"}, "ignore_columns": ["Age"]}
    assert contents(project / "t.csv", **mapped) == CLEAN


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1e3", "inf", "row 3, column 'f2' is infinite"),
        ("1e3", "1e99", "row 3, column 'f2'"),
        ("1e3", "1_0", "'f2' holds numbers, .* '1_0' in t.csv, row 3"),
        ("1e3", '"1,00"', "'1,00' in t.csv, row 3"),
        ("1e3", "1,5", "row 3 has 5 cells, but the header has 4"),
        ("f2", "Label", "2 columns named 'label'"),
        (TEXT, "", "is empty"),
        (TEXT, 'domain,label,f\na,x,"1,234"\na,y,5', "thousands separator"),
        (TEXT, "domain;label;f\na;x;1.234\na;y;5", "thousands separator"),
    ],
)
def test_faults_are_located(project, old, new, message):
    (project / "t.csv").write_text(TEXT.replace(old, new))
    with pytest.raises(DgflowError, match=message):
        contents(project / "t.csv")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": [[1.0], [np.nan]]}, "row 1, column 0 is not a number"),
        ({"label": ["x"]}, "'label' has shape"),
        ({"label": np.array(["x", "y"], object)}, "Python objects"),
        ({"X": [1.0, 2.0]}, "numeric matrix"),
    ],
)
def test_faults_in_an_npz_are_named(project, arrays, message):
    np.savez("t.npz", **{"X": [[1.0], [2.0]], "domain": ["a", "b"], "label": ["x", "y"]} | arrays)
    with pytest.raises(DgflowError, match=message):
        contents(project / "t.npz")


def test_every_container_of_the_same_images_gives_the_same_results(project):
    files = image_files()
    listed = pd.DataFrame(
        [(name, *name.split("/")[:2]) for name in reversed(files)],
        columns=["path", "domain", "label"],
    )
    write_files(project / "folder", files)
    write_files(project, {"data.zip": packed(files, "data.zip"), "hub.parquet": hub_parquet(files)})
    listed.to_parquet("folder/list.parquet")
    listed.assign(path=listed.path.str.replace("/", "\\")).to_csv("folder/list.tsv", sep="\t")
    results = []
    for path in ("folder", "data.zip", "hub.parquet", "folder/list.parquet", "folder/list.tsv"):
        run_here(config_for(path), "linear_paths")
        results.append(listing("linear_paths"))
    assert results[0].target_ramp.nunique() > 1
    for other in results[1:]:
        pd.testing.assert_frame_equal(other, results[0])


NAMES = st.text("ab7 ,;'\"é-=#.", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    rows=st.lists(st.tuples(NAMES, NAMES, st.integers(-(10**6), 10**6)), max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_wrote_is_read_back(
    tmp_path_factory, rows, delimiter, mark, encoding, quoting
):
    rows = [*rows, ("d", "x", 1), ("d", "y", 2)]
    path = tmp_path_factory.mktemp("table") / "t.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerow(["label", "value", "domain"])
        writer.writerows(
            (label, str(n / 16).replace(".", mark), domain) for domain, label, n in rows
        )
    assert contents(path) == sorted(
        (d, label, np.float32(n / 16).tobytes()) for d, label, n in rows
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    start=st.integers(0, len(TEXT)),
    noise=st.binary(max_size=8),
    suffix=st.sampled_from([".csv", ".csv", ".parquet", ".npz", ".zip"]),
)
def test_a_mangled_file_is_read_or_refused_but_never_crashes(
    tmp_path_factory, start, noise, suffix
):
    path = (tmp_path_factory.mktemp("table") / "t").with_suffix(suffix)
    path.write_bytes(TEXT.encode()[:start] + noise + TEXT.encode()[start + 2 :])
    try:
        assert 0 < len(contents(path)) <= 4
    except DgflowError as error:
        assert str(error)


def test_shards_with_columns_in_another_order_mix_up_no_features(tmp_path):
    frame = pd.DataFrame({"domain": ["a", "b"], "label": ["x", "y"], "u": [1, 2], "v": [3, 4]})
    shards = tmp_path / "shards"
    shards.mkdir()
    frame.to_parquet(tmp_path / "whole.parquet")
    frame[:1].to_parquet(shards / "0.parquet")
    frame.iloc[1:, ::-1].to_parquet(shards / "1.parquet")
    assert contents(shards) == contents(tmp_path / "whole.parquet")


@pytest.mark.parametrize(("cell", "advice"), [("1\0", "NUL byte"), ("checked", "`missing: ")])
def test_a_cell_that_is_no_number_gets_advice_that_fits(tmp_path, cell, advice):
    file = tmp_path / "table.csv"
    file.write_text(f"domain,label,u\na,x,1\nb,y,{cell}\n")
    with pytest.raises(DgflowError, match=advice):
        contents(file)
