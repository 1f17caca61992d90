"""Where images lie, and the `layout` that says so. All data are synthetic."""

import json
import unicodedata
from pathlib import Path

import pandas as pd
import pytest

from dgflow.data.readers.layout import PathPattern
from helpers import contents, image_files, offered, packed, refusal, surveyed, write_files

pytestmark = pytest.mark.usefixtures("project")
ROWS = [
    (*name.split("/")[:2], content)
    for name, content in image_files(("north", "south", "west"), ("cup", "train"), each=4).items()
]
CLEAN = sorted(ROWS)
DATA = Path("data")


def laid_out(pattern):
    """Return the images, keyed by the paths that a format string gives them.

    `d` is the domain, `c` the class and `n` the image's number. `split` and `half` each divide a
    class in two.
    """
    files = {}
    for n, (domain, label, content) in enumerate(ROWS):
        split = "train" if n % 2 == 0 else "val"
        path = pattern.format(d=domain, c=label, n=n, split=split, half=n % 2 + 1)
        files[path] = content
    return files


def listed(pattern, column="path"):
    """Write the images under `DATA`, and return a table of their domains, labels and paths."""
    files = laid_out(pattern)
    write_files(DATA, files)
    return pd.DataFrame([row[:2] for row in ROWS], columns=["domain", "label"]).assign(
        **{column: list(files)}
    )


@pytest.mark.parametrize(
    "pattern",
    [
        "{d}/images/{c}/{n}.png",
        "top/{d}/JPEGImages/{c}/{n}.png",
        "{d}/{split}/{c}/{n}.png",
        "{split}/{d}/{c}/{n}.png",
        "{d}/{split}_images/data/{c}/{n}.png",
        "{d}/{c}/{split}/{n}.png",
        "{d}/{c}/patient{n}/1.png",
        "{d}/{c}/batch{half}/{n}.png",
    ],
)
def test_what_is_unambiguous_needs_no_setting(pattern):
    Path("data.zip").write_bytes(packed(laid_out(pattern), "data.zip"))
    assert contents(write_files(DATA, laid_out(pattern)), judged=True) == CLEAN
    assert contents(Path("data.zip"), judged=True) == CLEAN


def test_domains_may_differ_in_their_extra_folders():
    files = {
        n.replace("north/", "north/images/"): c for n, c in laid_out("{d}/{c}/{n}.png").items()
    }
    assert contents(write_files(DATA, files), judged=True) == CLEAN


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("{d}/{split}_images/{n:05}_{c}.png", "look like splits"),
        ("{d}/{half}/{c}/{n}.png", "either the classes or"),
        ("{d}/{d}_{c}/{n}.png", "shares no class"),
        ("{d}_{split}/{c}/{n}.png", "look like splits"),
        ("{d}/{c}-{n}.png", "no examples found"),
        ("all/{d}_{c}_{n}.png", "no examples found"),
    ],
)
def test_what_is_ambiguous_stops_with_a_layout_that_works(pattern, cause):
    message = refusal(write_files(DATA, laid_out(pattern)))
    assert cause in message
    settings = offered(message, "layout")
    assert CLEAN in [contents(DATA, judged=True, **setting) for setting in settings]


def test_a_split_without_classes_is_not_taken_for_a_class():
    write_files(DATA, laid_out("{d}/train/{c}/{n}.png") | laid_out("{d}/test/{n}.png"))
    assert contents(DATA, judged=True, **offered(refusal(DATA), "accept")[0]) == CLEAN


def test_beside_masks_the_layout_of_the_images_is_offered():
    write_files(DATA, laid_out("{d}/images/{c}/{n}.png") | laid_out("{d}/masks/{c}/{n}.png"))
    assert offered(refusal(DATA), "layout") == [{"layout": "{domain}/images/{label}/*"}]


def test_a_full_copy_beside_the_splits_is_not_counted_twice():
    write_files(DATA, laid_out("{d}/{split}/{c}/{n}.png") | laid_out("{d}/full/{c}/{n}.png"))
    (setting,) = offered(refusal(DATA), "duplicates")
    assert contents(DATA, judged=True, **setting) == CLEAN


def test_a_layout_that_says_the_usual_changes_no_result_and_may_skip_a_wrapper():
    write_files(DATA, laid_out("v1/{d}/{c}/{n}.png"))
    for layout in ("{domain}/{label}/*", "v1/{domain}/{label}/*.PNG", "*\\{domain}\\{label}\\*"):
        assert contents(DATA, layout=layout) == CLEAN
    assert surveyed(DATA, layout="{domain}/{label}/*").domains == surveyed(DATA).domains
    assert "needs {label}" in refusal(DATA, layout="{domain}/{class}/*")


