"""Read the inputs of a prediction from files. Such examples need no domain or label."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.core.assumptions import how_to_accept
from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.core.text import decode_text, open_binary
from dgflow.data.free_text import TEXT_ROLE, clean_text
from dgflow.data.images import REMEDIES, is_image, read_image_header
from dgflow.data.pixels import PixelTally
from dgflow.data.readers.formats import Block, is_table
from dgflow.data.readers.formats.array_files import ARRAY_SUFFIXES
from dgflow.data.readers.prediction.feature_columns import Contents, FeatureColumns
from dgflow.data.readers.prediction.matching import (
    InputSchema,
    MatchedTable,
    Warn,
    match_columns,
    open_input_table,
)
from dgflow.data.readers.tables.arrays import load_unlabelled_arrays
from dgflow.data.readers.tables.features import (
    parse_lists,
)
from dgflow.data.readers.tables.table import ExampleTable, count_known_columns
from dgflow.data.readers.tables.text_columns import read_texts
from dgflow.data.readers.text_files import is_text_file, read_text
from dgflow.data.readers.walking import printable, walk


class Unlabelled(NamedTuple):
    """One example for a model to label.

    Attributes
    ----------
    id : str
        The name by which the example appears in the predictions.
    content : Path, bytes, image, array of shape (n_features,), or None
        An image's file, an encoded or decoded image, or ready features. It is None if the example
        cannot be read.
    fault : str
        The reason why the example cannot be read.
    text : str or None
        Its free text, for a model that takes one. `content` then has the features beside the text,
        and is an empty array if there are none.
    unknown_categories : mapping or None
        Some categories of its table that the model does not know, by their column's position.
    """

    id: str
    content: Path | bytes | Image.Image | NDArray[np.float32] | None
    fault: str = ""
    text: str | None = None
    unknown_categories: Mapping[int, Sequence[str]] | None = None

    @classmethod
    def of_text(cls, example_id: str, text: str) -> "Unlabelled":
        """Return the example that is only a text."""
        return cls(example_id, np.empty(0, np.float32), text=clean_text(text))


def read_unlabelled(path: Path, input_schema: InputSchema, warn: Warn) -> Iterator[Unlabelled]:
    """Return the examples in a file or folder, for a model to label.

    Parameters
    ----------
    path : Path
        An image or a text, a folder of them, a table, or a file of arrays.
    input_schema : InputSchema
        The inputs that the model takes.
    warn : callable
        Receives each warning as a sentence.

    Returns
    -------
    iterator of Unlabelled
        The examples in order. A table's bad row is included, with its `fault` and no content.
    """
    if not path.exists():
        raise DgflowError(f"{path} does not exist.")
    if input_schema.takes_text:
        return _read_for_text_model(path, input_schema, warn)
    if path.is_dir():
        return _read_image_folder(path, warn)

    name = path.name.casefold()
    # An image in a format such as HEIC is let through, so that decoding it gives the remedy.
    if is_image(name) or path.suffix.casefold() in REMEDIES:
        return iter([Unlabelled(printable(path.name), path)])
    if name.endswith(ARRAY_SUFFIXES):
        return _read_array_file(path, input_schema)
    if is_table(name):
        file = open_input_table(path, input_schema, warn)
        matched = match_columns(file, input_schema)
        return read_unlabelled_rows(matched, input_schema, path.parent, warn)
    raise DgflowError(f"{path} is not an image, a folder, a table or an array.")


def _read_for_text_model(path: Path, schema: InputSchema, warn: Warn) -> Iterator[Unlabelled]:
    """Return the texts in a folder, a `.txt` file or a table."""
    if path.is_dir():
        schema.require_only_text(path)
        return _read_text_folder(path, schema, warn)
    if path.suffix.casefold() == ".txt" and not _is_table_of_texts(path, schema):
        schema.require_only_text(path)
        return iter([read_text_file(path, printable(path.name), schema)])
    if not is_table(path.name):
        raise DgflowError(
            f"the model takes text, but {path} is not a .txt file, a folder or a table."
        )
    matched = match_columns(open_input_table(path, schema, warn), schema)
    return read_unlabelled_rows(matched, schema, path.parent, warn)


def is_input_table(path: Path, schema: InputSchema) -> bool:
    """Return whether `read_unlabelled` reads a file as a table."""
    if schema.takes_text and path.suffix.casefold() == ".txt":
        return _is_table_of_texts(path, schema)
    return is_table(path.name)


def _is_table_of_texts(path: Path, schema: InputSchema) -> bool:
    """Return whether the first line of a `.txt` file is a header that names the text's column."""
    with open_binary(path) as file:
        text = decode_text(file.read(), str(path), schema.table.encoding)
    first_line = text.strip().partition("\n")[0]
    cells = [cell.strip('"\r') for cell in re.split(r"[,;\t|]", first_line)]
    return count_known_columns([TEXT_ROLE, *schema.table.text_columns])(cells) > 0


def read_text_file(path: Path, example_id: str, schema: InputSchema) -> Unlabelled:
    """Return the example in a `.txt` file, which has a fault if the file cannot be read."""
    try:
        with open_binary(path) as file:
            text = read_text(file.read(), example_id, schema.table.encoding)
    except DgflowError as error:
        return Unlabelled(example_id, None, str(error))
    return Unlabelled.of_text(example_id, text)


