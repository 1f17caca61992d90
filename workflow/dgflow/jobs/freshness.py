"""Whether each job's result is there and current, by its own header alone."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.memo import remembered_digest
from dgflow.jobs.job import Job, full_key, header_file
from dgflow.jobs.record import Provenance


class Freshness:
    """One look at results/. It reads a header when first asked, and never again."""

    def __init__(self, adopts: Callable[["Freshness", Job, Provenance], bool]) -> None:
        """`adopts` judges files of format version 1, whose keys were made another way."""
        self._adopts = adopts
        self._headers: dict[Job, Provenance | None] = {}
        self._fresh: dict[Job, bool] = {}

    def header(self, job: Job) -> Provenance | None:
        if job not in self._headers:
            self._headers[job] = None
            with suppress(DgflowError):
                self._headers[job] = Provenance.read(header_file(job.output))
        return self._headers[job]

    def is_fresh(self, job: Job) -> bool:
        if job not in self._fresh:
            self._fresh[job] = all(Path(f).exists() for f in job.outputs) and self._judge(job)
        return self._fresh[job]

    def is_made_from(self, header: Provenance, inputs: list[Job]) -> bool:
        """Whether these are fresh, and are the very files that the header names."""
        return all(map(self.is_fresh, inputs)) and header.inputs == {
            job.output: remembered_digest(Path(job.output)) for job in inputs
        }

    def _judge(self, job: Job) -> bool:
        header = self.header(job)
        if header is None:
            # Damaged, or from a later release. Costly work is left for its readers to name.
            return not job.spec.DERIVED
        if header.format_version == 1:
            return self._adopts(self, job, header)
        identities = [getattr(self.header(resolver), "identity", "") for resolver in job.resolvers]
        if header.key != full_key(job.planned_key, identities, header.precision):
            return False
        return not job.spec.DERIVED or self.is_made_from(header, [*job.upstream, *job.parts])
