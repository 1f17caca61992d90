"""Fits one linear model on every domain, and notes how its features were made."""

from dgflow.core.parquet import read_header
from dgflow.core.store import write_arrays
from dgflow.data.corpus import Corpus
from dgflow.stages.task import Task
from dgflow.studies.linear import fit_on_everything


def run(task: Task) -> None:
    corpus, features = Corpus.read(task.inputs), read_header(task.inputs[0])
    details, arrays = fit_on_everything(corpus, corpus.read_features(task.inputs), task.settings)
    backbone = {
        "name": task.settings["backbone"],
        "network": features["settings"]["network"],
        "weights": features["weights"],
    }
    header = task.header(
        "linear_refit", **details, backbone=backbone, feature_names=features["feature_names"]
    )
    write_arrays(task.output, header, arrays)
