"""Connect a plan to Snakemake, by supplying the functions that the rules are written with.

Snakemake decides what to run from files' times, but dgflow decides from each result's header.
Two things make Snakemake follow the headers:

- `Pipeline.rerun_if_stale` forces every job whose stored result is not fresh.
- `Pipeline.planned` hides from a fresh job every input that would make Snakemake run it.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient, strip_wildcard_constraints

from dgflow.core import memo
from dgflow.core.digest import canonical_json
from dgflow.core.errors import DgflowError, suggest
from dgflow.core.layout import PACKAGE
from dgflow.core.typed_json import encode
from dgflow.jobs.client import RUN_VARIABLE
from dgflow.jobs.context import JobRequest
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Job, Spec
from dgflow.jobs.record import Provenance
from dgflow.migrate.accepted import RECORD_FILE, load_accepted
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan, inspect_results
from dgflow.pipeline.presentation import plan_partial
from dgflow.pipeline.tidying import remove_unneeded_rows
from dgflow.studies.shared.jobs import ReportPartial

Wildcards = Mapping[str, str]

# A job runs in the conda environment that Snakemake activated for it, or else in the Python that
# runs Snakemake. Its request arrives on standard input.
LAUNCH_COMMAND = """
[ "${{CONDA_PREFIX-}}" = "$DGFLOW_OUTER_CONDA" ] || DGFLOW_PYTHON="$CONDA_PREFIX/bin/python"
exec "$DGFLOW_PYTHON" -P -S "$DGFLOW_LAUNCHER" {log:q} {threads} <<< {params.job:q}
"""


class Pipeline:
    """Plan a run from its config, and answer Snakemake's questions about each job.

    Most methods take the class of a rule's spec, and return a function that Snakemake calls with
    the wildcards of one job. The rule also serves every subclass that inherits `OUTPUTS` and `RUN`.

    Parameters
    ----------
    workflow
        Snakemake's `workflow` object.

    Attributes
    ----------
    plan
        Every job that the config asks for.
    freshness
        The state of their results before the run.
    """

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        is_dry_run = workflow.output_settings.dryrun
        if is_dry_run or not workflow.is_main_process:
            memo.stop_writing()

        # The config files are read again, because Snakemake's own `config` has already turned
        # names such as 007 and no into a number and a boolean.
        settings = workflow.config_settings
        config = load_config(map(Path, settings.configfiles), settings.config)
        self.plan = build_plan(config)

        if workflow.is_main_process:
            self.freshness = inspect_results(self.plan)
            if not is_dry_run:
                _save_accepted_results()
                remove_unneeded_rows(self.plan, self.freshness)
        else:
            # Under any cluster executor but SLURM's, each job reads the Snakefile again. It uses
            # what the main process has accepted, and reads only the headers that concern it.
            self.freshness = Freshness()
            os.environ.pop(RUN_VARIABLE, None)

        # A part has no rule of its own, so Snakemake must wait for the job that contains it.
        self._owners = {part: job for job in self.plan.jobs.of(Spec) for part in job.parts}

        # Locations travel in the environment and not in params, so that no `--cache` entry
        # depends on them.
        os.environ["DGFLOW_RUNTIME"] = json.dumps(encode(self.plan.runtime))
        os.environ["DGFLOW_LAUNCHER"] = str(PACKAGE / "jobs" / "client.py")
        os.environ["DGFLOW_PYTHON"] = sys.executable
        os.environ["DGFLOW_OUTER_CONDA"] = os.environ.get("CONDA_PREFIX", "")

    def find_job(self, spec: type[Spec], wildcards: Wildcards) -> Job:
        """Return the planned job that a rule's wildcards stand for."""
        jobs = self.plan.jobs.by_output
        output = spec.OUTPUTS[0].format(**wildcards)
        if output in jobs and isinstance(jobs[output].spec, spec):
            return jobs[output]
        if spec is ReportPartial:
            return plan_partial(self.plan.jobs, self.freshness)
        # Two rules can match one file's name. After this error, Snakemake tries the other.
        raise WorkflowError(f"this config does not make {output}. {suggest(output, jobs)}")

    def planned(self, spec: type[Spec], pattern: str) -> Callable[[Wildcards], list[str]]:
        """Return an input function for those of a job's planned inputs that match `pattern`.

        The pattern may contain the rule's wildcards, and `*` for whatever the plan lists.
        """

        def inputs(wildcards: Wildcards) -> list[str]:
            job = self.find_job(spec, wildcards)
            producers = self._matching_inputs(job, pattern.format(**wildcards))
            if not self._is_fresh(job) or self._is_forced(job):
                return list(producers)

            # A fresh job must not run. So Snakemake is not told of inputs that are yet to be made,
            # and is told to ignore the time of any input that is newer than the output.
            output_time = min(min(_modification_times(output)) for output in job.outputs)
            files = []
            for file, producer in producers.items():
                if self._is_fresh(producer):
                    is_newer = max(_modification_times(file)) > output_time
                    files.append(ancient(file) if is_newer else file)
            return files

        return inputs

    def rerun_if_stale(self, spec: type[Spec]) -> Callable[[Wildcards], list[str]]:
        """Return an input function that forces a job if it has a result that is not fresh.

        It adds no files. It is an input function only because Snakemake calls those for exactly
        the jobs that a run needs, before it decides which of them to run.
        """

        def force_if_stale(wildcards: Wildcards) -> list[str]:
            job = self.find_job(spec, wildcards)
            has_result = any(Path(output).exists() for output in job.outputs)
            if has_result and not self._is_fresh(job):
                self.force(job.outputs)
            return []

        return force_if_stale

    def job_request(self, spec: type[Spec]) -> Callable[[Wildcards], str]:
        """Return a params function that gives a job's `JobRequest` as JSON."""

        def request(wildcards: Wildcards) -> str:
            job = self.find_job(spec, wildcards)
            if not self._workflow.is_main_process:
                self._require_current_inputs(job)
            return canonical_json(encode(JobRequest.from_job(job)))

        return request

    def run_function(self, spec: type[Spec], function: str) -> str:
        """Return the shell command of a rule whose jobs call `function`, given as `module:name`.

        The launcher takes the function from `Spec.RUN`, which jobs without a rule need too. A rule
        that names any other function is refused as soon as the Snakefile is read.
        """
        planned_classes = {type(job.spec) for job in self.plan.jobs.of(spec)}
        for spec_class in (spec, *planned_classes):
            if function != spec_class.RUN:
                raise WorkflowError(
                    f"dgflow: a Snakemake rule runs {function}, but {spec_class.__name__}.RUN is "
                    f"{spec_class.RUN}. Make them the same."
                )
        return LAUNCH_COMMAND

    def names_pattern(self, spec: type[Spec]) -> str:
        """Return a regular expression for the planned file names, without suffix, of a spec."""
        names = {Path(job.output).stem for job in self.plan.jobs.of(spec)}
        return "|".join(re.escape(name) for name in sorted(names)) or "none_planned"

    def force(self, outputs: list[str]) -> None:
        """Make Snakemake run the job of these files, as it does for an incomplete job."""
        self._workflow.dag.forcefiles.update(outputs)

    def _require_current_inputs(self, job: Job) -> None:
        """Stop a cluster's job whose inputs were made for another plan than its own.

        Such a job has planned again from today's data and config. If those have changed since the
        run began, it would store a result of the old inputs under the key of the new ones.
        """
        for upstream in job.upstream:
            if self.freshness.is_outdated(upstream):
                raise WorkflowError(
                    f"dgflow: {upstream.output} is outdated, because the data, the config or an "
                    "algorithm changed during this run. Run again."
                )

    def _matching_inputs(self, job: Job, pattern: str) -> dict[str, Job]:
        """Return the job's input files that match a pattern, each with the job that makes it."""
        producers = {}
        for upstream in job.upstream:
            producer = self._owners.get(upstream, upstream)
            for file in producer.outputs:
                if file == pattern or fnmatchcase(file, pattern):
                    producers[file] = producer
        return producers

    def _is_fresh(self, job: Job) -> bool:
        # A partial report shows whatever has finished by now, so it is always made again.
        return not isinstance(job.spec, ReportPartial) and self.freshness.is_fresh(job)

    def _is_forced(self, job: Job) -> bool:
        """Return whether Snakemake will run the job anyway, as with `--forcerun`."""
        if not self._workflow.dag.forcefiles.isdisjoint(job.outputs):
            return True
        return not self._forced_output_patterns.isdisjoint(job.spec.OUTPUTS)

    @cached_property
    def _forced_output_patterns(self) -> set[str]:
        patterns: set[str] = set()
        for rule in self._workflow.dag.forcerules:
            patterns.update(strip_wildcard_constraints(output) for output in rule.output)
        return patterns


def fetched_weights(wildcards: Wildcards, input: Any) -> list[str]:
    """Return the hashes of a job's pretrained weights, once they have been fetched.

    As a param, this lets `--cache` tell apart the different weights that one name has meant.
    """
    try:
        return [Provenance.read(Path(receipt)).identity for receipt in input.weights]
    except DgflowError:
        return []


def _save_accepted_results() -> None:
    try:
        load_accepted().save()
    except OSError as error:
        # The run cannot go on, because its jobs would take the accepted results to be outdated.
        raise DgflowError(f"cannot write {RECORD_FILE}: {error.strerror}.") from error


def _modification_times(file: str) -> tuple[float, float]:
    """Return the times of a file and of the link to it, which differ if it is in a `--cache`."""
    path = Path(file)
    return path.stat().st_mtime, path.lstat().st_mtime
