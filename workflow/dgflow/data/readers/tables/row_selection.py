"""Choose which rows of a table or an array are examples, and give them their final names."""

from collections import Counter
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.core.names import join_names
from dgflow.data.example import Reading
from dgflow.data.parsing.cells import MISSING_MARKERS
from dgflow.data.readers.tables.table import column_key
from dgflow.data.rows import Names


class Selection(NamedTuple):
    """The rows of a block that are examples.

    Attributes
    ----------
    positions : array of int
        Their positions in the block.
    domain, label : array of str
    default_id : array of str
        The id that each gets if it has none, such as "north/7".
    """

    positions: NDArray[np.intp]
    domain: Names
    label: Names
    default_id: Names


class RowSelector:
    """A filter for all the rows of a dataset, which leaves out the ignored and the unlabelled.

    Attributes
    ----------
    rows_per_domain : Counter
        The number of rows so far. Those that are left out count too, so that leaving them out
        changes no other row's id.
    """

    def __init__(self, reading: Reading) -> None:
        self.rows_per_domain: Counter[str] = Counter()
        self._reading = reading
        self._unlabelled_per_domain: Counter[str] = Counter()
        self._first_unlabelled = ""
        self._markers: set[str] | None = None
        self._markers_seen: set[str] = set()

    def select(self, domains: Names, labels: Names, locate: Callable[[int], str]) -> Selection:
        """Select from a block, given each row's domain and label as its file writes them.

        `locate` gives the words for the row at a position, for a message.
        """
        reading = self._reading
        domains = map_names(reading.domain, domains)
        labels = map_names(reading.name, labels)
        default_ids = self._number_rows(domains)

        markers = self._missing_markers(labels)
        is_kept = ~is_among(domains, {"", *reading.ignore_domains})
        is_kept &= ~is_among(labels, {*markers, *reading.ignore_classes})
        for position in np.flatnonzero(~is_kept).tolist():
            domain, label = domains[position], labels[position]
            is_ignored = domain in reading.ignore_domains or label in reading.ignore_classes
            if label in markers and not is_ignored:
                self._first_unlabelled = self._first_unlabelled or locate(position)
                self._unlabelled_per_domain[domain] += 1
                self._markers_seen.add(label)
            else:
                reading.wants(domain, label, locate(position))  # This records why it is left out.
        positions = np.flatnonzero(is_kept)
        return Selection(positions, domains[positions], labels[positions], default_ids[positions])

    def is_missing_label(self, written: str) -> bool:
        """Return whether the rows that have this label were left out for having none."""
        return self._reading.name(written) in self._markers_seen

    def report(self) -> None:
        """Record a warning that counts the rows without a label, if there were any."""
        n_rows = self._unlabelled_per_domain.total()
        if not n_rows:
            return
        if n_rows == self.rows_per_domain.total():
            remedy = "Fill in the labels, or choose another column as the `label` in `columns`."
            self._reading.problems.add("the label is missing in every row", remedy)
            return
        if n_rows == 1:
            message = f"1 row has no label and is left out: {self._first_unlabelled}"
        else:
            message = f"{n_rows:,} rows have no label and are left out, such as "
            message += self._first_unlabelled
        lost_domains = [
            f"'{domain}'"
            for domain, count in self._unlabelled_per_domain.items()
            if domain and count == self.rows_per_domain[domain]
        ]
        if lost_domains:
            message += f". No row of the domain {join_names(lost_domains)} is left"
        remedy = ""
        if words := sorted(self._markers_seen & MISSING_MARKERS - {""}):
            to_accept = self._reading.accept_setting("unlabelled")
            remedy = f"If '{words[0]}' is a class, set {to_accept}."
        self._reading.warnings.add(message, remedy)

    def _number_rows(self, domains: Names) -> Names:
        counts = self.rows_per_domain
        ids = []
        for domain in domains.tolist():
            counts[domain] = number = counts[domain] + 1
            ids.append(f"{domain}/{number}")
        return np.array(ids, object)

    def _missing_markers(self, labels: Names) -> set[str]:
        """Return the labels that mean "no label", which the dataset's first block decides."""
        if self._markers is not None:
            return self._markers
        reading = self._reading
        self._markers = {""}
        # Beside only one other class, as with "NA" and "EU", a marker must be a class too.
        is_class = len(set(labels) - {""}) == 2 and not MISSING_MARKERS.issuperset(labels)
        if "unlabelled" not in reading.accept:
            self._markers |= MISSING_MARKERS - (set(labels) if is_class else set())
        label_key = column_key(reading.columns.get("label", "label"))
        for name, texts in reading.missing.items():
            if column_key(name) == label_key:
                self._markers.update(texts, (f"{text}.0" for text in texts))
        return self._markers


def map_names(convert: Callable[[str], str], names: Names) -> Names:
    """Return converted names, calling `convert` once for each different name."""
    converted = {name: convert(name) for name in dict.fromkeys(names.tolist())}
    if all(name == new_name for name, new_name in converted.items()):
        return names
    return np.array([converted[name] for name in names.tolist()], object)


def is_among(names: Names, choices: Container[str]) -> NDArray[np.bool_]:
    """Return whether each name is one of the choices."""
    return np.fromiter(map(choices.__contains__, names.tolist()), bool, len(names))
