"""Read the examples that a model is evaluated on, with any labels, domains and groups.

The examples themselves come from the readers for prediction. They are read twice: first for their
hashes, and then, once it is known which of them count, to be scored.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import join_names
from dgflow.data.example import Reading
from dgflow.data.images import is_image
from dgflow.data.parsing.cells import cell_text, parse_number
from dgflow.data.readers.folder import METADATA_NAMES
from dgflow.data.readers.formats import DataFrameTable
from dgflow.data.readers.formats.array_files import ARRAY_SUFFIXES
from dgflow.data.readers.layout import PathPattern, RoleValues
from dgflow.data.readers.prediction.column_labels import ROLES, labels_as_text, roles_in_columns
from dgflow.data.readers.prediction.digests import example_digest, image_digest
from dgflow.data.readers.prediction.in_memory import is_path, read_in_memory
from dgflow.data.readers.prediction.label_matching import LabelMatcher
from dgflow.data.readers.prediction.matching import (
    InputSchema,
    MatchedTable,
    Warn,
    match_columns,
    open_input_table,
)
from dgflow.data.readers.prediction.path_labels import roles_by_folders, roles_by_layout
from dgflow.data.readers.prediction.unlabelled import Unlabelled, is_input_table, read_unlabelled
from dgflow.data.readers.tables.arrays import load_roles
from dgflow.data.readers.tables.choose_files import select_by_format
from dgflow.data.readers.tables.data_files import is_data_file
from dgflow.data.readers.tables.row_selection import map_names
from dgflow.data.readers.tables.source_file import infer_domains_from_paths
from dgflow.data.readers.tables.table import MAX_COLUMNS_SUGGESTED, column_key
from dgflow.data.readers.text_files import holds_texts
from dgflow.data.readers.walking import walk
from dgflow.data.rows import Names

HOW_TO_NAME_LABELS = (
    "If the labels have another name, give it with `--label` (in Python, `label=`)."
)

ReadExamples = Callable[[InputSchema, Warn], Iterator[Unlabelled]]


@dataclass
class LabelledInput:
    """The examples of an input, and what is known about each.

    Attributes
    ----------
    read : callable
        Takes an `InputSchema` and a function for warnings, and yields the examples in order.
    schema : InputSchema
        The model's own, in which the columns that the user has named have their roles.
    digests : array of str
        The hash of each example's content, or `NO_DIGEST`.
    roles : dict
        Each example's label, domain and group as text, for those of these roles that were found.
    why_unlabelled : str
        Where the labels were looked for, in case there are none.
    """

    read: ReadExamples
    schema: InputSchema
    digests: Names
    roles: dict[str, Names] = field(default_factory=dict)
    why_unlabelled: str = ""

    def values(self, role: str) -> Names:
        """Return each example's text for a role, which is "" where it has none."""
        return self.roles.get(role, np.full(len(self.digests), "", object))


