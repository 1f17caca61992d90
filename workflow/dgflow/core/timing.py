"""Measure how long a function takes, for `dgflow estimate`, `check-gpu` and the benchmarks."""

import time
from collections.abc import Callable
from statistics import median
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Timed(NamedTuple, Generic[T]):
    """The wall-clock time of a call, and the value that it returned."""

    seconds: float
    result: T


def timed(function: Callable[[], T]) -> Timed[T]:
    """Call a function once, and return its duration and its result."""
    start = time.perf_counter()
    result = function()
    return Timed(time.perf_counter() - start, result)


def median_seconds(function: Callable[[], object], repeats: int) -> float:
    """Call a function `repeats` times, and return the median duration."""
    return median(timed(function).seconds for _ in range(repeats))
