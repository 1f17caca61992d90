"""Read a dataset that is made of tables or arrays, which are called its data files.

There may be one file, several shards, partition folders, or a file for each domain. This module
goes through the files, and `labelled_table` and `arrays` read them.
"""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, Reading
from dgflow.data.messages import list_setting
from dgflow.data.readers.formats import is_table
from dgflow.data.readers.formats.array_files import ARRAY_SUFFIXES, is_svmlight, svmlight_indices
from dgflow.data.readers.layout import (
    PATHS_SAMPLED,
    PathPattern,
    RoleValues,
    match_layout,
    suggest_layouts,
)
from dgflow.data.readers.skipped_files import SkippedFiles
from dgflow.data.readers.tables.choose_files import (
    pair_label_files,
    report_unread_neighbours,
    select_by_format,
)
from dgflow.data.readers.tables.labelled_table import DataFileReader
from dgflow.data.readers.tables.source_file import (
    MissingDomainError,
    SourceFile,
    infer_domains_from_paths,
    suggest_layout_for_file,
)
from dgflow.data.readers.tables.table import column_key
from dgflow.data.readers.walking import join_parts
from dgflow.data.rows import Rows

# Hive and Spark write this in a partition folder's name for a missing value.
MISSING_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_data_file(name: str) -> bool:
    """Return whether a file name has the suffix of a table or an array."""
    return is_table(name) or name.casefold().endswith(ARRAY_SUFFIXES)


def read_data_files(
    files: Sequence[Path], folder: Path, reading: Reading
) -> Iterator[Example | Rows]:
    """Yield the examples in a dataset's tables and arrays.

    Parameters
    ----------
    files : sequence of Path
        The candidate files. Some may turn out to be labels or documents.
    folder : Path
        The dataset's folder, which holds all the files.
    reading : Reading
        The dataset's options, and the place for messages.
    """
    file_layout, image_layout = _interpret_layout(files, reading)
    relative_paths = {file: join_parts(file.relative_to(folder).parts) for file in files}
    label_files = pair_label_files(relative_paths)
    for label_file in set(label_files.values()):
        del relative_paths[label_file]

    if file_layout:
        values_by_file = _select_by_layout(relative_paths, file_layout, reading)
    else:
        values_by_file = {
            file: _partition_values(relative_paths[file], reading)
            for file in select_by_format(relative_paths, reading)
        }
    reading.layout_hint = partial(_layout_hint, list(relative_paths.values()))
    fallback_domains = infer_domains_from_paths([relative_paths[file] for file in values_by_file])
    indices = svmlight_indices(filter(is_svmlight, values_by_file))

    sources = [
        SourceFile(
            path=file,
            subfolder=file.parent.relative_to(folder),
            path_values=values_by_file[file],
            fallback_domain=fallback_domain,
            label_file=label_files.get(file),
        )
        for file, fallback_domain in zip(values_by_file, fallback_domains, strict=True)
    ]

    reader = DataFileReader(reading, image_layout, indices, sources)
    rows_per_domain = reader.selector.rows_per_domain
    empty_files = []
    for source in sources:
        rows_before = rows_per_domain.total()
        try:
            yield from reader.read(source)
        except MissingDomainError as error:
            if len(values_by_file) == 1:
                raise
            path = relative_paths[source.path]
            hint = reading.layout_hint() or f"Set {suggest_layout_for_file(path)}."
            raise DgflowError(
                f"{error} Alternatively, take the domains from the files' names. {hint}"
            ) from error
        if rows_per_domain.total() == rows_before:
            empty_files.append(source)

    reader.report()
    for source in empty_files:
        _report_empty_domain(source, rows_per_domain, reading)
    domains = set(rows_per_domain)
    domains_in_file_names = {reading.domain(name) for name in fallback_domains}
    if not file_layout and domains and domains.issubset(domains_in_file_names):
        report_unread_neighbours({*values_by_file, *label_files.values()}, reading)


def _report_empty_domain(source: SourceFile, domains: Container[str], reading: Reading) -> None:
    """Report a file without rows, if it is named after a domain that no other file has either."""
    domain = reading.domain(source.path_values.get("domain", source.fallback_domain))
    if domain and domain not in domains and domain not in reading.ignore_domains:
        to_ignore = list_setting("ignore_domains", reading.ignore_domains, [domain])
        reading.problems.add(
            f"{source.path.name} has no rows, so the domain '{domain}' is missing",
            f"Add its rows, or set {to_ignore}.",
        )


def _interpret_layout(
    files: Sequence[Path], reading: Reading
) -> tuple[PathPattern | None, PathPattern | None]:
    """Return the layout for the data files and the layout for their images. At most one is set.

    A layout such as `{domain}.csv` selects data files, as does any layout if they are all arrays.
    Any other layout describes the images that the tables list.
    """
    if not reading.layout:
        return None, None
    layout = PathPattern(reading.layout)
    has_tables = any(is_table(file.name) for file in files)
    if is_data_file(layout.pattern) or not has_tables:
        return layout, None
    return None, layout


def _layout_hint(paths: list[str]) -> str:
    """Return a sentence that offers layouts for several data files, or "" if none fits."""
    if len(paths) < 2:
        return ""
    step = 1 + len(paths) // PATHS_SAMPLED
    return suggest_layouts(paths[::step])


def _select_by_layout(
    relative_paths: dict[Path, str], layout: PathPattern, reading: Reading
) -> dict[Path, RoleValues]:
    """Return the files that match the layout, each with the values of the layout's fields."""
    values_by_file = {}
    skipped_files = SkippedFiles(reading)
    for file, path in relative_paths.items():
        values = match_layout(path, layout, reading)
        if values is None:
            skipped_files.skip(path, "outside the layout")
        else:
            values_by_file[file] = values
            skipped_files.use(path)
    skipped_files.report()
    return values_by_file


def _partition_values(path: str, reading: Reading) -> RoleValues:
    """Return the domain, label and group that folders such as `domain=north` give a file."""
    role_by_key = {
        column_key(reading.columns.get(role, role)): role for role in ("domain", "label", "group")
    }
    values = {}
    for folder_name in path.split("/")[:-1]:
        if "=" not in folder_name:
            continue
        column, value = folder_name.split("=", maxsplit=1)
        role = role_by_key.get(column_key(column))
        if role:
            values[role] = unquote(value).replace(MISSING_PARTITION_VALUE, "")
    return values
