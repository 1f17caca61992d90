"""Store a caller's data frame as an Arrow file, which dgflow then reads like any other table.

The columns are converted just as `Model.predict` converts them, so a model takes the frame that it
was trained on. The same frame always gives the same table.
"""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from dgflow.core.digest import file_digest
from dgflow.core.errors import DgflowError
from dgflow.data.example import ReadingOptions
from dgflow.data.readers.formats.columnar import DataFrameTable, frame_columns
from dgflow.data.readers.tables.table import ROLES, ExampleTable, column_key, column_keys

FRAME_FILE = Path("data.arrow")
"""This is where a project keeps its data frame."""
MARK = {b"dgflow": b"a data frame that dgflow.compare stored"}
"""This metadata tells a stored frame from a user's own file of the same name."""
ROWS_PER_BATCH = 16_384


def write_frame(frame: Any, file: Path, options: ReadingOptions, caller_folder: Path) -> None:
    """Write a pandas data frame as an Arrow file.

    Parameters
    ----------
    frame : DataFrame
    file : Path
    options : ReadingOptions
        These say which columns have a role.
    caller_folder : Path
        The path from the project to the caller's folder, where the paths of images start.
    """
    if frame.empty:
        raise DgflowError("the data frame is empty.")
    frame = _with_useful_index(frame, options)
    columns = frame_columns(frame)
    source = DataFrameTable(frame)

    role_columns = ExampleTable(source, options.table).role_columns
    position = role_columns.get("path", role_columns.get("image"))
    if position is not None and not options.layout and caller_folder != Path():
        columns[position] = _with_folder(columns[position], caller_folder)

    table = pa.Table.from_arrays(columns, source.header, metadata=MARK)
    with pa.ipc.new_file(str(file), table.schema) as writer:
        writer.write_table(table, max_chunksize=ROWS_PER_BATCH)


def _with_useful_index(frame: Any, options: ReadingOptions) -> Any:
    """Return the frame with columns for those levels of its index that have a role.

    An index never becomes a feature. If it names the rows, it becomes their `id`.
    """
    present = column_keys(map(str, frame.columns))
    wanted = column_keys([*ROLES, *options.columns.values()]) - present
    new_columns = {}
    other_levels = []
    for position, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(position)
        if name is not None and column_key(str(name)) in wanted:
            new_columns[str(name)] = level
        else:
            other_levels.append(level)

    has_id = "id" in options.columns or "id" in present | column_keys(new_columns)
    if not has_id and len(other_levels) == 1 and _names_rows(other_levels[0]):
        new_columns["id"] = other_levels[0]
    if not new_columns:
        return frame
    # Names of several levels become text first, as they cannot stand beside a plain name.
    frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
    return frame.assign(**new_columns)


def _names_rows(index: Any) -> bool:
    """Return whether an index identifies the rows, and does not merely count them."""
    is_row_number = index.name is None and index.dtype.kind in "iu"
    return index.is_unique and not index.hasnans and not is_row_number


def _with_folder(cells: pa.Array, folder: Path) -> pa.Array:
    """Return a column of paths with each one starting from this folder, unless it is absolute."""
    first = next(iter(cells.drop_null()), None)
    if first is None or not isinstance(first.as_py(), str):
        return cells  # It holds the images themselves.
    paths = [os.fspath(folder / cell.strip()) if cell else None for cell in cells.to_pylist()]
    return pa.array(paths, pa.string())


def is_stored_frame(file: Path) -> bool:
    """Return whether `write_frame` wrote this file."""
    try:
        return _read_table(file).schema.metadata == MARK
    except (OSError, pa.ArrowException):
        return False


def are_equal(first: Path, second: Path) -> bool:
    """Return whether two stored frames hold the same values."""
    # Equal tables can differ in the bytes behind their nulls, and NaN in a list equals nothing.
    is_same_table = _read_table(first).equals(_read_table(second))
    return is_same_table or file_digest(first) == file_digest(second)


def _read_table(file: Path) -> pa.Table:
    with pa.memory_map(str(file)) as mapped:
        return pa.ipc.open_file(mapped).read_all()
