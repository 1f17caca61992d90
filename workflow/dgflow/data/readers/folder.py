"""Decide whether a folder's examples come from its tables and arrays, its texts or its images."""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.core.text import open_binary
from dgflow.data.example import Example, Reading
from dgflow.data.images import REMEDIES, is_image
from dgflow.data.readers.formats import TABLE_SUFFIXES, open_table
from dgflow.data.readers.formats.array_files import ARRAY_SUFFIXES
from dgflow.data.readers.labelled_paths import LEVELS_NEEDED, FileInventory, label_files
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.tables.choose_files import UNREADABLE_SUFFIXES, is_document
from dgflow.data.readers.tables.data_files import is_data_file, read_data_files
from dgflow.data.readers.tables.table import (
    HUGGING_FACE_PATH_COLUMN,
    column_key,
    count_known_columns,
)
from dgflow.data.readers.text_files import LoadBytes, holds_texts, read_text_files
from dgflow.data.readers.walking import PathParts, printable, walk
from dgflow.data.rows import Rows

# Hugging Face describes a folder of images in a table with one of these names.
METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
# Beside tables, a few images in a folder of one of these names are not the examples.
FIGURE_FOLDERS = {"plots", "figures", "figs", "results", "reports", "docs", "eda"}
MAX_FIGURES_PER_FOLDER = 10


def read_folder(folder: Path, reading: Reading) -> Iterator[Example | Rows]:
    """Yield a folder's examples, from its tables and arrays, or else from its texts or images."""
    metadata_files: list[Path] = []

    def walk_and_collect_metadata() -> Iterator[PathParts]:
        # One walk serves both purposes, because a folder may hold a million files.
        for parts in _walk_wanted(folder, reading):
            if parts[-1] in METADATA_NAMES:
                metadata_files.append(folder.joinpath(*parts))
            yield parts

    inventory = FileInventory.from_files(walk_and_collect_metadata())
    list_files = partial(_with_loaders, folder, reading)
    if not _could_be_domains_and_classes(inventory) and holds_texts(list_files, reading):
        yield from read_text_files(list_files, reading)
        return

    data_files = _choose_data_files(folder, metadata_files, inventory, reading)
    if not data_files:
        files = ((parts, parts) for parts in _walk_wanted(folder, reading))
        for image, parts in label_files(files, inventory, reading):
            yield image.to_example(Path(*parts))
        return

    try:
        yield from read_data_files(data_files, folder, reading)
    except DgflowError as error:
        hint = "" if reading.layout else inventory.layout_hint()
        if not hint:
            raise
        raise DgflowError(
            f"{error} Alternatively, take the domains and classes from the images' paths. {hint}"
        ) from error


def _choose_data_files(
    folder: Path, metadata_files: list[Path], inventory: FileInventory, reading: Reading
) -> list[Path]:
    """Return the tables and arrays to read, or no files if the images' paths are to be read."""
    if reading.layout and is_data_file(reading.layout):
        return _list_data_files(folder, reading)
    if metadata_files and all(_describes_images(file, reading) for file in metadata_files):
        return metadata_files
    if _could_be_domains_and_classes(inventory):
        return []
    # A layout without a domain can only add to what tables say.
    has_domain_field = "domain" in PathPattern(reading.layout or "").fields
    if has_domain_field and inventory.files_per_folder:
        return []
    data_files = _list_data_files(folder, reading)
    if all(map(is_document, data_files)) and not reading.is_benchmark:
        _refuse_unknown_tables(folder, inventory, reading)
        if len(inventory.deep_folders) > 1:
            return []
    return data_files


def _could_be_domains_and_classes(inventory: FileInventory) -> bool:
    """Return whether the folders of images differ at two levels, as domains and classes do.

    Folders of plots, such as `north/plots` and `south/plots`, differ at one level at most.
    """
    folders = [
        folder
        for folder in inventory.deep_folders
        if FIGURE_FOLDERS.isdisjoint(name.casefold() for name in folder)
        or inventory.files_per_folder[folder] > MAX_FIGURES_PER_FOLDER
    ]
    varying_levels = [names for names in zip_longest(*folders) if len(set(names)) > 1]
    return len(varying_levels) >= LEVELS_NEEDED


def _refuse_unknown_tables(folder: Path, inventory: FileInventory, reading: Reading) -> None:
    """Raise an error if a folder's files are likelier to be tables of another kind than images."""
    files = (Path(*parts) for parts in _walk_wanted(folder, reading) if not is_image(parts[-1]))
    file_by_suffix = {file.suffix.casefold(): file for file in files if not is_document(file)}
    if inventory.files_per_folder:
        unknown_files = [
            file_by_suffix[suffix] for suffix in file_by_suffix.keys() & UNREADABLE_SUFFIXES
        ]
    elif file_by_suffix.keys() & REMEDIES:
        return  # These are images in a format such as HEIC, which has a message of its own.
    else:
        unknown_files = list(file_by_suffix.values())
    if unknown_files:
        names = join_names(sorted(printable(file.as_posix()) for file in unknown_files))
        known_suffixes = ", ".join((*TABLE_SUFFIXES, *ARRAY_SUFFIXES))
        raise DgflowError(
            f"{folder} has files such as {names}, but no table in a supported format "
            f"({known_suffixes}). Save tables as CSV, and images as PNG or JPEG."
        )


def _walk_wanted(folder: Path, reading: Reading) -> Iterator[PathParts]:
    """Return the files in a folder and its subfolders that the user has not left out."""
    return (parts for parts in walk(folder) if not reading.ignores_file(parts))


def _with_loaders(folder: Path, reading: Reading) -> Iterator[tuple[PathParts, LoadBytes]]:
    """Yield each file that the user has not left out, with a function that loads it."""
    for parts in _walk_wanted(folder, reading):
        yield parts, partial(_load, folder.joinpath(*parts))


def _load(file: Path) -> bytes:
    with open_binary(file) as stream:
        return stream.read()


def _list_data_files(folder: Path, reading: Reading) -> list[Path]:
    """Return every table and array in a folder and its subfolders."""
    files = _walk_wanted(folder, reading)
    return [folder.joinpath(*parts) for parts in files if is_data_file(parts[-1])]


def _describes_images(metadata_file: Path, reading: Reading) -> bool:
    """Return whether a metadata table labels the images, or the user's settings refer to it."""
    required_columns = [reading.columns.get(role, role) for role in ("domain", "label")]
    try:
        table = open_table(metadata_file, count_known_columns(required_columns), reading.table)
    except DgflowError:
        return False

    if reading.layout:
        layout = PathPattern(reading.layout)
        uses_other_columns = any(field not in ("domain", "label") for field in layout.fields)
        return layout.builds_paths and uses_other_columns
    if reading.columns:
        return True
    keys = {column_key(name) for name in table.header}
    lists_images = HUGGING_FACE_PATH_COLUMN in keys or "path" in keys
    return lists_images and all(column_key(name) in keys for name in required_columns)
