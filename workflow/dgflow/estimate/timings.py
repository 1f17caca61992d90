"""Times a little of each kind of work, on made-up data."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from dgflow.backbones.description import Encoding
from dgflow.backbones.extractor import BATCH_SIZES
from dgflow.backbones.portable import untrained_backbone
from dgflow.data.dataset import Dataset
from dgflow.jobs.device import precision_on
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.networks.jobs import TrainHeads
from dgflow.networks.loading import load_algorithm
from dgflow.networks.sweep import Sweep
from dgflow.training.examples import Features
from dgflow.training.loop import groups, train
from dgflow.training.network import two_layer_network

ROWS_A_DOMAIN, SETTLING_STEPS, TIMED_STEPS = 100, 3, 7
NOMINAL_PRODUCT_SECONDS = 3.5e-3


class BackboneTiming(NamedTuple):
    seconds_an_image: float
    width: int


def pace_of_arithmetic() -> float:
    """Of one core, as a multiple of the nominal time."""
    return _median_seconds(_a_product(), 41) / NOMINAL_PRODUCT_SECONDS


def cores_at_once(cores: int) -> float:
    """What these cores do together, counted in single ones. Two may be halves of one."""
    product = _a_product()

    def seconds(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            return _median_seconds(
                lambda: deque(pool.map(lambda _: product(), range(10 * threads))), 7
            )

    return max(1, min(cores, cores * seconds(1) / seconds(cores)))


def time_backbone(
    encoding: Encoding, local: Path | None, device: torch.device, precision: str
) -> BackboneTiming:
    network: nn.Module = untrained_backbone(encoding, local)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    size, count = encoding.image_size, BATCH_SIZES["cuda"] if device.type == "cuda" else 4
    images = torch.rand(count, size, size, 3, device=device).permute(0, 3, 1, 2)
    is_mixed = precision_on(device, precision) == "bfloat16"
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, enabled=is_mixed):
        width = network(images).shape[1]
        return BackboneTiming(_median_seconds(lambda: network(images).cpu(), 3) / count, width)


def time_heads(
    spec: TrainHeads,
    domains: list[str],
    shape: tuple[int, int],
    site: RuntimeConfig,
    device: torch.device,
    precision: str,
) -> float:
    """The seconds of one step of all its trials. `shape` counts the features and classes."""
    rows, (width, classes) = np.arange(ROWS_A_DOMAIN * len(domains)), shape
    names, no_groups = [*map(str, range(classes))], np.full(len(rows), "")
    corpus = Dataset(
        domains, names, rows // ROWS_A_DOMAIN, rows % 2, no_groups, no_groups, rows, []
    )
    examples = Features(torch.rand(len(rows), width, device=device), torch.from_numpy(corpus.label))
    is_mixed = device.type == "cpu" and precision_on(device, precision) == "bfloat16"
    new_model = partial(two_layer_network, width, spec.hidden_units, classes, is_mixed)
    sweep = Sweep(spec, load_algorithm(spec.algorithm, site), corpus, examples, new_model, device)
    seconds = 0.0
    for group in groups(map(sweep.trial, spec.trials)):
        # A stack draws for a whole interval at once, which must fall in the timed steps.
        steps = train(group, range(SETTLING_STEPS + TIMED_STEPS + 1), 1, may_replay=True)
        deque(islice(steps, SETTLING_STEPS))
        seconds += _median_seconds(lambda steps=steps: next(steps)[1].cpu(), TIMED_STEPS)  # type: ignore[misc]
    return seconds


def _a_product() -> Callable[[], object]:
    """Like those that the linear solver spends its time on."""
    x, weights = np.ones((6400, 512), np.float32), np.ones((512, 8), np.float32)
    return lambda: x @ weights


def _median_seconds(work: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return median(seconds)
