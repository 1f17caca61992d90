"""Decide what became of each task of a submission that has ended."""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from dgflow.core.memo import state_digest
from dgflow.pipeline.slurm.batches import Batch, Task

FORGOTTEN = "FORGOTTEN"
"""This stands for the final state of a submission that SLURM no longer lists."""
FINAL_STATES = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
    FORGOTTEN,
)
STATUS_TERMINATED = 128 + signal.SIGTERM
STATUS_KILLED = 128 + signal.SIGKILL
MOST_PARTS = 200
"""Progress earns a task at most this many submissions, in case it starts over in each of them."""


class Outcome(NamedTuple):
    """This says what to do with a task, and why, in words for the user."""

    action: Literal["succeed", "fail", "resubmit"]
    cause: str = ""


@dataclass
class Submission:
    """A submission is a batch that SLURM has accepted.

    Attributes
    ----------
    batch
        The tasks.
    folder
        Where the tasks' scripts and exit statuses are.
    minutes, mem_mb
        The time limit and the memory that it asked for.
    progress_before
        The state of each task's progress files before it was submitted.
    times_missed
        How many answers of squeue in a row have not listed it.
    """

    batch: Batch
    folder: Path
    minutes: int
    mem_mb: int
    progress_before: dict[Task, str]
    times_missed: int = 0

    def outcomes(self, state: str) -> dict[Task, Outcome]:
        """Return each task's outcome, given the submission's final state in SLURM."""
        if state == "COMPLETED":
            return dict.fromkeys(self.batch.tasks, Outcome("succeed"))

        outcomes = {}
        for index, task in enumerate(self.batch.tasks):
            status = self._exit_status(index)
            if status == 0:
                outcomes[task] = Outcome("succeed")
            elif status in (None, STATUS_TERMINATED) or state == "PREEMPTED":
                outcomes[task] = self._after_stop(task, state, is_first=index == 0)
            elif status == STATUS_KILLED:
                outcomes[task] = Outcome("fail", self._describe_lack_of_memory())
            else:
                outcomes[task] = Outcome("fail", f"it ended with exit status {status}")
        return outcomes

    def _after_stop(self, task: Task, state: str, is_first: bool) -> Outcome:
        """Return the outcome of a task that SLURM stopped, or that never had its turn."""
        if state == "PREEMPTED":
            return Outcome("resubmit", "it was preempted")
        if not is_first:
            # The first task of a batch always has the whole time limit, so this cannot recur
            # for ever.
            return Outcome("resubmit", f"its batch ended early, in the state {state}")

        has_progressed = progress_state(task) != self.progress_before[task]
        if has_progressed and task.parts_done >= MOST_PARTS:
            return Outcome("fail", f"it is still unfinished after {MOST_PARTS} submissions")
        if has_progressed and state != "CANCELLED":
            return Outcome(
                "resubmit", f"SLURM stopped it ({state}), and it can resume from its saved progress"
            )
        if state == "TIMEOUT":
            return Outcome("fail", self._describe_lack_of_time())
        if state == "OUT_OF_MEMORY":
            return Outcome("fail", self._describe_lack_of_memory())
        if state == FORGOTTEN:
            return Outcome("fail", "it did not finish, and SLURM no longer lists it")
        return Outcome("fail", f"SLURM ended it, in the state {state}")

    def _describe_lack_of_time(self) -> str:
        return (
            f"it reached its {self.minutes}-minute time limit. Each retry doubles the limit, up "
            "to `max_hours` or the partition's maximum. A limit that you set yourself is not "
            "doubled"
        )

    def _describe_lack_of_memory(self) -> str:
        return (
            f"it was killed, probably for using more than its {self.mem_mb:,} MB of memory. Each "
            "retry doubles the limit, up to `max_memory_gb` or the size of a node. A limit that "
            "you set yourself is not doubled"
        )

    def _exit_status(self, index: int) -> int | None:
        """Return the exit status that `run_batch.sh` wrote for a task, if it got that far."""
        try:
            return int((self.folder / f"{index}.status").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return None


def progress_state(task: Task) -> str:
    """Return a value that changes whenever the task saves its progress."""
    return state_digest(task.progress_files)
