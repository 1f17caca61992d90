"""Read and check a user's dataset, and remember the result until its files change."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from dgflow.core.digest import digest, file_digest
from dgflow.core.files import atomic
from dgflow.core.layout import PACKAGE
from dgflow.core.memo import CACHE_FOLDER, Answer, cached, may_write
from dgflow.core.typed_json import decode, encode
from dgflow.data.checks import check_dataset
from dgflow.data.example import Example, Reading, ReadingOptions
from dgflow.data.readers import base_folder, locate
from dgflow.data.readers.walking import walk
from dgflow.data.row_store import RowWriter
from dgflow.data.survey import Survey

ROWS_FOLDER = CACHE_FOLDER / "rows"
"""A table's rows wait here for the job that writes their manifests, so the table is read once."""


def stored_rows_path(path: Path | None, options: ReadingOptions) -> Path:
    """Return the file in which a dataset's rows wait, if it has just been read.

    It does not depend on the dataset's name, as `dgflow compare` reads a table before naming it.
    """
    return ROWS_FOLDER / f"{digest(str(path), encode(options))}.zip"


def cached_survey(dataset: str, path: Path, options: ReadingOptions) -> Survey:
    """Read and check a user's dataset, unless it is unchanged since the last time."""
    reading = Reading.of(options)
    files = locate(path, reading)

    def read_dataset() -> Answer:
        folder = base_folder(files)
        is_table = files[0].is_file()
        # An image that is not under `path`, such as one that a table names, must be watched too.
        outside_images: list[Path] = []

        def note_outside_image(example: Example, content: bytes) -> None:
            image = example.content
            if isinstance(image, Path) and (is_table or image.is_absolute() or ".." in image.parts):
                outside_images.append(folder / image)

        with tempfile.TemporaryFile() as file, closing(RowWriter(file)) as rows:
            store_rows = rows.add if may_write() else None
            survey = check_dataset(files, reading, note_outside_image, inspect_rows=store_rows)
            reading.raise_problems(f"dataset '{dataset}'")
            if store_rows and (survey.width or survey.has_text):
                rows.finish(survey.domains, survey.feature_columns)
                _keep_copy(file, stored_rows_path(path, options))
        return encode(survey), outside_images

    # After a change to the readers' code the dataset is read again. No result is discarded unless
    # its examples then differ.
    reader_files = [*PACKAGE.glob("data/**/*.py"), PACKAGE / "core/text.py"]
    reader_digests = sorted(file_digest(file) for file in reader_files)
    question = [str(path), encode(options), reader_digests]
    return decode(Survey, cached(question, _files_under(files), read_dataset))


def _keep_copy(file: IO[bytes], path: Path) -> None:
    """Copy an open file to a path if that is possible, as the copy only saves time."""
    file.seek(0)
    with suppress(OSError), atomic(path) as draft, draft.open("wb") as copy:
        shutil.copyfileobj(file, copy)


def _files_under(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            for parts in walk(path):
                yield path.joinpath(*parts)
        else:
            yield path
