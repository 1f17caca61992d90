"""Answers the questions that Snakemake's rules ask about their jobs."""

import json
import math
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from dgflow.core.digest import canonical_json
from dgflow.core.errors import DgflowError, suggest
from dgflow.core.gpus import SHARES_OF_A_CARD, visible_cards
from dgflow.core.layout import PACKAGE, WORKFLOW
from dgflow.core.typed_json import encode
from dgflow.jobs import forking
from dgflow.jobs.job import Job, Spec
from dgflow.jobs.record import Provenance
from dgflow.pipeline import tidying
from dgflow.pipeline.forecast import forecast
from dgflow.pipeline.orders import request_for
from dgflow.pipeline.plan import Plan
from dgflow.pipeline.presentation import plan_partial
from dgflow.pipeline.upgrade import freshness_of
from dgflow.studies.shared.jobs import ReportPartial, WriteReport

MARK = Path("results/.outdated")
TIDIED = Path("results/.tidied")

Wildcards = Mapping[str, str]


class Pipeline:
    """A plan as Snakemake sees it, which knows only of files and their times.

    So headers are put to it in those terms. A job that is not fresh gets an input that is newer
    than its output, the mark. One that is fresh gets no input that is newer or is yet to be made.
    """

    def __init__(
        self, plan: Plan, is_forced: Callable[[list[str]], bool], on_cluster: Callable[[], bool]
    ) -> None:
        self.plan, self._is_forced, self._on_cluster = plan, is_forced, on_cluster
        self._freshness, self._began, self._has_marked = freshness_of(plan), time.time(), False
        self._wholes = {part: job for job in plan.jobs.of(Spec) for part in job.parts}
        # Not in params, so that no cache entry depends on a location.
        os.environ["DGFLOW_SITE"] = json.dumps(encode(plan.runtime))
        os.environ["DGFLOW_LAUNCHER"] = str(PACKAGE / "jobs" / "launch.py")
        os.environ["DGFLOW_PYTHON"] = sys.executable
        os.environ["DGFLOW_OUTER_CONDA"] = os.environ.get("CONDA_PREFIX", "")
        if not MARK.exists():
            with suppress(OSError):
                MARK.parent.mkdir(exist_ok=True)
                MARK.touch()

    def planned(self, spec: type[Spec], pattern: str) -> Callable[[Wildcards], list[str]]:
        """The job's inputs that match `pattern`, where * stands for whatever the plan lists."""

        def inputs(wildcards: Wildcards) -> list[str]:
            job, wanted = self._job(spec, wildcards), pattern.format(**wildcards)
            makers = (self._wholes.get(each, each) for each in job.upstream)
            files = [
                (m, f) for m in makers for f in m.outputs if f == wanted or fnmatchcase(f, wanted)
            ]
            if not self._is_fresh(job) or self._is_forced([*job.outputs, *spec.OUTPUTS]):
                return [file for _, file in files]
            made = min(min(_times(output)) for output in job.outputs)
            kept = (file for maker, file in files if self._is_fresh(maker))
            return [ancient(file) if max(_times(file)) > made else file for file in kept]

        return inputs

    def outdated(self, spec: type[Spec]) -> Callable[[Wildcards], str]:
        """The mark, which counts as new unless the job's result is fresh."""

        def mark(wildcards: Wildcards) -> str:
            if self._is_fresh(job := self._job(spec, wildcards)):
                return ancient(str(MARK))
            for output in filter(os.path.exists, job.outputs):
                if not self._has_marked:
                    # New content too, since Snakemake lets an input with its old checksum pass.
                    self._has_marked = bool(MARK.write_text(uuid.uuid4().hex))
                if max(_times(output)) >= (marked := MARK.stat().st_mtime):
                    os.utime(output, (marked - 1, marked - 1), follow_symlinks=False)
            return str(MARK)

        return mark

    def order(self, spec: type[Spec]) -> Callable[[Wildcards], str]:
        def order(wildcards: Wildcards) -> str:
            job = self._job(spec, wildcards)
            return canonical_json(encode(request_for(job, self.plan, self._freshness)))

        return order

    def resources(self, spec: type[Spec]) -> dict[str, Callable[..., int]]:
        """Memory and time double with each attempt."""

        def gpu_shares(wildcards: Wildcards) -> int:
            cost = self._job(spec, wildcards).cost
            if cost.gpu_minutes is None or self.plan.config.device == "cpu":
                return 0
            return 1 if cost.can_share_gpu and not self._on_cluster() else SHARES_OF_A_CARD

        def gpu(wildcards: Wildcards) -> int:
            return gpu_shares(wildcards) // SHARES_OF_A_CARD

        def mem_mb(wildcards: Wildcards, attempt: int) -> int:
            return math.ceil(self._job(spec, wildcards).cost.mem_mb) * 2 ** (attempt - 1)

        def runtime(wildcards: Wildcards, attempt: int) -> int:
            cost = self._job(spec, wildcards).cost
            minutes = (
                cost.gpu_minutes if cost.gpu_minutes and gpu_shares(wildcards) else cost.minutes
            )
            return math.ceil(minutes) * 2 ** (attempt - 1)

        may_use_gpu = any(job.cost.gpu_minutes for job in self.plan.jobs.of(spec))
        of_gpus = {"gpu": gpu, "gpu_shares": gpu_shares} if may_use_gpu else {}
        return {"mem_mb": mem_mb, "runtime": runtime} | of_gpus

    def threads(self, spec: type[Spec]) -> Callable[[Wildcards], int]:
        """Networks on images use several; all other work is parallel between jobs."""
        workers = self.plan.config.workers
        return lambda wildcards: workers if self._job(spec, wildcards).inputs.get("weights") else 1

    def priority(self, spec: type[Spec]) -> Callable[[Wildcards], int]:
        """Inputs first, then runs seed by seed, so that partial results can be compared."""
        seeds = {unit.names: unit.experiment.seeds for unit in self.plan.units}
        most = max(map(len, seeds.values()))

        def priority(wildcards: Wildcards) -> int:
            if (seed := wildcards.get("seed")) is None:
                return most + 1
            return most - seeds[self._job(spec, wildcards).names].index(int(seed))

        return priority

    def environment(self, wildcards: Wildcards) -> str:
        return str(WORKFLOW / "envs" / ("cuda.yaml" if self._expects_gpu else "cpu.yaml"))

    def untidy(self, wildcards: Wildcards) -> list[str]:
        """Gives a run something to do, without which Snakemake would not call `start`."""
        found = tidying.PARTIAL.exists() or tidying.outdated_documents(self.plan, self._freshness)
        TIDIED.unlink(missing_ok=True)
        return [str(TIDIED)] if found else []

    def start(self, outputs_to_make: Iterable[str]) -> None:
        jobs = self.plan.jobs.by_output
        forecast.expect(jobs[output] for output in outputs_to_make if output in jobs)
        if sys.platform == "linux" and not self._on_cluster():
            os.environ[forking.RUN] = f"{os.getpid()} {uuid.uuid4().hex}"
        tidying.tidy(self.plan, self._freshness, partial_too=True)
        for warning in dict.fromkeys(each for unit in self.plan.units for each in unit.warnings):
            print(f"dgflow: warning: {warning}", file=sys.stderr, flush=True)

    def finish(self) -> None:
        freshness, (report, summary) = freshness_of(self.plan), map(Path, WriteReport.OUTPUTS)
        has_reported = summary.exists() and summary.stat().st_mtime >= self._began
        tidying.tidy(self.plan, freshness, partial_too=has_reported)
        if has_reported:
            print(f"\n{summary.read_text(encoding='utf-8')}Report: {report}", flush=True)
        else:
            for dataset, warnings in self.plan.data_warnings.items():
                for warning in warnings:
                    print(f"dgflow: warning: dataset '{dataset}': {warning}", file=sys.stderr)
        for job in tidying.outdated_exports(self.plan, freshness):
            remedy = f"`dgflow run {job.output}`" if job.spec.ONLY_IN else "A full run"
            print(f"dgflow: {job.output} is outdated. {remedy} makes it again.", file=sys.stderr)

    @cached_property
    def _expects_gpu(self) -> bool:
        device = self.plan.config.device
        return bool(self._on_cluster() or visible_cards()) if device == "auto" else device == "cuda"

    def _is_fresh(self, job: Job) -> bool:
        return not isinstance(job.spec, ReportPartial) and self._freshness.is_fresh(job)

    def _job(self, spec: type[Spec], wildcards: Wildcards) -> Job:
        jobs, output = self.plan.jobs.by_output, spec.OUTPUTS[0].format(**wildcards)
        # Two rules can fit one file's name, and Snakemake then tries the other.
        if output in jobs and isinstance(jobs[output].spec, spec):
            return jobs[output]
        if spec is ReportPartial:
            return plan_partial(self.plan.jobs, self._freshness)
        raise WorkflowError(f"this config does not make {output}. {suggest(output, jobs)}")


def fetched_weights(wildcards: Wildcards, input: Any) -> list[str]:
    """For Snakemake's cache, which must tell apart the weights that one name has meant."""
    with suppress(DgflowError):
        return [Provenance.read(Path(receipt)).identity for receipt in input.weights]
    return []


def _times(file: str) -> tuple[float, float]:
    """Of a file, and of the link to it if it is in Snakemake's cache."""
    return Path(file).stat().st_mtime, Path(file).lstat().st_mtime
