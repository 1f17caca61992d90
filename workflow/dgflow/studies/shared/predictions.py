"""Writes what each selected model said of each held-out example."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dgflow.core.parquet import to_column, write_parquet
from dgflow.data.dataset import Dataset
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.studies.shared.jobs import ExportedPredictions, ExportPredictions
from dgflow.studies.shared.results import StudyResults

ROLES = ("held_out", "seed", "algorithm", "batches", "selection")


def export_predictions(spec: ExportPredictions, context: JobContext) -> None:
    unit = StudyResults.of(spec.unit, Index.read(context.input("runs")).files, {})
    corpus = Dataset.read(Index.read(context.input("manifests")).by_domain)
    places = {name: place for place, name in enumerate(corpus.classes)}

    def chunks() -> Iterator[pa.Table]:
        for found in unit.predictions():
            ids = corpus.id[corpus.within([found.held_out]) if found.rows is None else found.rows]
            # A diverged network's class is −1, which picks the empty name at the end.
            classes = np.array([*found.classes, ""])
            columns = {role: pa.repeat(getattr(found, role), len(ids)) for role in ROLES}
            columns |= {
                "id": ids,
                "label": classes[found.labels],
                "predicted": classes[found.predicted],
            }
            if found.probabilities is not None:
                # A split may lack some of the dataset's classes.
                every = np.zeros((len(ids), len(places)), np.float32)
                every[:, [places[name] for name in found.classes]] = found.probabilities
                columns |= {
                    "split": pa.repeat(found.split, len(ids)),
                    "probabilities": to_column(every),
                }
            yield pa.table(columns)

    write_parquet(context.output, context.header(ExportedPredictions(corpus.classes)), chunks())
