"""Match the labels of new examples to a model's classes, however they are spelt."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from dgflow.data.example import EVERY_COLUMN, TableOptions
from dgflow.data.parsing.cells import MISSING_AMONG_NUMBERS, MISSING_MARKERS, parse_number
from dgflow.data.readers.tables.features import missing_values_of


class LabelMatcher:
    """A reader of labels as they are written, which follows the settings of the training data.

    Parameters
    ----------
    classes : sequence of str
        The model's classes. A model for regression has none.
    table : TableOptions
        The dataset's options, which say what stands for a missing label.
    rename : mapping
    ignore_classes : collection of str
        The dataset's settings of these names.
    """

    def __init__(
        self,
        classes: Sequence[str],
        table: TableOptions,
        rename: Mapping[str, str],
        ignore_classes: Collection[str],
    ) -> None:
        self.classes = classes
        self.rename = rename
        self._names = {name: name for name in classes} | dict(rename)
        self._ignored = set(ignore_classes)

        names_by_key = defaultdict(set)
        for written, name in ({name: name for name in ignore_classes} | self._names).items():
            names_by_key[_spelling_key(written)].add(name)
        # Where "1" and "01" are two classes, only the very same spelling can match either.
        self._name_by_key = {
            key: names.pop() for key, names in names_by_key.items() if len(names) == 1
        }

        # The codes that stand for a missing value in every column apply to features only.
        missing = {name: codes for name, codes in table.missing.items() if name != EVERY_COLUMN}
        codes = missing_values_of(table.columns.get("label", "label"), missing)
        self._missing_keys = set(map(_spelling_key, codes))
        self._markers = MISSING_MARKERS if classes else MISSING_AMONG_NUMBERS

    def name(self, written: str) -> str:
        """Return the class that a label stands for, which may be a new one, or "" for no label.

        For example, "1.0" and "True" both match the class "1", and "Dog" matches "dog".
        """
        if written in self._names:
            return self._names[written]
        key = _spelling_key(written)
        if written in self._markers or key in self._missing_keys:
            return ""
        return self._name_by_key.get(key, written)

    def is_ignored(self, name: str) -> bool:
        """Return whether the dataset left out the examples of this class."""
        return name in self._ignored

    def is_class(self, written: str) -> bool:
        """Return whether a label stands for one of the model's classes."""
        return self.name(written) in self.classes


def _spelling_key(text: str) -> str | float:
    """Return what all spellings of a label have in common: its number, or else its letters."""
    number = parse_number(text, ".,")
    # A float cannot tell long codes apart.
    is_exact = not math.isnan(number) and abs(number) < 2**53
    return number if is_exact else " ".join(text.casefold().split())
