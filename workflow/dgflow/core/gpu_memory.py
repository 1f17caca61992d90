"""Measure a GPU's free memory, and carry on when it runs out."""

import gc
from collections.abc import Callable
from typing import TypeVar

import torch

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import BoundedWait, held_fraction

T = TypeVar("T")

BYTES_PER_GB = 1e9
# Torch raises OutOfMemoryError only from its own allocator. The driver, cuBLAS and cuDNN allocate
# for themselves, and their failures are plain RuntimeErrors with one of these in the message.
OUT_OF_MEMORY_PHRASES = (
    "out of memory",
    "_ALLOC_FAILED",
    "_ALLOCATION_FAILED",
    "CUBLAS_STATUS_NOT_INITIALIZED",
    "CUDNN_STATUS_NOT_INITIALIZED",
    "unable to find an engine",
    "Unable to find a valid cuDNN algorithm",
)
# Up to this much memory outside torch's allocator may be this process's own, for CUDA itself.
MAX_CONTEXT_BYTES = 1.5e9
# Work that ran out of memory is tried again when other programs have freed this much.
MIN_FREED_BYTES = 2.5e8


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error, or one that led to it, says that a GPU had no memory left."""
    if isinstance(error, torch.OutOfMemoryError):
        return True
    if not isinstance(error, RuntimeError):
        return False
    if any(phrase in str(error) for phrase in OUT_OF_MEMORY_PHRASES):
        return True
    # The capture of a CUDA graph that ran out of memory may end with an error of its own.
    return error.__context__ is not None and is_out_of_memory(error.__context__)


def first_sentence(error: BaseException) -> str:
    """Return the start of one of torch's errors, without the advice that follows it."""
    first_line, _, _ = str(error).strip().partition("\n")
    return first_line.split(". ")[0]


def usable_bytes() -> float:
    """Return how much more memory this job can take, within the shares of the GPU that it holds."""
    gc.collect()
    free, total = torch.cuda.mem_get_info()
    in_use = torch.cuda.memory_allocated()
    cached = torch.cuda.memory_reserved() - in_use
    return min(free + cached, total * held_fraction() - in_use)


def within_gpu_memory(
    work: Callable[[], T],
    failure: str,
    use_less_memory: Callable[[], bool] = lambda: False,
    wait: BoundedWait | None = None,
) -> T:
    """Return the result of `work`, calling it again whenever the GPU runs out of memory.

    If the work cannot use less, and other programs hold part of the GPU, this waits for them for
    a bounded time.

    Parameters
    ----------
    work : callable
        The work. A call that failed partway must do no harm to the next.
    failure : str
        The message if the GPU is simply too small. It should name the remedy.
    use_less_memory : callable, optional
        Makes the next call of `work` need less memory, and returns False if that is impossible.
    wait : BoundedWait, optional
        Calls that are given the same one share its limit on the time spent waiting.

    Raises
    ------
    DgflowError
        If the work does not fit.
    """
    wait = wait or BoundedWait()
    while True:
        try:
            return work()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            cause = first_sentence(error)
        # This follows the `except` block, because the exception keeps the failed tensors alive.
        needs_less = use_less_memory()
        gc.collect()
        torch.cuda.empty_cache()
        if needs_less:
            continue
        if _bytes_held_by_others() <= MAX_CONTEXT_BYTES:
            raise DgflowError(f"{failure} (torch said: {cause})")
        _wait_for_others(wait, failure)


def _wait_for_others(wait: BoundedWait, failure: str) -> None:
    """Return when other programs have freed some memory."""
    held_at_first = _bytes_held_by_others()
    gigabytes = held_at_first / BYTES_PER_GB
    cause = f"the GPU is out of memory while other programs hold about {gigabytes:.0f} GB of it"
    try:
        wait.pause(cause)
        while held_at_first - _bytes_held_by_others() < MIN_FREED_BYTES:
            wait.pause(cause)
    except DgflowError as error:
        raise DgflowError(f"{error} With the memory that is free now, {failure}") from None


def _bytes_held_by_others() -> int:
    """Return the GPU's memory that is neither free nor held by this process's torch."""
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()