@pytest.mark.parametrize(
    ("pattern", "path", "labels"),
    [
        ("{label}_*.jpg", "great_dane_12.jpg", ["great_dane", "great"]),
        ("{label}_*.jpg", "cup_001_a.jpg", ["cup"]),
        ("*_{label}.jpg", "img_001_7.jpg", ["7"]),
        ("*_{label}.jpg", "001_alarm_clock.jpg", ["alarm_clock", "clock"]),
        ("{label}/{label}_*", "cup/key_1.jpg", []),
        ("a+b (1)/{label}/*", "a+b (1)/7/deep/x.jpg", ["7"]),
    ],
)
def test_a_field_takes_words_but_no_number_with_them(pattern, path, labels):
    assert [match["label"] for match in PathPattern(pattern).matches(path)] == labels


def test_a_name_with_two_readings_is_warned_of_once():
    survey = surveyed(
        write_files(DATA, laid_out("{d}/{n}_big_{c}.png")), layout="{domain}/*_{label}.png"
    )
    (warning,) = survey.warnings
    assert "is read as 'big_cup', but could be 'cup' (and 1 more)" in warning


def test_two_readings_that_give_different_classes_stop_a_run():
    write_files(DATA, laid_out("{d}/{c}_{d}_{n}.png"))
    assert "accept: [two_readings]" in refusal(DATA, layout="{domain}/{label}_*.png")
    assert contents(DATA, judged=True, layout="{domain}/{label}_*_*.png") == CLEAN


def test_numbered_subfolders_that_could_be_the_classes_stop_a_run():
    message = refusal(write_files(DATA, laid_out("{d}/{c}/grade{half}/{n}.png")))
    readings = [surveyed(DATA, **setting).classes for setting in offered(message, "layout")]
    assert ["grade1", "grade2"] in readings and ["cup", "train"] in readings


def test_a_few_photos_that_cannot_be_read_stop_a_run_until_they_are_left_out():
    write_files(DATA, laid_out("{d}/{c}/{n}.png") | {"north/key/1.HEIC": b"photo"})
    assert "convert it to JPEG" in refusal(DATA)
    assert contents(DATA, judged=True, ignore_files=["*.heic"]) == CLEAN


def numbered_list(pattern, renumber):
    """Write a list of paths and class numbers, of which `renumber` changes some."""
    table = listed(pattern)
    numbers = (table.label == "train").astype(int)
    lines = table.path + " " + renumber(numbers, table).astype(str)
    Path("data/all.txt").write_text("\n".join(lines))
    return DATA / "all.txt"


@pytest.mark.parametrize("pattern", ["{d}/{c}/{n}.png", "v1/{d}/{c}/images/{n}.png"])
@pytest.mark.parametrize(
    "renumber",
    [
        lambda numbers, table: numbers.mask(table.domain == "west", 1 - numbers),
        lambda numbers, table: numbers.mask(table.domain == "north", numbers + 1),
        lambda numbers, table: numbers.mask(table.index == 0, 1),
    ],
    ids=["swapped", "from 1", "one line"],
)
def test_class_numbers_that_contradict_the_paths_stop_a_run(pattern, renumber):
    path = numbered_list(pattern, renumber)
    message = refusal(path)
    assert "'cup' is 0" in message and "'cup' is 1" in message
    assert contents(path, judged=True, **offered(message, "layout")[0]) == CLEAN
    assert surveyed(path, **offered(message, "accept")[0]).warnings


def test_lists_for_each_domain_must_agree_too():
    table = listed("{c}/{n}.png")
    for domain, rows in table.groupby("domain"):
        numbers = (rows.label == "cup") ^ (domain == "west")
        (DATA / f"{domain}.txt").write_text(
            "\n".join(rows.path + " " + numbers.astype(int).astype(str))
        )
    assert contents(DATA, judged=True, **offered(refusal(DATA), "layout")[0]) == CLEAN


@pytest.mark.parametrize(
    "pattern", ["{d}/{c}/{n}.png", "{d}/{split}/{n}.png", "{d}/{d}_{c}/{n}.png", "{d}/{n}/1.png"]
)
def test_class_numbers_that_no_folder_contradicts_are_read(pattern):
    assert surveyed(numbered_list(pattern, lambda numbers, _: numbers)).classes == ["0", "1"]


@pytest.mark.parametrize("pattern", ["{d}/{c}/{n}.png", "kfold/{split}/{d}/my {n}.png"])
@pytest.mark.parametrize("gap", [" ", "\t", ","])
def test_a_list_of_path_and_label(pattern, gap):
    table = listed(pattern)
    Path("data/all.txt").write_text("\r\n".join(table.path + gap + table.label))
    assert contents(DATA / "all.txt", judged=True) == CLEAN


