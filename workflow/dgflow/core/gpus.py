"""Find this machine's GPUs and share them among jobs, without importing torch.

Each GPU is divided into shares, and each share is a lock file. A small job locks one share, and a
large job locks all the shares of one GPU. The locks belong to the user and not to a project, so
separate runs also take turns. The system releases a lock when its process ends for any reason.

Each instance of a GPU that is partitioned by MIG counts as a GPU of its own.
"""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dgflow.core.errors import DgflowError
from dgflow.core.progress import SECONDS_BETWEEN_LINES, terminal

if TYPE_CHECKING:
    from filelock import BaseFileLock

# A job that trains heads keeps a GPU busy for about a quarter of the time.
SHARES_OF_A_CARD = 4
NVIDIA_SMI_TIMEOUT_SECONDS = 30
# With less free memory than this, CUDA and its libraries can hardly start.
MIN_FREE_MIB = 1024
# A job waits this long for other programs to leave a GPU, and looks again after each pause.
MAX_WAIT_MINUTES = 10
PAUSE_SECONDS = 5

_held_locks: list["BaseFileLock"] = []


class Memory(NamedTuple):
    """The memory of one GPU, in MiB. None of it is free if the GPU admits no further process."""

    free: int
    total: int


class BoundedWait:
    """A wait for other programs to leave a GPU, which says why it waits and gives up in the end."""

    def __init__(self) -> None:
        self._seconds_waited = 0

    def pause(self, cause: str) -> None:
        """Sleep for a few seconds, or raise a `DgflowError` if the wait has been too long."""
        if self._seconds_waited >= 60 * MAX_WAIT_MINUTES:
            raise DgflowError(
                f"{cause}. dgflow gave up after waiting {MAX_WAIT_MINUTES} minutes. `nvidia-smi` "
                "shows what is running. Run again when memory is free, or choose another GPU with "
                "CUDA_VISIBLE_DEVICES."
            )
        if self._seconds_waited == 0:
            terminal.write(f"dgflow: {cause}. Waiting for up to {MAX_WAIT_MINUTES} minutes.")
        time.sleep(PAUSE_SECONDS)
        self._seconds_waited += PAUSE_SECONDS


def visible_cards() -> list[str]:
    """Return the UUIDs of the GPUs that `nvidia-smi` lists and `CUDA_VISIBLE_DEVICES` allows."""
    cards_by_gpu = _list_gpus()
    all_cards = [card for cards in cards_by_gpu.values() for card in cards]
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None:
        return all_cards

    # The variable names each GPU by its index, or by its UUID or the start of that.
    cards_by_index = {str(index): cards for index, cards in enumerate(cards_by_gpu.values())}
    cards_by_uuid = {card: [card] for card in all_cards} | cards_by_gpu
    visible = []
    for entry in allowed.split(","):
        name = entry.strip()
        if name in cards_by_index:
            visible += cards_by_index[name]
        elif name.startswith(("GPU-", "MIG-")):
            matches = [cards for uuid, cards in cards_by_uuid.items() if uuid.startswith(name)]
            visible += matches[0] if matches else [name]
        else:
            break  # CUDA also ignores everything after an entry that it does not know.
    return list(dict.fromkeys(visible))


def _list_gpus() -> dict[str, list[str]]:
    """Map each physical GPU's UUID to those of its MIG instances, or to itself if it has none."""
    cards_by_gpu = {}
    # A GPU's instances are listed on indented lines below it.
    for section in re.split(r"^GPU \d+:", _run_nvidia_smi("-L"), flags=re.MULTILINE)[1:]:
        uuids = re.findall(r"\(UUID: ([^)]+)\)", section)
        if uuids:
            gpu, *instances = uuids
            cards_by_gpu[gpu] = instances or [gpu]
    return cards_by_gpu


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
            terminal.write(
                "dgflow: waiting for a GPU, because your other dgflow jobs are using them all."
            )
        time.sleep(1)
        seconds_waited += 1


