"""Connects a plan to Snakemake's rules."""

import json
import math
import os
import re
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dgflow.config.load import load_config
from dgflow.config.root import Config
from dgflow.core.errors import DgflowError, suggest
from dgflow.core.gpus import visible_cards
from dgflow.core.layout import PACKAGE, WORKFLOW
from dgflow.plan import paths
from dgflow.plan.build import build_plan
from dgflow.plan.jobs import Job
from dgflow.plan.outputs import remove_obsolete

# Inputs go through a pipe, as there can be more than a command line holds. Locations come from
# the environment, where Snakemake does not track them, so moving or reinstalling re-runs nothing.
RUN_JOB = (
    "printf '%s\\n' {params.order:q} {input:q} | "
    '"$DGFLOW_PYTHON" -P "$DGFLOW_LAUNCHER" {log:q} {threads} {output:q}'
)


def site_of(config: Config) -> dict[str, Any]:
    """The locations and the device, which jobs need and no result depends on."""
    site: dict[str, Any] = {"data_dir": config.data_dir, "device": config.device}
    for kind in ("datasets", "backbones", "algorithms"):
        site[kind] = {name: entry.path for name, entry in getattr(config, kind).items()}
    return site


class Pipeline:
    """The plan, as one Snakemake workflow sees it. Exits with a short message if it is invalid."""

    def __init__(self, workflow: Any) -> None:
        self._workflow, self._began = workflow, time.time()
        given = workflow.config_settings
        try:
            self.plan = build_plan(load_config(map(Path, given.configfiles), given.config))
        except DgflowError as error:
            print(f"dgflow: {error}", file=sys.stderr, flush=True)
            # Snakemake would wrap any exception, SystemExit included, in a traceback.
            os._exit(2)
        self._export_locations()
        if not self._on_cluster and self.uses_gpu and "gpu" not in workflow.global_resources:
            workflow.register_resource("gpu", max(1, len(self._cards)))

    def jobs(self, pattern: str) -> "RuleJobs":
        return RuleJobs(self, pattern)

    def names_of(self, kind: str) -> str:
        """A wildcard constraint that admits the planned outputs of one kind."""
        names = [re.escape(output.name) for output in self.plan.outputs if output.kind == kind]
        return "|".join(names) or "none_planned"

    @property
    def uses_gpu(self) -> bool:
        device = self.plan.config.device
        return device == "cuda" or (device == "auto" and (self._on_cluster or bool(self._cards)))

    def environment(self, wildcards: Any) -> str:
        # Snakemake counts an environment's location as part of it, and would repeat every job
        # after a move. This is the first moment at which its triggers can be changed.
        if settings := self._workflow.dag_settings:
            triggers = settings.rerun_triggers
            settings.rerun_triggers = frozenset(t for t in triggers if t.name != "SOFTWARE_ENV")
        return str(WORKFLOW / "envs" / ("cuda.yaml" if self.uses_gpu else "cpu.yaml"))

    def finished_runs(self, wildcards: Any) -> list[int]:
        """Changes whenever a run has finished, so that the partial report is made again."""
        wanted = map(Path, self.plan.jobs[paths.PARTIAL].settings["wanted"])
        return [path.stat().st_mtime_ns for path in wanted if path.exists()]

    def start(self) -> None:
        remove_obsolete(self.plan.outputs)
        # Snakemake's rate limiter leaves one more timer ticking for each finished job, until a long
        # sweep spends a core on them. Its default rate is never reached; a user's own is kept.
        rate = self._workflow.scheduling_settings.max_jobs_per_timespan
        if rate and (rate.max_jobs, rate.timespan) == (100, 1):
            self._workflow.scheduler.job_rate_limiter = None

    def finish(self) -> None:
        summary = Path(paths.SUMMARY)
        if summary.exists() and summary.stat().st_mtime >= self._began:
            print(f"\n{summary.read_text(encoding='utf-8')}Report: {paths.REPORT}", flush=True)

    @cached_property
    def _cards(self) -> list[str]:
        return visible_cards()

    @property
    def _on_cluster(self) -> bool:
        # The executor is not known yet while rules are parsed, nor in a dry run; a profile is.
        resources = self._workflow.resource_settings.default_resources or ()
        has_profile = any(name.startswith("slurm_") for name in resources)
        return has_profile or self._workflow.remote_exec or self._workflow.non_local_exec

    def _export_locations(self) -> None:
        methods = self._workflow.deployment_settings.deployment_method
        in_conda = any(method.name == "CONDA" for method in methods)
        os.environ["DGFLOW_SITE"] = json.dumps(site_of(self.plan.config))
        os.environ["DGFLOW_PYTHON"] = "python" if in_conda else sys.executable
        os.environ["DGFLOW_LAUNCHER"] = str(PACKAGE / "stages" / "launch.py")


@dataclass(frozen=True)
class RuleJobs:
    """Answers Snakemake's questions about the jobs whose output has one pattern."""

    pipeline: Pipeline
    pattern: str

    def inputs(self, wildcards: Any) -> list[str]:
        return list(self._job(wildcards).inputs)

    def order(self, wildcards: Any) -> str:
        return self._job(wildcards).order()

    def gpu(self, wildcards: Any) -> int:
        return int(self._job(wildcards).cost.gpu_minutes is not None and self.pipeline.uses_gpu)

    def threads(self, wildcards: Any) -> int:
        """Networks on images use several threads; all other work is parallel between jobs."""
        return 4 if self._job(wildcards).cost.gpu_minutes else 1

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return math.ceil(self._job(wildcards).cost.mem_mb) * 2 ** (attempt - 1)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        cost = self._job(wildcards).cost
        minutes = cost.gpu_minutes if cost.gpu_minutes and self.gpu(wildcards) else cost.minutes
        return math.ceil(minutes) * 2 ** (attempt - 1)

    def _job(self, wildcards: Any) -> Job:
        jobs, output = self.pipeline.plan.jobs, self.pattern.format(**wildcards)
        if output not in jobs:
            raise DgflowError(f"this config does not make {output}. {suggest(output, jobs)}")
        return jobs[output]
