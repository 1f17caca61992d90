"""How often exported models warn of shift, on rows and domains that they never saw."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from benchmarks.harness import RealData, Rows
from benchmarks.shift_data import N_FOLDS, SOURCES, Source
from dgflow.core.errors import ShiftWarning
from dgflow.models.model import Model

COLUMNS = (
    "Data",
    "Input",
    "Single rows warned of",
    "Batches of 20",
    "Whole batches",
    "Examples marked",
)
FRESH_SHARE = 0.2
SMALL_BATCH = 20
MOST_ROWS = 2000
N_SMALL_BATCHES = 40
"""This many single rows, and as many batches of 20, are drawn for each input and fold."""
MOST_CONVERTED_ROWS = 500
FACTORS = {
    "× 1000": 1000,
    "× 12": 12,
    "× 2.2": 2.2,
    "÷ 2.2": 1 / 2.2,
    "÷ 12": 1 / 12,
    "÷ 1000": 1e-3,
}


@dataclass
class Tally:
    """Whether each batch of one kind of input got a warning, and each example a mark."""

    single: list[bool] = field(default_factory=list)
    small: list[bool] = field(default_factory=list)
    whole: list[bool] = field(default_factory=list)
    marked: list[bool] = field(default_factory=list)

    def cells(self) -> list[str]:
        """Return the cells of its row in the table."""
        counts = [f"{sum(kind)} of {len(kind)}" for kind in (self.single, self.small, self.whole)]
        return [*counts, f"{np.mean(self.marked):.1%}"]


@dataclass
class Trial:
    """Gives batches to one model, and records what it says."""

    source: Source
    model: Model
    rng: np.random.Generator

    def give(
        self, tally: Tally, batches: list[pd.DataFrame], n_small: int, naming: str = ""
    ) -> None:
        """Give the model each batch whole, and then single rows and runs of consecutive rows.

        Only a warning that has the text `naming` in it is counted.
        """
        batches = [batch for batch in batches if len(batch) >= SMALL_BATCH]
        for batch in batches:
            has_warned, is_unusual = self._predict(self._run_of(batch, MOST_ROWS), naming)
            tally.whole.append(has_warned)
            tally.marked += is_unusual
        for number in range(n_small if batches else 0):
            batch = batches[number % len(batches)]
            tally.single.append(self._predict(self._run_of(batch, 1), naming)[0])
            tally.small.append(self._predict(self._run_of(batch, SMALL_BATCH), naming)[0])

    def _run_of(self, batch: pd.DataFrame, size: int) -> pd.DataFrame:
        start = self.rng.integers(max(len(batch) - size, 0) + 1)
        return batch.iloc[start : start + size]

    def _predict(self, rows: pd.DataFrame, naming: str) -> tuple[bool, list[bool]]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            frame = self.model.predict_frame(self.source.inputs(rows), unusual=True)
        messages = [str(warning.message) for warning in caught if warning.category is ShiftWarning]
        return any(naming in message for message in messages), frame["unusual"].tolist()


def run(test_data: RealData) -> Rows:
    """Yield one row for each dataset and kind of input, summed over the folds."""
    for source in SOURCES:
        yield from measure(source, source.read(test_data))


def measure(source: Source, table: pd.DataFrame) -> Rows:
    """Yield the rows of one dataset. Each fold sets some domains aside, and a fifth of the rest."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    rng = np.random.default_rng(0)
    for fold in range(N_FOLDS):
        known, new = source.new_domains(table, fold)
        known_rows = table[table[source.domain].isin(known)]
        is_fresh = rng.random(len(known_rows)) < FRESH_SHARE
        trial = Trial(source, source.export(known_rows[~is_fresh]), rng)
        inputs = {
            "training rows": known_rows[~is_fresh],
            "fresh rows of known domains": known_rows[is_fresh],
            "new domains": table[table[source.domain].isin(new)],
        }
        for name, rows in inputs.items():
            trial.give(tallies[name], _by_domain(source, rows), N_SMALL_BATCHES)
        if source.is_table:
            for name, column, batch in _in_wrong_units(trial, inputs["new domains"]):
                trial.give(tallies[name], [batch], n_small=1, naming=f"'{column}'")
    if source.has_unknown_classes:
        _leave_out_classes(source, table, tallies, rng)
    for name, tally in tallies.items():
        yield [source.name, name, *tally.cells()]


def _by_domain(source: Source, rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [batch for _, batch in rows.groupby(source.domain)]


def _in_wrong_units(trial: Trial, rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield a new domain with one numeric column multiplied, for each column and factor.

    A column is passed over if it has only two values in the new domains, such as 0 and 1.
    """
    header = trial.model.header_
    typed_columns = header["table_encoding"]["columns"]
    names = [column["name"] for column in typed_columns if column["type"] == "number"]
    domains = _by_domain(trial.source, rows)
    for position, column in enumerate(names if typed_columns else header["feature_names"]):
        if rows[column].nunique() <= 2:
            continue
        batches = [
            batch.iloc[:MOST_CONVERTED_ROWS] for batch in domains if len(batch) >= SMALL_BATCH
        ]
        # Other units change nothing in a domain where the column is always 0 or missing.
        batches = [batch for batch in batches if batch[column].abs().sum() > 0]
        if not batches:
            continue
        batch = batches[position % len(batches)]
        for name, factor in FACTORS.items():
            yield f"one column {name}", column, batch.assign(**{column: batch[column] * factor})


def _leave_out_classes(
    source: Source, table: pd.DataFrame, tallies: dict[str, Tally], rng: np.random.Generator
) -> None:
    """Train without each class in turn, and give the model that class of known and new domains."""
    for number, label in enumerate(sorted(table[source.label].unique())):
        known, _ = source.new_domains(table, number % N_FOLDS)
        is_known_domain = table[source.domain].isin(known)
        is_unknown_class = table[source.label] == label
        trial = Trial(source, source.export(table[is_known_domain & ~is_unknown_class]), rng)
        inputs = {
            "an unknown class, known domains": table[is_known_domain & is_unknown_class],
            "an unknown class, new domains": table[~is_known_domain & is_unknown_class],
        }
        for name, rows in inputs.items():
            trial.give(tallies[name], _by_domain(source, rows), N_SMALL_BATCHES)
