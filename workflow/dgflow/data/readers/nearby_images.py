"""Looks near a table for the images that it speaks of, to offer the `layout` that finds them."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from dgflow.data.images import is_image
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.table import ExampleTable, text_of
from dgflow.data.readers.walking import is_file
from dgflow.data.readers.words import is_hidden

ROWS_SAMPLED = 200
PATTERNS_TRIED = 500
FOLDERS_SEARCHED = 100
MOST_COLUMNS = 50

Cells = dict[str, str]


def layout_from_columns(table: ExampleTable) -> PathPattern | None:
    """A pattern over the columns that leads from each of the first rows to an image."""
    names, folder = [name or "index" for name in table.header], table.file.path.parent
    sample = islice(table.rows(), ROWS_SAMPLED if len(names) <= MOST_COLUMNS else 0)
    rows = [dict(zip(names, map(text_of, cells), strict=False)) for _, cells in sample]
    # The fewer of its cells are alike, the fewer patterns fit it.
    row = max(rows, key=lambda row: len(set(row.values())), default={})
    cells = {name: text for name, text in row.items() if text and not re.search("[{}:/]", name)}
    for parts in _images_named_by(cells, folder) if cells else ():
        ways = [[*islice(_spellings(name, cells), PATTERNS_TRIED), name] for name in parts]
        for layout in (
            PathPattern("/".join(way)) for way in islice(product(*ways), PATTERNS_TRIED)
        ):
            paths = (layout.filled(each.__getitem__) for each in rows)
            if all(is_file(folder / path) for path in paths):
                if 2 * len({layout.filled(each.__getitem__) for each in rows}) > len(rows) > 1:
                    return layout
                break
    return None


def layout_with_root(table: ExampleTable, path: Path) -> str | None:
    """For an image that is not where the table says: the layout that finds it nearby."""
    folder = table.file.path.parent
    for root in ("", "../"):
        inner = (
            f"{each.name}/" for each in islice((folder / root).glob("[!.]*/"), FOLDERS_SEARCHED)
        )
        for above in (root + name for name in ("", *inner)):
            if is_file(folder / above / path):
                return above + (table.paths.pattern if table.paths else "{path}")
    return None


def _images_named_by(cells: Cells, folder: Path) -> Iterator[tuple[str, ...]]:
    """Those whose name holds a cell, and no number that the cells lack."""
    known, queue = _numbers(" ".join(cells.values())), deque[tuple[str, ...]]([()])
    for _ in range(FOLDERS_SEARCHED):
        if not queue:
            return
        above = queue.popleft()
        with suppress(OSError), os.scandir(folder.joinpath(*above)) as entries:
            for entry in (e for e in entries if not (is_hidden(e.name) or {*"{}*"} & {*e.name})):
                numbers = _numbers(entry.name)
                if entry.is_dir() and numbers and numbers <= known:
                    queue.appendleft((*above, entry.name))
                elif entry.is_dir() and len(queue) < FOLDERS_SEARCHED:
                    queue.append((*above, entry.name))
                elif numbers <= known and is_image(entry.name):
                    yield from [(*above, entry.name)] * any(c in entry.name for c in cells.values())


def _numbers(text: str) -> set[str]:
    return {digits.lstrip("0") for digits in re.findall(r"\d+", text)}


def _spellings(text: str, cells: Cells) -> Iterator[str]:
    """The patterns that these cells would fill to give `text`. No number is left as it stands."""
    if not text or (text.rfind(".") == 0 and is_image(text)):
        yield text
        return
    word = re.match(r"\d+|[^\W\d_]+|.", text, re.DOTALL)[0]  # type: ignore[index]
    starts = [
        (f"{{{n}}}", c) for n, c in cells.items() if text.startswith(c) and c.startswith(word)
    ]
    if word.isdigit():
        shorter = (n for n, cell in cells.items() if cell != word == cell.zfill(len(word)))
        starts += [(f"{{{name}:0{len(word)}}}", word) for name in shorter if len(word) < 10]
    else:
        starts.append((word, word))
    for pattern, start in starts:
        yield from (pattern + rest for rest in _spellings(text[len(start) :], cells))
