"""The time that a run has left: its jobs' nominal seconds, at the pace of those that are done."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dgflow.jobs.job import Job


class Start(NamedTuple):
    time: float
    threads: int


class Forecast:
    """A kind of job has its own pace, as a GPU or a backbone moves some and not others."""

    def __init__(self) -> None:
        self._left: dict[str, Job] = {}
        self._running: dict[str, Start] = {}
        self._nominal, self._spent = Counter[str](), Counter[str]()
        self._began: float | None = None

    def expect(self, jobs: Iterable[Job]) -> None:
        self._left = {job.output: job for job in jobs}

    def begin(self, output: str, threads: int, now: float) -> None:
        self._began = now if self._began is None else self._began
        if output in self._left:
            self._running[output] = Start(now, threads)

    def end(self, output: str, now: float) -> None:
        if start := self._running.pop(output, None):
            job = self._left.pop(output)
            self._nominal[job.spec.KIND] += job.cost.seconds  # type: ignore[assignment]
            self._spent[job.spec.KIND] += (now - start.time) * start.threads  # type: ignore[assignment]

    def seconds_left(self, now: float) -> float | None:
        if self._began is None or not self._spent.total():
            return None
        so_far = {name: (now - began) * threads for name, (began, threads) in self._running.items()}
        cores = (self._spent.total() + sum(so_far.values())) / (now - self._began)
        needs = (
            self._pace(job) * job.cost.seconds - so_far.get(job.output, 0)
            for job in self._left.values()
        )
        return sum(max(0, each) for each in needs) / cores

    def _pace(self, job: Job) -> float:
        """Near the nominal one while little is done, as first jobs also import libraries."""
        trusted = 30
        overall = (self._spent.total() + 4 * trusted) / (self._nominal.total() + 4 * trusted)
        return (self._spent[job.spec.KIND] + overall * trusted) / (
            self._nominal[job.spec.KIND] + trusted
        )


forecast = Forecast()
"""Of this process's run. The Snakefile says what to expect, and the logger what has happened."""