def _read_text_folder(folder: Path, schema: InputSchema, warn: Warn) -> Iterator[Unlabelled]:
    """Yield the texts in a folder and its subfolders, and then warn about any other files."""
    skipped = []
    for parts in walk(folder):
        relative_path = printable("/".join(parts))
        if is_text_file(parts[-1]):
            yield read_text_file(folder.joinpath(*parts), relative_path, schema)
        else:
            skipped.append(relative_path)
    if skipped:
        warn(f"skipped {join_names(skipped, 1)}, because only text files are read.")


def count_files(path: Path, schema: InputSchema) -> int | None:
    """Return the number of examples in a folder, or None for a file, which must be read first."""
    if not path.is_dir():
        return None
    is_example = is_text_file if schema.takes_text else is_image
    return sum(is_example(parts[-1]) for parts in walk(path))


def read_unlabelled_rows(
    matched: MatchedTable, schema: InputSchema, folder: Path, warn: Warn
) -> Iterator[Unlabelled]:
    """Yield one example for each row of a table, whose image paths start at `folder`."""
    table = matched.table
    read_contents: Callable[[Block], Contents]
    has_columns = matched.feature_columns or matched.text_columns
    feature_columns = FeatureColumns(matched, schema) if has_columns else None
    if feature_columns:
        read_contents = feature_columns.read
    elif table.lists_images:
        read_contents = partial(_read_images, table, folder)
    else:
        read_contents = partial(_read_lists, table, schema)

    unknown_categories = feature_columns.unknown_categories if feature_columns else None
    n_rows = 0
    for block in table.file.blocks():
        contents, faults = read_contents(block)
        text_cells = [block.columns[index] for index in matched.text_columns]
        texts = read_texts(schema.table.text_columns, text_cells, schema.table.missing)
        for position in block.faults:
            faults[position] = table.describe_fault(block, position)
        for position, written_id in enumerate(table.example_ids(block)):
            n_rows += 1
            content = None if position in faults else contents[position]
            text = texts[position] if schema.takes_text else None
            fault = faults.get(position, "")
            yield Unlabelled(written_id or str(n_rows), content, fault, text, unknown_categories)
    if feature_columns:
        feature_columns.warn_of_other_spellings(warn)
    if feature_columns and schema.warns_of_categories:
        feature_columns.warn_of_unknown_categories(warn)


def _read_images(table: ExampleTable, folder: Path, block: Block) -> Contents:
    images = [folder / image if isinstance(image, Path) else image for image in table.images(block)]
    faults = {
        position: f"{table.locate(block, position)} has no image"
        for position, image in enumerate(images)
        if image is None
    }
    return images, faults


def _read_lists(table: ExampleTable, schema: InputSchema, block: Block) -> Contents:
    matrix, lengths = parse_lists(block.columns[table.role_columns["features"]])
    width = matrix.shape[1]
    faults = {
        row: (f"{table.locate(block, row)} has {lengths[row]} features, but most rows have {width}")
        for row in np.flatnonzero(lengths != width).tolist()
    }
    return list(schema.take_unnamed_features(matrix, table.file.path)), faults


def describe_lost_content(name: str, content: bytes | Image.Image, schema: InputSchema) -> str:
    """Return how decoding would spoil an image, or "" if it would not or the user accepts that."""
    tally = PixelTally(schema.pixel_range)
    tally.add(name, content, read_image_header(content))
    if tally.with_pages and "extra_pages" not in schema.accept:
        return (
            f"the image {name} has several pages or frames. Save the one that you want as a "
            f"separate file. To use the first, {how_to_accept('extra_pages')}."
        )
    if tally.misfits and "dark_images" not in schema.accept:
        return (
            f"the image {name} would be nearly black or of one flat colour when decoded, because "
            f"its values run from {tally.lowest:.4g} to {tally.highest:.5g}. Scale it like the "
            f"training images. If it is meant to look that way, {how_to_accept('dark_images')}."
        )
    return ""


def _read_array_file(path: Path, input_schema: InputSchema) -> Iterator[Unlabelled]:
    """Yield the rows of a file's feature matrix, numbered from 1 unless the file has ids."""
    data = load_unlabelled_arrays(path, input_schema.table.columns, input_schema.width)
    ids = data.texts_by_role.get("id")
    for span, matrix in data.dense_batches():
        features = input_schema.take_unnamed_features(matrix, path)
        for index, vector in enumerate(features, start=span.start):
            yield Unlabelled(ids[index] if ids else str(index + 1), vector)


def _read_image_folder(folder: Path, warn: Warn) -> Iterator[Unlabelled]:
    """Yield the images in a folder and its subfolders, and then warn about any other files."""
    n_skipped = 0
    first_skipped = ""
    remedies = set()
    for parts in walk(folder):
        relative_path = printable("/".join(parts))
        if is_image(parts[-1]):
            yield Unlabelled(relative_path, folder.joinpath(*parts))
            continue
        n_skipped += 1
        if n_skipped == 1:
            first_skipped = relative_path
        suffix = Path(parts[-1]).suffix.casefold()
        if suffix in REMEDIES:
            remedies.add(REMEDIES[suffix])

    if n_skipped > 0:
        others = f" and {n_skipped - 1:,} more" if n_skipped > 1 else ""
        message = (
            f"skipped {first_skipped}{others}, because only files with an image suffix are read."
        )
        warn(" ".join([message, *sorted(remedies)]))
