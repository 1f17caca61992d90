"""Find the columns of a table that hold free text, and read each row's text from them.

A column is free text if the user gives it the role `text`, or if its cells read like prose and
many of them differ. Beside other features, cells that mostly repeat are categories, however long.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np
import pyarrow as pa

from dgflow.core.errors import DgflowError
from dgflow.data.column_doubts import MIN_UNNAMED_IDENTIFIERS
from dgflow.data.column_names import name_kind, name_words
from dgflow.data.columns import Column
from dgflow.data.example import Reading
from dgflow.data.free_text import clean_text, count_words
from dgflow.data.images import is_image
from dgflow.data.parsing.cells import (
    MISSING_AMONG_NUMBERS,
    MISSING_MARKERS,
    cast_to_numbers,
    cell_text,
    to_names,
)
from dgflow.data.parsing.column import ColumnParser, type_of_text
from dgflow.data.readers.tables.features import holds_lists, missing_values_of
from dgflow.data.readers.tables.table import ExampleTable, column_key
from dgflow.data.rows import Names
from dgflow.data.value_sample import ValueSample

OpenTables = Callable[[], Iterable[ExampleTable]]
"""This function opens each of a dataset's tables anew."""

CELLS_SAMPLED = 200
# A column is prose if its cells have this many words on average, or fewer if it is the only one.
MIN_WORDS = 5
MIN_WORDS_OF_ONLY_COLUMN = 2
# Beside other features, a column of prose is text only if this share of its cells differ.
MIN_DISTINCT_SHARE = 0.5

# A column whose name ends with one of these words is prose, however short its cells are.
TEXT_WORDS = {"text", "sentence", "review", "comment", "tweet", "message", "utterance", "query"}
TEXT_WORDS |= {"title", "headline", "body", "abstract", "summary", "description", "question"}
# A column with one of these words in its name identifies something, however long its cells are.
IDENTIFYING_WORDS = {"name", "address", "url", "path", "file", "filename"}

COLUMN_SEPARATOR = "\n\n"


def find_text_columns(
    table: ExampleTable, candidates: Sequence[int], open_tables: OpenTables, reading: Reading
) -> list[int]:
    """Return the columns of free text in a dataset's first table, in the table's order.

    Parameters
    ----------
    table : ExampleTable
    candidates : sequence of int
        The columns that would otherwise be features.
    open_tables : callable
        It is called only if some column is prose, to count its different cells in all files.
    reading : Reading
        The dataset's options, and the place for messages.
    """
    named = [table.role_columns["text"]] if "text" in table.role_columns else []
    if reading.is_benchmark:
        return named
    kept = table.columns_named([*reading.keep_columns, *reading.categorical])
    is_only_column = len(candidates) + len(named) == 1
    min_words = MIN_WORDS_OF_ONLY_COLUMN if is_only_column else MIN_WORDS
    prose = [
        index
        for index in candidates
        if index not in kept
        and _is_prose(table.header[index], table.first_block.columns[index], min_words)
    ]
    if not prose:
        return named

    samples = _sample_values([table.header[index] for index in prose], open_tables(), reading)
    text_columns = set(named)
    for index, sample in zip(prose, samples, strict=True):
        has_many_values = sample.n_values >= MIN_UNNAMED_IDENTIFIERS
        is_varied = is_only_column or sample.distinct_share >= MIN_DISTINCT_SHARE
        if column_key(table.header[index]) == "text" or (has_many_values and is_varied):
            text_columns.add(index)
    return sorted(text_columns)


def read_texts(
    names: Sequence[str], columns: Sequence[pa.Array], missing: Mapping[str, list[str]]
) -> Names:
    """Return each row's text, which is its cells in these columns, joined as paragraphs.

    A missing value is an empty text. `missing` is the dataset's option of that name.
    """
    texts_by_column = []
    for name, cells in zip(names, columns, strict=True):
        markers = MISSING_MARKERS.union(missing_values_of(name, missing))
        texts_by_column.append(["" if text in markers else text for text in to_names(cells)])
    joined = [
        clean_text(COLUMN_SEPARATOR.join(filter(None, texts)))
        for texts in zip(*texts_by_column, strict=True)
    ]
    return np.array(joined, object)


def refuse_text_beside(table: ExampleTable, content: str) -> None:
    """Raise an error if the user names a text in a table of other content, such as "images"."""
    if "text" in table.role_columns:
        raise DgflowError(
            f"{table.file.path} has a column of {content}, which cannot be combined with text. "
            "List that column in `ignore_columns`, or remove `text` from `columns`."
        )


def _is_prose(name: str, cells: pa.Array, min_words: int) -> bool:
    """Return whether a column's name or its first cells suggest that it holds sentences."""
    cells = cells.drop_null()[:CELLS_SAMPLED]
    if cast_to_numbers(cells, ".,", MISSING_AMONG_NUMBERS) is not None or holds_lists(cells):
        return False
    texts = [cell_text(cell) for cell in cells.to_pylist() if isinstance(cell, str)]
    texts = [text for text in texts if text not in MISSING_MARKERS]
    are_words = [type_of_text(text, ".,") == "category" and not is_image(text) for text in texts]
    if not texts or fmean(are_words) <= 0.5:
        return False

    words = name_words(name)
    if words and words[-1].removesuffix("s") in TEXT_WORDS:
        return True
    if name_kind(name) or IDENTIFYING_WORDS.intersection(words):
        return False
    return fmean(map(count_words, texts)) >= min_words


def _sample_values(
    names: Sequence[str], tables: Iterable[ExampleTable], reading: Reading
) -> list[ValueSample]:
    """Return a sample of each column's different values, as the checks of categories take it."""
    samples = [ValueSample() for _ in names]
    parsers = [
        ColumnParser(Column(name, "category"), missing_values_of(name, reading.missing), True)
        for name in names
    ]
    for table in tables:
        for block in table.file.blocks():
            domains = np.zeros(len(block.row_numbers), np.int64)
            for index, parser, sample in zip(
                table.find_columns(names), parsers, samples, strict=True
            ):
                sample.add(parser.parse(block.columns[index], ".").values, domains)
    return samples
