"""Read a dataset's tables and arrays as examples, each with its domain and label."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgflow.core.names import quoted
from dgflow.data.example import Example, Reading
from dgflow.data.readers.formats import Block, DelimitedFile, is_table
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.tables.arrays import load_labelled_arrays
from dgflow.data.readers.tables.class_numbers import ClassNumbers
from dgflow.data.readers.tables.dataset_features import DatasetFeatures
from dgflow.data.readers.tables.features import ParsedBlock
from dgflow.data.readers.tables.nearby_images import guess_layout_for_missing_image
from dgflow.data.readers.tables.row_labels import RowLabeller, open_source
from dgflow.data.readers.tables.row_selection import RowSelector, Selection, is_among
from dgflow.data.readers.tables.source_file import SourceFile
from dgflow.data.readers.tables.table import ROW_NUMBER_KEY, ExampleTable, column_key
from dgflow.data.readers.tables.text_columns import refuse_text_beside
from dgflow.data.readers.walking import is_file
from dgflow.data.rows import Names, Rows


class DataFileReader:
    """A reader of a dataset's files, which is given one after another.

    Parameters
    ----------
    reading : Reading
        The dataset's options, and the place for messages.
    layout : PathPattern or None
        A layout for the images that tables list. It builds their paths from the columns or, if it
        has a `*`, is matched with the listed paths.
    svmlight_indices : range
        The indices of the features in the dataset's svmlight files, if it has any.
    sources : sequence of SourceFile
        All the files that it will be given.
    """

    def __init__(
        self,
        reading: Reading,
        layout: PathPattern | None,
        svmlight_indices: range,
        sources: Sequence[SourceFile],
    ) -> None:
        self.selector = RowSelector(reading)
        self._reading = reading
        self._svmlight_indices = svmlight_indices
        self._sources = sources
        self._features = DatasetFeatures(reading, self._open_tables)
        self._class_numbers = ClassNumbers(reading)
        builds_paths = layout is not None and layout.builds_paths
        self._layout_to_fill = layout if builds_paths else None
        self._layout_to_match = None if builds_paths else layout

    def read(self, source: SourceFile) -> Iterator[Example | Rows]:
        """Yield the images that one file lists, or its rows of features in batches."""
        if not is_table(source.path.name):
            return self._read_arrays(source)
        table = open_source(source, self._layout_to_fill, self._reading)
        labeller = RowLabeller(table, source, self._layout_to_match, self._reading)
        _record_roles(table, self._reading)
        if table.lists_images:
            refuse_text_beside(table, "images")
            return self._read_images(table, source, labeller)
        return self._read_features(table, labeller)

    def report(self) -> None:
        """Record the messages that have to wait for the last file."""
        self.selector.report()
        self._features.report()
        self._class_numbers.report()

    def _open_tables(self) -> Iterator[ExampleTable]:
        """Yield every table of the dataset, without recording its messages a second time."""
        for source in self._sources:
            if is_table(source.path.name):
                yield open_source(source, self._layout_to_fill, Reading.of(self._reading))

    def _select_rows(
        self, table: ExampleTable, labeller: RowLabeller
    ) -> Iterator[tuple[Block, Selection, Names]]:
        """Yield each block with only its examples, and with their names and groups."""
        reading = self._reading
        for block in table.file.blocks():
            _report_faults(table, block, reading)
            is_sound = ~np.isin(np.arange(len(block.row_numbers)), list(block.faults))
            block = _take(block, np.flatnonzero(is_sound))

            values = labeller.role_values(block)
            locate = partial(table.locate, block)
            selection = self.selector.select(values["domain"], values["label"], locate)
            for label, label_type in labeller.label_types(block).items():
                if label_type and not self.selector.is_missing_label(label):
                    reading.label_types.add(label_type)
            if len(selection.positions):
                groups = values["group"][selection.positions]
                yield _take(block, selection.positions), selection, groups

    def _read_features(self, table: ExampleTable, labeller: RowLabeller) -> Iterator[Rows]:
        if not len(table.first_block.row_numbers):
            return
        self._features.start_table(table)
        for block, selection, groups in self._select_rows(table, labeller):
            parsed = self._features.read_block(block.columns, partial(table.locate, block))
            ids = selection.default_id
            if "id" in table.role_columns:
                written_ids = table.example_ids(block)
                ids = np.where(written_ids == "", ids, written_ids)
            yield from self._in_wanted_domains(selection, ids, groups, parsed)

    def _read_arrays(self, source: SourceFile) -> Iterator[Rows]:
        reading = self._reading
        data = load_labelled_arrays(source, reading, self._svmlight_indices)
        reading.label_types.add("text" if "label" in source.path_values else data.label_type)
        n_rows = data.features.shape[0]
        defaults = {"domain": source.fallback_domain, "group": ""}
        values = {role: np.full(n_rows, text, object) for role, text in defaults.items()}
        values |= {role: np.array(texts, object) for role, texts in data.texts_by_role.items()}
        values |= {role: np.full(n_rows, text, object) for role, text in source.path_values.items()}

        for span, matrix in data.dense_batches():
            rows = np.arange(span.start, span.start + len(matrix))
            locate = partial(_locate_in_array, source, rows)
            selection = self.selector.select(values["domain"][rows], values["label"][rows], locate)
            rows = rows[selection.positions]
            if not len(rows):
                continue
            locate = partial(_locate_in_array, source, rows)
            parsed = self._features.read_matrix(matrix[selection.positions], locate)
            ids = values["id"][rows] if "id" in values else selection.default_id
            yield from self._in_wanted_domains(selection, ids, values["group"][rows], parsed)

    def _in_wanted_domains(
        self, selection: Selection, ids: Names, groups: Names, parsed: ParsedBlock
    ) -> Iterator[Rows]:
        """Yield the rows of the domains that this pass reads, unless there are none.

        The other domains are dropped only now, so that every pass gives a column the same type.
        """
        rows = Rows(
            selection.domain,
            selection.label,
            ids,
            groups,
            parsed.features,
            parsed.categories,
            parsed.texts,
        )
        if self._reading.only_domains is not None:
            is_wanted = is_among(rows.domain, self._reading.only_domains)
            rows = rows if is_wanted.all() else rows.take(np.flatnonzero(is_wanted))
        if len(rows):
            yield rows

    def _read_images(
        self, table: ExampleTable, source: SourceFile, labeller: RowLabeller
    ) -> Iterator[Example]:
        """Yield an example for each usable row, and record a problem if no listed image exists."""
        reading = self._reading
        first_image_path = None
        any_image_exists = False
        for block, selection, groups in self._select_rows(table, labeller):
            ids = table.example_ids(block)
            for row, content in enumerate(table.images(block)):
                domain, label = selection.domain[row], selection.label[row]
                if not reading.wants(domain, label):
                    continue
                if content is None:
                    message = f"{table.locate(block, row)} has no image"
                    reading.problems.add(message, topic="no image")
                    continue
                example_id = ids[row] or selection.default_id[row]
                if isinstance(content, Path):
                    if reading.ignores_file(content.parts):
                        continue
                    first_image_path = first_image_path or content
                    any_image_exists = any_image_exists or is_file(source.path.parent / content)
                    # The table's paths start at its own folder, and an example's at the dataset's.
                    content = source.subfolder / content
                    if "id" not in table.role_columns and source.subfolder != Path():
                        example_id = (source.subfolder / example_id).as_posix()
                example = Example(domain, label, example_id, content, groups[row])
                self._class_numbers.add(example, source)
                yield example

        if first_image_path is not None and not any_image_exists:
            _report_missing_images(table, first_image_path, reading)


def _report_faults(table: ExampleTable, block: Block, reading: Reading) -> None:
    """Record a problem for the rows that have too many cells, and one for those with too few."""
    for position, n_cells in block.faults.items():
        message = table.describe_fault(block, position)
        if n_cells > len(table.header):
            reading.problems.add(message, topic="too many cells")
            continue
        remedy = "Fill in the missing cells."
        if isinstance(table.file, DelimitedFile) and table.file.delimiter != " ":
            to_accept = reading.accept_setting("short_rows")
            remedy += f" If short rows only omit empty cells at the end, set {to_accept}."
        reading.problems.add(message, remedy, topic="too few cells")


def _take(block: Block, positions: NDArray[np.intp]) -> Block:
    """Return a block with only the rows at these rising positions."""
    if len(positions) == len(block.row_numbers):
        return block
    columns = [column.take(positions) for column in block.columns]
    return Block(block.row_numbers[positions], columns, {})


def _locate_in_array(source: SourceFile, rows: NDArray[np.intp], position: int) -> str:
    return f"{source.path.name}, row {rows[position]}"


def _record_roles(table: ExampleTable, reading: Reading) -> None:
    """Record the role of each column that no earlier table had. Features get theirs later."""
    role_by_index = {index: role for role, index in table.role_columns.items()}
    for index, name in enumerate(table.header):
        is_row_number = ROW_NUMBER_KEY.fullmatch(column_key(name))
        unused_role = (
            "row number" if is_row_number and index not in table.ignored_columns else "ignored"
        )
        reading.column_roles.setdefault(name, role_by_index.get(index, unused_role))


def _report_missing_images(table: ExampleTable, image_path: Path, reading: Reading) -> None:
    """Record the problem that none of a table's images exists, with the likeliest remedy."""
    layout = guess_layout_for_missing_image(table, image_path)
    if layout:
        remedy = f"Set `layout: {quoted(layout)}`."
    else:
        remedy = (
            "Paths are relative to the table's folder. To put a folder in front of them, use a "
            '`layout` such as "images/{path}".'
        )
        has_other_columns = len(table.header) > len(table.role_columns)
        if "path" in table.role_columns and has_other_columns:
            column = quoted(table.header[table.role_columns["path"]])
            remedy += f" If the other columns are features, set `ignore_columns: [{column}]`."
    problem = (
        f"none of the images that {table.file.path.name} lists was found. The first is {image_path}"
    )
    reading.problems.add(problem, remedy)
