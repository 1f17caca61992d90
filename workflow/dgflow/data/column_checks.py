"""Stop where a feature may be an identifier, a group or a code, and name the setting to use."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dgflow.core.names import join_names
from dgflow.data.column_doubts import (
    Doubt,
    can_be_group,
    doubt_about_numbers,
    doubt_about_text,
    may_hold_dates,
)
from dgflow.data.column_names import NameKind, name_kind
from dgflow.data.column_summary import N_EXAMPLES, ColumnSummary, example_cells, format_number
from dgflow.data.example import EVERY_COLUMN, Reading
from dgflow.data.messages import list_setting, mapping_setting, missing_setting
from dgflow.data.missing_codes import NumberRanges, find_codes, has_stray_zeros
from dgflow.data.readers.tables.table import column_key, column_keys
from dgflow.data.rows import Rows
from dgflow.data.value_sample import ValueSample

MAX_TEXTS_KEPT = 100
# A code in more columns than this is suggested for all of them at once, if that is safe.
MAX_COLUMNS_LISTED = 3


class ColumnChecks:
    """Checks on the feature columns of a dataset, which see its rows one batch at a time.

    Their memory does not grow with the number of rows.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._n_rows = 0
        self._ranges = NumberRanges(0)
        self._first_values = np.empty(0, np.float32)
        self._name_kinds: dict[int, NameKind] = {}
        self._samples: dict[int, ValueSample] = defaultdict(ValueSample)
        self._texts: dict[int, list[str]] = defaultdict(list)
        self._domain_numbers: dict[str, int] = {}

    def add(self, rows: Rows) -> None:
        """Add a batch of rows."""
        if not rows.features.size:
            return
        if not self._n_rows:
            self._start(rows.features.shape[1])
        self._n_rows += len(rows)
        self._ranges.add(rows.features)

        unseen = np.flatnonzero(np.isnan(self._first_values))
        first_rows = np.isnan(rows.features[:, unseen]).argmin(axis=0)
        self._first_values[unseen] = rows.features[first_rows, unseen]

        sampled = self._name_kinds.keys() | rows.categories.keys()
        if sampled:
            domains = self._number_domains(rows)
            for position in sampled:
                self._samples[position].add(rows.features[:, position], domains)
        for position, cells in rows.categories.items():
            texts = self._texts[position]
            if len(texts) < min(self._samples[position].n_values, MAX_TEXTS_KEPT):
                new_texts = cells.unique().drop_null()[:MAX_TEXTS_KEPT].to_pylist()
                texts[:] = dict.fromkeys([*texts, *new_texts])

    def _start(self, width: int) -> None:
        self._ranges = NumberRanges(width)
        self._first_values = np.full(width, np.nan, np.float32)
        for position, column in enumerate(self._reading.feature_columns):
            if kind := name_kind(column.name):
                self._name_kinds[position] = kind

    def _number_domains(self, rows: Rows) -> NDArray[np.int64]:
        """Return a number for each row's domain, which is the same in every batch."""
        numbers = np.empty(len(rows), np.int64)
        for domain, positions in rows.positions_by_domain.items():
            numbers[positions] = self._domain_numbers.setdefault(domain, len(self._domain_numbers))
        return numbers

    def summaries(self) -> list[ColumnSummary]:
        """Return how each named column was read, in the order of the table."""
        summaries = {
            name: ColumnSummary(name, role) for name, role in self._reading.column_roles.items()
        }
        if not self._n_rows:
            return list(summaries.values())
        for position, column in enumerate(self._reading.feature_columns):
            numbers = self._ranges[position]
            if column.type == "category":
                examples = self._texts[position][:N_EXAMPLES]
            else:
                examples = example_cells(column, numbers, float(self._first_values[position]))
            missing_share = 1 - numbers.n_present / self._n_rows
            summaries[column.name] = ColumnSummary(
                column.name, "feature", column.type, missing_share, examples
            )
        return list(summaries.values())

    def report(self) -> None:
        """Add a problem to the reading for each kind of doubt. No column is in more than one."""
        reading = self._reading
        if not self._n_rows or reading.is_benchmark:
            return
        if not reading.feature_columns:
            self._report_unnamed_codes()
            return

        # A column about which another check has given advice is not asked about a second time.
        settled_keys = column_keys([*reading.keep_columns, *reading.categorical])
        doubted: dict[Doubt, list[int]] = defaultdict(list)
        measurements = []
        for position, column in enumerate(reading.feature_columns):
            if column_key(column.name) in settled_keys or reading.problems.advises_on(column.name):
                continue
            if doubt := self._doubt(position):
                doubted[doubt].append(position)
            elif column.type == "number":
                measurements.append(position)

        self._report_identifiers(doubted["identifier"])
        self._report_groups(doubted["group"])
        self._report_category_codes(doubted["codes"])
        self._report_units(doubted["units"])
        self._report_dates(doubted["dates"])
        self._report_missing_codes(measurements)
        self._warn_of_empty_columns(measurements)
        self._note_stray_zeros(measurements)

    def _doubt(self, position: int) -> Doubt | None:
        column = self._reading.feature_columns[position]
        if column.type == "number" and may_hold_dates(column.name, self._ranges[position]):
            return "dates"
        if position not in self._samples:
            return None
        sample = self._samples[position]
        if column.type == "category":
            n_domains = len(self._domain_numbers)
            return doubt_about_text(column.name, sample, self._texts[position], n_domains)
        if column.type == "number":
            return doubt_about_numbers(column.name, sample, self._ranges[position])
        return None

    def _names(self, positions: Sequence[int]) -> list[str]:
        return [self._reading.feature_columns[position].name for position in positions]

    def _ask(self, positions: Sequence[int], doubt: str, remedy: str) -> None:
        """Record a problem with some columns, for which `keep_columns` is the other answer."""
        if not positions:
            return
        names = self._names(positions)
        to_keep = list_setting("keep_columns", self._reading.keep_columns, names)
        self._reading.problems.add(
            f"{_the_columns(names)} {doubt}",
            f"{remedy} To keep the values as features, unchanged, set {to_keep}.",
        )

    def _to_ignore(self, positions: Sequence[int]) -> str:
        return list_setting("ignore_columns", self._reading.ignore_columns, self._names(positions))

    def _has_role(self, role: str) -> bool:
        return role in self._reading.columns or role in self._reading.column_roles.values()

    def _to_give_role(self, role: str, position: int) -> str:
        (name,) = self._names([position])
        return mapping_setting("columns", self._reading.columns | {role: name})

    def _report_identifiers(self, positions: list[int]) -> None:
        remedy = f"To leave them out, set {self._to_ignore(positions)}"
        is_unnamed = not self._name_kinds.keys() >= set(positions)
        if len(positions) == 1 and positions[0] in self._name_kinds and not self._has_role("id"):
            remedy += (
                f". To use them as row identifiers, set {self._to_give_role('id', positions[0])}"
            )
        elif is_unnamed and len(positions) == 1 and not self._has_role("text"):
            remedy += f". To read them as text, set {self._to_give_role('text', positions[0])}"
        doubt = "may hold row identifiers, because nearly all values are different"
        if is_unnamed:
            doubt = "may hold identifiers or free text, because nearly all values are different"
        self._ask(positions, doubt, f"{remedy}.")

    def _report_groups(self, positions: list[int]) -> None:
        """Suggest one of the columns as the group, if there is none yet, and ignoring the rest."""
        n_domains = len(self._domain_numbers)
        usable = [
            position for position in positions if can_be_group(self._samples[position], n_domains)
        ]
        doubt = (
            "may identify groups of rows, such as the rows of one patient, which a model could "
            "memorise"
        )
        if usable and not self._has_role("group"):
            people = [position for position in usable if self._name_kinds.get(position) == "person"]
            group = (people or usable)[0]
            to_group = self._to_give_role("group", group)
            self._ask(
                [group], doubt, f"To keep each group on one side of every split, set {to_group}."
            )
            positions = [position for position in positions if position != group]
        self._ask(positions, doubt, f"To leave the values out, set {self._to_ignore(positions)}.")

    def _report_category_codes(self, positions: list[int]) -> None:
        setting = list_setting("categorical", self._reading.categorical, self._names(positions))
        self._ask(
            positions,
            "may hold category codes rather than quantities",
            f"To treat them as categories, set {setting}.",
        )

    def _report_units(self, positions: list[int]) -> None:
        if not positions:
            return
        example = max(self._texts[positions[0]][:N_EXAMPLES], key=len)
        self._ask(
            positions,
            f"would be read as categories, because values such as '{example}' have units or "
            "separators",
            f"Save plain numbers in the file, or set {self._to_ignore(positions)}.",
        )

    def _report_dates(self, positions: list[int]) -> None:
        remedy = f"Save them in a form such as 2024-01-31, or set {self._to_ignore(positions)}."
        self._ask(positions, "may hold dates that are written as numbers", remedy)

    def _warn_of_empty_columns(self, positions: list[int]) -> None:
        empty = [position for position in positions if not self._ranges[position].n_present]
        if empty:
            self._reading.warnings.add(
                f"no row has a value in {_the_columns(self._names(empty))}",
                "If the cells hold formulas, open the file in a spreadsheet program and save it "
                "again.",
            )

    def _report_missing_codes(self, positions: list[int]) -> None:
        positions_by_code = defaultdict(list)
        for position, name in zip(positions, self._names(positions), strict=True):
            for code in find_codes(self._ranges[position], name):
                positions_by_code[code].append(position)
        if not positions_by_code:
            return

        added = []
        for code, coded in positions_by_code.items():
            is_general = len(coded) > MAX_COLUMNS_LISTED and not self._is_real_elsewhere(
                code, coded
            )
            names = [EVERY_COLUMN] if is_general else self._names(coded)
            added += [(name, code) for name in names]
        codes = join_names([format_number(code) for code in sorted(positions_by_code)])
        self._ask(
            sorted(set().union(*positions_by_code.values())),
            f"may use {codes} as a code for a missing value, because the other values are far "
            "from it",
            f"If so, set {self._missing_setting(added)}.",
        )

    def _is_real_elsewhere(self, code: float, coded: Sequence[int]) -> bool:
        """Return whether a column other than these may have the code as an ordinary value."""
        for position in set(range(len(self._first_values))).difference(coded):
            numbers = self._ranges[position]
            if position in self._texts:
                continue
            if numbers.n_present and numbers.extremes[0] <= code <= numbers.extremes[1]:
                return True
        return False

    def _report_unnamed_codes(self) -> None:
        """Report the missing-value codes of an array, or of a table's column of lists."""
        positions = range(len(self._first_values))
        codes = {
            code for position in positions for code in find_codes(self._ranges[position], None)
        }
        if codes:
            shown = join_names([format_number(code) for code in sorted(codes)])
            self._reading.add_overridable_error(
                "missing_codes",
                f"the features may use {shown} as a code for a missing value, because the other "
                "values are far from it",
                "If so, set "
                f"{self._missing_setting([(EVERY_COLUMN, code) for code in sorted(codes)])}.",
            )

    def _note_stray_zeros(self, positions: list[int]) -> None:
        names = self._names(
            [position for position in positions if has_stray_zeros(self._ranges[position])]
        )
        if names:
            setting = self._missing_setting([(name, 0) for name in names])
            self._reading.notes.add(
                f"zeros lie far below the other values in {_the_columns(names)}",
                f"If zero is a code for a missing value, set {setting}.",
            )

    def _missing_setting(self, added: Sequence[tuple[str, float]]) -> str:
        """Return the line of config that adds codes, each with its column, to `missing`."""
        codes: dict[str, list[str]] = {}
        for name, code in added:
            codes.setdefault(name, []).append(format_number(code))
        return missing_setting(self._reading.missing, codes)


def _the_columns(names: Sequence[str]) -> str:
    """Return a phrase such as "the columns 'a' and 'b'"."""
    noun = "the column" if len(names) == 1 else "the columns"
    listed = join_names([f"'{name}'" for name in names])
    return f"{noun} {listed}"
