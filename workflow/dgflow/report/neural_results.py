"""The neural studies' runs: the models that each rule selects, and tidy frames of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from dgflow.core.store import Arrays
from dgflow.report.results import Cell, Stored
from dgflow.report.summaries import rules_of
from dgflow.training.selection import Checkpoint, select

BUILT_IN_ORDER = (
    "ERM", "CORAL", "Mixup", "MMD", "RSC", "SD", "WeightingCorrection", "RVP", "VREx", "IRM",
    "WorstCase", "MMREx", "GroupDRO",
)  # fmt: skip


@dataclass(frozen=True)
class Model:
    """One checkpoint of one trial."""

    run: Stored
    trial: dict[str, Any]
    index: int
    rule: str = "training_domain"

    @property
    def scores(self) -> dict[str, Any]:
        return self.trial["checkpoints"][self.index]

    @property
    def names(self) -> dict[str, Any]:
        settings = self.run.settings
        return {
            "held_out": " + ".join(settings["held_out"]),
            **{name: settings[name] for name in ("seed", "algorithm", "batches")},
            "selection": self.rule,
            "trial": self.trial["trial"],
            "step": self.scores["step"],
        }

    @property
    def held_out_accuracy(self) -> float:
        """On the whole domain; for the oracle, on the part that it did not select on."""
        accuracies = self.scores["train" if self.rule == "oracle" else "whole"].values()
        return sum(accuracies) / len(accuracies)

    def row(self, cell: Cell) -> dict[str, Any]:
        pooled = cell.settings.get("id_accuracy", "pooled") == "pooled"
        return self.names | {
            "id_accuracy": self.scores["pooled" if pooled else "validation"],
            "ood_accuracy": self.held_out_accuracy,
            "flags": " ".join(self.trial["flags"]),
        }

    def examples(self, name: str) -> Arrays:
        """The scored examples, with this checkpoint's `predictions` or `losses`."""
        stored = f"trial{self.trial['trial']}/{name}"
        arrays = dict(self.run.arrays("rows", "labels", "domain", "is_test", stored))
        held_out = self.run.header["domains"].index(self.run.settings["held_out"][0])
        return arrays | {
            name: arrays[stored][self.index],
            "is_held_out": arrays["domain"] == held_out,
        }


ROW_COLUMNS = [
    "held_out", "seed", "algorithm", "batches", "selection", "trial", "step", "id_accuracy",
    "ood_accuracy", "flags",
]  # fmt: skip
COMPLEXITY_COLUMNS = [
    "held_out", "seed", "kind", "algorithm", "trial", "step", "complexity", "accuracy", "flags",
]  # fmt: skip


def ordered_rows(cell: Cell) -> list[tuple[str, str]]:
    """The cell's algorithms and kinds of batch, in the order that tables show them."""
    places = {name: place for place, name in enumerate(BUILT_IN_ORDER)}
    return sorted(
        ((name, kind) for name, kind in cell.rows), key=lambda row: places.get(row[0], len(places))
    )


def sweeps(cell: Cell) -> list[Stored]:
    return [run for run in cell.of_kind("neural_run") if run.settings["variant"] != "curve"]


def best_of_each_trial(runs: Sequence[Stored]) -> Iterator[Model]:
    for run in runs:
        for trial in run.header["trials"]:
            steps = [checkpoint["step"] for checkpoint in trial["checkpoints"]]
            yield Model(run, trial, steps.index(trial["best_step"]))


def selected_models(cell: Cell, rules: Sequence[str] | None = None) -> Iterator[Model]:
    found: dict[tuple[Any, ...], list[tuple[Checkpoint, Stored, dict[str, Any], int]]] = (
        defaultdict(list)
    )
    for run in sweeps(cell):
        settings = run.settings
        for trial in run.header["trials"]:
            for index, scores in enumerate(trial["checkpoints"]):
                held_out = frozenset(settings["held_out"])
                checkpoint = Checkpoint(
                    held_out, trial["trial"], scores["step"], scores["train"], scores["test"]
                )
                found[settings["algorithm"], settings["batches"], settings["seed"]].append(
                    (checkpoint, run, trial, index)
                )
    for target, seed, row, rule in product(
        cell.held_out, cell.settings["seeds"], ordered_rows(cell), rules or rules_of(cell)
    ):
        entries = found[*row, seed]
        if chosen := select(rule, (entry[0] for entry in entries), target):
            _, run, trial, index = next(entry for entry in entries if entry[0] is chosen)
            yield Model(run, trial, index, rule)


def selections(cell: Cell, rules: Sequence[str] | None = None) -> pd.DataFrame:
    return pd.DataFrame(
        [model.row(cell) for model in selected_models(cell, rules)], columns=ROW_COLUMNS
    )


def trials(cell: Cell, with_curve: bool = False) -> pd.DataFrame:
    """Every trial at its best checkpoint, with its hyper-parameters."""
    models = list(best_of_each_trial(cell.of_kind("neural_run") if with_curve else sweeps(cell)))
    scores = pd.DataFrame([model.row(cell) for model in models], columns=ROW_COLUMNS)
    scores.insert(
        2, "kind", ["curve" if m.run.settings["variant"] == "curve" else "sweep" for m in models]
    )
    drawn = pd.DataFrame([model.trial["hyperparameters"] for model in models])
    scores = scores.drop(columns="selection")
    return scores.join(drawn.rename(columns={name: f"{name}_hyperparameter" for name in scores}))


def complexities(cell: Cell) -> pd.DataFrame:
    """Each trial at its selected checkpoint, and each checkpoint of the ERM curve."""
    measured = {
        (_identity(file), entry["trial"], entry["step"]): entry["complexity"]
        for file in cell.of_kind("complexity")
        for entry in file.header["measured"]
    }
    rows = []
    for model in _plotted(cell):
        run, names = model.run, model.names
        point = {
            "kind": "checkpoint" if run.settings["variant"] == "curve" else "selected",
            "complexity": measured.get((_identity(run), names["trial"], names["step"])),
            "accuracy": model.held_out_accuracy,
        }
        rows.append(model.row(cell) | point)
    frame = pd.DataFrame(rows, columns=COMPLEXITY_COLUMNS)
    return frame.astype({"complexity": float, "accuracy": float})


def _plotted(cell: Cell) -> Iterator[Model]:
    for run in cell.of_kind("neural_run"):
        if run.settings["variant"] == "curve":
            (trial,) = run.header["trials"]
            for index, scores in enumerate(trial["checkpoints"]):
                if scores["step"] in trial["saved_steps"]:
                    yield Model(run, trial, index)
        elif len(run.settings["held_out"]) == 1:
            yield from best_of_each_trial([run])


def _identity(file: Stored) -> tuple[Any, ...]:
    """What a run and the measurement of it have in common."""
    settings = file.settings
    return (*settings["held_out"], settings["seed"], settings["variant"], settings["algorithm"])
