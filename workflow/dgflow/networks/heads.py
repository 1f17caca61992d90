"""Trains one algorithm's trials on frozen features."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from dgflow.data.dataset import Dataset
from dgflow.data.scaling import Scaling, column_moments, normalise
from dgflow.jobs.context import JobContext
from dgflow.jobs.device import claim_device, precision_on
from dgflow.jobs.index import Index
from dgflow.networks.jobs import MOST_VALUES_ON_A_SHARED_GPU, TrainHeads
from dgflow.networks.loading import load_algorithm
from dgflow.networks.sweep import Sweep
from dgflow.training.examples import Features
from dgflow.training.network import two_layer_network

# In standard deviations. There, bfloat16 rounds a feature by up to an eighth of one.
FARTHEST_FROM_ZERO = 32


def train_heads(spec: TrainHeads, context: JobContext) -> None:
    corpus = Dataset.read(Index.read(context.input("features")).by_domain)
    features, scaling = corpus.read_features(), Scaling()
    if spec.normalise != "none":
        train = corpus.trains_in(spec.split, spec.seed, spec.partitioning)
        scaling = normalise(features, train, spec.normalise)
    device = claim_device(context.runtime.device, features.size <= MOST_VALUES_ON_A_SHARED_GPU)
    precision = _precision(context.request.precision, device, features)
    x, is_mixed = torch.from_numpy(features).to(device), precision == "bfloat16"
    sizes = x.shape[1], spec.hidden_units, len(corpus.classes)
    new_model = partial(two_layer_network, *sizes, mixed_precision=is_mixed)
    algorithm = load_algorithm(spec.algorithm, context.runtime)
    examples = Features(x, torch.from_numpy(corpus.label))
    run, arrays = Sweep(spec, algorithm, corpus, examples, new_model, device).run()
    run = replace(run, normalised=scaling.kind, mixed_precision=is_mixed)
    context.write(run, {**arrays, **scaling.moments}, precision)


def _precision(wanted: str, device: torch.device, features: NDArray[np.float32]) -> str:
    if wanted != "auto":
        return wanted
    # A GPU waits for the host, not for these products.
    if device.type == "cuda" or precision_on(device, wanted) == "float32":
        return "float32"
    mean, deviation = column_moments(features, np.ones(len(features), bool))
    is_blurred = (np.abs(mean) > FARTHEST_FROM_ZERO * deviation) & (deviation > 0)
    return "float32" if is_blurred.any() else "bfloat16"
