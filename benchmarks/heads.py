"""Milliseconds for one trial's step of a 512-256-7 head on PACS, against a plain PyTorch loop."""

import numpy as np
import torch

from benchmarks.harness import RealData, Rows, require
from dgflow.gpu_check.heads_speed import (
    ALGORITHMS,
    draw_batches,
    make_search,
    timings,
    train_with_dgflow,
    train_with_plain_pytorch,
)
from dgflow.training.examples import Features

COLUMNS = ("Trials", "Algorithm", "Plain", "dgflow", "Ratio")
CHECKED_STEPS = 20
STEPS_BY_TRIALS = {20: 100, 3: 300, 1: 1000}


def run(test_data: RealData) -> Rows:
    """Yield one row for each number of trials and each algorithm."""
    arrays = np.load(test_data.path("pacs_resnet18_a1.npz"))
    x = torch.from_numpy(arrays["X"])
    _, class_codes = np.unique(arrays["label"], return_inverse=True)
    y = torch.from_numpy(class_codes)

    for name in ALGORITHMS:
        # In float32, rounding errors would grow with each step.
        require_same_loss(name, Features(x.double(), y))
    for n_trials, steps in STEPS_BY_TRIALS.items():
        for timing in timings(Features(x.float(), y), n_trials, steps, plain_steps=steps):
            yield [str(n_trials), *timing.cells()]


def require_same_loss(name: str, examples: Features) -> None:
    """Check that dgflow reaches the plain loop's loss, with one trial and with a stack of two."""
    search = make_search(name, examples)
    trial = search.trial(0)
    expected = train_with_plain_pytorch(name, trial, draw_batches(trial, CHECKED_STEPS))
    for n_trials in (1, 2):
        loss = train_with_dgflow([search.trial(0) for _ in range(n_trials)], CHECKED_STEPS)
        require(abs(loss - expected) < 1e-6, f"{name}: loss {loss}, not {expected}")