def test_a_list_for_each_domain_and_split_beside_flat_images():
    table = listed("images/{n}.png")
    for (domain, split), rows in table.groupby(["domain", table.index % 2]):
        name = f"{domain}_{('train', 'test')[split]}.txt"
        (DATA / name).write_text("\n".join(rows.path + " " + rows.label))
    (DATA / "README.txt").write_text("Some words.")
    assert contents(DATA, judged=True) == CLEAN


def test_a_layout_can_read_the_domain_from_a_listed_path():
    listed("{c}/{d}_{n}.png").drop(columns="domain").to_csv("data/t.csv", index=False)
    assert contents(DATA / "t.csv", layout="*/{domain}_*.png") == CLEAN


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "metadata.parquet"])
def test_a_hugging_face_folder_with_metadata_for_each_split(name):
    table = listed("{split}/images/{n}.png", "file_name")
    for split, rows in table.groupby(table.file_name.str.partition("/")[0]):
        rows = rows.assign(file_name=rows.file_name.str.partition("/")[2])
        lines = "\n".join(map(json.dumps, rows.to_dict("records")))
        texts = {"metadata.csv": rows.to_csv().encode(), "metadata.jsonl": lines.encode()}
        (DATA / split / name).write_bytes(texts.get(name) or rows.to_parquet())
    assert contents(DATA, judged=True) == CLEAN


def test_metadata_without_labels_leaves_the_folders_to_speak():
    listed("{d}/{c}/{n}.png", "file_name")[["file_name"]].assign(text="x").to_csv(
        "data/metadata.csv"
    )
    assert contents(DATA, judged=True) == CLEAN


@pytest.mark.parametrize("dataset_path", ["data", "data/metadata.csv"])
def test_columns_that_name_the_images_are_not_taken_for_features(dataset_path):
    table = listed("patches/slide_00{half}/patch_00{half}_x_{n}0.png").rename(
        columns={"domain": "center"}
    )
    table.assign(slide=table.index % 2 + 1, x=table.index.astype(str) + "0").drop(
        columns="path"
    ).to_csv("data/metadata.csv")
    (columns,) = offered(refusal(DATA / "metadata.csv"), "columns")
    (layout,) = offered(refusal(dataset_path, **columns), "layout")
    assert layout == {"layout": "patches/slide_{slide:03}/patch_{slide:03}_x_{x}.png"}
    assert contents(Path(dataset_path), judged=True, **columns, **layout) == CLEAN
    assert surveyed(dataset_path, **columns, accept=["images_unused"]).feature_names == [
        "slide",
        "x",
    ]


def test_a_list_whose_paths_start_elsewhere_is_told_once_where():
    table = listed("images/{n}.png")
    Path("data/lists").mkdir()
    table.assign(path=table.path.str.removeprefix("images/")).to_csv("data/lists/t.csv")
    (layout,) = offered(refusal("data/lists/t.csv"), "layout")
    assert contents(Path("data/lists/t.csv"), **layout) == CLEAN


@pytest.mark.parametrize(("on_disk", "in_list"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_paths_match_across_unicode_forms(on_disk, in_list):
    table = listed(unicodedata.normalize(on_disk, "é/{d}/café_{n}.png"))
    table.assign(path=table.path.str.normalize(in_list)).to_csv("data/t.csv")
    assert contents(DATA / "t.csv") == CLEAN


@pytest.mark.parametrize(
    ("suffix", "remedy"),
    [(".HEIC", "convert it to JPEG"), (".dcm", "convert it to PNG"), (".nii", "")],
)
def test_a_domain_of_files_that_cannot_be_read_stops_a_run(suffix, remedy):
    files = laid_out("{d}/{c}/{n}.png").items()
    write_files(DATA, {n.replace(".png", suffix) if "west" in n else n: c for n, c in files})
    message = refusal(DATA)
    assert f"8 of 24 files ({suffix.lower()})" in message
    assert "nothing of west" in message
    assert remedy in message
    survey = surveyed(DATA, **offered(message, "accept")[0])
    assert list(survey.domains) == ["north", "south"] and "8 of 24" in survey.warnings[0]


def test_a_large_share_passed_over_stops_a_run_but_sidecars_do_not():
    sidecars = ("{d}/{c}/{n}.CR2", "{d}/{c}/{n}.xcf", "labels/{d}/{n}.txt", "{d}/{c}/{n}.png")
    for pattern in sidecars:
        write_files(DATA, laid_out(pattern))
    assert not surveyed(DATA).warnings
    write_files(DATA, laid_out("{d}/loose{n}.png"))
    assert "24 of 48 files (.png) are skipped" in refusal(DATA)
