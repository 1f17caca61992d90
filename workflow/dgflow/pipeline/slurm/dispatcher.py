"""Submit tasks as fast as the cluster accepts them, and follow each one until it has a result."""

import re
import shutil
import tempfile
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple, Protocol

from snakemake_interface_common.exceptions import WorkflowError

from dgflow.pipeline.slurm.batches import Batch, Task, form_batches
from dgflow.pipeline.slurm.cluster import Cluster, RefusedError, Status, SubmissionId
from dgflow.pipeline.slurm.outcomes import FINAL_STATES, FORGOTTEN, Submission, progress_state

# A batch that is not full waits for more tasks. It waits long only while other work is under way.
WAIT_SECONDS_WHILE_BUSY = 300
WAIT_SECONDS_WHILE_IDLE = 2
MISSES_UNTIL_FORGOTTEN = 3
"""Some sites cache the output of squeue, so a submission may be missing from it at first."""

PASSING_REFUSAL = re.compile(
    r"(Max|Grp)Submit|temporarily|timed out|Unable to contact|inactive or drain", re.IGNORECASE
)
"""If sbatch prints this, the user has reached a submit limit, or the cluster is busy or down."""
LASTING_REFUSAL = re.compile(r"invalid|not available|not be satisfied", re.IGNORECASE)
"""If sbatch prints this, it will never accept the submission."""
TOO_LARGE = re.compile(r"PartitionTimeLimit|PerJob|PerNode")
"""SLURM gives such a reason if one job asks for more than the site allows."""


class Request(NamedTuple):
    """This is the sbatch command line for a batch, and what it asks for."""

    command: str
    cluster: str
    minutes: int
    mem_mb: int


class Client(Protocol):
    """The dispatcher asks its client for sbatch commands, and tells it what happens."""

    def request(self, batch: Batch, folder: Path) -> Request: ...
    def on_submitted(self, batch: Batch, submission: SubmissionId) -> None: ...
    def on_success(self, task: Task) -> None: ...
    def on_failure(self, task: Task, cause: str) -> None: ...
    def on_resubmit(self, task: Task, cause: str) -> None: ...
    def on_completed(self, batch: Batch) -> None: ...
    def warn(self, message: str) -> None: ...


