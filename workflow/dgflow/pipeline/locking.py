"""Admit one run at a time to a project, with a lock that a dead run does not leave behind.

The lock has two parts:

- The run holds an `flock`, which the system releases when the run dies.
- The run writes a *claim*, an empty file whose name says which machine and process it belongs to.
  That is needed because on many shared file systems an `flock` is not seen by other machines.

The run's watchdog removes the claim when the run and its jobs are gone. A claim is therefore left
only if the watchdog dies too, as in a power cut. The same machine can then tell from the `flock`
that it is stale. Another machine cannot, and needs `--unlock`, which empties `CLAIM_FOLDER`.
"""

import fcntl
import os
import socket
import time
from pathlib import Path
from typing import NamedTuple

from dgflow.core.errors import DgflowError

STATE_FOLDER = Path(".snakemake")
CLAIM_FOLDER = STATE_FOLDER / "locks"
BOOT_ID_FILE = Path("/proc/sys/kernel/random/boot_id")
PATIENCE_SECONDS = 3
"""A run waits this long for the lock, because its holder may be about to end."""
POLL_SECONDS = 0.05


class Claim(NamedTuple):
    """A claim says that a process holds the lock of this name, or is trying to get it."""

    lock_name: str
    pid: str
    boot_id: str
    host: str

    @property
    def path(self) -> Path:
        """Return the claim's file."""
        return CLAIM_FOLDER / "@".join(self)

    def shares_machine_with(self, other: "Claim") -> bool:
        """Return whether two claims come from one machine, perhaps from different containers."""
        has_same_kernel = bool(self.boot_id) and self.boot_id == other.boot_id
        return has_same_kernel or self.host == other.host


class ProjectLock:
    """A lock on the project in the working directory, which is held until the process ends.

    Parameters
    ----------
    name
        Locks of different names do not exclude each other.
    """

    def __init__(self, name: str) -> None:
        boot_id = BOOT_ID_FILE.read_text().strip() if BOOT_ID_FILE.exists() else ""
        self.claim = Claim(name, str(os.getpid()), boot_id, socket.gethostname())

    def other_claims(self) -> list[Claim]:
        """Return the claims that other processes have on this lock."""
        claims = []
        for file in sorted(CLAIM_FOLDER.glob(f"{self.claim.lock_name}@*@*@*")):
            claims.append(Claim(*file.name.split("@", maxsplit=3)))
        return [claim for claim in claims if claim != self.claim]

    def acquire(self) -> None:
        """Take the lock, or raise a `DgflowError` that says who has it."""
        CLAIM_FOLDER.mkdir(parents=True, exist_ok=True)
        flock_file = STATE_FOLDER / f"{self.claim.lock_name}.lock"
        descriptor = os.open(flock_file, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            self._wait_for_turn(descriptor)
        except DgflowError:
            os.close(descriptor)
            raise

    def _wait_for_turn(self, descriptor: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            is_last_try = time.monotonic() > deadline
            try:
                has_flock = _try_flock(descriptor)
            except BlockingIOError:
                if is_last_try:
                    raise DgflowError(self._describe_live_run()) from None
            else:
                # Until the last try, the dead run's watchdog may still be killing its jobs.
                if has_flock and is_last_try:
                    self._remove_local_claims()
                rivals = self._try_claim()
                if not rivals:
                    return
                if is_last_try:
                    raise DgflowError(_describe_unseen_run(rivals[0]))
            time.sleep(POLL_SECONDS)

    def _try_claim(self) -> list[Claim]:
        """Write our claim and keep it if it is the only one. Return the other claims."""
        # Writing before looking means that of two runs, at least one sees the other.
        self.claim.path.touch()
        rivals = self.other_claims()
        if rivals:
            self.claim.path.unlink()
        return rivals

    def _remove_local_claims(self) -> None:
        for claim in self.other_claims():
            if claim.shares_machine_with(self.claim):
                claim.path.unlink(missing_ok=True)

    def _describe_live_run(self) -> str:
        claims = self.other_claims()
        holder = f" (process {claims[0].pid} on {claims[0].host})" if claims else ""
        return f"another run is using this folder{holder}. Wait for it to end, or stop it."


def _try_flock(descriptor: int) -> bool:
    """Lock a file, or raise `BlockingIOError`. Return False if its file system has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _describe_unseen_run(claim: Claim) -> str:
    return (
        f"another run may be using this folder (process {claim.pid} on {claim.host}). "
        "If that run has ended, use `dgflow run --unlock` and then run again."
    )
