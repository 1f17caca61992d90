"""Reads a table's examples, each with its domain and label."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.core.names import listed, quoted
from dgflow.data.example import Example, Reading
from dgflow.data.readers import infer_columns
from dgflow.data.readers.columns import ROLES, column_key, count_of, lacking
from dgflow.data.readers.delimited import DelimitedFile, is_data, is_number
from dgflow.data.readers.feature_columns import judge_further_columns, settle_features
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.nearby_images import layout_with_root
from dgflow.data.readers.numbers import number
from dgflow.data.readers.path_list import PathList
from dgflow.data.readers.source_file import NoDomain, SourceFile
from dgflow.data.readers.table import ExampleTable
from dgflow.data.readers.table_file import TableFile, open_table
from dgflow.data.readers.tree import Names, names_in
from dgflow.data.readers.walking import is_file
from dgflow.data.readers.workbook import Workbook


def read_table(
    source: SourceFile, layout: PathPattern | None, reading: Reading
) -> Iterator[Example]:
    file, own = _opened(source, reading)
    builds = layout if layout and layout.builds_paths else None
    # By name, so that a shard with its columns in another order mixes up no features.
    table = ExampleTable(file, own, reading.feature_names, paths=builds)
    names_of = _namer(table, source, None if builds else layout)
    if not table.lists_images:
        (judge_further_columns if reading.feature_names else settle_features)(table)
    reading.feature_names = own.feature_names
    first_path, is_any_found = None, False
    for where, cells in table.rows():
        if not table.fits(where, cells):
            continue
        names = names_of(cells)
        domain, label = reading.domain(names["domain"]), reading.name(names["label"])
        numbered = source.next_id(domain)
        content = table.content(where, cells) if reading.wants(domain, label, where) else None
        if content is None:
            continue
        name = table.identifier(cells) or numbered
        if isinstance(content, Path):
            is_any_found = is_any_found or is_file(source.path.parent / content)
            first_path = first_path or content
            name = name if "id" in table.roles else _within(source.folder, name)
            content = source.folder / content
        yield Example(domain, label, name, content, names["group"])
    if first_path and not is_any_found:
        _report_missing(table, first_path)


def _opened(source: SourceFile, reading: Reading) -> tuple[TableFile, Reading]:
    """With the reading for this file, which may know a column that the dataset's does not."""
    roles = [*(reading.columns.get(role, role) for role in ROLES), "file_name"]
    # Numbers say nothing of which row is the header, since a row of data may hold them too.
    features = [name for name in reading.feature_names if not is_number(name)]
    file = open_table(source.path, count_of([*roles, *features]), reading.table)
    if isinstance(file, Workbook) and file.other_sheets:
        others = listed(file.other_sheets)
        fault = f"of {file.path.name}, the sheet '{file.sheet}' is read, and not {others}"
        reading.doubt("passed_over", fault, "Put all rows on one sheet, or each sheet in a file.")
    if isinstance(file, DelimitedFile) and file.encoding == "cp1252" and not reading.encoding:
        reading.notes.add(f"{file.path.name} is read as Windows-1252; `encoding` names another")
    if isinstance(file, DelimitedFile) and not count_of(roles)(file.header):
        is_nameless = all(is_number(name) or not name for name in file.header)
        if is_data(file.header):
            file.take_header_as_data()
            is_nameless = True
        if is_nameless and source.knows_domain and "label" not in reading.columns | source.stated:
            label = infer_columns.label_column(file)
            reading.notes.add(f"the labels are taken from '{label}'")
            return file, replace(reading, columns=reading.columns | {"label": label})
    return file, replace(reading)


def _namer(
    table: ExampleTable, source: SourceFile, layout: PathPattern | None
) -> Callable[[list[Any]], Names]:
    """Gives a row's domain, label and group, from wherever this table has them."""
    reading, path, stated, depth = table.reading, source.path, dict(source.stated), None
    if layout and "path" not in table.roles:
        raise DgflowError(f"{path} has no column 'path' for the layout {quoted(layout.pattern)}.")
    known = {*table.roles, *stated, *(layout.fields if layout else ())}
    if "domain" not in known and "domain" not in reading.columns:
        if source.named:
            stated["domain"] = source.named
            reading.notes.add("the domains are named after the files")
        elif isinstance(table.file, PathList):
            depth = infer_columns.domain_depth(table)
        known |= {"domain"} if source.named or depth is not None else set()
    ignored = set(map(column_key, reading.ignore_columns))
    named = {
        role: name for role, name in reading.columns.items() if column_key(name) not in ignored
    }
    if roles := [role for role in dict.fromkeys([*named, "domain", "label"]) if role not in known]:
        fault = lacking(path, table.header, roles, named)
        raise NoDomain(fault) if "domain" in roles else DgflowError(fault)
    # A table that is all numbers has its labels written as its features are: 1.000000 for 1.
    is_numeric = infer_columns.NAMELESS.fullmatch(reading.columns.get("label", ""))

    def names_of(cells: list[Any]) -> Names:
        names = {role: table.text(cells, role) for role in ("domain", "label", "group")}
        written = table.text(cells, "path").replace("\\", "/")
        if is_numeric and (value := number(names["label"], table.decimal)).is_integer():
            names["label"] = str(int(value))
        if depth is not None:
            names["domain"] = "".join(written.split("/")[depth : depth + 1])
        return names | stated | ((layout and names_in(written, layout, reading)) or {})

    return names_of


def _within(folder: Path, name: str) -> str:
    return (folder / name).as_posix() if folder.parts else name


def _report_missing(table: ExampleTable, path: Path) -> None:
    remedy = 'Paths start at the table\'s folder; a `layout` such as "images/{path}" adds to them.'
    if layout := layout_with_root(table, path):
        remedy = f"Set `layout: {quoted(layout)}`."
    elif "path" in table.roles and len(table.header) > len(table.roles):
        column = quoted(table.header[table.roles["path"]])
        remedy += f" If the other columns are features, set `ignore_columns: [{column}]`."
    fault = f"no image that {table.file.path.name} lists is there, such as {path}"
    table.reading.problems.add(fault, remedy)
