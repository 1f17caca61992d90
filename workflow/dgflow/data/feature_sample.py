"""A random sample of a dataset's rows, for the checks that do not need all of them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.data.rows import Names, Rows
from dgflow.data.splits import Indices

# The sample holds this many values, within these bounds on its number of rows.
VALUES_SAMPLED = 2_000_000
MIN_ROWS_SAMPLED = 400
MAX_ROWS_SAMPLED = 20_000

MIN_ROWS_PER_CLASS = 4
"""Further classes are left out once there is no room for this many rows of each."""


class _Part(NamedTuple):
    """Some of the sampled rows. Each array has an entry per row."""

    features: NDArray[np.float32]
    domains: Names
    groups: Names
    labels: Indices
    tickets: NDArray[np.float64]

    def where(self, is_wanted: NDArray[np.bool_]) -> "_Part":
        """Return some of the rows."""
        return _Part._make(array[is_wanted] for array in self)


class FeatureSample:
    """A sample of a dataset's rows, which has a bounded size and keeps rare classes.

    A small table is held whole. In a larger one, the largest class is halved again and again.
    """

    def __init__(self) -> None:
        self._parts: list[_Part] = []
        self._class_numbers: dict[str, int] = {}
        # A row is held while its random ticket is below 1 / step, for the step of its class.
        # Taking every second row could miss a domain, as a table may list the domains in turn.
        self._steps: Indices = np.empty(0, np.intp)
        self._rng = np.random.RandomState(0)

    def __len__(self) -> int:
        return sum(len(part.labels) for part in self._parts)

    @property
    def features(self) -> NDArray[np.float32]:
        """The rows, as an array of shape (n_rows, n_features)."""
        return self._joined().features

    @property
    def domains(self) -> Names:
        """The domain of each row."""
        return self._joined().domains

    @property
    def groups(self) -> Names:
        """The group of each row."""
        return self._joined().groups

    @property
    def labels(self) -> Indices:
        """The number of each row's class. Classes are numbered as they first appear."""
        return self._joined().labels

    @property
    def label_names(self) -> Names:
        """The label of each row, as it is written."""
        return np.array(list(self._class_numbers), object)[self.labels]

    @property
    def weights(self) -> Indices:
        """The number of the dataset's rows that each sampled row stands for."""
        return self._steps[self.labels]

    def add(self, rows: Rows) -> None:
        """Offer a batch to the sample. Rows of the wrong width are reported by another check."""
        width = rows.features.shape[1]
        if not width or (self._parts and width != self._parts[0].features.shape[1]):
            return
        max_rows = min(max(VALUES_SAMPLED // width, MIN_ROWS_SAMPLED), MAX_ROWS_SAMPLED)
        labels = self._number_classes(rows.label, max_rows // MIN_ROWS_PER_CLASS)
        tickets = self._rng.random_sample(len(rows))
        part = _Part(rows.features, rows.domain, rows.group, labels, tickets)
        self._parts.append(part.where((labels >= 0) & self._are_held(part)))
        if len(self) > max_rows:
            self._shrink(max_rows)

    def _shrink(self, max_rows: int) -> None:
        """Halve the largest class until the sample is small enough."""
        whole = self._joined()
        is_held = self._are_held(whole)
        while np.count_nonzero(is_held) > max_rows:
            class_sizes = np.bincount(whole.labels[is_held], minlength=len(self._steps))
            self._steps[class_sizes == class_sizes.max()] *= 2
            is_held = self._are_held(whole)
        self._parts = [whole.where(is_held)]

    def _are_held(self, part: _Part) -> NDArray[np.bool_]:
        """Return which of these rows belong in the sample at present."""
        return part.tickets * self._steps[part.labels] < 1

    def _joined(self) -> _Part:
        """Return all the rows as one part."""
        if not self._parts:
            names = np.empty(0, object)
            features = np.empty((0, 0), np.float32)
            return _Part(features, names, names, np.empty(0, np.intp), np.empty(0))
        if len(self._parts) > 1:
            self._parts = [_Part._make(map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def _number_classes(self, names: Names, max_classes: int) -> Indices:
        """Return the number of each row's class, or -1 if there is no room for that class."""
        encoded = pa.array(names, pa.string()).dictionary_encode()
        numbers = []
        for name in encoded.dictionary.to_pylist():
            if len(self._class_numbers) < max_classes:
                self._class_numbers.setdefault(name, len(self._class_numbers))
            numbers.append(self._class_numbers.get(name, -1))
        n_new_classes = len(self._class_numbers) - len(self._steps)
        self._steps = np.r_[self._steps, np.ones(n_new_classes, np.intp)]
        return np.array(numbers, np.intp)[encoded.indices.to_numpy()]
