"""Find this machine's GPUs and share them among jobs, without importing torch.

Each GPU is divided into shares, and each share is a lock file. A small job locks one share, and a
large job locks all the shares of one GPU. The locks belong to the user and not to a project, so
separate runs also take turns. The system releases a lock when its process ends for any reason.
"""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dgflow.core.progress import SECONDS_BETWEEN_LINES, terminal

if TYPE_CHECKING:
    from filelock import BaseFileLock

# A job that trains heads keeps a GPU busy for about a quarter of the time.
SHARES_OF_A_CARD = 4
NVIDIA_SMI_TIMEOUT_SECONDS = 30

_held_locks: list["BaseFileLock"] = []


def visible_cards() -> list[str]:
    """Return the UUIDs of the GPUs that `nvidia-smi` lists and `CUDA_VISIBLE_DEVICES` allows."""
    uuids = re.findall(r"^GPU \d+:.*\(UUID: ([^)]+)\)", _run_nvidia_smi("-L"), re.MULTILINE)
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None:
        return uuids

    # The variable names each GPU either by its index or by its UUID.
    uuid_by_index = {str(index): uuid for index, uuid in enumerate(uuids)}
    visible = []
    for entry in allowed.split(","):
        name = entry.strip()
        if name in uuid_by_index:
            visible.append(uuid_by_index[name])
        elif name.startswith(("GPU-", "MIG-")):
            visible.append(name)
    return visible


def is_given_by_cluster() -> bool:
    """Return whether SLURM has allocated a GPU to this process."""
    return bool(os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"))


def lease_card(patience: int = SECONDS_BETWEEN_LINES, can_share: bool = False) -> None:
    """Wait until a GPU is free, and reserve it. On a machine without GPUs this does nothing.

    Parameters
    ----------
    patience : int
        The seconds to wait before telling the user about the wait.
    can_share : bool
        Whether one share of a GPU is enough.
    """
    gpus = visible_cards()
    if can_share and gpus and _has_exclusive_gpu():
        can_share = False

    seconds_waited = 0
    while not lease_one_of(gpus, can_share):
        if seconds_waited == patience:
            terminal.write("dgflow: waiting for a GPU, as your other dgflow jobs hold them all.")
        time.sleep(1)
        seconds_waited += 1


def lease_one_of(gpus: Sequence[str], can_share: bool = False) -> bool:
    """Try to reserve one of these GPUs without waiting, and hide the others from CUDA.

    Parameters
    ----------
    gpus : sequence of str
        The UUIDs of the GPUs to choose from.
    can_share : bool
        Whether one share of a GPU is enough.

    Returns
    -------
    bool
        False if the caller has to wait, because the user's other jobs leave no room on any GPU.
    """
    if not gpus or _held_locks:
        return True
    if len(gpus) == 1 and "SLURM_JOB_ID" in os.environ:
        # SLURM has chosen the GPU already, and may number the GPUs differently from nvidia-smi.
        return True

    all_shares = list(range(SHARES_OF_A_CARD))
    share_choices = [[share] for share in all_shares] if can_share else [all_shares]
    # Trying one share on every GPU before the next share spreads small jobs over the GPUs.
    for shares in share_choices:
        for gpu in gpus:
            if _try_to_lock(gpu, shares):
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                return True
    return False


def release_card() -> None:
    """Give up whatever this process has reserved."""
    while _held_locks:
        _held_locks.pop().release()


def _try_to_lock(gpu: str, shares: Sequence[int]) -> bool:
    """Lock all of these shares of a GPU or none of them, and return whether they were locked."""
    # This library is slow to import, and most machines have no GPU.
    from filelock import FileLock, Timeout

    for share in shares:
        suffix = "+" * share
        lock = FileLock(Path(tempfile.gettempdir(), f"dgflow-{os.getuid()}-{gpu}{suffix}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            release_card()
            return False
        _held_locks.append(lock)
    return True


def _has_exclusive_gpu() -> bool:
    """Return whether any GPU is in a compute mode that admits only one process."""
    return "Exclusive" in _run_nvidia_smi("--query-gpu=compute_mode", "--format=csv,noheader")


def _run_nvidia_smi(*arguments: str) -> str:
    """Return what `nvidia-smi` prints, or an empty string if it is missing or fails."""
    try:
        process = subprocess.run(
            ["nvidia-smi", *arguments],
            capture_output=True,
            text=True,
            timeout=NVIDIA_SMI_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return process.stdout
