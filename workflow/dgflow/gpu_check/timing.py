"""dgflow's time beside a peer's."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch


class Timing(NamedTuple):
    work: str
    plain: float
    ours: float

    def cells(self) -> list[str]:
        return [
            self.work,
            f"{self.plain:.3g}",
            f"{self.ours:.3g}",
            f"{self.plain / self.ours:.1f}×",
        ]


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    """Until the device has done it, too."""
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start
