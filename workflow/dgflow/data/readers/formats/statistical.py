"""Read the data files of Stata, SAS and SPSS."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from dgflow.core.errors import DgflowError
from dgflow.core.text import REMEDY
from dgflow.data.readers.formats.base import (
    Block,
    TableFile,
    number_blocks,
    reading_as,
    rows_per_block,
)
from dgflow.data.readers.formats.columnar import frame_columns

# Each suffix has the program that writes it, and the function of pyreadstat that reads it.
READERS = {
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
}
# pyreadstat finds each part by reading from the top of the file, so the parts are large.
BLOCKS_PER_PART = 8
# A column is a category if more than this share of its distinct values have labels. An age may
# have labels too, but only for a few codes such as 99 for "refused".
MIN_SHARE_LABELLED = 2 / 3


class StatisticalFile(TableFile):
    """A file of Stata, SAS or SPSS. The values that it declares as missing are null."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self._encoding = encoding
        _, metadata = self._read(metadataonly=True)
        self.header = list(metadata.column_names)
        self._value_labels = self._find_categories(metadata.variable_value_labels)

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks, with the labels of categories in place of their codes."""
        return number_blocks(self._to_columns(frame) for frame in self._frames(self.header))

    def _to_columns(self, frame: Any) -> list[pa.Array]:
        """Return a data frame's columns as Arrow arrays."""
        columns = []
        for name, column in zip(self.header, frame_columns(frame), strict=True):
            if pa.types.is_floating(column.type):
                # These programs store whole numbers as floats, but a class 1 should not be "1.0".
                with suppress(pa.ArrowInvalid):
                    column = column.cast(pa.int64())
            if name in self._value_labels:
                column = _apply_labels(column, self._value_labels[name])
            columns.append(column)
        return columns

    def _find_categories(self, labels: dict[str, dict[Any, str]]) -> dict[str, dict[Any, str]]:
        """Return the value labels of those columns that are categories."""
        if not labels:
            return {}
        values_by_column = defaultdict(set)
        for frame in self._frames(list(labels)):
            for name, series in frame.items():
                values_by_column[name].update(series.dropna().unique())
        return {
            name: labels[name]
            for name, values in values_by_column.items()
            if len(values.intersection(labels[name])) > MIN_SHARE_LABELLED * len(values)
        }

    def _frames(self, names: list[str]) -> Iterator[Any]:
        """Yield these columns as pandas data frames of the size of a block."""
        n_rows = rows_per_block(len(names))
        rows_per_part = BLOCKS_PER_PART * n_rows
        for offset in count(0, rows_per_part):
            part, _ = self._read(usecols=names, row_offset=offset, row_limit=rows_per_part)
            for start in range(0, len(part), n_rows):
                yield part.iloc[start : start + n_rows]
            if len(part) < rows_per_part:
                return

    def _read(self, **options: Any) -> tuple[Any, Any]:
        """Return a part of the file as a data frame, and the file's metadata."""
        import pyreadstat

        program, function_name = READERS[self.path.suffix.casefold()]
        read = getattr(pyreadstat, function_name)
        with reading_as(self.path, f"a file of {program}"):
            try:
                return read(self.path, encoding=self._encoding, **options)
            except UnicodeError as error:
                raise DgflowError(f"{self.path} has text that is not UTF-8. {REMEDY}") from error


def _apply_labels(codes: pa.Array, labels: dict[Any, str]) -> pa.DictionaryArray:
    """Return a column of codes as categories. A code that has no label stands for itself."""
    encoded = codes.dictionary_encode()
    names = [labels.get(code, str(code)) for code in encoded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(encoded.indices).dictionary_encode()
