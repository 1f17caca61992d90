"""Decide from a result's own header whether its job has to run again."""

from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.jobs.integrity import CHECKED_KINDS, has_checksum, is_altered
from dgflow.jobs.job import Job, full_key, header_file
from dgflow.jobs.record import Provenance


class Freshness:
    """This is one look at `results/`. Each answer is worked out when first asked for, and kept.

    A result is *outdated* if it exists but does not match its job or its checksum, and *fresh* if
    its job need not run. A missing result is neither.
    """

    def __init__(self) -> None:
        self._headers: dict[Job, Provenance | None] = {}
        self._fresh: dict[Job, bool] = {}
        self._outdated: dict[Job, bool] = {}

    def header(self, job: Job) -> Provenance | None:
        """Return the header of the job's result, or None if it is missing or unreadable."""
        if job not in self._headers:
            try:
                self._headers[job] = Provenance.read(header_file(job.output))
            except DgflowError:
                self._headers[job] = None
        return self._headers[job]

    def is_fresh(self, job: Job) -> bool:
        """Return whether the job need not run."""
        if job not in self._fresh:
            self._fresh[job] = self._check_fresh(job)
        return self._fresh[job]

    def is_outdated(self, job: Job) -> bool:
        """Return whether the job's stored result would mislead.

        A missing input alone does not make a result outdated.
        """
        if job not in self._outdated:
            self._outdated[job] = self._check_outdated(job)
        return self._outdated[job]

    def expected_key(self, job: Job, precision: str | None) -> str:
        """Return the key that the job's result must have if it was computed in `precision`."""
        identities = []
        for resolver in job.resolvers:
            header = self.header(resolver)
            identities.append(header.identity if header else "")
        return full_key(job.planned_key, identities, precision)

    def forget(self, job: Job) -> None:
        """Drop the answers about one job, so that its header is read again."""
        self._headers.pop(job, None)
        self._fresh.pop(job, None)
        self._outdated.pop(job, None)

    def _check_fresh(self, job: Job) -> bool:
        if not all(Path(file).exists() for file in job.outputs) or self.is_outdated(job):
            return False
        if job.spec.DERIVED:
            return all(self.is_fresh(source) for source in (*job.upstream, *job.parts))
        return True

    def _check_outdated(self, job: Job) -> bool:
        header = self.header(job)
        if header is None:
            # A cheap result is simply made again. Costly work that cannot be read is not thrown
            # away unasked: the job that reads it reports the damage.
            return job.spec.DERIVED and any(Path(file).exists() for file in job.outputs)
        if job.spec.KIND in CHECKED_KINDS and not _is_intact(job):
            return True
        if not header.has_precision(job.precision):
            return True
        if job.feature_precision not in ("auto", header.feature_precision):
            return True
        if header.key != self.expected_key(job, header.precision):
            return True
        if job.spec.DERIVED:
            return any(
                self._has_changed(source, header.made_from.get(source.output))
                for source in (*job.upstream, *job.parts)
            )
        return False

    def _has_changed(self, source: Job, recorded_substance: str | None) -> bool:
        """Return whether an input is outdated, or is not the one that a result was made from."""
        if self.is_outdated(source):
            return True
        header = self.header(source)
        return header is not None and header.substance != recorded_substance


def _is_intact(job: Job) -> bool:
    """Return whether those of the job's files that exist are as it wrote them."""
    files = [Path(output) for output in job.outputs if Path(output).is_file()]
    # Without a checksum, nothing would show that a table or a page has been cut short.
    if job.spec.KIND == "presentation" and not all(has_checksum(file) for file in files):
        return False
    return not any(is_altered(file) for file in files)
