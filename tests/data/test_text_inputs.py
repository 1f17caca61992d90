"""A model of text takes strings, tables and `.txt` files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.core.errors import DgflowError
from dgflow.data.example import TableOptions
from dgflow.data.readers.prediction.in_memory import is_path, read_in_memory
from dgflow.data.readers.prediction.matching import InputSchema
from dgflow.data.readers.prediction.unlabelled import read_unlabelled
from dgflow.report.gallery import MAX_EXCERPT_LENGTH, make_excerpt
from helpers import write_files

pytestmark = pytest.mark.usefixtures("project")

TEXT_ONLY = InputSchema(None, (), False, TableOptions(text_columns=["review"]))
WITH_PRICE = InputSchema(1, ("price",), False, TableOptions(text_columns=["title", "body"]))
TEXTS = ["Good, and cheap.", "", "photo.txt"]


def texts_of(inputs, schema=TEXT_ONLY, warn=pytest.fail):
    read = read_unlabelled if is_path(inputs, schema) else read_in_memory
    examples = read(Path(inputs) if is_path(inputs, schema) else inputs, schema, warn)
    return [example.text for example in examples]


@pytest.mark.parametrize(
    "inputs",
    [
        TEXTS,
        np.array(TEXTS),
        np.array(TEXTS, object)[:, None],
        [TEXTS[0], None, TEXTS[2]],
        pd.Series([TEXTS[0], pd.NA, TEXTS[2]], dtype="string"),
        pd.DataFrame({"review": [TEXTS[0], None, TEXTS[2]]}),
        pd.DataFrame({"other": 1, "text": TEXTS}),
    ],
)
def test_strings_come_in_any_container_and_keep_their_places(inputs):
    assert texts_of(inputs) == TEXTS


@pytest.mark.parametrize("text", ["Great", "It lacks a notes.txt", "Too long. " * 1000, "a\0b", ""])
def test_one_string_is_a_text(text):
    assert texts_of(text) == [text.strip()]


def test_one_string_that_is_named_like_a_file_is_a_path():
    with pytest.raises(DgflowError, match="does not exist"):
        texts_of("reveiws.csv")


def test_a_txt_file_is_one_text_unless_it_has_a_header():
    Path("one.txt").write_bytes("Très bon.\r\nVraiment, oui.\r\n".encode("cp1252"))
    Path("table.txt").write_text("id\treview\n1\tGood, really.\n2\tBad.\n")
    assert texts_of("one.txt") == ["Très bon.\nVraiment, oui."]
    assert texts_of([Path("one.txt")]) == texts_of("one.txt")
    assert texts_of("table.txt") == ["Good, really.", "Bad."]


def test_a_folder_gives_its_texts_and_names_the_rest():
    write_files(Path("new"), {"a/1.txt": b"One.", "2.TXT": b"Two.", "3.pdf": b"%PDF"})
    warnings = []
    assert texts_of("new", warn=warnings.append) == ["Two.", "One."]
    assert "3.pdf" in warnings[0]


def test_columns_are_joined_in_the_order_of_the_dataset():
    frame = pd.DataFrame({"body": ["It broke."], "price": [3.5], "title": ["Bad"]})
    for inputs in (frame, frame.iloc[0]):
        (example,) = read_in_memory(inputs, WITH_PRICE, pytest.fail)
        assert (example.text, example.content.tolist()) == ("Bad\n\nIt broke.", [3.5])


@pytest.mark.parametrize(
    ("inputs", "schema", "message"),
    [
        (TEXTS, WITH_PRICE, "the columns title, body and price"),
        (pd.DataFrame({"comment": TEXTS}), TEXT_ONLY, "lacks the columns review"),
        (np.zeros((2, 3)), TEXT_ONLY, "the model takes text"),
        ({"review": TEXTS}, TEXT_ONLY, "not a dict"),
    ],
)
def test_other_inputs_are_refused(inputs, schema, message):
    with pytest.raises(DgflowError, match=message):
        texts_of(inputs, schema)


def test_an_excerpt_is_one_line_that_ends_between_words():
    assert make_excerpt("Two\n\nlines") == "Two lines"
    assert make_excerpt("several words " * 100).endswith(("several…", "words…"))
    assert make_excerpt("好" * 1000) == "好" * MAX_EXCERPT_LENGTH + "…"
