"""Find each row's domain, label and group, wherever its table keeps them."""

from dataclasses import replace
from difflib import get_close_matches
from functools import partial

import numpy as np

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import join_names, quoted
from dgflow.data.example import Reading
from dgflow.data.label_types import LabelType, declared_type, inferred_type
from dgflow.data.parsing.cells import cell_text, distinct_values, parse_number
from dgflow.data.readers.formats import (
    Block,
    ColumnarFile,
    DelimitedFile,
    JsonLines,
    PathList,
    Workbook,
    is_number,
    open_table,
)
from dgflow.data.readers.layout import PathPattern, match_layout
from dgflow.data.readers.tables.infer_columns import infer_label_column, is_positional_name
from dgflow.data.readers.tables.role_suggestions import suggest_roles
from dgflow.data.readers.tables.row_periods import PeriodCutter
from dgflow.data.readers.tables.row_selection import map_names
from dgflow.data.readers.tables.source_file import MissingDomainError, SourceFile
from dgflow.data.readers.tables.table import (
    HUGGING_FACE_PATH_COLUMN,
    MAX_COLUMNS_SUGGESTED,
    ROLES,
    ExampleTable,
    column_key,
    column_keys,
    count_known_columns,
)
from dgflow.data.readers.words import common_prefix, strip_split_name
from dgflow.data.rows import Names


def open_source(source: SourceFile, layout: PathPattern | None, reading: Reading) -> ExampleTable:
    """Open one of a dataset's tables, whose images have the paths that `layout` builds, if any."""
    role_names = [reading.columns.get(role, role) for role in ROLES]
    role_names.append(HUGGING_FACE_PATH_COLUMN)
    # Names that are numbers do not identify the header, since a row of data may hold them too.
    feature_names = [name for name in reading.feature_names if not is_number(name)]
    options = reading.table
    file = open_table(source.path, count_known_columns(role_names + feature_names), options)

    if isinstance(file, Workbook) and file.other_sheets:
        other_sheets = join_names(file.other_sheets)
        reading.add_overridable_error(
            "passed_over",
            f"only the sheet '{file.sheet}' of {file.path.name} is read, and not {other_sheets}",
            "Put all rows on one sheet, or save each sheet as a separate file.",
        )
    if isinstance(file, DelimitedFile):
        reading.has_decimal_commas |= reading.decimal == ","
        if not reading.encoding and not file.encoding.casefold().startswith(("utf", "ascii")):
            reading.notes.add(
                f"{file.path.name} is read as {file.encoding}. If that is wrong, set `encoding`",
                topic=file.encoding,
            )
        names_a_role = count_known_columns(role_names)(file.header) > 0
        if not names_a_role and file.lacks_header:
            file.treat_header_as_data()
        has_real_names = any(
            name and not is_number(name) and not is_positional_name(name) for name in file.header
        )
        label_is_known = "label" in reading.columns or "label" in source.path_values
        if source.has_domain and not (has_real_names or label_is_known):
            label_column = infer_label_column(file)
            reading.notes.add(f"the labels are taken from '{label_column}'")
            options = replace(options, columns=options.columns | {"label": label_column})
    return ExampleTable(file, options, path_layout=layout)


