"""Free text is found in tables and folders, and other datasets are read as they were."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.data.example import Reading
from dgflow.data.readers import locate, read_examples
from dgflow.studies.compare.defaults import default_comparison
from helpers import image_files, packed, refusal, surveyed, write_files

pytestmark = pytest.mark.usefixtures("project")

N_ROWS = 48
WORDS = ["plot", "actor", "scene", "music", "story", "light", "dull", "great", "slow", "warm"]


def sentences(seed=0, n_words=9):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, n_words)) + "." for _ in range(N_ROWS)]


def write_table(path="data.csv", **columns):
    roles = {"domain": np.repeat(["a", "b"], N_ROWS // 2), "label": ["good", "bad"] * (N_ROWS // 2)}
    pd.DataFrame(roles | columns).to_csv(path, index=False)
    return path


def text_files(texts, pattern="{domain}/{label}/{number}.txt"):
    return {
        pattern.format(
            domain="ab"[number // (N_ROWS // 2)], label=["good", "bad"][number % 2], number=number
        ): text.encode()
        for number, text in enumerate(texts)
    }


def texts_in(path, **settings):
    reading = Reading(**settings)
    batches = list(read_examples(locate(Path(path), reading), reading))
    reading.raise_problems("data")
    return [text for rows in batches for text in rows.texts]


def measurements():
    return np.random.default_rng(1).normal(size=N_ROWS).round(3)


def test_a_column_of_prose_needs_no_settings_beside_other_columns():
    texts = sentences()
    texts[3] = 'He said, "no".\r\nThen he left.'
    path = write_table(age=measurements(), remarks=texts)
    survey = surveyed(path)
    assert (survey.text_columns, survey.feature_names, survey.width) == (["remarks"], ["age"], 1)
    assert texts_in(path) == [text.replace("\r", "") for text in texts]


def test_chinese_is_prose_without_any_spaces():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("这部电影非常好看演员很差"), 14)) for _ in range(N_ROWS)]
    assert surveyed(write_table(age=measurements(), 评论=texts)).text_columns == ["评论"]


def test_a_title_and_a_body_are_joined_and_missing_parts_are_left_out():
    titles = [None, "NA", *sentences(1, n_words=2)[2:]]
    bodies = sentences()
    texts = texts_in(write_table(title=titles, body=bodies))
    assert texts[:3] == [bodies[0], bodies[1], f"{titles[2]}\n\n{bodies[2]}"]


def test_long_categories_stay_categories_unless_they_are_given_the_role():
    path = write_table(answer=sentences()[:3] * (N_ROWS // 3))
    assert [column.type for column in surveyed(path).feature_columns] == ["category"]
    assert surveyed(path, columns={"text": "answer"}).text_columns == ["answer"]


def test_prose_that_recurs_in_later_files_is_a_category_beside_other_features():
    Path("data").mkdir()
    for name in "abc":
        write_table(f"data/{name}.csv", domain=name, age=measurements(), question=sentences())
    assert not surveyed("data").has_text


@pytest.mark.parametrize(
    ("name", "n_different", "others"),
    [("tweet", 32, {"age": measurements()}), ("tweet", 20, {}), ("text", 12, {})],
)
def test_texts_may_be_repeated(name, n_different, others):
    texts = np.resize(sentences()[:n_different], N_ROWS)
    assert surveyed(write_table(**{name: texts}, **others)).text_columns == [name]


@pytest.mark.parametrize("setting", ["ignore_columns", "keep_columns", "categorical"])
def test_a_setting_keeps_a_column_from_being_text(setting):
    path = write_table(age=measurements(), text=sentences())
    assert not surveyed(path, **{setting: ["text"]}).has_text


def test_names_of_people_are_asked_about_and_not_taken_as_text():
    path = write_table(age=measurements(), full_name=sentences(n_words=6))
    assert '`columns: {"text": "full_name"}`' in refusal(path)


def test_a_misspelt_text_column_is_an_error():
    assert "no column 'reveiw'" in refusal(
        write_table(review=sentences()), columns={"text": "reveiw"}
    )


def test_empty_texts_are_kept_with_a_warning_and_are_not_copies():
    survey = surveyed(write_table(text=["", " ", *sentences()[2:]]))
    assert sum(domain.size for domain in survey.domains.values()) == N_ROWS
    assert "empty in 2 of 48" in survey.warnings[0]
    assert not survey.links


def test_editing_a_text_changes_only_its_own_domain():
    before = surveyed(write_table(text=sentences())).domains
    after = surveyed(write_table(text=["Quite another one.", *sentences()[1:]])).domains
    assert before["a"].fingerprint != after["a"].fingerprint
    assert before["b"].fingerprint == after["b"].fingerprint


@pytest.mark.parametrize("others", [{}, {"age": measurements()}])
def test_copies_are_linked_in_spite_of_capitals_and_punctuation(others):
    texts = sentences()
    texts[-2] = texts[0].upper().replace(".", " !")
    (linked,) = surveyed(write_table(text=texts, **others)).links
    assert sorted(member.domain for member in linked) == ["a", "b"]


def test_a_stock_phrase_does_not_link_rows_that_differ_otherwise():
    texts = sentences()
    texts[0] = texts[-2] = "No complaints"
    assert not surveyed(write_table(text=texts, age=measurements())).links


@pytest.mark.parametrize("path", ["data", "data.zip", "data.tar.gz"])
def test_a_folder_or_archive_of_texts_needs_no_settings(path):
    files = text_files(sentences()) | {"README.txt": b"About this.", "urls.csv": b"a,b\n1,2\n"}
    if path == "data":
        write_files(Path(path), files)
    else:
        Path(path).write_bytes(packed(files, path))
    survey = surveyed(path)
    assert (list(survey.domains), survey.classes) == (["a", "b"], ["bad", "good"])
    assert sorted(texts_in(path)) == sorted(sentences())


@pytest.mark.parametrize("layout", ["{label}/{domain}/*", "{label}/{domain}/*.txt"])
def test_a_layout_applies_to_texts(layout):
    write_files(Path("data"), text_files(sentences(), "{label}/{domain}/{number}.txt"))
    assert list(surveyed("data", layout=layout).domains) == ["a", "b"]


def test_each_file_has_its_own_encoding_unless_one_is_named():
    text = "Un café très agréable, à côté de la gare."
    files = text_files(sentences())
    for name, encoding in zip(files, ["utf-8-sig", "utf-16", "cp1252"], strict=False):
        files[name] = text.encode(encoding)
    write_files(Path("data"), files)
    assert texts_in("data").count(text) == 3

    russian = "Очень хороший фильм"
    write_files(Path("other"), text_files(sentences()) | {"a/bad/x.txt": russian.encode("cp1251")})
    assert "a/bad/x.txt cannot be decoded" in refusal("other")
    assert russian in texts_in("other", encoding="cp1251")


def test_texts_outside_a_class_folder_stop_a_run():
    strays = {f"c/{number}.txt": b"It has no class." for number in range(6)}
    write_files(Path("data"), text_files(sentences()) | strays)
    assert "6 of 54 files (.txt) are skipped" in refusal("data")


def test_images_with_captions_stay_images():
    images = image_files()
    captions = {name.replace(".png", ".txt"): b"A photo of a pet." for name in images}
    write_files(Path("data"), images | captions)
    assert surveyed("data").image_sizes


@pytest.mark.parametrize("header", ["", "height,colour\n"])
def test_tables_that_are_named_like_texts_stay_tables(header):
    rng = np.random.default_rng(0)
    second_cells = ["red", "blue"] if header else ["1.5", "2.5"]
    tables = [
        header + "".join(f"{rng.normal():.3f},{cell}\n" for cell in second_cells)
        for _ in range(N_ROWS)
    ]
    write_files(Path("data"), text_files(tables))
    survey = surveyed("data", layout="{domain}/{label}/*.txt")
    assert (survey.has_text, survey.width) == (False, 2)


def test_a_cell_may_hold_a_long_document():
    document = 'He said, "and so on".\n' * 8000
    assert texts_in(write_table(text=[document, *sentences()[1:]]))[0] == document.strip()


def test_lines_of_russian_with_a_comma_each_are_not_a_table():
    lines = (
        "Мне очень понравился этот фильм, хотя он идёт целых {} минут\n"
        "Актёры играли просто прекрасно, но музыка была слабой"
    )
    write_files(Path("data"), text_files([lines.format(number) for number in range(N_ROWS)]))
    assert surveyed("data").has_text


def test_columns_beside_a_text_keep_their_trees_by_default():
    comparison = default_comparison(surveyed(write_table(age=measurements(), text=sentences())))
    assert "raw" in comparison.backbones and "boosting" in comparison.methods
    assert "raw" not in default_comparison(surveyed(write_table(text=sentences()))).backbones
