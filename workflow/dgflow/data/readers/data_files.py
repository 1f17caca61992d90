"""Reads tables and arrays: one file, shards, partitions, or a file for each domain."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, Reading
from dgflow.data.readers.arrays import ARRAY_SUFFIXES, read_arrays
from dgflow.data.readers.columns import column_key
from dgflow.data.readers.file_names import domains_by_name, label_files, layout_by_file
from dgflow.data.readers.labelled_table import read_table
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.layout_hints import layout_hint
from dgflow.data.readers.passed_over import PassedOver
from dgflow.data.readers.source_file import NoDomain, SourceFile
from dgflow.data.readers.table_file import COLUMNAR_SUFFIXES, is_table
from dgflow.data.readers.tree import PATHS_SAMPLED, Names, joined, names_in

OTHER_DATA = {".txt", ".xls", ".ods", ".dat", ".arff", ".pkl", ".pt", ".h5", ".feather", ".rds"}
_DOCUMENT = re.compile(r"(?i)(readme|license|licence|notes|requirements|classes)\b.*\.txt")


def is_data_file(name: str) -> bool:
    return is_table(name) or name.casefold().endswith(ARRAY_SUFFIXES)


def read_data_files(files: Sequence[Path], folder: Path, reading: Reading) -> Iterator[Example]:
    """A layout that ends as such a file does picks the files; any other is for their images."""
    layout = PathPattern(reading.layout) if reading.layout else None
    are_arrays = not any(is_table(file.name) for file in files)
    picks = layout if layout and (is_data_file(layout.pattern) or are_arrays) else None
    paths = {file: joined(file.relative_to(folder).parts) for file in files}
    labels = label_files(paths)
    paths = {file: path for file, path in paths.items() if file not in labels.values()}
    stated = _picked(paths, picks, reading) if picks else _found(paths, reading)
    step = 1 + len(paths) // PATHS_SAMPLED
    reading.layout_hint = lambda: layout_hint(list(paths.values())[::step]) * (len(paths) > 1)
    named, seen = domains_by_name([paths[file] for file in stated]), Counter[str]()
    for (file, own), name in zip(stated.items(), named, strict=True):
        source = SourceFile(
            file, file.parent.relative_to(folder), own, name, seen, labels.get(file)
        )
        try:
            if is_table(file.name):
                yield from read_table(source, None if picks else layout, reading)
            else:
                yield from read_arrays(source, reading)
        except NoDomain as error:
            if len(stated) == 1:
                raise
            hint = reading.layout_hint() or f"Set {layout_by_file(paths[file])}."
            raise DgflowError(f"{error} Or do the files' names give the domains? {hint}") from error
    if not picks and seen and seen.keys() <= set(map(reading.domain, named)):
        _require_no_other(stated.keys() | labels.values(), reading)


def _require_no_other(files: set[Path], reading: Reading) -> None:
    """Where each file is a domain, one of another kind may well be one too."""
    folders = {file.parent for file in files if file.suffix.casefold() not in COLUMNAR_SUFFIXES}
    beside = (file for folder in sorted(folders) for file in sorted(folder.glob("[!.]*")))
    for file in beside:
        is_data = file.suffix.casefold() in OTHER_DATA and not _DOCUMENT.fullmatch(file.name)
        if is_data and file not in files:
            fault = f"each file is a domain, but {file.name} is passed over"
            reading.doubt("passed_over", fault, "Save it as the others are.", topic="other file")


def _picked(paths: dict[Path, str], layout: PathPattern, reading: Reading) -> dict[Path, Names]:
    found, passed = {}, PassedOver(reading)
    for file, path in paths.items():
        if (names := names_in(path, layout, reading)) is None:
            passed.skip(path, "outside the layout")
        else:
            found[file] = names
            passed.take(path)
    passed.judge()
    return found


def _found(paths: dict[Path, str], reading: Reading) -> dict[Path, Names]:
    """The files of the likeliest kind, with what folders such as `domain=north` say of them."""
    kinds = (
        [file for file in paths if file.suffix.casefold() in COLUMNAR_SUFFIXES],
        [file for file in paths if file.suffix.casefold() != ".txt"],
        [file for file in paths if len(paths) == 1 or not _DOCUMENT.fullmatch(file.name)],
    )
    files, roles = next(filter(None, kinds), []), ("domain", "label", "group")
    for other in sorted(paths.keys() - {*files}):
        is_harmless = _DOCUMENT.fullmatch(other.name)
        (reading.notes if is_harmless else reading.warnings).add(
            f"ignored, as the data are in other files: {paths[other]}", topic="other kind"
        )
    role_of = {column_key(reading.columns.get(role, role)): role for role in roles}
    found: dict[Path, Names] = {file: {} for file in files}
    for file in files:
        for key, is_partition, value in (n.partition("=") for n in paths[file].split("/")[:-1]):
            if is_partition and (role := role_of.get(column_key(key))):
                found[file][role] = unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
    return found