class LabelledReader:
    """A reader of any input that a model predicts for, and of a folder of tables.

    Parameters
    ----------
    schema : InputSchema
    matcher : LabelMatcher
    columns : mapping
        The column or array that the user has named for each of some roles.
    period : str or None
        The period into which the dataset's dates were cut to make its domains.
    warn : callable
    """

    def __init__(
        self,
        schema: InputSchema,
        matcher: LabelMatcher,
        columns: Mapping[str, str],
        period: str | None,
        warn: Warn,
    ) -> None:
        named = {column_key(name) for name in columns.values()}
        ignored = [name for name in schema.table.ignore_columns if column_key(name) not in named]
        table = replace(
            schema.table, columns=schema.table.columns | dict(columns), ignore_columns=ignored
        )
        self._schema = replace(schema, table=table)
        self._matcher = matcher
        self._named_columns = columns
        self._period = period
        self._warn = warn

    def read(self, inputs: Any, y: Any = None) -> LabelledInput:
        """Return the examples at a path or in memory. `y` gives their labels, if they lack them."""
        if is_path(inputs, self._schema):
            labelled = self._read_path(Path(inputs).expanduser())
        else:
            labelled = self._read_memory(inputs)
        if not len(labelled.digests):
            source = inputs if is_path(inputs, self._schema) else "the input"
            raise DgflowError(f"{source} holds no examples.")
        if y is not None:
            labelled.roles["label"] = labels_as_text(y, len(labelled.digests))
            labelled.why_unlabelled = "every value in `y` is missing."
        for role, name in self._named_columns.items():
            if role not in labelled.roles:
                raise DgflowError(f"the input has no column or array '{name}' for the {role}.")
        return labelled

    def _hash(self, read: ReadExamples) -> tuple[LabelledInput, list[str]]:
        """Read the examples for their hashes, and return them with their ids."""
        schema = replace(self._schema, hashes_categories=True)
        ids = []
        digests = []
        for example in read(schema, _ignore):
            ids.append(example.id)
            digests.append(example_digest(example, schema))
        return LabelledInput(read, self._schema, np.array(digests, object)), ids

    def _read_path(self, path: Path) -> LabelledInput:
        if path.is_dir() and (files := self._data_files(path)):
            return self._read_data_files(files, path)
        labelled, ids = self._hash(partial(read_unlabelled, path))
        if path.is_dir():
            self._label_folder(labelled, ids, path)
        elif is_input_table(path, self._schema):
            file = open_input_table(path, self._schema, _ignore)
            self._label_rows(labelled, ids, match_columns(file, self._schema))
        elif path.name.casefold().endswith(ARRAY_SUFFIXES):
            self._label_arrays(labelled, path)
        else:
            labelled.why_unlabelled = f"{path} is a single example."
        return labelled

    def _read_memory(self, inputs: Any) -> LabelledInput:
        if isinstance(inputs, Iterator):
            inputs = list(inputs)
        labelled, ids = self._hash(partial(read_in_memory, inputs))
        if not hasattr(inputs, "itertuples"):
            labelled.why_unlabelled = "none were passed with the examples, as in `evaluate(X, y)`."
            return labelled

        matched = match_columns(DataFrameTable(inputs), self._schema)
        self._label_rows(labelled, ids, matched)
        if (index := matched.table.role_columns.get("image")) is not None:
            # The reader encodes such images anew, so it does not have their files' bytes.
            for row, cell in enumerate(inputs.iloc[:, index]):
                if isinstance(cell, Image.Image):
                    labelled.digests[row] = image_digest(cell)
        return labelled

    def _label_rows(self, labelled: LabelledInput, ids: list[str], matched: MatchedTable) -> None:
        """Give a table's examples the roles in its columns, or in the paths that it lists."""
        table = matched.table
        for role, name in self._named_columns.items():
            if role not in table.role_columns:
                advice = suggest(name, table.header[:MAX_COLUMNS_SUGGESTED])
                raise DgflowError(f"{table.file.path} has no column '{name}'. {advice}")
            if role == "label" and table.role_columns[role] in matched.feature_columns:
                raise DgflowError(
                    f"'{name}' is one of the model's features, so it cannot be the label."
                )
        if table.lists_images and not table.path_layout:
            labelled.roles = _by_role(self._roles_by_layout(ids, parents=()))

        is_numeric = not self._matcher.classes
        in_columns = roles_in_columns(matched, is_numeric, self._period)
        labelled.roles |= in_columns
        if "label" in in_columns:
            name = table.header[table.role_columns["label"]]
            labelled.why_unlabelled = f"the column '{name}' of {table.file.path} is empty."
        else:
            labelled.why_unlabelled = (
                f"{table.file.path} has no column {self._label_names()}. {HOW_TO_NAME_LABELS}"
            )

    def _label_arrays(self, labelled: LabelledInput, path: Path) -> None:
        """Give the examples in a file of arrays the roles in its other arrays."""
        texts = load_roles(path, self._schema.table.columns, required=self._named_columns)
        for role in texts.keys() & set(ROLES):
            labelled.roles[role] = map_names(cell_text, np.array(texts[role], object))
        labelled.why_unlabelled = (
            f"{path} has no labels in an array named {self._label_names()}. {HOW_TO_NAME_LABELS}"
        )

    def _label_names(self) -> str:
        names = dict.fromkeys([self._schema.table.columns.get("label", "label"), "label"])
        return " or ".join(f"'{name}'" for name in names)

    def _label_folder(self, labelled: LabelledInput, paths: list[str], folder: Path) -> None:
        """Give a folder's images or texts the roles that their paths show."""
        roles = self._roles_by_layout(paths, folder.resolve().parts)
        if self._matcher.classes:
            roles = roles or roles_by_folders(paths, self._matcher.is_class)
            subfolders = sorted({name for path in paths for name in path.split("/")[:-1]})
            labelled.why_unlabelled = (
                f"{folder} has no subfolder that is named after one of the model's classes "
                f"({join_names(self._matcher.classes)})."
            )
            if subfolders:
                labelled.why_unlabelled += f" Its subfolders are {join_names(subfolders)}."
        else:
            labelled.why_unlabelled = (
                f"{folder} is a folder, which cannot give numeric labels. List its files in a "
                f"table, with their true values in a column {self._label_names()}."
            )
        labelled.roles = _by_role(roles)

    def _roles_by_layout(
        self, paths: list[str], parents: tuple[str, ...]
    ) -> list[RoleValues] | None:
        layout = PathPattern(self._schema.table.layout or "")
        is_label = self._matcher.is_class if self._matcher.classes else _is_number
        return roles_by_layout(paths, parents, layout, is_label)

    def _data_files(self, folder: Path) -> list[Path]:
        """Return the tables and arrays that hold a folder's examples, if any do."""
        files = {folder.joinpath(*parts): parts for parts in walk(folder)}
        if self._schema.takes_images and any(is_image(file.name) for file in files):
            tables = [file for file in files if file.name in METADATA_NAMES]
            return tables if all(map(self._lists_labels, tables)) else []

        data_files = {file: "/".join(files[file]) for file in files if is_data_file(file.name)}
        if self._schema.takes_text:
            loaders = [(parts, file.read_bytes) for file, parts in files.items()]
            data_files = {
                file: name for file, name in data_files.items() if file.suffix.casefold() != ".txt"
            }
            if holds_texts(lambda: loaders, Reading()):
                return []
        chosen = select_by_format(data_files, Reading())
        if others := [name for file, name in data_files.items() if file not in chosen]:
            self._warn(f"skipped {join_names(others)}, because the data is in other files.")
        return chosen

    def _lists_labels(self, path: Path) -> bool:
        """Return whether a table lists images with their labels."""
        try:
            table = match_columns(open_input_table(path, self._schema, _ignore), self._schema).table
        except DgflowError:
            return False
        return table.lists_images and "label" in table.role_columns

    def _read_data_files(self, files: Sequence[Path], folder: Path) -> LabelledInput:
        """Return the examples of several files. Those without domains may be named after them."""
        parts = [self._read_path(file) for file in files]
        domains = infer_domains_from_paths([file.relative_to(folder).as_posix() for file in files])
        for part, domain in zip(parts, domains, strict=True):
            part.roles.setdefault("domain", np.full(len(part.digests), domain, object))

        def read(schema: InputSchema, warn: Warn) -> Iterator[Unlabelled]:
            return chain.from_iterable(part.read(schema, warn) for part in parts)

        found = [role for role in ROLES if any(role in part.roles for part in parts)]
        roles = {role: np.concatenate([part.values(role) for part in parts]) for role in found}
        digests = np.concatenate([part.digests for part in parts])
        return LabelledInput(read, self._schema, digests, roles, parts[0].why_unlabelled)


def _ignore(message: str) -> None:
    """Drop a warning, which the second reading of the examples gives again."""


def _is_number(text: str) -> bool:
    return not np.isnan(parse_number(text))


def _by_role(values: list[RoleValues] | None) -> dict[str, Names]:
    """Turn each example's roles into an array for each role that some example has."""
    if values is None:
        return {}
    found = [role for role in ROLES if any(role in roles for roles in values)]
    return {role: np.array([roles.get(role, "") for roles in values], object) for role in found}
