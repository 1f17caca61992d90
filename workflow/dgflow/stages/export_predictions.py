"""Lists what one cell's selected models predicted for each held-out example."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dgflow.core.parquet import write_parquet
from dgflow.data.corpus import Corpus
from dgflow.report.predictions import predictions_of
from dgflow.report.results import Results
from dgflow.stages.task import Task

NAMES = ("held_out", "seed", "algorithm", "batches", "selection")


def run(task: Task) -> None:
    (cell,) = Results.read(task.settings, task.inputs).cells
    corpus = Corpus.read(task.inputs_like(".parquet"))
    # A diverged network's class is −1, which picks the empty name at the end.
    classes = np.array([*corpus.classes, ""])

    def chunks() -> Iterator[pa.Table]:
        for found in predictions_of(cell):
            names = {name: pa.repeat(getattr(found, name), len(found.rows)) for name in NAMES}
            examples = {
                "id": corpus.id[found.rows],
                "label": classes[found.labels],
                "predicted": classes[found.predicted],
            }
            yield pa.table(names | examples)

    write_parquet(task.output, task.header("predictions"), chunks())