def lease_one_of(gpus: Sequence[str], can_share: bool = False) -> bool:
    """Try to reserve one of these GPUs, and hide the others from CUDA.

    This waits only if other programs fill every GPU, and then for a bounded time.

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

    Raises
    ------
    DgflowError
        If other programs still fill every GPU at the end of the wait.
    """
    if not gpus or _held_locks:
        return True
    all_shares = list(range(SHARES_OF_A_CARD))
    share_choices = [[share] for share in all_shares] if can_share else [all_shares]

    wait = BoundedWait()
    while True:
        memory = _read_memory()
        # Trying one share on every GPU before the next share spreads small jobs over the GPUs.
        choices = [
            (gpu, shares) for shares in share_choices for gpu in _emptiest_first(gpus, memory)
        ]
        roomy = [(gpu, shares) for gpu, shares in choices if _has_room(memory.get(gpu), shares)]
        if _lease_first(roomy, gpus):
            return True
        # One of the user's own jobs is sure to end, so its place is better than a crowded GPU.
        if roomy or any(_is_locked(gpu, shares) for gpu, shares in choices):
            return False
        usable = [(gpu, shares) for gpu, shares in choices if memory[gpu].free >= MIN_FREE_MIB]
        if usable:
            return _lease_first(usable, gpus)
        wait.pause("other programs are using the memory of every GPU that this job may use")


def held_fraction() -> float:
    """Return the fraction of its GPU that this process may fill. Without a lease, that is 1."""
    return len(_held_locks) / SHARES_OF_A_CARD if _held_locks else 1


def release_card() -> None:
    """Give up whatever this process has reserved."""
    while _held_locks:
        _held_locks.pop().release()


def _emptiest_first(gpus: Sequence[str], memory: dict[str, Memory]) -> list[str]:
    return sorted(gpus, key=lambda gpu: memory[gpu].free if gpu in memory else 0, reverse=True)


def _has_room(memory: Memory | None, shares: Sequence[int]) -> bool:
    """Return whether at least half of the memory that these shares stand for is free."""
    if memory is None:
        return True  # nvidia-smi does not report the memory of a MIG instance.
    entitled_mib = memory.total * len(shares) / SHARES_OF_A_CARD
    return memory.free >= max(MIN_FREE_MIB, entitled_mib / 2)


def _lease_first(choices: Sequence[tuple[str, list[int]]], gpus: Sequence[str]) -> bool:
    """Reserve the first GPU and shares that can be locked, and return whether there was one."""
    for gpu, shares in choices:
        if _try_to_lock(gpu, shares):
            # If SLURM has chosen the GPU, it may number the GPUs differently from nvidia-smi.
            is_chosen_by_slurm = len(gpus) == 1 and "SLURM_JOB_ID" in os.environ
            if not is_chosen_by_slurm:
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
            return True
    return False


def _is_locked(gpu: str, shares: Sequence[int]) -> bool:
    """Return whether another job holds any of these shares."""
    is_free = _try_to_lock(gpu, shares)
    release_card()
    return not is_free


def _try_to_lock(gpu: str, shares: Sequence[int]) -> bool:
    """Lock all of these shares of a GPU or none of them, and return whether they were locked."""
    # This library is slow to import, and most machines have no GPU.
    from filelock import FileLock, Timeout

    for share in shares:
        lock = FileLock(_lock_path(gpu, share))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            release_card()
            return False
        _held_locks.append(lock)
    return True


def _lock_path(gpu: str, share: int) -> Path:
    """Return the lock file of one share of a GPU."""
    owner = str(os.getuid())
    if is_given_by_cluster():
        # SLURM divides the GPUs among allocations, so only jobs inside the same one take turns.
        owner += "-job" + os.environ.get("SLURM_JOB_ID", "")
    # Some drivers name a MIG instance like "MIG-GPU-5d5ba0d6/1/0".
    name = gpu.replace("/", "-") + "+" * share
    return Path(tempfile.gettempdir(), f"dgflow-{owner}-{name}.lock")


def _read_memory() -> dict[str, Memory]:
    """Return the memory of each GPU for which `nvidia-smi` reports it, by UUID."""
    table = _run_nvidia_smi(
        "--query-gpu=uuid,memory.free,memory.total,compute_mode", "--format=csv,noheader,nounits"
    )
    memory = {}
    for gpu, free, total, mode in re.findall(r"^(\S+), (\d+), (\d+), (.+)$", table, re.MULTILINE):
        is_closed = "Prohibited" in mode or ("Exclusive" in mode and _has_process(gpu))
        memory[gpu] = Memory(free=0 if is_closed else int(free), total=int(total))
    return memory


def _has_process(gpu: str) -> bool:
    """Return whether any process is computing on the GPU."""
    return gpu in _run_nvidia_smi("--query-compute-apps=gpu_uuid", "--format=csv,noheader").split()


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
