"""Runs the linear study for one held-out domain and seed."""

from dgflow.core.store import write_arrays
from dgflow.data.corpus import Corpus
from dgflow.stages.task import Task
from dgflow.studies.linear import hold_out_one


def run(task: Task) -> None:
    corpus = Corpus.read(task.inputs)
    details, arrays = hold_out_one(corpus, corpus.read_features(task.inputs), task.settings)
    write_arrays(task.output, task.header("linear_run", **details), arrays)
