"""Trains one algorithm's trials on frozen features."""

from functools import partial

import torch

from dgflow.core.store import write_arrays
from dgflow.data.corpus import Corpus
from dgflow.stages.algorithm_file import load_algorithm
from dgflow.stages.device import claim_device
from dgflow.stages.task import Task
from dgflow.studies.neural import Sweep
from dgflow.training.trial import Features, two_layer_network


def run(task: Task) -> None:
    device, corpus = claim_device(task.site["device"]), Corpus.read(task.inputs)
    x = torch.from_numpy(corpus.read_features(task.inputs)).to(device)
    new_model = partial(
        two_layer_network, x.shape[1], task.settings["hidden_units"], len(corpus.classes)
    )
    examples = Features(x, torch.from_numpy(corpus.label))
    details, arrays = Sweep(
        task.settings, load_algorithm(task), corpus, examples, new_model, device
    ).run()
    write_arrays(task.output, task.header("neural_run", **details), arrays)
