"""Finding and sharing this machine's GPUs, without importing torch."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from dgflow.core.progress import SECONDS_BETWEEN_LINES, terminal

# A held lock is a lease; the system ends it when the process does, however that happens.
_leases: list[Any] = []


def visible_cards() -> list[str]:
    """The UUIDs of the cards that this process may use."""
    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    cards = re.findall(r"^GPU \d+:.*\(UUID: ([^)]+)\)", listing, re.MULTILINE)
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None:
        return cards
    by_index = {str(index): card for index, card in enumerate(cards)}
    names = [name.strip() for name in allowed.split(",")]
    return [by_index.get(n, n) for n in names if n in by_index or n.startswith(("GPU-", "MIG-"))]


def lease_card(patience: int = SECONDS_BETWEEN_LINES) -> None:
    """Waits for a card, and says so once that has taken `patience` seconds."""
    cards = visible_cards()
    for seconds in count():
        if lease_one_of(cards):
            return
        if seconds == patience:
            terminal.write("dgflow: waiting for a GPU, as your other dgflow jobs hold them all.")
        time.sleep(1)


def lease_one_of(cards: Sequence[str]) -> bool:
    """Takes a card that no other job of this user holds, and hides the others from CUDA.

    False only if there are cards and all are held.
    """
    if _leases:
        return True
    if len(cards) == 1 and "SLURM_JOB_ID" in os.environ:
        return True  # SLURM has chosen, and its numbering may not be nvidia-smi's.
    for card in cards:
        from filelock import FileLock, Timeout  # Slow to import, and most machines have no card.

        lock = FileLock(Path(tempfile.gettempdir(), f"dgflow-{os.getuid()}-{card}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        _leases.append(lock)
        os.environ["CUDA_VISIBLE_DEVICES"] = card
        return True
    return not cards