class Dispatcher:
    """A dispatcher holds the tasks of a run from when they are ready until they have a result.

    Call `submit` whenever there may be something to submit, and `poll` at regular intervals.

    Parameters
    ----------
    cluster, client
        What runs the tasks, and what is told about them.
    folder
        Where to write the tasks' scripts. The compute nodes must be able to read and write there.
    max_submissions
        How many submissions may be queued or running at once.
    """

    def __init__(
        self, cluster: Cluster, client: Client, folder: Path, max_submissions: int
    ) -> None:
        self._cluster = cluster
        self._client = client
        self._folder = folder
        self._max_submissions = max_submissions
        self._waiting: list[Task] = []
        self._submissions: dict[SubmissionId, Submission] = {}
        # No batch with one of these placements is offered to sbatch again until the next poll.
        self._refused: set[Hashable] = set()

    def add(self, task: Task) -> None:
        """Take on a task that is ready to run."""
        self._waiting.append(task)

    def withdraw(self) -> list[Task]:
        """Give up the tasks that are still waiting to be submitted, and return them."""
        withdrawn = self._waiting
        self._waiting = []
        return withdrawn

    def submit(self, now: float) -> None:
        """Submit as many batches as there is room for. `now` is from `time.monotonic`."""
        if len(self._submissions) >= self._max_submissions:
            return
        longest_wait = WAIT_SECONDS_WHILE_BUSY if self._submissions else WAIT_SECONDS_WHILE_IDLE
        for batch in form_batches(self._waiting):
            if len(self._submissions) >= self._max_submissions:
                return
            seconds_waited = now - min(task.ready_time for task in batch.tasks)
            is_due = batch.is_full or seconds_waited >= longest_wait
            if is_due and batch.placement not in self._refused:
                self._submit_batch(batch)

    def poll(self) -> None:
        """Ask SLURM about the submissions, and deal with those that have ended."""
        statuses = self._cluster.statuses()
        if statuses is None:
            self._client.warn("SLURM is not responding. The run will continue when it does.")
            return
        self._refused.clear()

        for submission_id, status in statuses.items():
            # sbatch can time out and yet have submitted, and SLURM can restart an ended job.
            if submission_id not in self._submissions and status.state not in FINAL_STATES:
                self._cluster.cancel(submission_id)
        for submission_id in list(self._submissions):
            self._update(submission_id, statuses.get(submission_id))

    def _submit_batch(self, batch: Batch) -> None:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        for index, task in enumerate(batch.tasks):
            (folder / f"{index}.sh").write_text(task.script, encoding="utf-8")
        progress = {task: progress_state(task) for task in batch.tasks}

        try:
            request = self._client.request(batch, folder)
            submission_id = self._cluster.submit(request.command, request.cluster)
        except (RefusedError, WorkflowError) as error:
            shutil.rmtree(folder)
            self._after_refusal(batch, str(error))
            return
        self._stop_waiting(batch)
        submission = Submission(batch, folder, request.minutes, request.mem_mb, progress)
        self._submissions[submission_id] = submission
        self._client.on_submitted(batch, submission_id)

    def _after_refusal(self, batch: Batch, message: str) -> None:
        """Leave the batch waiting if SLURM may accept it later, or else fail its tasks."""
        if PASSING_REFUSAL.search(message):
            may_pass = True
        elif LASTING_REFUSAL.search(message) or TOO_LARGE.search(message):
            may_pass = False
        else:
            # A site may word its submit limit in any way. With an empty queue, it is not that.
            may_pass = bool(self._submissions)

        if may_pass:
            self._refused.add(batch.placement)
            self._client.warn(
                f"SLURM is not accepting more jobs ({message}). dgflow will keep trying. If this "
                "continues while you have no jobs in the queue, check the account and the "
                "partition in the profile."
            )
            return
        self._stop_waiting(batch)
        cause = f"it could not be submitted: {message}"
        if TOO_LARGE.search(message):
            cause = _describe_too_large(message)
        for task in batch.tasks:
            self._client.on_failure(task, cause)

    def _update(self, submission_id: SubmissionId, status: Status | None) -> None:
        """Act on what squeue says about one submission. The status is None if it is not listed."""
        submission = self._submissions[submission_id]
        if status is None:
            submission.times_missed += 1
            if submission.times_missed >= MISSES_UNTIL_FORGOTTEN:
                self._conclude(submission_id, FORGOTTEN)
            return

        submission.times_missed = 0
        if status.state in FINAL_STATES:
            self._conclude(submission_id, status.state)
        elif status.state == "PENDING" and TOO_LARGE.search(status.reason):
            # SLURM would keep it in the queue for ever.
            self._cluster.cancel(submission_id)
            del self._submissions[submission_id]
            for task in submission.batch.tasks:
                self._client.on_failure(task, _describe_too_large(status.reason))

    def _conclude(self, submission_id: SubmissionId, state: str) -> None:
        submission = self._submissions.pop(submission_id)
        for task, outcome in submission.outcomes(state).items():
            if outcome.action == "succeed":
                self._client.on_success(task)
            elif outcome.action == "fail":
                self._client.on_failure(task, outcome.cause)
            else:
                task.parts_done += 1
                self._waiting.append(task)
                self._client.on_resubmit(task, outcome.cause)
        if state == "COMPLETED":
            self._client.on_completed(submission.batch)
        shutil.rmtree(submission.folder, ignore_errors=True)

    def _stop_waiting(self, batch: Batch) -> None:
        submitted = set(batch.tasks)
        self._waiting = [task for task in self._waiting if task not in submitted]


def _describe_too_large(reason: str) -> str:
    return (
        f"it requests more resources than the cluster allows for one job ({reason}). Set "
        "`max_hours`, `max_memory_gb` or `workers` in the config to the cluster's limit"
    )
