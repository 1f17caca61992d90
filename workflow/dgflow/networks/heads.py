"""The job that trains one algorithm's trials on frozen features."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from dgflow.core.errors import DgflowError
from dgflow.core.gpu_memory import BYTES_PER_GB, within_gpu_memory
from dgflow.data.preprocessing import FeatureMatrix, Preprocessing, column_moments
from dgflow.evaluation.tasks import task_of
from dgflow.inputs.typed_features import read_typed_features
from dgflow.jobs.context import JobContext
from dgflow.jobs.device import claim_device, precision_on
from dgflow.jobs.index import Index
from dgflow.networks.jobs import MOST_VALUES_ON_A_SHARED_GPU, TrainHeads
from dgflow.networks.loading import load_algorithm
from dgflow.networks.resume import ResumeFile, interrupted_precision
from dgflow.networks.smoke_test import SmokeTest
from dgflow.networks.sweep import Sweep
from dgflow.training.algorithm import Algorithm
from dgflow.training.examples import Features
from dgflow.training.network import two_layer_network

# This far from zero, bfloat16 rounds a feature by up to an eighth of its standard deviation.
MOST_DEVIATIONS_FROM_ZERO = 32


def train_heads(spec: TrainHeads, context: JobContext) -> None:
    """Train a two-layer network for each trial, from where it was interrupted, and store them."""
    dataset = Index.read(context.input("features")).read_dataset()
    if not spec.keeps_outputs:  # The run belongs to one of the papers' studies.
        dataset.require_every_source(spec.split)
    is_training_row = dataset.training_mask(spec.split, spec.seed, spec.partitioning)
    features, columns = read_typed_features(dataset)
    preprocessing = Preprocessing.fit(features, is_training_row, spec.normalise, columns)
    features = preprocessing.transform_dataset(features, columns)

    can_share_gpu = features.size <= MOST_VALUES_ON_A_SHARED_GPU
    device = claim_device(context.runtime.device, can_share_gpu)
    precision = _choose_precision(context, device, features)
    is_mixed = precision == "bfloat16"
    new_model = partial(
        two_layer_network,
        features.shape[1],
        spec.hidden_units,
        task_of(dataset.classes).n_outputs,
        mixed_precision=is_mixed,
    )
    algorithm = load_algorithm(spec.algorithm, context.runtime)
    _require_padding_left_out(spec, algorithm, device, has_classes=bool(dataset.classes))
    examples = Features(_move_to(device, features), torch.tensor(dataset.label))

    resume = ResumeFile.of(context, precision)
    run, arrays = Sweep(spec, algorithm, dataset, examples, new_model, device).run(resume)
    run = replace(
        run,
        normalised=preprocessing.kind,
        table_encoding=preprocessing.table_encoding,
        mixed_precision=is_mixed,
    )
    context.write(run, {**arrays, **preprocessing.arrays}, precision)
    resume.path.unlink(missing_ok=True)


def _move_to(device: torch.device, features: FeatureMatrix) -> torch.Tensor:
    failure = (
        f"the GPU has too little memory for {features.nbytes / BYTES_PER_GB:.1f} GB of features. "
        "Use a larger GPU, or set `device: cpu`."
    )
    return within_gpu_memory(lambda: torch.from_numpy(features).to(device), failure)


def _require_padding_left_out(
    spec: TrainHeads, algorithm: Algorithm, device: torch.device, has_classes: bool
) -> None:
    """Stop a user's algorithm whose trials would be stacked and then learn from their padding."""
    main_file, *_ = spec.algorithm.parts or [spec.algorithm]
    is_users = main_file.module is None
    will_stack = algorithm.static or (algorithm.stackable and device.type == "cuda")
    if not (is_users and will_stack and len(spec.trials) > 1):
        return
    test = SmokeTest(
        lambda: algorithm, spec.batching.kind, on_images=False, has_classes=has_classes
    )
    if test.counts_padding():
        raise DgflowError(
            f"{algorithm.name}: its loss changes when trials are stacked. Take means with "
            "`batch.mean` or `batch.domain_means`, which leave out the rows of padding, or remove "
            "STACKABLE from its file."
        )


def _choose_precision(context: JobContext, device: torch.device, features: FeatureMatrix) -> str:
    """Resolve `auto` to bfloat16 only where that is faster and does not blur a feature."""
    requested = interrupted_precision(context) or context.request.precision
    if requested != "auto":
        return requested
    # A GPU spends its time waiting for the host, so faster products would gain nothing there.
    if device.type == "cuda" or precision_on(device, requested) == "float32":
        return "float32"
    mean, deviation = column_moments(features, np.ones(len(features), bool))
    is_blurred = (np.abs(mean) > MOST_DEVIATIONS_FROM_ZERO * deviation) & (deviation > 0)
    return "float32" if is_blurred.any() else "bfloat16"
