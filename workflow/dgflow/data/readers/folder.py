"""Reads a folder: by its images' paths, by its metadata files, or as tables and arrays."""

from collections.abc import Iterator
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, Reading
from dgflow.data.readers.columns import column_key, count_of
from dgflow.data.readers.data_files import is_data_file, read_data_files
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.table_file import open_table
from dgflow.data.readers.tree import Census, Parts, placed
from dgflow.data.readers.walking import walk

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read_folder(folder: Path, reading: Reading) -> Iterator[Example]:
    metadata: list[Path] = []

    def files() -> Iterator[Parts]:
        for parts in walk(folder):
            if parts[-1] in METADATA_NAMES:
                metadata.append(folder.joinpath(*parts))
            yield parts

    census = Census.of(files())
    if reading.layout and is_data_file(reading.layout):
        tables = _data_files(folder)
    elif metadata and all(_describes_images(file, reading) for file in metadata):
        tables = metadata
    elif census.could_be_domains_and_classes or (reading.layout and census.folders):
        tables = []
    else:
        tables = _data_files(folder)
    if tables:
        try:
            yield from read_data_files(tables, folder, reading)
        except DgflowError as error:
            if reading.layout or not (hint := census.layout_hint()):
                raise
            raise DgflowError(f"{error} Or do the images' paths say it all? {hint}") from error
        return
    for place, parts in placed(((parts, parts) for parts in walk(folder)), census, reading):
        yield Example(place.domain, place.label, place.id, Path(*parts), place.group)


def _data_files(folder: Path) -> list[Path]:
    return [folder.joinpath(*parts) for parts in walk(folder) if is_data_file(parts[-1])]


def _describes_images(file: Path, reading: Reading) -> bool:
    """Whether it names their domains and labels, or is what the user's `columns` speak of."""
    roles = [reading.columns.get(role, role) for role in ("domain", "label")]
    try:
        keys = set(map(column_key, open_table(file, count_of(roles), reading.table).header))
    except DgflowError:
        return False
    if reading.layout:
        layout = PathPattern(reading.layout)
        return layout.builds_paths and bool(set(layout.fields) - {"domain", "label"})
    lists_images = bool(keys & {"file_name", "path"})
    return bool(reading.columns) or (lists_images and keys.issuperset(map(column_key, roles)))
