"""Predict how much time a run has left, from its jobs' estimated costs and its speed so far."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dgflow.jobs.job import Job

# A measured slowdown is blended with a prior that counts as this many seconds of finished work.
# The first jobs also import libraries, so on their own they would make the run look slow.
PRIOR_SECONDS_OVERALL = 120
PRIOR_SECONDS_PER_KIND = 30


class _RunningJob(NamedTuple):
    start_time: float
    threads: int

    def core_seconds(self, now: float) -> float:
        return (now - self.start_time) * self.threads


class Forecast:
    """A forecast follows the jobs of one run as they start and end.

    It measures each kind of job separately, because a GPU or a large backbone changes the speed of
    some kinds and not of others. Jobs are identified by their first output, and times are seconds
    on any one clock.
    """

    def __init__(self) -> None:
        self._unfinished: dict[str, Job] = {}
        self._running: dict[str, _RunningJob] = {}
        self._start_time: float | None = None
        # These two hold the core-seconds of the finished jobs, by their kind.
        self._estimated: dict[str, float] = defaultdict(float)
        self._spent: dict[str, float] = defaultdict(float)

    def expect(self, jobs: Iterable[Job]) -> None:
        """Set the jobs that the run is going to do."""
        self._unfinished = {job.output: job for job in jobs}

    def begin(self, output: str, threads: int, now: float) -> None:
        """Record that a job has started."""
        if self._start_time is None:
            self._start_time = now
        if output in self._unfinished:
            self._running[output] = _RunningJob(now, threads)

    def end(self, output: str, now: float) -> None:
        """Record that a job has finished."""
        if output not in self._running:
            return
        job = self._unfinished.pop(output)
        self._estimated[job.spec.KIND] += job.cost.seconds
        self._spent[job.spec.KIND] += self._running.pop(output).core_seconds(now)

    def seconds_left(self, now: float) -> float | None:
        """Return the predicted time until the run ends, or None if no job has finished yet."""
        spent_on_finished = sum(self._spent.values())
        if self._start_time is None or not spent_on_finished:
            return None
        spent_on_running = {output: job.core_seconds(now) for output, job in self._running.items()}
        spent = spent_on_finished + sum(spent_on_running.values())
        busy_cores = spent / (now - self._start_time)

        work_left = 0.0
        for output, job in self._unfinished.items():
            expected = self._slowdown(job.spec.KIND) * job.cost.seconds
            work_left += max(0, expected - spent_on_running.get(output, 0))
        return work_left / busy_cores

    def _slowdown(self, kind: str) -> float:
        """Return how many times longer than estimated a kind of job takes.

        The prior for a kind is the slowdown of all jobs, and the prior for that is 1.
        """
        all_spent = sum(self._spent.values()) + PRIOR_SECONDS_OVERALL
        all_estimated = sum(self._estimated.values()) + PRIOR_SECONDS_OVERALL
        overall_slowdown = all_spent / all_estimated

        spent = self._spent[kind] + overall_slowdown * PRIOR_SECONDS_PER_KIND
        estimated = self._estimated[kind] + PRIOR_SECONDS_PER_KIND
        return spent / estimated


forecast = Forecast()
"""`Hooks.start` gives this forecast the run's jobs, and the logger plugin reports on them."""
