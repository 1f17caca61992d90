"""Finding and sharing this machine's GPUs, without importing torch."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import count, product
from pathlib import Path
from typing import Any

from dgflow.core.progress import SECONDS_BETWEEN_LINES, terminal

# A stack of heads keeps a card at work for about this part of the time.
SHARES_OF_A_CARD = 4

# A held lock is a lease; the system ends it when the process does, however that happens.
_leases: list[Any] = []


def visible_cards() -> list[str]:
    """The UUIDs of the cards that this process may use."""
    cards = re.findall(r"^GPU \d+:.*\(UUID: ([^)]+)\)", _nvidia_smi("-L"), re.MULTILINE)
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None:
        return cards
    by_index = {str(index): card for index, card in enumerate(cards)}
    names = [name.strip() for name in allowed.split(",")]
    return [by_index.get(n, n) for n in names if n in by_index or n.startswith(("GPU-", "MIG-"))]


def is_given_by_cluster() -> bool:
    return any(os.environ.get(name) for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS"))


def lease_card(patience: int = SECONDS_BETWEEN_LINES, can_share: bool = False) -> None:
    """Waits for a card, and says so once that has taken `patience` seconds."""
    cards = visible_cards()
    if can_share and cards:
        modes = _nvidia_smi("--query-gpu=compute_mode", "--format=csv,noheader")
        can_share = "Exclusive" not in modes
    for seconds in count():
        if lease_one_of(cards, can_share):
            return
        if seconds == patience:
            terminal.write("dgflow: waiting for a GPU, as your other dgflow jobs hold them all.")
        time.sleep(1)


def lease_one_of(cards: Sequence[str], can_share: bool = False) -> bool:
    """Takes a share of a card, or all of its shares, and hides the other cards from CUDA.

    False only if there are cards, and this user's other jobs leave no room on any.
    """
    if _leases:
        return True
    if len(cards) == 1 and "SLURM_JOB_ID" in os.environ:
        return True  # SLURM has chosen, and its numbering may not be nvidia-smi's.
    every = range(SHARES_OF_A_CARD)
    # Share by share, so that small jobs spread over the cards.
    for shares, card in product([[share] for share in every] if can_share else [every], cards):
        if _lock(card, shares):
            os.environ["CUDA_VISIBLE_DEVICES"] = card
            return True
    return not cards


def release_card() -> None:
    while _leases:
        _leases.pop().release()


def _lock(card: str, shares: Iterable[int]) -> bool:
    from filelock import FileLock, Timeout  # Slow to import, and most machines have no card.

    for share in shares:
        name = f"dgflow-{os.getuid()}-{card}{'+' * share}.lock"
        lock = FileLock(Path(tempfile.gettempdir(), name))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            release_card()
            return False
        _leases.append(lock)
    return True


def _nvidia_smi(*arguments: str) -> str:
    try:
        command = ["nvidia-smi", *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=30, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
