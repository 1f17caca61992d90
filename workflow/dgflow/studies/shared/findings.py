"""What tables and figures are made from: each cell's runs, as its own study reads them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, cast

import pandas as pd
from numpy.typing import NDArray

from dgflow.core.names import displayed, listed
from dgflow.jobs.job import Names
from dgflow.report.gallery import Mistake
from dgflow.report.table import Table
from dgflow.studies.shared.jobs import Cell, Presentation

S = TypeVar("S", covariant=True)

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
class Handover:
    """A model to take away. A study's `handover.py` gives these, for a section of the report."""

    dataset: str
    title: str
    path: str
    sentences: list[str]
    expectation: str
    example_input: str
    mistakes: list[Mistake]


def offered_by(study: str, module: str, function: str) -> Callable[..., Any] | None:
    """A function of a module that a study need not have."""
    name = f"dgflow.studies.{study}.{module}"
    return resolve_name(f"{name}:{function}") if find_spec(name) else None


class Findings(Generic[S]):
    """One cell's runs. A study's `results.py` names its subclass as `FINDINGS`."""

    def __init__(self, cell: Cell, files: Sequence[Path], display_names: Mapping[str, str]) -> None:
        self.shown = partial(displayed, display_names=display_names)
        self.study, self.names, self.files = cell.study, cell.names, files
        self.dataset, self.backbone = cell.names.dataset, cell.names.backbone
        self.domains, self.held_out = cell.domains, cell.held_out
        self.rows, self.reductions, self.splits = cell.rows, cell.reductions, cell.splits

        # Typed as the study's model, which a job cannot import, and which has checked them.
        self.settings = cast(S, SimpleNamespace(**cell.given))

    @staticmethod
    def of(cell: Cell, files: Sequence[Path], display_names: Mapping[str, str]) -> "Findings[Any]":
        own = resolve_name(f"dgflow.studies.{cell.study}.results:FINDINGS")
        return own(cell, files, display_names)

    @property
    def has_runs(self) -> bool:
        """Whether enough has finished for its tables."""
        return bool(self.files)

    @property
    def encoder(self) -> str:
        return self.backbone

    @cached_property
    def setting(self) -> str:
        """What tells it from the dataset's other cells."""
        name = self.names.experiment
        return ", ".join(filter(None, [self.encoder, "" if name == self.study else name]))

    @property
    def title(self) -> str:
        names = ", ".join(filter(None, [self.dataset, self.setting]))
        return self.shown(names or self.names.experiment)

    def caveats(self) -> list[str]:
        """What sets its numbers apart from those of other cells on the same domains."""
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


F = TypeVar("F", bound=Findings[Any], covariant=True)


@dataclass(frozen=True)
class Results(Generic[F]):
    cells: Sequence[F]
    options: Presentation
    manifests: dict[str, list[Path]]
    partial: bool = False

    def only(self, names: Sequence[Names]) -> "Results[F]":
        """The cells with these names that have a run."""
        return replace(self, cells=[c for c in self.cells if c.names in names and c.has_runs])

    @property
    def dataset(self) -> str:
        """Of an exhibit that is made for each dataset."""
        return self.cells[0].dataset

    @property
    def dataset_title(self) -> str:
        """Likewise, by its display name."""
        return self.cells[0].shown(self.dataset)

    @property
    def held_out(self) -> list[str]:
        """Likewise."""
        return [d for d in self.cells[0].domains if any(d in cell.held_out for cell in self.cells)]

    def title_of(self, row: Any) -> str:
        """Of the cell that a row's `experiment`, `dataset` and `backbone` name."""
        names = Names(row.experiment, row.dataset, row.backbone)
        return next(cell.title for cell in self.cells if cell.names == names)

    def joined(self, frame_of: Callable[[F], pd.DataFrame]) -> pd.DataFrame:
        """Each cell's frame in turn, between its names and whether it is a reduced run."""
        frames = []
        for cell in self.cells:
            frame = frame_of(cell)
            names = {"dataset": cell.dataset, "backbone": cell.backbone} if cell.dataset else {}
            named = frame.assign(**names)[[*names, *frame.columns]]
            experiment, reduced = cell.names.experiment, bool(cell.reductions)
            frames.append(named.assign(experiment=experiment, reduced=reduced))
        filled = [frame for frame in frames if len(frame)]
        return pd.concat(filled or frames or [pd.DataFrame()], ignore_index=True)

    def notes(self) -> list[str]:
        """What a reader must know of anything made from these cells."""
        by_reduction: dict[str, list[str]] = {}
        for cell in self.cells:
            name = f"{cell.shown(cell.names.experiment)} on {cell.shown(cell.dataset)}"
            by_reduction.setdefault(", ".join(cell.reductions), []).append(name)
        notes = [PARTIAL_NOTE] if self.partial else []
        for reduction, names in by_reduction.items():
            which = "" if len(by_reduction) == 1 else f" of {', '.join(dict.fromkeys(names))}"
            notes += [f"Reduced run{which}: {reduction}."] if reduction else []
        return notes + list(dict.fromkeys(note for cell in self.cells for note in cell.caveats()))
