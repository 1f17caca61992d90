"""Decide whether a folder's examples come from its tables and arrays, or from its images' paths."""

from collections.abc import Iterator
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, Reading
from dgflow.data.readers.data_files import is_data_file, read_data_files
from dgflow.data.readers.image_paths import ImageInventory, label_images
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.table import HUGGING_FACE_PATH_COLUMN, column_key, count_known_columns
from dgflow.data.readers.table_formats import open_table
from dgflow.data.readers.walking import PathParts, walk

# Hugging Face describes a folder of images in a table with one of these names.
METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read_folder(folder: Path, reading: Reading) -> Iterator[Example]:
    """Yield a folder's examples, from its tables and arrays or else from its images' paths."""
    metadata_files: list[Path] = []

    def walk_and_collect_metadata() -> Iterator[PathParts]:
        # One walk serves both purposes, because a folder may hold a million files.
        for parts in _walk_wanted(folder, reading):
            if parts[-1] in METADATA_NAMES:
                metadata_files.append(folder.joinpath(*parts))
            yield parts

    inventory = ImageInventory.from_files(walk_and_collect_metadata())
    data_files = _choose_data_files(folder, metadata_files, inventory, reading)
    if not data_files:
        files = ((parts, parts) for parts in _walk_wanted(folder, reading))
        for image, parts in label_images(files, inventory, reading):
            yield image.to_example(Path(*parts))
        return

    try:
        yield from read_data_files(data_files, folder, reading)
    except DgflowError as error:
        hint = "" if reading.layout else inventory.layout_hint()
        if not hint:
            raise
        raise DgflowError(f"{error} Or do the images' paths say it all? {hint}") from error


def _choose_data_files(
    folder: Path, metadata_files: list[Path], inventory: ImageInventory, reading: Reading
) -> list[Path]:
    """Return the tables and arrays to read, or no files if the images' paths are to be read."""
    if reading.layout and is_data_file(reading.layout):
        return _list_data_files(folder, reading)
    if metadata_files and all(_describes_images(file, reading) for file in metadata_files):
        return metadata_files
    if inventory.could_be_domains_and_classes:
        return []
    # A layout without a domain can only add to what tables say.
    has_domain_field = "domain" in PathPattern(reading.layout or "").fields
    if has_domain_field and inventory.images_per_folder:
        return []
    return _list_data_files(folder, reading)


def _walk_wanted(folder: Path, reading: Reading) -> Iterator[PathParts]:
    """Return the files in a folder and its subfolders that the user has not left out."""
    return (parts for parts in walk(folder) if not reading.ignores_file(parts))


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
