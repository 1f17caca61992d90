"""Decide which results and checkpoints of format version 1 are still valid for today's plan.

Their keys were made in another way, so they cannot be compared with today's. Instead, a result is
accepted if its settings equal the job's spec and it was made from exactly today's input files.
From then on its header is read with today's key, and it is fresh or outdated like any other.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from dgflow.core.errors import DgflowError
from dgflow.core.memo import remembered_digest
from dgflow.core.store import Json
from dgflow.core.typed_json import decode
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Job, Spec
from dgflow.jobs.record import Provenance
from dgflow.jobs.resuming import resume_path
from dgflow.migrate.accepted import load_accepted
from dgflow.migrate.format_1 import AS_RELEASED
from dgflow.migrate.format_1_keys import checkpoint_key, has_released_key, input_files
from dgflow.networks.jobs import FineTune, Training

if TYPE_CHECKING:
    from dgflow.pipeline.plan import Plan


def accept_old_results(plan: "Plan", freshness: Freshness) -> None:
    """Judge every old result and checkpoint that the plan has a job for.

    The decisions apply at once in this process. `load_accepted().save()` makes them last.
    Only acceptance is recorded, so a result that this config rejects or does not plan can still be
    accepted under a later config.
    """
    judge = _Judge(plan, freshness)
    # The plan lists each job after its inputs, so those have always been judged already.
    for job in plan.jobs.of(Spec):
        # A higher revision means that the numbers of format 1 are no longer right.
        if job.spec.REVISION != 1:
            continue
        # An unreadable input proves nothing. The job that reads it will report the damage.
        with suppress(DgflowError):
            judge.judge_result(job)
            judge.judge_checkpoint(job)


class _Judge:
    """This compares one project's old files with the jobs of its plan."""

    def __init__(self, plan: "Plan", freshness: Freshness) -> None:
        self.plan = plan
        self.freshness = freshness
        self.accepted = load_accepted()
        self.known_keys = {fields["key"] for fields in self.accepted.results.values()}
        self.sha256 = cache(remembered_digest)

    def judge_result(self, job: Job) -> None:
        """Accept the job's stored result if it is of format 1, not yet accepted, and valid."""
        header = self.freshness.header(job)
        if header is None or header.format_version != 1 or header.key in self.known_keys:
            return
        is_valid = (
            self._has_same_settings(job, header)
            and self._has_same_inputs(job, header)
            and self._has_same_algorithm(job)
        )
        if not is_valid:
            return
        fields: Json = {"key": self.freshness.expected_key(job, header.precision)}
        if job.spec.DERIVED:
            fields["made_from"] = {}
            for upstream in job.upstream:
                if upstream_header := self.freshness.header(upstream):
                    fields["made_from"][upstream.output] = upstream_header.substance
        self.accepted.results[header.key] = fields
        self.freshness.forget(job)

    def judge_checkpoint(self, job: Job) -> None:
        """Record the old key that a checkpoint must have if this job is to continue from it."""
        if not isinstance(job.spec, FineTune):
            return
        checkpoint = resume_path(Path(job.output))
        if not checkpoint.exists():
            return
        algorithm = job.spec.algorithm
        is_user_file = not algorithm.module and not algorithm.parts
        if algorithm.code != AS_RELEASED and not is_user_file:
            return
        for file in input_files(job):
            header = self.freshness.header(file)
            if header is None or header.format_version != 1 or not self.freshness.is_fresh(file):
                return
        if old_key := checkpoint_key(self.plan, job, checkpoint):
            # An old checkpoint does not say in which precision it was trained, so either will do.
            self.accepted.checkpoints[old_key] = [
                self.freshness.expected_key(job, precision) for precision in ("float32", "bfloat16")
            ]

    def _has_same_settings(self, job: Job, header: Provenance) -> bool:
        spec = job.spec
        # Predictions are cheap and have gained columns, so they are always made again.
        if header.kind != spec.KIND or spec.KIND == "predictions":
            return False
        settings = header.settings
        if isinstance(spec, Training) and not spec.algorithm.module:
            # A user's code is not in the old settings. `_has_same_algorithm` checks it instead.
            algorithm = settings["algorithm"] | {"code": spec.algorithm.code}
            settings = settings | {"algorithm": algorithm}
        return decode(type(spec), settings) == spec

    def _has_same_inputs(self, job: Job, header: Provenance) -> bool:
        # Format 1 did not keep linked examples apart, so a result on such data has a leak.
        specs = [upstream.spec for upstream in job.upstream]
        if any(isinstance(spec, IndexFiles) and spec.links_digest for spec in specs):
            return False
        files = input_files(job)
        if not all(self.freshness.is_fresh(file) for file in files):
            return False
        return header.inputs == {file.output: self.sha256(Path(file.output)) for file in files}

    def _has_same_algorithm(self, job: Job) -> bool:
        """Return False for a training run whose algorithm's code differed from today's."""
        if not isinstance(job.spec, Training) or has_released_key(self.plan, job):
            return True
        if not job.spec.algorithm.module:
            return False
        # A build from before the release has other keys throughout, which say nothing about edits
        # to a built-in algorithm. Such a build is recognised by the key of one of its manifests.
        first_input = input_files(job)[0]
        (manifest,) = first_input.inputs.get("manifest", [first_input])
        return not has_released_key(self.plan, manifest)
