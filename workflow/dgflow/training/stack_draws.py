"""Makes a stack's random draws for many steps at once, so that no step waits for the CPU."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.training.sampling import Rows
from dgflow.training.trial import Trial

HOOK_PREFIX = "hook/"
"""This prefix marks the arrays that the algorithm's `draw` hook returned."""
# The most memory that one chunk's draws may take. On a CPU they should fit in the cache.
MAX_CHUNK_BYTES = {"cpu": 2**20, "cuda": 2**28}
BYTES_PER_ROW_INDEX = 8
ALL_BITS_SET = 255


class StackDraws:
    """Draws the batches and dropout masks of a stack, for a chunk of steps at a time.

    Each trial gets exactly the random numbers that it would get if it trained alone.

    Parameters
    ----------
    trials
        The trials of the stack.
    padding_indices
        One array for each trial. Indexing the trial's batch with it gives the padded batch.
    """

    def __init__(self, trials: Sequence[Trial], padding_indices: Sequence[Rows]) -> None:
        self._trials = trials
        self._padding_indices = padding_indices
        self._has_dropout = any(trial.hp["dropout"] for trial in trials)
        self._width = trials[0].network.width
        # Dropout masks are packed, with one bit for each feature.
        self._mask_bytes = math.ceil(self._width / 8)

        like = trials[0].anchor
        every_byte = np.arange(256, dtype=np.uint8)[:, None]
        self._bits_of_byte = torch.from_numpy(np.unpackbits(every_byte, axis=1)).to(like)
        dropout_rates = like.new_tensor([trial.hp["dropout"] for trial in trials])
        self._dropout_scale = 1 / (1 - dropout_rates.view(-1, 1, 1))

    def chunks(self, steps: range, interval: int) -> list[range]:
        """Divide the steps into chunks that end at checkpoints, or sooner to limit memory."""
        bytes_per_row = BYTES_PER_ROW_INDEX
        if self._has_dropout:
            bytes_per_row += self._mask_bytes
        rows_per_step = len(self._trials) * len(self._padding_indices[0])
        max_bytes = MAX_CHUNK_BYTES[self._trials[0].device.type]
        max_length = max(1, max_bytes // (rows_per_step * bytes_per_row))

        after_checkpoints = [step for step in steps[1:] if (step - 1) % interval == 0]
        chunks = []
        for start, stop in pairwise([steps.start, *after_checkpoints, steps.stop]):
            for chunk_start in range(start, stop, max_length):
                chunks.append(range(chunk_start, min(chunk_start + max_length, stop)))
        return chunks

    def draw(self, steps: range) -> dict[str, Tensor]:
        """Return everything that is random in these steps, on the device.

        Returns
        -------
        dict of Tensor
            "step" has the steps' numbers. The others are shaped (steps, trials, ...): "rows" has
            the examples of each batch, "sources" its domains if they are sampled, and
            "packed_mask" its dropout mask if any trial uses dropout. The arrays of the `draw`
            hook have `HOOK_PREFIX` before their names.
        """
        by_trial = [
            self._draw_for_trial(trial, padding_index, steps)
            for trial, padding_index in zip(self._trials, self._padding_indices, strict=True)
        ]
        arrays = {"step": np.array(steps)}
        for name in by_trial[0]:
            arrays[name] = np.stack([trial_arrays[name] for trial_arrays in by_trial], axis=1)
        return {name: self._trials[0].as_tensor(values) for name, values in arrays.items()}

    def dropout_factors(self, packed_mask: Tensor) -> Tensor:
        """Unpack one step's masks to the factors by which dropout multiplies the features."""
        trials, rows, _ = packed_mask.shape
        bits = self._bits_of_byte.index_select(0, packed_mask.flatten().int())
        mask = bits.view(trials, rows, -1)[..., : self._width]
        return mask.mul_(self._dropout_scale)

    def _draw_for_trial(
        self, trial: Trial, padding_index: Rows, steps: range
    ) -> dict[str, NDArray[Any]]:
        by_step: dict[str, list[Any]] = defaultdict(list)
        for step in steps:
            sample, _, rng = trial.sample_step(step)
            by_step["rows"].append(sample.rows)
            if sample.sources is not None:
                by_step["sources"].append(sample.sources)
            for name, values in trial.call_draw_hook(rng, len(sample.sizes)).items():
                by_step[HOOK_PREFIX + name].append(values)
            if trial.hp["dropout"]:
                mask = trial.dropout_mask(rng, len(sample.rows))
                by_step["packed_mask"].append(np.packbits(mask, axis=1))

        arrays = {name: np.array(values) for name, values in by_step.items()}
        arrays["rows"] = arrays["rows"].take(padding_index, axis=1)
        if trial.hp["dropout"]:
            arrays["packed_mask"] = arrays["packed_mask"].take(padding_index, axis=1)
        elif self._has_dropout:
            # Another trial uses dropout, so this one needs a mask that keeps every feature.
            shape = (len(steps), len(padding_index), self._mask_bytes)
            arrays["packed_mask"] = np.full(shape, ALL_BITS_SET, np.uint8)
        return arrays
