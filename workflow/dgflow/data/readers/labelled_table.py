"""Read one table of a dataset as examples, each with its domain and label."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import join_names, quoted
from dgflow.data.example import Example, Reading
from dgflow.data.label_types import LabelType, declared_type, inferred_type
from dgflow.data.readers import infer_columns
from dgflow.data.readers.delimited import DelimitedFile, is_number, looks_like_data
from dgflow.data.readers.layout import PathPattern, RoleValues, match_layout
from dgflow.data.readers.nearby_images import guess_layout_for_missing_image
from dgflow.data.readers.numbers import parse_number
from dgflow.data.readers.source_file import MissingDomainError, SourceFile
from dgflow.data.readers.table import (
    HUGGING_FACE_PATH_COLUMN,
    MAX_COLUMNS_SUGGESTED,
    ROLES,
    ExampleTable,
    column_key,
    column_keys,
    count_known_columns,
)
from dgflow.data.readers.table_formats import (
    ColumnarFile,
    JsonLines,
    PathList,
    TableFile,
    Workbook,
    open_table,
)
from dgflow.data.readers.walking import is_file

# These are only suggested and never assumed, because `site` or `class` could also be a feature.
ROLE_SYNONYMS = {
    "domain": (
        "domains",
        "site",
        "center",
        "centre",
        "hospital",
        "location",
        "environment",
        "env",
        "source",
        "subject",
        "region",
    ),
    "label": ("labels", "class", "y", "target", "category", "diagnosis", "tumor", "outcome"),
}


def read_table(
    source: SourceFile, layout: PathPattern | None, reading: Reading
) -> Iterator[Example]:
    """Yield the examples in one table.

    Parameters
    ----------
    source : SourceFile
        The table, and what its path says about its rows.
    layout : PathPattern or None
        A layout for the table's images. It builds their paths from the columns or, if it has a
        `*`, is matched with the paths that the table lists.
    reading : Reading
        The dataset's options, and the place for messages. The first table sets `feature_names`.
    """
    if layout and layout.builds_paths:
        layout_to_fill, layout_to_match = layout, None
    else:
        layout_to_fill, layout_to_match = None, layout

    file, file_reading = _open_source(source, reading)
    # Features are found by name, so a shard whose columns are in another order is read correctly.
    table = ExampleTable(file, file_reading, reading.feature_names, path_layout=layout_to_fill)
    reading.column_names.update(table.header)
    labeller = _RowLabeller(table, source, layout_to_match)
    if not table.lists_images:
        if reading.feature_names:
            infer_columns.report_extra_columns(table)
        else:
            infer_columns.select_features(table)
    reading.feature_names = file_reading.feature_names
    yield from _read_rows(table, source, labeller)


def _open_source(source: SourceFile, reading: Reading) -> tuple[TableFile, Reading]:
    """Open a table, and return it with a copy of the reading that applies to this file alone.

    The copy shares the dataset's messages. It names the label column if that had to be inferred.
    """
    role_names = [reading.columns.get(role, role) for role in ROLES]
    role_names.append(HUGGING_FACE_PATH_COLUMN)
    # Names that are numbers do not identify the header, since a row of data may hold them too.
    feature_names = [name for name in reading.feature_names if not is_number(name)]
    file = open_table(source.path, count_known_columns(role_names + feature_names), reading.table)

    if isinstance(file, Workbook) and file.other_sheets:
        other_sheets = join_names(file.other_sheets)
        reading.add_overridable_error(
            "passed_over",
            f"of {file.path.name}, the sheet '{file.sheet}' is read, and not {other_sheets}",
            "Put all rows on one sheet, or each sheet in a file.",
        )

    columns = reading.columns
    if isinstance(file, DelimitedFile):
        if file.encoding == "cp1252" and not reading.encoding:
            reading.notes.add(f"{file.path.name} is read as Windows-1252; `encoding` names another")
        count_roles = count_known_columns(role_names)
        if count_roles(file.header) == 0:
            label_column = _handle_missing_header(file, source, reading)
            if label_column is not None:
                columns = columns | {"label": label_column}
    return file, replace(reading, columns=columns)


def _handle_missing_header(file: DelimitedFile, source: SourceFile, reading: Reading) -> str | None:
    """Deal with a table whose first row names no role, and may therefore be data.

    Return the name of the label column if it had to be inferred, and otherwise None.
    """
    if looks_like_data(file.header):
        file.treat_header_as_data()
    elif any(name and not is_number(name) for name in file.header):
        return None  # The columns have real names, so the user can say which one is the label.

    label_is_known = "label" in reading.columns or "label" in source.path_values
    if label_is_known or not source.has_domain:
        return None
    label_column = infer_columns.infer_label_column(file)
    reading.notes.add(f"the labels are taken from '{label_column}'")
    return label_column


class _RowLabeller:
    """The lookup of each row's domain, label and group, wherever its table keeps them.

    A layout that matches the image's path comes first, then the path of the table itself, and then
    the table's columns. If none of these gives the domain, it is the table's file name or a folder
    in the listed paths. The constructor raises an error if the domain or label is nowhere.
    """

    def __init__(self, table: ExampleTable, source: SourceFile, layout: PathPattern | None) -> None:
        reading = table.reading
        if layout and "path" not in table.role_columns:
            raise DgflowError(
                f"{source.path} has no column 'path' for the layout {quoted(layout.pattern)}."
            )
        self._table = table
        self._layout = layout
        self._file_values = dict(source.path_values)
        self._domain_level: int | None = None
        # A table that is all numbers writes its labels like its features, as 1.000000 for 1.
        self._has_float_labels = infer_columns.is_positional_name(reading.columns.get("label", ""))

        available_roles = {*table.role_columns, *source.path_values}
        if layout:
            available_roles.update(layout.fields)
        if "domain" not in available_roles and "domain" not in reading.columns:
            if source.fallback_domain:
                self._file_values["domain"] = source.fallback_domain
                available_roles.add("domain")
                reading.notes.add("the domains are named after the files")
            elif isinstance(table.file, PathList):
                self._domain_level = infer_columns.infer_domain_level(table)
                if self._domain_level is not None:
                    available_roles.add("domain")
        _require_roles(table, available_roles)

    def role_values(self, cells: list[Any]) -> RoleValues:
        """Return a row's domain, label and group. Any that the row lacks is ""."""
        table = self._table
        values = {role: table.role_text(cells, role) for role in ("domain", "label", "group")}
        if self._has_float_labels:
            number = parse_number(values["label"], table.decimal_mark)
            if number.is_integer():
                values["label"] = str(int(number))

        image_path = table.role_text(cells, "path").replace("\\", "/")
        if self._domain_level is not None:
            values["domain"] = image_path.split("/")[self._domain_level]
        values.update(self._file_values)
        if self._layout:
            values.update(match_layout(image_path, self._layout, table.reading) or {})
        return values

    def label_type(self, cells: list[Any]) -> LabelType | None:
        """Return the type that pandas gives a row's label, or None if the label is missing."""
        table = self._table
        if self._layout and "label" in self._layout.fields:
            return "text"
        if "label" in self._file_values:
            is_partition = not table.reading.layout
            return inferred_type(self._file_values["label"]) if is_partition else "text"

        cell = cells[table.role_columns["label"]]
        if isinstance(table.file, ColumnarFile) or not isinstance(cell, str):
            return declared_type(cell)
        label_type = inferred_type(cell.strip())
        # In JSON, pandas converts the text "1" to a number, but leaves the text "true" as it is.
        if label_type == "boolean" and isinstance(table.file, JsonLines):
            return "text"
        return label_type


