"""Whether each job's result is there and current, by its own header alone."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.memo import remembered_digest
from dgflow.jobs.job import Job, full_key, header_file
from dgflow.jobs.record import Provenance


class Freshness:
    """One look at results/: each question about a job is answered when first asked, and kept."""

    def __init__(self, adopts: Callable[["Freshness", Job, Provenance], bool]) -> None:
        """`adopts` judges files of format version 1, whose keys were made another way."""
        self._adopts, self.header = adopts, cache(_header)
        self.is_fresh, self.is_outdated = cache(self._is_fresh), cache(self._is_outdated)
        self.sha256 = cache(lambda job: remembered_digest(Path(job.output)))

    def _is_fresh(self, job: Job) -> bool:
        """Whether it need not run. Costly work that is unreadable is left for a reader to name."""
        if not all(Path(file).exists() for file in job.outputs) or self.is_outdated(job):
            return False
        return not job.spec.DERIVED or all(map(self.is_fresh, (*job.upstream, *job.parts)))

    def _is_outdated(self, job: Job) -> bool:
        """Whether what is there would mislead, which a missing input alone does not show."""
        header = self.header(job)
        if header is None:
            return job.spec.DERIVED and any(Path(file).exists() for file in job.outputs)
        if not header.has_precision(job.precision):
            return True
        if job.feature_precision not in ("auto", header.feature_precision):
            return True
        if header.format_version == 1:
            return not self._adopts(self, job, header)
        identities = [getattr(self.header(resolver), "identity", "") for resolver in job.resolvers]
        if header.key != full_key(job.planned_key, identities, header.precision):
            return True
        inputs = (*job.upstream, *job.parts) if job.spec.DERIVED else ()
        return any(self._has_moved(each, header.made_from.get(each.output)) for each in inputs)

    def _has_moved(self, job: Job, substance: str | None) -> bool:
        header = self.header(job)
        return self.is_outdated(job) or bool(header and header.substance != substance)


def _header(job: Job) -> Provenance | None:
    try:
        return Provenance.read(header_file(job.output))
    except DgflowError:
        return None
