"""Find the jobs that a run still has to do, and how long they take by their nominal costs."""

from collections.abc import Sequence

from dgflow.inputs.jobs import DownloadDataset, FetchWeights
from dgflow.jobs.job import Job, Spec
from dgflow.networks.jobs import FineTune
from dgflow.pipeline.plan import Plan, inspect_results


def jobs_to_do(plan: Plan, targets: Sequence[str] = ("all",)) -> list[Job]:
    """Return the jobs that Snakemake would run, each after its inputs.

    Like Snakemake, this walks back from the targets, and stops at any result that is fresh.

    Parameters
    ----------
    plan : Plan
    targets : sequence of str
        Files, or names such as "report", as they are given to `dgflow run`.
    """
    jobs = plan.jobs.of(Spec)
    freshness = inspect_results(plan)
    target_files = {file for target in targets for file in plan.targets.get(target, [target])}
    # Snakemake does not see a part of a job. It runs the job that contains the part.
    parent_by_part = {part: job for job in jobs for part in job.parts}

    needed = {job for job in jobs if not target_files.isdisjoint(job.outputs)}
    to_do = []
    for job in reversed(jobs):
        if job in needed and not freshness.is_fresh(job):
            to_do.append(job)
            for upstream in job.upstream:
                needed.add(parent_by_part.get(upstream, upstream))
    to_do.reverse()
    return to_do


def nominal_wall_seconds(jobs: Sequence[Job], n_cores: int, workers: int) -> float:
    """Return how long these jobs take on cores of the reference machine's speed, without a GPU.

    With few cores, that is their total time shared among the cores. With many, it is the time of
    the longest chain of jobs in which each has to wait for the one before.

    Parameters
    ----------
    jobs : sequence of Job
        The jobs, each after its inputs.
    n_cores : int
    workers : int
        The most cores that one job holds to run a backbone. Any other job holds one.
    """
    parent_by_part = {part: job for job in jobs for part in job.parts}
    end_times: dict[Job, float] = {}
    core_seconds = 0.0
    for job in jobs:
        n_held = min(workers, n_cores) if job.inputs.get("weights") else 1
        seconds = job.cost.seconds if leaves_workers_idle(job) else job.cost.seconds / n_held
        core_seconds += n_held * seconds

        sources = [parent_by_part.get(upstream, upstream) for upstream in job.upstream]
        start_time = max((end_times.get(source, 0) for source in sources), default=0)
        end_times[job] = start_time + seconds

    longest_chain = max(end_times.values(), default=0)
    return max(longest_chain, core_seconds / n_cores)


def leaves_workers_idle(job: Job) -> bool:
    """Return whether a job holds `workers` cores, but is no faster for it without a GPU.

    That is true of fine-tuning, whose other cores only decode images.
    """
    return isinstance(job.spec, FineTune)


def may_download(job: Job) -> bool:
    """Return whether a job may use the network. Only local weights have a checksum."""
    if isinstance(job.spec, FetchWeights):
        return not job.spec.sha256
    return isinstance(job.spec, DownloadDataset)
