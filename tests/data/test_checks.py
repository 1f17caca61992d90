"""What stops a run or is warned of, though it could be read. All data are synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.core.errors import DgflowError
from dgflow.data.example import Reading
from dgflow.data.preprocessing import Preprocessing
from dgflow.data.readers import read_examples
from helpers import (
    blobs,
    config_for,
    experiment,
    image_files,
    listing,
    offered,
    plan_of,
    refusal,
    run_here,
    stale,
    surveyed,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project")
ARRAYS = blobs(sizes=(12, 12, 12))
TABLE = pd.DataFrame(ARRAYS["X"].astype(float)).add_prefix("f")
TABLE = TABLE.assign(domain=ARRAYS["domain"], label=ARRAYS["label"].astype(str))
IN_C, IS_FIRST = TABLE.domain == "c", TABLE.index == 0


def saved(**columns):
    TABLE.assign(**columns).to_csv("t.csv", index=False)
    return "t.csv"


def relabelled(*classes):
    return saved(label=np.resize(classes, len(TABLE)))


DOUBTS = {
    "no_shared_class": {"label": TABLE.label.mask(IN_C, "c" + TABLE.label)},
    "split_names": {"domain": TABLE.domain.map({"a": "train", "b": "val", "c": "Test"})},
    "equal_numbers": {"label": TABLE.label.mask(IN_C & (TABLE.label == "1"), "1.0")},
    "unlabelled": {"label": TABLE.label.mask(TABLE.index % 4 == 0, "-1")},
    "huge_values": {"f2": TABLE.f2.mask(IS_FIRST, 1e20)},
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_stops_a_run_until_it_is_accepted_and_is_then_a_warning(doubt):
    assert offered(refusal(saved(**DOUBTS[doubt])), "accept") == [{"accept": [doubt]}]
    with pytest.raises(DgflowError, match=doubt):
        plan_of(config_for("t.csv"))
    run_here(config_for({"path": "t.csv", "accept": doubt}), "data_problems")
    assert listing("data_problems").Kind[0] == "warning"


@pytest.mark.parametrize(
    ("columns", "setting", "size"),
    [
        (DOUBTS["equal_numbers"], "rename", 36),
        (DOUBTS["unlabelled"], "ignore_classes", 27),
    ],
)
def test_the_remedy_that_is_offered_works(columns, setting, size):
    survey = surveyed("t.csv", **offered(refusal(saved(**columns)), setting)[0])
    assert survey.classes == ["0", "1", "2"]
    assert sum(domain.size for domain in survey.domains.values()) == size


def test_a_value_that_overflows_is_named_by_row_and_column():
    assert "t.csv, row 2, column 'f2': 1e+20" in refusal(saved(**DOUBTS["huge_values"]))
    np.savez("t.npz", **ARRAYS | {"X": np.where(np.eye(36, 6, -5), 1e20, ARRAYS["X"])})
    assert "t.npz, row 5, column 0" in refusal("t.npz")


@pytest.mark.parametrize("classes", ["-1 1", "+ -", "train car", "-2 -1 0 1 2"])
def test_real_classes_that_look_like_markers_or_splits_are_read(classes):
    survey = surveyed(relabelled(*classes.split()))
    assert set(survey.classes) == set(classes.split()) and not survey.warnings


@pytest.mark.parametrize("classes", ["-1 0 1", "None mild severe", "unknown cat dog"])
def test_a_class_that_is_as_often_a_marker_as_real_stops_until_the_user_says_which(classes):
    _, *real_classes = classes.split()
    message = refusal(relabelled(*classes.split()))
    assert set(surveyed("t.csv", **offered(message, "ignore_classes")[0]).classes) == {
        *real_classes
    }
    survey = surveyed("t.csv", **offered(message, "accept")[0])
    assert len(survey.classes) == 3 and not survey.warnings


def test_advice_keeps_what_a_setting_already_has():
    message = refusal(relabelled("-1", "?", "0", "1"), ignore_classes=["?"], accept=["masks"])
    assert offered(message, "ignore_classes") == [{"ignore_classes": ["?", "-1"]}]
    assert offered(message, "accept") == [{"accept": ["masks", "unlabelled"]}]


def test_a_value_beyond_float32_cannot_be_accepted():
    saved(f2=TABLE.f2.mask(IS_FIRST, 1e39))
    assert "too large for a 32-bit float" in refusal("t.csv", accept=["huge_values"])


def quantities(name):
    rng = np.random.default_rng(0)
    return {
        "fractions": rng.normal(10, 2, 300).round(1),
        "prices": rng.integers(50, 900, 300) * 1000,
        "counts from 0": rng.geometric(0.15, 3000) - 1,
        "counts with a peak": rng.binomial(16, 0.5, 3000),
        "ages": rng.integers(18, 90, 3000),
        "with a missing value": [*rng.integers(0, 10**4, 299), "NA"],
        "ratings": rng.integers(1, 6, 300),
        "half stars": rng.integers(1, 11, 300) / 2,
        "1,000 class numbers": rng.integers(0, 1000, 8000),
        "numbered from the commonest": np.repeat(
            np.arange(40), np.geomspace(200, 5, 40).astype(int)
        ),
        "codes": rng.choice(rng.choice(9999, 30), 1500),
        "balanced": np.repeat(np.arange(100, 150), 6),
    }[name]


def saved_with_label(labels):
    rng = np.random.default_rng(1)
    domains = np.resize(["a", "b"], len(labels))
    x = rng.normal(size=len(labels))
    pd.DataFrame({"domain": domains, "label": labels, "x": x}).to_csv("t.csv", index=False)
    return "t.csv"


@pytest.mark.parametrize(
    "name",
    ["fractions", "prices", "counts from 0", "counts with a peak", "ages", "with a missing value"],
)
def test_a_quantity_as_the_label_is_regression(name):
    survey = surveyed(saved_with_label(quantities(name)))
    assert survey.task == "regression" and survey.classes == []


@pytest.mark.parametrize(
    "name",
    [
        "ratings",
        "half stars",
        "1,000 class numbers",
        "numbered from the commonest",
        "codes",
        "balanced",
    ],
)
def test_classes_that_have_numbers_are_read(name):
    labels = quantities(name)
    assert len(surveyed(saved_with_label(labels)).classes) == len(set(labels))


def test_numbers_that_look_like_a_quantity_can_be_accepted_as_classes():
    (note,) = surveyed(saved_with_label(quantities("ages"))).notes
    (setting,) = offered(note, "task")
    assert len(surveyed("t.csv", **setting).classes) == 72


def test_the_smallest_domain_that_passes_can_be_run():
    saved(domain=TABLE.domain.mask(TABLE.index < 2, "tiny"))
    studies = experiment("linear"), experiment("compare", methods=["linear", "CORAL"], trials=1)
    run_here(config_for("t.csv", *studies), "linear_runs", "leaderboard")
    assert "tiny" in set(listing("linear_runs").held_out)
    assert set(listing("leaderboard").method) == {"linear", "CORAL", "constant"}


FILES = image_files(each=4)
COPIES = {
    "b/cat/across.png": FILES["a/cat/0.png"],
    "c/dog/within.png": FILES["c/dog/0.png"],
    "a/dog/conflict.png": FILES["a/cat/1.png"],
}


def test_copies_reach_the_summary_the_table_and_the_reports_first_screen():
    write_files(Path("data"), FILES | COPIES)
    run_here(config_for("data", experiment("linear", held_out=["a"])), "report", "data_problems")
    page = Path("results/report.html").read_text()
    places = Path("results/summary.txt").read_text(), page[: page.index("<h2")]
    for text in (*places, " ".join(listing("data_problems").Detail)):
        assert "6 examples are copies of each other" in text
        assert "labels that conflict, such as a/cat/1.png and a/dog/conflict.png" in text
        assert "None were found" not in text


def test_dropping_keeps_one_of_each_and_none_whose_labels_conflict():
    folder = write_files(Path("data"), FILES | COPIES)
    kept = {example.id for example in read_examples([folder], Reading(duplicates="drop"))}
    assert kept == FILES.keys() - {"a/cat/1.png"}
    alone = read_examples([folder], Reading(duplicates="drop", only_domains={"b"}))
    assert {example.id for example in alone} == {name for name in kept if name[0] == "b"}
    assert not surveyed(folder, duplicates="drop").warnings


def test_dropping_redoes_only_the_domains_that_lose_an_example():
    write_files(Path("data"), FILES | {"b/cat/across.png": FILES["a/cat/0.png"]})
    run_here(config_for("data"), "features")
    redone = stale(config_for({"path": "data", "duplicates": "drop", "accept": "unlabelled"}))
    assert {name for name in redone if "features" in name} == {"features/toy/raw/b.parquet"}


def test_a_domain_of_nothing_but_copies_does_not_vanish_silently():
    write_files(Path("data"), FILES | {f"d{n[1:]}": c for n, c in FILES.items() if n[0] == "a"})
    assert "the domain 'd' is dropped" in surveyed("data", duplicates="drop").warnings[0]


def test_a_group_in_two_domains_is_warned_of():
    groups = np.where(TABLE.index % 12 == 0, "both", "")
    assert surveyed(saved(group=groups), duplicates="allow").warnings == [
        "these groups span several domains, which leaks the held-out domain: both"
    ]


def test_an_accepted_value_that_overflows_when_it_is_standardised_stops_a_run():
    features = np.float32([[1, 0.01], [2, 0.02], [3, 3e38]])
    preprocessing = Preprocessing.fit(features, np.array([True, True, False]), "standard")
    with pytest.raises(DgflowError, match="feature 2 has a value that overflows"):
        preprocessing.transform_dataset(features)
