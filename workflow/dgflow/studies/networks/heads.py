"""Trains one algorithm's trials on frozen features."""

from dataclasses import replace
from functools import partial

import torch

from dgflow.data.corpus import Corpus
from dgflow.jobs.device import claim_device
from dgflow.jobs.index import Index
from dgflow.jobs.task import Task
from dgflow.studies.networks.jobs import TrainHeads
from dgflow.studies.networks.loading import load_algorithm
from dgflow.studies.networks.sweep import Sweep
from dgflow.svc.scaling import Scaling, normalise
from dgflow.training.examples import Features
from dgflow.training.network import two_layer_network


def train_heads(spec: TrainHeads, task: Task) -> None:
    device = claim_device(task.site.device)
    corpus = Corpus.read(Index.read(task.input("features")).by_domain)
    features, scaling = corpus.read_features(), Scaling()
    if spec.normalise != "none":
        train = corpus.trains_in(spec.split, spec.seed, spec.partitioning)
        scaling = normalise(features, train, spec.normalise)
    x = torch.from_numpy(features).to(device)
    new_model = partial(two_layer_network, x.shape[1], spec.hidden_units, len(corpus.classes))
    algorithm = load_algorithm(spec.algorithm, task.site)
    examples = Features(x, torch.from_numpy(corpus.label))
    run, arrays = Sweep(spec, algorithm, corpus, examples, new_model, device).run()
    task.write(replace(run, normalised=scaling.kind), {**arrays, **scaling.moments}, "float32")