class RowLabeller:
    """The lookup of each row's domain, label and group.

    A layout that matches the image's path comes first, then the path of the table itself, and then
    the table's columns. If none of these gives the domain, it is the table's file name or a folder
    in the listed paths. The constructor raises an error if the domain or label is nowhere.
    """

    def __init__(
        self, table: ExampleTable, source: SourceFile, layout: PathPattern | None, reading: Reading
    ) -> None:
        if layout and "path" not in table.role_columns:
            raise DgflowError(
                f"{source.path} has no column 'path' for the layout {quoted(layout.pattern)}."
            )
        self._table = table
        self._layout = layout
        self._reading = reading
        self._file_values = dict(source.path_values)
        self._domain_level: int | None = None
        self._periods = PeriodCutter(table, reading) if reading.period else None

        available_roles = {*table.role_columns, *source.path_values}
        if layout:
            available_roles.update(layout.fields)
        if "domain" not in available_roles and "domain" not in reading.columns:
            if source.fallback_domain:
                self._file_values["domain"] = source.fallback_domain
                available_roles.add("domain")
                reading.notes.add("the domains are named after the files")
            elif isinstance(table.file, PathList):
                self._domain_level = _infer_domain_level(table)
                if self._domain_level is not None:
                    available_roles.add("domain")
        _require_roles(table, available_roles)

    def role_values(self, block: Block) -> dict[str, Names]:
        """Return the rows' domains, labels and groups. Any that a row lacks is ""."""
        table = self._table
        values = {role: table.role_texts(block, role) for role in ("domain", "label", "group")}
        # A table that is all numbers writes its labels like its features, as 1.000000 for 1.
        if is_positional_name(table.options.columns.get("label", "")):
            values["label"] = map_names(_without_decimals, values["label"])
        for role, text in self._file_values.items():
            values[role] = np.full(len(block.row_numbers), text, object)

        if self._layout or self._domain_level is not None:
            for position, path in enumerate(_listed_paths(table, block)):
                if self._domain_level is not None:
                    values["domain"][position] = path.split("/")[self._domain_level]
                if self._layout:
                    matched = match_layout(path, self._layout, self._reading) or {}
                    for role in values.keys() & matched.keys():
                        values[role][position] = matched[role]
        if self._periods:
            values["domain"] = self._periods.cut(values["domain"], partial(table.locate, block))
        return values

    def label_types(self, block: Block) -> dict[str, LabelType | None]:
        """Return the type that pandas gives each different label, or None if it is missing."""
        table = self._table
        if self._layout and "label" in self._layout.fields:
            return {self._layout.pattern: "text"}
        if label := self._file_values.get("label"):
            is_partition = not self._reading.layout
            return {label: inferred_type(label) if is_partition else "text"}
        if "label" not in table.role_columns:
            return {}

        labels = block.columns[table.role_columns["label"]]
        types = {}
        for cell in distinct_values(labels)[0]:
            if isinstance(table.file, ColumnarFile) or not isinstance(cell, str):
                label_type = declared_type(cell)
            else:
                label_type = inferred_type(cell.strip())
                # In JSON, pandas converts the text "1" to a number, but leaves "true" as it is.
                if label_type == "boolean" and isinstance(table.file, JsonLines):
                    label_type = "text"
            types[cell_text(cell)] = label_type
        return types


def _without_decimals(label: str) -> str:
    number = parse_number(label, ".,")
    return str(int(number)) if number.is_integer() else label


def _listed_paths(table: ExampleTable, block: Block) -> list[str]:
    return [path.replace("\\", "/") for path in table.role_texts(block, "path")]


def _infer_domain_level(table: ExampleTable) -> int | None:
    """Return the first level at which the listed paths' folders differ, other than by split.

    For "data/train/photo/1.jpg" and "data/test/sketch/2.jpg" this is 2. It is None if the folders
    do not differ, or if some path is too short to have that level.
    """
    folders = set()
    for block in table.file.blocks():
        for path in _listed_paths(table, block):
            folders.add(tuple(strip_split_name(name) for name in path.split("/")[:-1]))
    level = len(common_prefix(folders))
    if folders and all(level < len(folder) for folder in folders):
        return level
    return None


def _require_roles(table: ExampleTable, available_roles: set[str]) -> None:
    """Raise an error if the domain, the label or a role that the user assigned is unavailable."""
    ignored_keys = column_keys(table.options.ignore_columns)
    assigned_columns = {
        role: name
        for role, name in table.options.columns.items()
        if column_key(name) not in ignored_keys
    }
    required_roles = dict.fromkeys([*assigned_columns, "domain", "label"])
    missing_roles = [role for role in required_roles if role not in available_roles]
    if not missing_roles:
        return
    message = _describe_missing_roles(table, missing_roles, assigned_columns)
    if "domain" in missing_roles:
        raise MissingDomainError(message)
    raise DgflowError(message)


def _describe_missing_roles(
    table: ExampleTable, missing_roles: list[str], assigned_columns: dict[str, str]
) -> str:
    """Return a message on the roles that have no column, with the setting that would fix it."""
    first_role = missing_roles[0]
    column = assigned_columns.get(first_role, first_role)
    message = f"{table.file.path} has no column '{column}'."
    names = [name for name in table.header if name]
    # A long list of choices is cut, but a misspelt name is compared with them all.
    has_near_miss = get_close_matches(column_key(column), column_keys(names))
    advice = suggest(column, names if has_near_miss else names[:MAX_COLUMNS_SUGGESTED])
    if first_role in assigned_columns:
        return f"{message} {advice}"

    taken = {*table.role_columns.values(), *table.ignored_columns}
    free = [index for index in range(len(table.header)) if index not in taken]
    guesses = suggest_roles(
        [table.header[index] for index in free],
        [table.first_block.columns[index] for index in free],
    )
    entries = [f"{role}: {quoted(name)}" for role, name in assigned_columns.items()]
    for role in missing_roles:
        entries.append(f"{role}: {quoted(guesses[role]) if role in guesses else 'NAME'}")
    message += " Set `columns: {" + ", ".join(entries) + "}`."
    if not guesses.keys() >= set(missing_roles):
        message += f" {advice}"
    return message
