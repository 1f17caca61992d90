"""What each selected model predicted for the examples of its held-out domain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from dgflow.report.neural_results import selected_models
from dgflow.report.results import Cell


@dataclass(frozen=True)
class Predictions:
    held_out: str
    seed: int
    algorithm: str
    batches: str
    selection: str
    rows: NDArray[Any]
    labels: NDArray[Any]
    predicted: NDArray[Any]
    """Class numbers; −1 where a network had diverged."""


def predictions_of(cell: Cell) -> Iterator[Predictions]:
    if cell.study == "linear":
        for run in cell.files:
            arrays, settings = run.arrays("rows", "labels", "predictions"), run.settings
            for rule, index in run.header["chosen"].items():
                found = arrays["rows"], arrays["labels"], arrays["predictions"][index]
                yield Predictions(
                    settings["held_out"][0], settings["seed"], "SVC", "", rule, *found
                )
        return
    for model in selected_models(cell):
        examples, names = model.examples("predictions"), model.names
        reported = examples["is_held_out"] & ~(examples["is_test"] & (model.rule == "oracle"))
        yield Predictions(
            **{
                name: names[name]
                for name in ("held_out", "seed", "algorithm", "batches", "selection")
            },
            rows=examples["rows"][reported],
            labels=examples["labels"][reported],
            predicted=examples["predictions"][reported],
        )
