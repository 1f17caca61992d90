"""Read the features of all of a dataset's files, so that each column has one type throughout."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.data.columns import Column, ColumnType
from dgflow.data.example import EVERY_COLUMN, Reading
from dgflow.data.messages import missing_setting
from dgflow.data.parsing.column import ColumnParser, mask_missing_codes
from dgflow.data.parsing.misfits import (
    Misfits,
    find_numbers_among_categories,
    report_huge_values,
    report_misfits,
)
from dgflow.data.readers.tables import infer_columns
from dgflow.data.readers.tables.features import (
    ParsedBlock,
    decimal_marks_of,
    find_list_column,
    missing_values_of,
    parse_columns,
    parse_lists,
)
from dgflow.data.readers.tables.table import ExampleTable, column_key
from dgflow.data.readers.tables.text_columns import (
    OpenTables,
    find_text_columns,
    read_texts,
    refuse_text_beside,
)

Locate = Callable[[int], str]
"""This function gives the words for the row at a position in a block, such as "a.csv, row 7"."""


class DatasetFeatures:
    """A reader of a dataset's features and texts. The first table decides which columns those are.

    Call `start_table` before reading each table's blocks, and `report` after the last file.
    """

    def __init__(self, reading: Reading, open_tables: OpenTables) -> None:
        self._reading = reading
        self._open_tables = open_tables
        self._text_indices: list[int] = []
        self._parsers: list[ColumnParser] = []
        self._misfits: dict[int, Misfits] = {}
        self._indices: list[int] = []
        self._list_index: int | None = None
        self._decimal_marks = "."
        self._n_rows = 0

    def start_table(self, table: ExampleTable) -> None:
        """Find the features among a table's columns."""
        reading = self._reading
        candidates = infer_columns.candidate_features(table, reading)
        self._list_index = table.role_columns.get("features")
        is_first_table = not (self._parsers or reading.text_columns)
        if self._list_index is None and is_first_table:
            self._list_index = find_list_column(table, candidates)
        if self._list_index is not None:
            refuse_text_beside(table, "precomputed features")
            reading.column_roles[table.header[self._list_index]] = "features"
            return

        if is_first_table:
            found = find_text_columns(table, candidates, self._open_tables, reading)
            reading.text_columns = [table.header[index] for index in found]
            reading.column_roles.update(dict.fromkeys(reading.text_columns, "text"))
        self._text_indices = table.find_columns(reading.text_columns)
        candidates = [index for index in candidates if index not in self._text_indices]

        categorical = table.columns_named(reading.categorical)
        numbers = [index for index in candidates if index not in categorical]
        self._decimal_marks = decimal_marks_of(table, numbers, obey_setting=True)
        self._reading.has_decimal_commas |= self._decimal_marks == ","
        if is_first_table:
            self._choose_features(table, candidates)
        else:
            # Features are found by name, so a file may have its columns in another order.
            self._indices = table.find_columns(reading.feature_names)
            infer_columns.report_extra_columns(table, self._indices + self._text_indices, reading)
            for parser in self._parsers:
                parser.start_file()
        if "short_rows" not in reading.accept:
            table.require_cells(self._indices + self._text_indices)

    def _choose_features(self, table: ExampleTable, candidates: list[int]) -> None:
        """Choose the dataset's features from its first table, and make a parser for each."""
        reading = self._reading
        self._indices = infer_columns.select_features(
            table, candidates, self._decimal_marks, reading
        )
        reading.feature_names = [table.header[index] for index in self._indices]
        reading.column_roles.update(dict.fromkeys(reading.feature_names, "feature"))
        infer_columns.report_unused_images(table, reading)
        if not (self._indices or self._text_indices):
            reading.raise_problems(str(table.file.path))
            raise DgflowError(f"{table.file.path} has neither a 'path' column nor feature columns.")

        categorical = table.columns_named(reading.categorical)
        for index, name in zip(self._indices, reading.feature_names, strict=True):
            column_type: ColumnType = "category" if index in categorical else "number"
            column = Column(name, column_type, day_first=reading.day_first)
            missing = missing_values_of(name, reading.missing)
            self._parsers.append(ColumnParser(column, missing, has_type=index in categorical))

    def read_block(self, columns: list[pa.Array], locate: Locate) -> ParsedBlock:
        """Return the features of some rows of the current table, given all their columns."""
        reading = self._reading
        if self._list_index is not None:
            return self._read_lists(columns[self._list_index], locate)

        cells = [columns[index] for index in self._indices]
        parsed = parse_columns(self._parsers, cells, self._decimal_marks, len(columns[0]))
        if self._text_indices:
            text_cells = [columns[index] for index in self._text_indices]
            texts = read_texts(reading.text_columns, text_cells, reading.missing)
            parsed = parsed._replace(texts=texts)
        self._n_rows += len(parsed.features)
        reading.feature_columns = [parser.column for parser in self._parsers]
        for position, rows in parsed.misfits.items():
            first_misfit = Misfits(reading.feature_columns[position], locate(rows[0]))
            misfits = self._misfits.setdefault(position, first_misfit)
            for value in cells[position].take(rows).to_pylist():
                misfits.add(str(value).strip())
        report_huge_values(parsed.features, reading.feature_names, locate, reading)
        self._unify_missing_values(parsed.features)
        return parsed

    def read_matrix(self, matrix: NDArray[Any], locate: Locate) -> ParsedBlock:
        """Return features that have no names, such as embeddings, in which NaN is a fault."""
        reading = self._reading
        missing = reading.missing.get(EVERY_COLUMN, [])
        is_nan = np.isnan(matrix)
        if is_nan.any() and "nan" not in map(column_key, missing):
            to_allow = missing_setting(reading.missing, {EVERY_COLUMN: ["nan"]})
            for row in np.flatnonzero(is_nan.any(axis=1)).tolist():
                reading.problems.add(
                    f"{locate(row)}, column {is_nan[row].argmax()} is not a number",
                    f"If NaN means a missing value, set {to_allow}.",
                    topic="not a number",
                )
        features = np.ascontiguousarray(mask_missing_codes(matrix, missing))
        report_huge_values(features, [], locate, reading)
        self._unify_missing_values(features)
        return ParsedBlock(features, {}, {})

    def report(self) -> None:
        """Record the problems that only the whole of a column shows."""
        reading = self._reading
        misfits = [self._misfits[position] for position in sorted(self._misfits)]
        for parser in self._parsers:
            if parser.column.type == "category":
                reading.n_categories[parser.column.name] = len(parser.category_counts)
            if words := find_numbers_among_categories(parser):
                misfits.append(words)
        report_misfits(misfits, self._n_rows, reading)

        # A column that has dates in both orders has been reported for that already.
        ambiguous = [
            parser
            for position, parser in enumerate(self._parsers)
            if parser.ambiguous_date and position not in self._misfits
        ]
        if ambiguous:
            names = join_names([f"'{parser.column.name}'" for parser in ambiguous])
            reading.problems.add(
                f"dates such as {ambiguous[0].ambiguous_date} in {names} may have either the day "
                "or the month first",
                "Set `day_first: true` or `day_first: false`.",
            )

    def _read_lists(self, cells: pa.Array, locate: Locate) -> ParsedBlock:
        matrix, lengths = parse_lists(cells)
        width = matrix.shape[1]
        for row in np.flatnonzero(lengths != width).tolist():
            message = f"{locate(row)} has {lengths[row]} features, but most rows have {width}"
            self._reading.problems.add(message, topic="width")
            matrix[row] = 0  # The row is not reported a second time, for holding no numbers.
        return self.read_matrix(matrix, locate)

    def _unify_missing_values(self, features: NDArray[np.float32]) -> None:
        """Give every NaN the same bits, so that equal rows have equal hashes."""
        is_missing = np.isnan(features)
        if is_missing.any():
            features[is_missing] = np.nan
            self._reading.has_missing_values = True
