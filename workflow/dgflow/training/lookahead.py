"""Makes a stack's random draws for many steps at once, so that no step waits for the host."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.training.sampling import Rows
from dgflow.training.trial import Trial

OWN = "own/"
"""Comes before the names of the algorithm's own draws."""
# A CPU gains only while the draws stay in its cache.
MOST_BYTES = {"cpu": 2**20, "cuda": 2**28}


class Lookahead:
    def __init__(self, trials: Sequence[Trial], fills: Sequence[Rows]) -> None:
        """`fills` has, for each padded row, the row of the trial's own batch that stands in it."""
        self.trials, self.fills = trials, fills
        self.has_dropout = any(trial.hp["dropout"] for trial in trials)
        self.mask_bytes = -(-trials[0].model.head.in_features // 8)

    def stretches(self, steps: range, interval: int) -> Iterator[range]:
        """Each ends at a checkpoint, or sooner if its draws would take too much memory."""
        each_row = 8 + self.has_dropout * self.mask_bytes
        each_step = len(self.trials) * len(self.fills[0]) * each_row
        longest = max(1, MOST_BYTES[self.trials[0].anchor.device.type] // each_step)
        starts = [step for step in steps if step == steps[0] or (step - 1) % interval == 0]
        for start, stop in pairwise([*starts, steps.stop]):
            yield from (range(at, min(at + longest, stop)) for at in range(start, stop, longest))

    def draw(self, steps: range) -> dict[str, Tensor]:
        """On the device, each shaped (steps, trials, ...)."""
        each = [self._of(*pair, steps) for pair in zip(self.trials, self.fills, strict=True)]
        joined = {name: np.stack([own[name] for own in each], axis=1) for name in each[0]}
        joined["step"] = np.array(steps)
        return {name: self.trials[0].as_tensor(values) for name, values in joined.items()}

    def _of(self, trial: Trial, fill: Rows, steps: range) -> dict[str, NDArray[Any]]:
        found: dict[str, list[Any]] = defaultdict(list)
        for step in steps:
            rng, picked, _ = trial.pick(step)
            found["rows"].append(picked.rows)
            if picked.sources is not None:
                found["sources"].append(picked.sources)
            for name, values in trial.own_draws(rng, len(picked.sizes)).items():
                found[OWN + name].append(values)
            if trial.hp["dropout"]:
                kept = trial.kept_features(rng, len(picked.rows))
                found["kept"].append(np.packbits(kept, axis=1))
        drawn = {name: np.array(values) for name, values in found.items()}
        drawn |= {name: drawn[name].take(fill, axis=1) for name in drawn.keys() & {"rows", "kept"}}
        if self.has_dropout and "kept" not in drawn:
            drawn["kept"] = np.full((len(steps), len(fill), self.mask_bytes), 255, np.uint8)
        return drawn


def bit_table(like: Tensor) -> Tensor:
    """The eight bits of each byte, with which a device unpacks `kept`."""
    return torch.from_numpy(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)).to(like)