def _require_roles(table: ExampleTable, available_roles: set[str]) -> None:
    """Raise an error if the domain, the label or a role that the user assigned is unavailable."""
    reading = table.reading
    ignored_keys = column_keys(reading.ignore_columns)
    assigned_columns = {
        role: name for role, name in reading.columns.items() if column_key(name) not in ignored_keys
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
    choices = table.header[:MAX_COLUMNS_SUGGESTED]
    if first_role in assigned_columns:
        return f"{message} {suggest(column, choices)}"

    guesses = {role: _find_synonym(role, table.header) for role in missing_roles}
    entries = [
        f"{role}: {quoted(name) if name else 'NAME'}"
        for role, name in (assigned_columns | guesses).items()
    ]
    message += " Set `columns: {" + ", ".join(entries) + "}`."
    if not all(guesses.values()):
        named_choices = [name for name in choices if name]
        message += f" {suggest(column, named_choices)}"
    return message


def _find_synonym(role: str, header: Sequence[str]) -> str | None:
    """Return the first column whose name is a usual word for this role, if there is one."""
    for name in header:
        if column_key(name) in ROLE_SYNONYMS.get(role, ()):
            return name
    return None


def _read_rows(
    table: ExampleTable, source: SourceFile, labeller: _RowLabeller
) -> Iterator[Example]:
    """Yield an example for each usable row, and record a problem if no listed image exists."""
    reading = table.reading
    first_image_path = None
    any_image_exists = False
    for location, cells in table.rows():
        if not table.check_width(location, cells):
            continue
        values = labeller.role_values(cells)
        domain = reading.domain(values["domain"])
        label = reading.name(values["label"])
        if label_type := labeller.label_type(cells):
            reading.label_types.add(label_type)
        # Rows that are left out are numbered too, so that leaving them out changes no other id.
        default_id = source.next_id(domain)
        if not reading.wants(domain, label, location):
            continue
        content = table.content(location, cells)
        if content is None or (isinstance(content, Path) and reading.ignores_file(content.parts)):
            continue

        example_id = table.example_id(cells) or default_id
        if isinstance(content, Path):
            if first_image_path is None:
                first_image_path = content
            if not any_image_exists:
                any_image_exists = is_file(source.path.parent / content)
            # The table's paths start at its own folder, and an example's at the dataset's.
            content = source.subfolder / content
            if "id" not in table.role_columns and source.subfolder != Path():
                example_id = (source.subfolder / example_id).as_posix()
        yield Example(domain, label, example_id, content, values["group"])

    if first_image_path is not None and not any_image_exists:
        _report_missing_images(table, first_image_path)


def _report_missing_images(table: ExampleTable, image_path: Path) -> None:
    """Record the problem that none of a table's images exists, with the likeliest remedy."""
    layout = guess_layout_for_missing_image(table, image_path)
    if layout:
        remedy = f"Set `layout: {quoted(layout)}`."
    else:
        remedy = (
            'Paths start at the table\'s folder; a `layout` such as "images/{path}" adds to them.'
        )
        has_other_columns = len(table.header) > len(table.role_columns)
        if "path" in table.role_columns and has_other_columns:
            column = quoted(table.header[table.role_columns["path"]])
            remedy += f" If the other columns are features, set `ignore_columns: [{column}]`."
    problem = f"no image that {table.file.path.name} lists is there, such as {image_path}"
    table.reading.problems.add(problem, remedy)
