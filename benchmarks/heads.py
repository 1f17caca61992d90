"""A 512-256-7 network on PACS features, against a plain PyTorch loop: ms for one trial's step."""

import numpy as np
import torch

from benchmarks.harness import RealData, Rows, require
from dgflow.gpu_check.heads_speed import ALGORITHMS, our_loop, plain_loop, search_of, timings
from dgflow.training.examples import Features

COLUMNS = ("Trials", "Algorithm", "Plain", "dgflow", "Ratio")
CHECKED_STEPS = 20


def run(real: RealData) -> Rows:
    stored = np.load(real / "pacs_resnet18_a1.npz")
    x = torch.from_numpy(stored["X"])
    y = torch.from_numpy(np.unique(stored["label"], return_inverse=True)[1])
    for name in ALGORITHMS:
        # In float64, as float32's rounding grows chaotically with the steps.
        search = search_of(name, Features(x.double(), y))
        expected = plain_loop(name, search.trial(0), CHECKED_STEPS)()
        for count in (1, 2):
            found = our_loop([search.trial(0) for _ in range(count)], CHECKED_STEPS)
            require(abs(found - expected) < 1e-6, f"{name}: loss {found}, not {expected}")
    for trials, steps in ((20, 100), (3, 300), (1, 1000)):
        for timing in timings(Features(x.float(), y), trials, steps, steps):
            yield [str(trials), *timing.cells()]
