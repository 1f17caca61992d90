"""Time a little of each kind of work on this machine, using synthetic data."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgflow.backbones.catalogue import E5_SMALL, TOKENS_PER_TIMED_TEXT
from dgflow.backbones.description import Encoding
from dgflow.backbones.extractor import BATCH_SIZES
from dgflow.backbones.portable import untrained_backbone
from dgflow.backbones.sentences.extractor import TOKENS_PER_BATCH
from dgflow.core.timing import median_seconds
from dgflow.data.dataset import Dataset
from dgflow.jobs.device import precision_on
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.networks.jobs import TrainHeads
from dgflow.networks.loading import load_algorithm
from dgflow.networks.sweep import Sweep
from dgflow.training.examples import Features
from dgflow.training.loop import group_trials, train
from dgflow.training.network import two_layer_network

# This is the time of the matrix product below on the reference core.
NOMINAL_PRODUCT_SECONDS = 3.5e-3
PRODUCTS_PER_THREAD = 10
CPU_BATCH_SIZE = 4
E5_SMALL_LAYERS = 12
ROWS_PER_DOMAIN = 100
WARMUP_STEPS = 3
TIMED_STEPS = 7


class BackboneTiming(NamedTuple):
    """The time of a backbone's forward pass, and the number of features that it gives."""

    seconds_per_image: float
    width: int


def measure_cpu_slowdown() -> float:
    """Return how many times as long as the reference core one core takes for arithmetic."""
    return median_seconds(_make_matrix_product(), repeats=41) / NOMINAL_PRODUCT_SECONDS


def measure_effective_cores(n_cores: int) -> float:
    """Return how many times as much work `n_cores` cores do together as one does alone.

    This can be well under `n_cores`, because two virtual cores may share one physical core.
    """
    alone = _time_parallel_products(1)
    together = _time_parallel_products(n_cores)
    speedup = n_cores * alone / together
    return max(1, min(n_cores, speedup))


def _time_parallel_products(n_threads: int) -> float:
    """Return the seconds that several threads take to do a fixed number of products each."""
    multiply = _make_matrix_product()
    with ThreadPoolExecutor(n_threads) as pool:

        def run_products() -> None:
            futures = [pool.submit(multiply) for _ in range(PRODUCTS_PER_THREAD * n_threads)]
            for future in futures:
                future.result()

        return median_seconds(run_products, repeats=7)


def _make_matrix_product() -> Callable[[], object]:
    """Return a function that does a product like those that dominate the linear solver."""
    x = np.ones((6400, 512), np.float32)
    weights = np.ones((512, 8), np.float32)
    return lambda: x @ weights


def time_backbone(
    encoding: Encoding, local_path: Path | None, device: torch.device, precision: str
) -> BackboneTiming:
    """Time the forward pass of a backbone with random weights, so that none are downloaded."""
    network = untrained_backbone(encoding, local_path)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    batch_size = BATCH_SIZES["cuda"] if device.type == "cuda" else CPU_BATCH_SIZE
    pixels = torch.rand(batch_size, network.image_size, network.image_size, 3, device=device)
    images = pixels.permute(0, 3, 1, 2)
    use_bfloat16 = precision_on(device, precision) == "bfloat16"
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
        width = network(images).shape[1]
        # Copying the result to the CPU waits for a GPU to finish.
        seconds = median_seconds(lambda: network(images).cpu(), repeats=3)
    return BackboneTiming(seconds / batch_size, width)


def measure_text_slowdown(device: torch.device, precision: str) -> float:
    """Return how many times as long as on the reference core a sentence encoder takes here.

    This times one layer of the size of e5_small's, so that nothing is downloaded.
    """
    width = E5_SMALL.width
    layer = torch.nn.TransformerEncoderLayer(
        width, nhead=12, dim_feedforward=4 * width, dropout=0, activation="gelu", batch_first=True
    ).to(device)
    n_texts = TOKENS_PER_BATCH[device.type] // TOKENS_PER_TIMED_TEXT
    tokens = torch.rand(n_texts, TOKENS_PER_TIMED_TEXT, width, device=device)
    use_bfloat16 = precision_on(device, precision) == "bfloat16"
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
        # Copying the result to the CPU waits for a GPU to finish.
        seconds = median_seconds(lambda: layer(tokens).mean(dim=1).cpu(), repeats=3)
    return E5_SMALL_LAYERS * seconds / n_texts / E5_SMALL.seconds_per_example


def time_heads_step(
    spec: TrainHeads,
    domains: list[str],
    n_features: int,
    n_classes: int,
    runtime: RuntimeConfig,
    device: torch.device,
    precision: str,
) -> float:
    """Return the seconds that it takes for all trials of a job to make one training step."""
    dataset = _make_dataset(domains, n_classes)
    x = torch.rand(len(dataset.label), n_features, device=device)
    examples = Features(x, torch.from_numpy(dataset.label))
    # Heads use bfloat16 only on a CPU.
    use_bfloat16 = device.type == "cpu" and precision_on(device, precision) == "bfloat16"
    new_model = partial(two_layer_network, n_features, spec.hidden_units, n_classes, use_bfloat16)
    algorithm = load_algorithm(spec.algorithm, runtime)
    sweep = Sweep(spec, algorithm, dataset, examples, new_model, device)

    # A stack of trials draws the batches of a whole checkpoint interval at once. With an interval
    # of one step, the time of that drawing is part of every timed step.
    interval = 1
    steps = range(WARMUP_STEPS + TIMED_STEPS + 1)
    seconds = 0.0
    for group in group_trials(sweep.trial(number) for number in spec.trials):
        seconds += _time_step(train(group, steps, interval, may_replay=True))
    return seconds


def _time_step(training: Iterator[tuple[int, Tensor]]) -> float:
    """Return the median seconds of a step of a training loop, once it has warmed up."""

    def take_step() -> None:
        _, losses = next(training)
        # Copying the losses to the CPU waits for a GPU to finish.
        losses.cpu()

    for _ in range(WARMUP_STEPS):
        next(training)
    return median_seconds(take_step, repeats=TIMED_STEPS)


def _make_dataset(domains: list[str], n_classes: int) -> Dataset:
    """Return a small dataset that has these domains and no files.

    A regression counts as one class here, since that is the number of its network's outputs.
    """
    rows = np.arange(ROWS_PER_DOMAIN * len(domains))
    classes = [str(number) for number in range(n_classes)] if n_classes > 1 else []
    domain_codes = rows // ROWS_PER_DOMAIN
    labels = rows % 2 if classes else (rows % 2).astype(np.float32)
    no_groups = no_ids = np.full(len(rows), "")
    return Dataset(domains, classes, domain_codes, labels, no_groups, no_ids, rows, [])
