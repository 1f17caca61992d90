"""Tell Snakemake what each job needs: memory, time, threads, a GPU, and its conda environment."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from dgflow.core.gpus import SHARES_OF_A_CARD, visible_cards
from dgflow.core.layout import WORKFLOW
from dgflow.jobs.job import Cost, Spec
from dgflow.pipeline.binding import Pipeline, Wildcards
from dgflow.pipeline.config import Config

MB_PER_GB = 1000
DEFAULT_MEMORY_CAP_MB = 64 * MB_PER_GB


class Scheduling:
    """Supply the functions behind each rule's resources, threads, priority and environment.

    Most methods take the class of a rule's spec, and return a function that Snakemake calls with
    the wildcards of one job.

    Parameters
    ----------
    workflow
        Snakemake's `workflow` object.
    pipeline
        The planned run.
    """

    def __init__(self, workflow: Any, pipeline: Pipeline) -> None:
        self._plan = pipeline.plan
        self._config = pipeline.plan.config
        self._find_job = pipeline.find_job
        # Snakemake gives default resources to every job on a cluster, and to no local one.
        self._is_on_cluster = bool(workflow.resource_settings.default_resources)

    def resources(self, spec: type[Spec]) -> dict[str, Callable[..., int]]:
        """Return a rule's resource functions. Each retry doubles memory and time, up to a cap."""

        def gpu_shares(wildcards: Wildcards) -> int:
            cost = self._find_job(spec, wildcards).cost
            if not uses_gpu(cost, self._config):
                return 0
            if cost.can_share_gpu and not self._is_on_cluster:
                return 1
            return SHARES_OF_A_CARD

        def gpu(wildcards: Wildcards) -> int:
            return gpu_shares(wildcards) // SHARES_OF_A_CARD

        def mem_mb(wildcards: Wildcards, attempt: int) -> int:
            return requested_mb(self._find_job(spec, wildcards).cost, attempt, self._config)

        def runtime(wildcards: Wildcards, attempt: int) -> int:
            return requested_minutes(self._find_job(spec, wildcards).cost, attempt, self._config)

        functions: dict[str, Callable[..., int]] = {"mem_mb": mem_mb, "runtime": runtime}
        if any(job.cost.gpu_minutes for job in self._plan.jobs.of(spec)):
            functions["gpu"] = gpu
            functions["gpu_shares"] = gpu_shares
        return functions

    def threads(self, spec: type[Spec]) -> Callable[[Wildcards], int]:
        """Return a threads function. Only jobs that run a backbone use more than one thread."""

        def threads(wildcards: Wildcards) -> int:
            runs_backbone = bool(self._find_job(spec, wildcards).inputs.get("weights"))
            return self._config.workers if runs_backbone else 1

        return threads

    def priority(self, spec: type[Spec]) -> Callable[[Wildcards], int]:
        """Return a priority function that puts jobs without a seed first, then one seed at a time.

        A partial report can then compare methods on the same seeds.
        """
        seeds = {unit.names: unit.experiment.seeds for unit in self._plan.units}
        first_seed_priority = max(len(unit_seeds) for unit_seeds in seeds.values())

        def priority(wildcards: Wildcards) -> int:
            seed = wildcards.get("seed")
            if seed is None:
                return first_seed_priority + 1
            job = self._find_job(spec, wildcards)
            return first_seed_priority - seeds[job.names].index(int(seed))

        return priority

    def environment(self, wildcards: Wildcards) -> str:
        """Return the file of the conda environment that all jobs use."""
        name = "cuda.yaml" if self._expects_gpu else "cpu.yaml"
        return str(WORKFLOW / "envs" / name)

    @cached_property
    def _expects_gpu(self) -> bool:
        if self._config.device == "auto":
            return self._is_on_cluster or bool(visible_cards())
        return self._config.device == "cuda"


def uses_gpu(cost: Cost, config: Config) -> bool:
    """Return whether a job of this cost asks for a GPU."""
    return cost.gpu_minutes is not None and config.device != "cpu"


def requested_mb(cost: Cost, attempt: int, config: Config) -> int:
    """Return the memory that a job asks for. The first attempt has the number 1."""
    estimate = math.ceil(cost.mem_mb)
    if config.max_memory_gb is None:
        # A job that is expected to need more than the default cap could only fail under it.
        cap = max(DEFAULT_MEMORY_CAP_MB, estimate)
    else:
        cap = math.ceil(config.max_memory_gb * MB_PER_GB)
    return min(estimate * 2 ** (attempt - 1), cap)


def requested_minutes(cost: Cost, attempt: int, config: Config) -> int:
    """Return the time limit that a job asks for. The first attempt has the number 1."""
    estimate = cost.minutes
    if cost.gpu_minutes and uses_gpu(cost, config):
        estimate = cost.gpu_minutes
    return min(math.ceil(estimate) * 2 ** (attempt - 1), config.max_minutes)
