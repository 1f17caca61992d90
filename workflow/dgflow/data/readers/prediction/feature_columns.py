"""Read the feature columns of a new table, with the types and categories that a model knows."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.data.columns import UNSEEN, Column
from dgflow.data.parsing.column import ColumnParser
from dgflow.data.parsing.misfits import abbreviate
from dgflow.data.readers.formats import Block
from dgflow.data.readers.prediction.matching import InputSchema, MatchedTable, Warn
from dgflow.data.readers.tables.features import decimal_marks_of, missing_values_of, parse_columns

Contents = tuple[Sequence[Any], dict[int, str]]
"""These are the content of each row of a block, and the faults of some rows by position."""

EXPECTED_CELLS = {"number": "a number", "boolean": "true or false", "date": "a date"}
N_NAMES_SHOWN = 3


class FeatureColumns:
    """A reader of one table's features, which is given a block of rows at a time.

    Attributes
    ----------
    unknown_categories : dict
        The first few categories so far that the model does not know, by their column's position.
    """

    def __init__(self, matched: MatchedTable, schema: InputSchema) -> None:
        self.unknown_categories: dict[int, list[str]] = {}
        self._table = matched.table
        self._indices = matched.feature_columns
        self._hashes_categories = schema.hashes_categories
        self._table.require_cells([*self._indices, *matched.text_columns])
        names = schema.feature_names or [self._table.header[index] for index in self._indices]
        self._parsers = [
            ColumnParser(
                column, missing_values_of(column.name, schema.table.missing), has_type=True
            )
            for column in schema.columns or map(Column, names)
        ]
        numbers = [
            index
            for index, parser in zip(self._indices, self._parsers, strict=True)
            if parser.column.type == "number"
        ]
        self._decimal_marks = decimal_marks_of(self._table, numbers, obey_setting=False)

    def read(self, block: Block) -> Contents:
        """Return the features of a block's rows, and the faults of those that do not fit."""
        cells = [block.columns[index] for index in self._indices]
        features, categories, misfits, _ = parse_columns(
            self._parsers, cells, self._decimal_marks, len(block.row_numbers)
        )
        if not self._hashes_categories:
            for position, texts in categories.items():
                known = pa.array(self._parsers[position].column.categories, pa.string())
                codes = pc.index_in(texts.dictionary, known).fill_null(UNSEEN).take(texts.indices)
                features[:, position] = codes.to_numpy(zero_copy_only=False)
                if position not in self.unknown_categories:
                    self._note_unknown_categories(position, texts.dictionary, known)
        for parser in self._parsers:
            if parser.ambiguous_date:
                raise DgflowError(
                    f"{self._table.file.path}: dates such as {parser.ambiguous_date} in "
                    f"'{parser.column.name}' may have either the day or the month first. Write "
                    "them as 2024-01-31."
                )

        faults: dict[int, str] = {}
        for position, rows in misfits.items():
            name = self._table.header[self._indices[position]]
            kind = EXPECTED_CELLS[self._parsers[position].column.type]
            for row in rows:
                text = abbreviate(cells[position][row].as_py())
                place = f"{self._table.locate(block, row)}, column '{name}'"
                faults.setdefault(row, f"{place}: '{text}' is not {kind}")
        return list(features), faults

    def _note_unknown_categories(self, position: int, texts: pa.Array, known: pa.Array) -> None:
        unknown = texts.filter(pc.invert(pc.is_in(texts, known)))
        if len(unknown):
            self.unknown_categories[position] = unknown[:N_NAMES_SHOWN].to_pylist()

    def warn_of_other_spellings(self, warn: Warn) -> None:
        """Warn of each column with an unknown category that looks like a known one."""
        for parser in self._parsers:
            known = set(parser.column.categories)
            known_by_spelling = {_plain_spelling(name): name for name in parser.column.categories}
            for name in parser.category_counts:
                if name not in known and (alike := known_by_spelling.get(_plain_spelling(name))):
                    warn(
                        f"the column '{parser.column.name}' has the category "
                        f"'{abbreviate(name)}', which the model has not seen. If it means "
                        f"'{abbreviate(alike)}', use that spelling."
                    )
                    break

    def warn_of_unknown_categories(self, warn: Warn) -> None:
        """Warn of each column in which the model has recognised none of the categories so far."""
        for parser in self._parsers:
            known = parser.column.categories
            if known and parser.category_counts and parser.category_counts.keys().isdisjoint(known):
                warn(
                    "the model has seen none of the categories in the column "
                    f"'{parser.column.name}' "
                    f"({join_names(list(parser.category_counts), N_NAMES_SHOWN)}), so it treats "
                    f"them all alike. It knows {join_names(known, N_NAMES_SHOWN)}."
                )


def _plain_spelling(name: str) -> str:
    """Return a name in ordinary lower-case letters, without a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")
