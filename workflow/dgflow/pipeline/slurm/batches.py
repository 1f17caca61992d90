"""Group the jobs that are waiting to be submitted, so that few submissions are very short.

A cluster takes seconds or minutes to start a submission, however little work it holds. Short jobs
therefore share one, and run one after another. Each still writes its own result and log.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FULL_BATCH_SECONDS = 120
"""A batch is filled until it is expected to take this long on the reference core of `Cost`.

Even a node that is twice as fast then has a minute of work.
"""
TIME_LIMIT_MARGIN = 5
"""A batch's time limit allows each further job this many times its expected duration."""


@dataclass(eq=False)
class Task:
    """A task is one of Snakemake's jobs, with all that is needed to run it on a compute node.

    Attributes
    ----------
    job
        Snakemake's object for the job.
    script
        The shell commands that run it.
    placement
        Its partition, GPUs, threads and so on. Tasks can share a batch only if these are equal.
    mem_mb, minutes
        The memory and the time limit that it asks for.
    seconds
        The time that it is expected to take.
    priority
        Tasks with a higher priority are submitted first.
    progress_files
        The files that change when it saves its progress.
    ready_time
        When it was ready to run, by `time.monotonic`.
    parts_done
        How often it has been stopped and then submitted again.
    """

    job: Any
    script: str
    placement: Hashable
    mem_mb: int
    minutes: int
    seconds: float
    priority: float = 0
    progress_files: tuple[Path, ...] = ()
    ready_time: float = 0
    parts_done: int = 0


@dataclass
class Batch:
    """A batch holds the tasks of one submission, in the order in which they run."""

    tasks: list[Task]

    @property
    def placement(self) -> Hashable:
        """Return the placement that all of the tasks have."""
        return self.tasks[0].placement

    @property
    def seconds(self) -> float:
        """Return the time that the whole batch is expected to take."""
        return sum(task.seconds for task in self.tasks)

    @property
    def is_full(self) -> bool:
        """Return whether the batch has enough work to be worth a submission."""
        return self.seconds >= FULL_BATCH_SECONDS

    @property
    def mem_mb(self) -> int:
        """Return the memory to ask for, which is that of the largest task."""
        return max(task.mem_mb for task in self.tasks)

    def minutes(self, max_minutes: int) -> int:
        """Return the time limit to ask for.

        The tasks' own limits are generous, so their sum would be far too long. If this one proves
        too short, the tasks that did not get their turn are submitted again.
        """
        longest = max(self.tasks, key=lambda task: task.minutes)
        extra_minutes = math.ceil(TIME_LIMIT_MARGIN * (self.seconds - longest.seconds) / 60)
        # A task's own limit is above the cap only if the user has set it so.
        cap = max(max_minutes, longest.minutes)
        return min(longest.minutes + extra_minutes, cap)


def form_batches(tasks: Iterable[Task]) -> list[Batch]:
    """Divide tasks into batches, and return those in the order in which to submit them.

    A long task gets a batch of its own. Short tasks with the same placement fill batches in order
    of priority, and any that are left over join the last full one.
    """
    batches: list[Batch] = []
    being_filled: dict[Hashable, Batch] = {}
    last_full: dict[Hashable, Batch] = {}
    for task in sorted(tasks, key=lambda task: (-task.priority, task.ready_time)):
        if task.seconds >= FULL_BATCH_SECONDS:
            batches.append(Batch([task]))
            continue
        if task.placement not in being_filled:
            being_filled[task.placement] = Batch([])
            batches.append(being_filled[task.placement])
        batch = being_filled[task.placement]
        batch.tasks.append(task)
        if batch.is_full:
            last_full[task.placement] = being_filled.pop(task.placement)

    for placement, left_over in being_filled.items():
        if placement in last_full:
            last_full[placement].tasks += left_over.tasks
            batches.remove(left_over)
    return batches
