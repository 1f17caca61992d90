"""What tables and figures are made from: each unit's runs, as its own study reads them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

import pandas as pd
from numpy.typing import NDArray

from dgflow.core.names import displayed, listed
from dgflow.experiments.settings import Experiment
from dgflow.experiments.unit import ExperimentUnit
from dgflow.jobs.job import Names
from dgflow.report.gallery import Mistake
from dgflow.report.table import Table
from dgflow.studies.shared.jobs import Presentation

S = TypeVar("S", bound=Experiment, covariant=True)

PARTIAL_NOTE = "Partial results: only finished runs count, and n says how many are behind a value."
FAILURES = ("diverged", "exploded", "collapsed", "no_better_than_majority")
"""The flags of a run whose training went wrong."""


@dataclass(frozen=True)
class Predictions:
    """What one selected model said of the examples of its held-out domain."""

    held_out: str
    seed: int
    algorithm: str
    batches: str
    selection: str
    heading: str | None
    """Of its row in the table of classes, if it has one."""
    classes: list[str]
    rows: NDArray[Any] | None
    """In the whole dataset; None for all of the held-out domain's."""
    labels: NDArray[Any]
    predicted: NDArray[Any]
    """Class numbers; −1 where a network had diverged."""
    split: str | None = None
    probabilities: NDArray[Any] | None = None


@dataclass(frozen=True)
class Answer:
    """What to do about one dataset. A study's `answer.py` gives these, and they open the report."""

    dataset: str
    title: str
    sentence: str
    details: str
    table: Table


@dataclass(frozen=True)
class ModelCard:
    """A model to take away. A study's `handover.py` gives these, for a section of the report."""

    dataset: str
    title: str
    path: str
    sentences: list[str]
    expectation: str
    example_input: str
    mistakes: list[Mistake]


class StudyResults(Generic[S]):
    """One unit's runs. Each study has a subclass, which its `ReportCode` names."""

    experiment_class: type[S]

    def __init__(
        self, unit: ExperimentUnit, files: Sequence[Path], display_names: Mapping[str, str]
    ) -> None:
        self.shown = partial(displayed, display_names=display_names)
        self.study, self.names, self.files = unit.study, unit.names, files
        self.dataset, self.backbone = unit.names.dataset, unit.names.backbone
        self.domains, self.held_out = unit.domains, unit.held_out
        self.methods, self.reductions, self.splits = unit.methods, unit.reductions, unit.splits
        self.report_code = unit.report_code
        self.written_settings = unit.settings
        self.settings = self.experiment_class.of_unit(unit)

    @staticmethod
    def of(
        unit: ExperimentUnit, files: Sequence[Path], display_names: Mapping[str, str]
    ) -> "StudyResults[Any]":
        own = resolve_name(unit.report_code.results)
        return own(unit, files, display_names)

    @property
    def has_runs(self) -> bool:
        """Whether enough has finished for its tables."""
        return bool(self.files)

    @property
    def encoder(self) -> str:
        return self.backbone

    @cached_property
    def setting(self) -> str:
        """What tells it from the dataset's other units."""
        name = self.names.experiment
        return ", ".join(filter(None, [self.encoder, "" if name == self.study else name]))

    @property
    def title(self) -> str:
        names = ", ".join(filter(None, [self.dataset, self.setting]))
        return self.shown(names or self.names.experiment)

    def caveats(self) -> list[str]:
        """What sets its numbers apart from those of other units on the same domains."""
        given: dict[str, float] = getattr(self.settings, "train_fraction", {})
        parts = [
            f"{given[d]:.0%} of '{self.shown(d)}'" for d in self.domains if given.get(d, 1) < 1
        ]
        shrunk = f"By train_fraction, {self.names.experiment} trains on only {listed(parts)}."
        return [shrunk] if parts else []

    def headline(self) -> str:
        """Its held-out accuracies, in a line for the terminal."""
        return ""

    def predictions(self) -> Iterator[Predictions]:
        return iter(())

    def flags(self) -> pd.DataFrame:
        """Each run's `held_out` and `flags`, and the `name` of its rule or algorithm."""
        return pd.DataFrame(columns=["name", "held_out", "flags"])

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row for each run, by `name`, and whether it has each of the `FAILURES`."""
        runs = self.flags()
        found = {flag: [flag in own.split() for own in runs["flags"]] for flag in FAILURES}
        return pd.DataFrame(found, runs["name"], dtype=bool)


F = TypeVar("F", bound=StudyResults[Any], covariant=True)


@dataclass(frozen=True)
class ReportData(Generic[F]):
    units: Sequence[F]
    options: Presentation
    manifests: dict[str, list[Path]]
    partial: bool = False

    def only(self, names: Sequence[Names]) -> "ReportData[F]":
        """The units with these names that have a run."""
        return replace(self, units=[c for c in self.units if c.names in names and c.has_runs])

    @property
    def dataset(self) -> str:
        """Of an exhibit that is made for each dataset."""
        return self.units[0].dataset

    @property
    def dataset_title(self) -> str:
        """Likewise, by its display name."""
        return self.units[0].shown(self.dataset)

    @property
    def held_out(self) -> list[str]:
        """Likewise."""
        return [d for d in self.units[0].domains if any(d in unit.held_out for unit in self.units)]

    def title_of(self, row: Any) -> str:
        """Of the unit that a row's `experiment`, `dataset` and `backbone` name."""
        names = Names(row.experiment, row.dataset, row.backbone)
        return next(unit.title for unit in self.units if unit.names == names)

    def joined(self, frame_of: Callable[[F], pd.DataFrame]) -> pd.DataFrame:
        """Each unit's frame in turn, between its names and whether it is a reduced run."""
        frames = []
        for unit in self.units:
            frame = frame_of(unit)
            names = {"dataset": unit.dataset, "backbone": unit.backbone} if unit.dataset else {}
            named = frame.assign(**names)[[*names, *frame.columns]]
            experiment, reduced = unit.names.experiment, bool(unit.reductions)
            frames.append(named.assign(experiment=experiment, reduced=reduced))
        filled = [frame for frame in frames if len(frame)]
        return pd.concat(filled or frames or [pd.DataFrame()], ignore_index=True)

    def notes(self) -> list[str]:
        """What a reader must know of anything made from these units."""
        by_reduction: dict[str, list[str]] = {}
        for unit in self.units:
            name = f"{unit.shown(unit.names.experiment)} on {unit.shown(unit.dataset)}"
            by_reduction.setdefault(", ".join(unit.reductions), []).append(name)
        notes = [PARTIAL_NOTE] if self.partial else []
        for reduction, names in by_reduction.items():
            which = "" if len(by_reduction) == 1 else f" of {', '.join(dict.fromkeys(names))}"
            notes += [f"Reduced run{which}: {reduction}."] if reduction else []
        return notes + list(dict.fromkeys(note for unit in self.units for note in unit.caveats()))
