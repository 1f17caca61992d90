"""Search near a table for the images that it describes, to suggest a `layout` that finds them.

The result is only ever used in a message. Every search is bounded, so it stays quick in a large
folder.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from dgflow.data.images import is_image
from dgflow.data.parsing.cells import to_names
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.tables.table import ExampleTable
from dgflow.data.readers.walking import PathParts, is_file, is_hidden

ROWS_SAMPLED = 200
MAX_PATTERNS_TRIED = 500
MAX_FOLDERS_SEARCHED = 100
MAX_COLUMNS = 50
# A layout gives the padded width of a field as one digit, as in `{id:05}`.
MAX_PADDED_WIDTH = 9

TextRow = dict[str, str]
"""A row's cells are held as text, keyed by the names of their columns."""

# A token is a run of digits, a run of letters, or any other single character.
_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)


def guess_layout_for_missing_image(table: ExampleTable, image_path: Path) -> str | None:
    """Return a layout that finds an image which is not where the table says, or None.

    The image is looked for from the table's folder, from its parent, and from their subfolders.
    """
    folder = table.file.path.parent
    pattern = table.path_layout.pattern if table.path_layout else "{path}"
    for root in ("", "../"):
        subfolders = islice((folder / root).glob("[!.]*/"), MAX_FOLDERS_SEARCHED)
        prefixes = [root] + [f"{root}{subfolder.name}/" for subfolder in subfolders]
        for prefix in prefixes:
            if is_file(folder / prefix / image_path):
                return prefix + pattern
    return None


def guess_layout_from_columns(table: ExampleTable) -> PathPattern | None:
    """Return a layout that builds an existing image's path from each of the first rows, or None.

    For example, a row with `patient` 4 and `x` 17 and the file "patches/patient_004/x_17.png" give
    the layout `patches/patient_{patient:03}/x_{x}.png`.
    """
    if len(table.header) > MAX_COLUMNS:
        return None
    rows = _sample_rows(table)
    if not rows:
        return None

    # The search starts from the row with the most distinct cells, which fits the fewest patterns.
    most_varied_row = max(rows, key=lambda row: len(set(row.values())))
    # A column can only be a field if its name has none of the characters that layouts reserve.
    probe_row = {
        name: text
        for name, text in most_varied_row.items()
        if text and not re.search("[{}:/]", name)
    }
    if not probe_row:
        return None

    folder = table.file.path.parent
    for image_parts in _find_images_named_after(probe_row, folder):
        for layout in _layouts_that_build(image_parts, probe_row):
            if not all(is_file(folder / layout.fill(row)) for row in rows):
                continue
            # Most rows must have an image of their own, or else the match is a coincidence.
            n_images = len({layout.fill(row) for row in rows})
            if len(rows) > 1 and n_images > len(rows) / 2:
                return layout
            break
    return None


def _sample_rows(table: ExampleTable) -> list[TextRow]:
    """Return a table's first rows as text. A column without a name is called `index`."""
    names = [name or "index" for name in table.header]
    columns = [to_names(cells[:ROWS_SAMPLED]) for cells in table.first_block.columns]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _find_images_named_after(row: TextRow, folder: Path) -> Iterator[PathParts]:
    """Yield the images whose name contains one of the row's cells, and no number that it lacks."""
    numbers_in_row = _numbers_in(" ".join(row.values()))
    queue: deque[PathParts] = deque([()])
    for _ in range(MAX_FOLDERS_SEARCHED):
        if not queue:
            return
        parent = queue.popleft()
        with suppress(OSError), os.scandir(folder.joinpath(*parent)) as entries:
            for entry in entries:
                name = entry.name
                # A layout has no way to write a literal brace or star.
                if is_hidden(name) or re.search("[{}*]", name):
                    continue
                numbers_in_name = _numbers_in(name)
                numbers_fit = numbers_in_name.issubset(numbers_in_row)
                if entry.is_dir() and numbers_in_name and numbers_fit:
                    # A folder such as `patient_004` is promising, so it is searched next.
                    queue.appendleft((*parent, name))
                elif entry.is_dir() and len(queue) < MAX_FOLDERS_SEARCHED:
                    queue.append((*parent, name))
                elif numbers_fit and is_image(name) and any(cell in name for cell in row.values()):
                    yield (*parent, name)


def _numbers_in(text: str) -> set[str]:
    """Return the runs of digits in a text, without their leading zeros."""
    return {digits.lstrip("0") for digits in re.findall(r"\d+", text)}


def _layouts_that_build(image_parts: PathParts, row: TextRow) -> Iterator[PathPattern]:
    """Yield layouts that give this image's path when they are filled in from this row."""
    choices_by_level = []
    for name in image_parts:
        patterns = list(islice(_patterns_that_build(name, row), MAX_PATTERNS_TRIED))
        # The last resort is that the name is the same for every row.
        choices_by_level.append([*patterns, name])
    for parts in islice(product(*choices_by_level), MAX_PATTERNS_TRIED):
        yield PathPattern("/".join(parts))


def _patterns_that_build(text: str, row: TextRow) -> Iterator[str]:
    """Yield the patterns that give `text` when they are filled in from this row.

    Every number in the text must come from a cell. Letters may come from a cell or be literal.
    """
    token_match = _TOKEN.match(text)
    is_image_suffix = text.rfind(".") == 0 and is_image(text)
    if token_match is None or is_image_suffix:
        yield text
        return
    token = token_match[0]

    # Each way to start is a piece of pattern, and the piece of the text that it stands for.
    starts = []
    for name, cell in row.items():
        if text.startswith(cell) and cell.startswith(token):
            starts.append(("{" + name + "}", cell))
    if not token.isdigit():
        starts.append((token, token))
    elif len(token) <= MAX_PADDED_WIDTH:
        for name, cell in row.items():
            if cell != token and cell.zfill(len(token)) == token:
                padded_name = f"{name}:0{len(token)}"
                starts.append(("{" + padded_name + "}", token))

    for pattern_start, text_start in starts:
        for pattern_rest in _patterns_that_build(text.removeprefix(text_start), row):
            yield pattern_start + pattern_rest
