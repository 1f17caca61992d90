"""Find the examples whose texts are copies, apart from capitals, spacing and punctuation.

In a table with other columns, a stock phrase such as "No complaints" recurs by chance. Rows with
such a text, or with none, are copies only if their other cells are too.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgflow.data.example import content_digest
from dgflow.data.free_text import count_words, split_words
from dgflow.data.rows import Rows

# A text is a stock phrase if it has fewer words than this.
MIN_DISTINCTIVE_WORDS = 5
# So is one that occurs in more rows than this whose other cells all differ.
MAX_VERSIONS_OF_COPY = 10

_ENTRY = np.dtype([("words", "S32"), ("row", "S32"), ("cells", "S32"), ("is_long", bool)])


class _Row(NamedTuple):
    """A row's own hash, the hash of its cells without the text, and whether its text is long."""

    digest: str
    cells_digest: str
    is_long: bool


class TextSearch:
    """A search for copies among examples with texts, which keeps only their hashes."""

    def __init__(self) -> None:
        self._entries = bytearray()
        self._has_cells = False

    def add(self, rows: Rows) -> None:
        """Add a batch of rows. One that has no text column is passed over."""
        if rows.texts is None:
            return
        self._has_cells = rows.features.shape[1] > 0
        entries = []
        for text, digest, cells in zip(rows.texts, rows.digests, rows.cell_digests, strict=True):
            if text or self._has_cells:
                words = " ".join(split_words(text)) or text
                is_long = count_words(text) >= MIN_DISTINCTIVE_WORDS
                entries.append((content_digest(words.encode()), digest, cells, is_long))
        self._entries += np.array(entries, _ENTRY).tobytes()

    def sets(self, copied_cells: Sequence[Sequence[str]]) -> list[list[str]]:
        """Return the digests in each set of copies. A set of identical rows has only one.

        `copied_cells` has the sets of copies that `RowSearch` finds among the other columns.
        """
        cell_sets = {digest: digests[0] for digests in copied_cells for digest in digests}
        sets = []
        for rows in self._rows_with_equal_texts():
            n_versions = len({row.cells_digest for row in rows})
            is_distinctive = rows[0].is_long and n_versions <= MAX_VERSIONS_OF_COPY
            if is_distinctive or not self._has_cells:
                sets.append([row.digest for row in rows])
                continue
            digests_by_cells = defaultdict(list)
            for row in rows:
                if row.cells_digest in cell_sets:
                    digests_by_cells[cell_sets[row.cells_digest]].append(row.digest)
            sets += digests_by_cells.values()
        return [sorted(set(digests)) for digests in sets if len(digests) > 1]

    def _rows_with_equal_texts(self) -> list[list[_Row]]:
        """Return the rows of each text that occurs more than once, in the order of their hashes."""
        entries = np.frombuffer(self._entries, _ENTRY)
        _, numbers, counts = np.unique(entries["words"], return_inverse=True, return_counts=True)
        rows_by_words = defaultdict(list)
        for words, digest, cells, is_long in sorted(entries[counts[numbers] > 1].tolist()):
            rows_by_words[words].append(_Row(digest.decode(), cells.decode(), is_long))
        return list(rows_by_words.values())
