"""Time work on a device, and show dgflow's time beside plain PyTorch's."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from dgflow.core.timing import timed


class Timing(NamedTuple):
    """The milliseconds that plain PyTorch and dgflow take for the same work."""

    title: str
    plain: float
    ours: float

    def cells(self) -> list[str]:
        """Return the title, the two times and the speed-up, as a row of a table."""
        speedup = self.plain / self.ours
        return [self.title, f"{self.plain:.3g}", f"{self.ours:.3g}", f"{speedup:.1f}×"]


def milliseconds_on(device: torch.device, function: Callable[[], object]) -> float:
    """Return how long a call takes, including any work that it leaves queued on a GPU."""

    def synchronize() -> None:
        if device.type == "cuda":
            torch.cuda.synchronize()

    def call_and_wait() -> None:
        function()
        synchronize()

    synchronize()
    return 1000 * timed(call_and_wait).seconds
