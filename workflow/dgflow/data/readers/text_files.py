"""Read a folder or an archive in which each `.txt` file is one example.

The files are labelled by their paths, as images are. A `.txt` file may also be a table, or an
image's caption, so `holds_texts` first judges from the files what kind of dataset this is.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.core.text import decode_text
from dgflow.data.example import Reading
from dgflow.data.free_text import TEXT_ROLE, clean_text, count_words
from dgflow.data.images import is_image
from dgflow.data.readers.formats.header import DELIMITERS, is_number
from dgflow.data.readers.labelled_paths import FileInventory, FileKind, LabelledFile, label_files
from dgflow.data.readers.tables.data_files import is_data_file
from dgflow.data.readers.walking import PathParts
from dgflow.data.rows import Rows

LoadBytes = Callable[[], bytes]
ListFiles = Callable[[], Iterable[tuple[PathParts, LoadBytes]]]
"""This function lists a dataset's files anew, each with a function that loads it."""

TEXTS_PER_BATCH = 256
FILES_SAMPLED = 20
BYTES_SAMPLED = 2**14
LINES_SAMPLED = 30
# Texts are the examples only if there are this many for each image, table or array beside them.
MIN_TEXTS_PER_OTHER_FILE = 4
# In a table, this share of the lines have the same number of cells. The rest may be a title.
MIN_REGULAR_SHARE = 0.8
MAX_WORDS_PER_CELL = 2

_ABOUT_THE_DATASET = re.compile(r"(readme|licen[sc]e)\.txt", re.IGNORECASE)


def is_text_file(name: str) -> bool:
    """Return whether a file is named like a text that could be an example."""
    return name.casefold().endswith(".txt") and not _ABOUT_THE_DATASET.fullmatch(name)


TEXTS = FileKind("a text", is_text_file)


def holds_texts(list_files: ListFiles, reading: Reading) -> bool:
    """Return whether a dataset's files are mainly `.txt` files that are not tables."""
    if reading.is_benchmark or reading.columns.keys() - {"text"}:
        return False
    n_texts = 0
    n_others = 0
    for parts, _ in list_files():
        is_in_subfolder = len(parts) > 1
        if is_text_file(parts[-1]):
            if is_in_subfolder or reading.layout:
                n_texts += 1
        elif is_image(parts[-1]) or is_data_file(parts[-1]):
            n_others += not _ABOUT_THE_DATASET.fullmatch(parts[-1])
    # A user who accepts that files are passed over has tables, with documents beside them.
    has_chosen_tables = n_others > 0 and "passed_over" in reading.accept and not reading.layout
    if has_chosen_tables or n_texts <= MIN_TEXTS_PER_OTHER_FILE * n_others:
        return False

    loaders = (load for parts, load in list_files() if is_text_file(parts[-1]))
    step = 1 + n_texts // FILES_SAMPLED
    return fmean(_looks_like_table(load()) for load in islice(loaders, 0, None, step)) < 0.5


def read_text_files(list_files: ListFiles, reading: Reading) -> Iterator[Rows]:
    """Yield the texts in batches, with the domains and labels that their paths give them."""
    reading.text_columns = [TEXT_ROLE]
    inventory = FileInventory.from_files((parts for parts, _ in list_files()), TEXTS)

    def texts() -> Iterator[tuple[LabelledFile, str]]:
        for file, load in label_files(list_files(), inventory, reading):
            content = load()
            try:
                yield file, read_text(content, file.id, reading.encoding)
            except DgflowError as error:
                reading.problems.add(str(error), topic="not text")

    remaining = texts()
    while batch := list(islice(remaining, TEXTS_PER_BATCH)):
        yield Rows(
            domain=np.array([file.domain for file, _ in batch], object),
            label=np.array([file.label for file, _ in batch], object),
            id=np.array([file.id for file, _ in batch], object),
            group=np.array([file.group for file, _ in batch], object),
            features=np.empty((len(batch), 0), np.float32),
            texts=np.array([text for _, text in batch], object),
        )


def read_text(content: bytes, name: str, encoding: str | None) -> str:
    """Return the text in a file's bytes, or raise a `DgflowError` that has the file's name."""
    text = decode_text(content, name, encoding)
    if "\0" in text:
        raise DgflowError(f"{name} holds a NUL byte, so it is damaged or is not text.")
    return clean_text(text)


def _looks_like_table(content: bytes) -> bool:
    """Return whether a file starts with numbers, a header, paths of images, or regular rows."""
    # Delimiters and digits are ASCII in every encoding. Any other byte is taken for a letter.
    start = content[:BYTES_SAMPLED].replace(b"\0", b"").decode("ascii", "replace")
    start = start.lstrip("\ufffd").replace("\ufffd", "x")
    lines = [line.strip() for line in start.splitlines() if line.strip()][:LINES_SAMPLED]
    words = re.findall(r"[^\s,;|\"]+", " ".join(lines))
    if not words:
        return False
    if fmean(is_number(word) or is_image(word) for word in words) >= 0.5:
        return True
    return any(_has_regular_rows(lines, delimiter) for delimiter in (*DELIMITERS, " "))


def _has_regular_rows(lines: Sequence[str], delimiter: str) -> bool:
    """Return whether a delimiter divides the lines into rows of cells, and not into clauses."""
    rows = [[cell.strip(' "') for cell in line.split(delimiter)] for line in lines]
    width, n_regular = Counter(map(len, rows)).most_common(1)[0]
    if width < 2 or len(rows) < 2:
        return False
    has_header = "label" in map(str.casefold, rows[0]) and len(rows[0]) == width
    if has_header and (delimiter != " " or n_regular == len(rows)):
        return True
    if n_regular < MIN_REGULAR_SHARE * len(rows):
        return False
    if delimiter == " ":
        return all(any(map(is_number, cells)) for cells in rows[1:]) and len(rows) > 2
    words_per_cell = fmean(count_words(cell) for cells in rows for cell in cells)
    return delimiter == "\t" or words_per_cell <= MAX_WORDS_PER_CELL
