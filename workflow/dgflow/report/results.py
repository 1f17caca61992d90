"""The stored runs that one table or figure is made from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dgflow.core.parquet import read_header
from dgflow.core.store import Arrays, Header, read_arrays, read_json

NAMES = ("experiment", "dataset", "backbone")
PARTIAL_NOTE = "Partial results: only finished runs count, and n says how many are behind a value."


@dataclass(frozen=True)
class Stored:
    path: Path
    header: Header

    @classmethod
    def open(cls, path: Path) -> "Stored":
        if path.suffix == ".npz":
            return cls(path, read_arrays(path, ())[0])
        return cls(path, read_json(path) if path.suffix == ".json" else read_header(path))

    @property
    def settings(self) -> dict[str, Any]:
        return self.header["settings"]

    def arrays(self, *names: str) -> Arrays:
        return read_arrays(self.path, names)[1]


@dataclass(eq=False)
class Cell:
    """One experiment on one dataset and backbone."""

    experiment: str
    dataset: str
    backbone: str
    study: str
    domains: list[str]
    held_out: list[str]
    rows: list[list[str]]
    reductions: list[str]
    settings: dict[str, Any]
    files: list[Stored] = field(default_factory=list)

    @property
    def names(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in NAMES}

    @property
    def setting(self) -> str:
        """What tells it from the dataset's other cells."""
        parts = [self.backbone, "fine-tuned" if self.settings.get("finetune") else ""]
        return ", ".join(
            filter(None, [*parts, "" if self.experiment == self.study else self.experiment])
        )

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.dataset, self.setting])) or self.experiment

    def of_kind(self, *kinds: str) -> list[Stored]:
        return [file for file in self.files if file.header["kind"] in kinds]


@dataclass(frozen=True)
class Results:
    cells: list[Cell]
    files: list[Stored]
    options: Mapping[str, Any]
    """The config's `claims`, the names of the user's `own_algorithms`, and `data_notes`."""
    partial: bool = False

    @classmethod
    def read(cls, settings: Mapping[str, Any], paths: Iterable[Path]) -> "Results":
        cells = {tuple(cell[name] for name in NAMES): Cell(**cell) for cell in settings["cells"]}
        files = [Stored.open(path) for path in paths]
        for file in files:
            if cell := cells.get(tuple(file.settings.get(name) for name in NAMES)):
                cell.files.append(file)
        return cls(list(cells.values()), files, settings)

    def only(self, names: Sequence[Sequence[str]]) -> "Results":
        """The cells with these names that have a run."""
        return replace(
            self, cells=[c for c in self.cells if list(c.names.values()) in names and c.files]
        )

    def of_study(self, *studies: str) -> list[Cell]:
        return [cell for cell in self.cells if cell.study in studies]

    def manifests(self, dataset: str) -> list[Stored]:
        return [
            f
            for f in self.files
            if f.header["kind"] == "manifest" and f.settings["dataset"] == dataset
        ]

    def joined(
        self, frame_of: Callable[[Cell], pd.DataFrame], cells: Sequence[Cell] | None = None
    ) -> pd.DataFrame:
        """Each cell's frame in turn, between its names and whether it is a reduced run."""
        frames = []
        for cell in self.cells if cells is None else cells:
            frame = frame_of(cell)
            names = {"dataset": cell.dataset, "backbone": cell.backbone} if cell.dataset else {}
            named = frame.assign(**names)[[*names, *frame.columns]]
            frames.append(named.assign(experiment=cell.experiment, reduced=bool(cell.reductions)))
        filled = [frame for frame in frames if len(frame)]
        return pd.concat(filled or frames or [pd.DataFrame()], ignore_index=True)

    def notes(self) -> list[str]:
        """What a reader must know of any output made from these cells."""
        by_reduction: dict[str, list[str]] = {}
        for cell in self.cells:
            by_reduction.setdefault(", ".join(cell.reductions), []).append(
                f"{cell.experiment} on {cell.dataset}"
            )
        notes = [PARTIAL_NOTE] if self.partial else []
        for reduction, names in by_reduction.items():
            which = "" if len(by_reduction) == 1 else f" of {', '.join(dict.fromkeys(names))}"
            notes += [f"Reduced run{which}: {reduction}."] if reduction else []
        synthetic = ["The simulation's data are synthetic."] if self.of_study("simulation") else []
        return notes + synthetic
