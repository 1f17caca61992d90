"""Say what is about to be compared, how long that takes, and how to be faster."""

from contextlib import suppress
from pathlib import Path

from dgflow.api.comparison_config import apply_choices, has_path
from dgflow.api.settings import ComparisonSettings, Wording
from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.console.printing import format_rough_duration
from dgflow.core.errors import DgflowError
from dgflow.core.gpus import visible_cards
from dgflow.core.names import format_count, terminal_safe
from dgflow.estimate.core_speed import measure_core_slowdown
from dgflow.estimate.remaining import jobs_to_do, may_download, nominal_wall_seconds
from dgflow.jobs.job import Job
from dgflow.pipeline.config import experiments_of
from dgflow.pipeline.plan import Plan, build_plan
from dgflow.pipeline.scheduling import uses_gpu
from dgflow.studies.compare.settings import CompareExperiment
from dgflow.studies.compare.splits import ComparePlan

QUICK_CHOICES: ComparisonSettings = {
    "backbones": ["resnet18_a1"],
    "methods": ["linear"],
    "seeds": 1,
}
"""Each of these is a way to shorten a run."""
# Apart from the fastest, a choice is named only if it cuts the time to this share or less.
WORTHWHILE_SHARE = 0.7


def print_comparisons(plan: Plan, path: Path) -> None:
    """Print the methods, backbones and tests of each comparison on the dataset at a path."""
    # The units of one comparison differ only in their backbone, so any of them will do.
    units: dict[tuple[str, str], ComparePlan] = {}
    for unit in plan.units:
        is_comparison = isinstance(unit.experiment, CompareExperiment)
        if is_comparison and has_path(plan.config.datasets[unit.names.dataset], path):
            units[unit.config_path, unit.names.dataset] = unit

    for unit in units.values():
        experiment = unit.experiment
        lines = [f"Comparing on {unit.names.dataset}:"]
        lines.append(f"  methods    {', '.join(experiment.methods)}")
        if experiment.backbones != ["raw"]:
            lines.append(f"  backbones  {', '.join(experiment.backbones)}")
        domains = format_count(len(unit.held_out), "held-out domain")
        seeds = format_count(len(experiment.seeds), "seed")
        lines.append(f"  scored by  {experiment.metric} on {domains}, with {seeds}")
        if unit.is_forward:
            lines.append(f"  in order   {', '.join(unit.domains)}")
        print("", *map(terminal_safe, lines), sep="\n")


def print_duration(
    plan: Plan, path: Path, choices: ComparisonSettings, snakemake: SnakemakeCall, wording: Wording
) -> None:
    """Print how long a local run's remaining jobs should take, and how to make it faster.

    Parameters
    ----------
    plan : Plan
        The plan of the run.
    path : Path
        The dataset's folder or file.
    choices : dict
        The comparison's settings that the user gave. No other value is suggested for these.
    snakemake : SnakemakeCall
        This has the run's targets and its number of cores.
    wording : Wording
        How the user types settings.
    """
    targets = snakemake.settings.targets or ["all"]
    jobs = jobs_to_do(plan, targets)
    if not jobs:
        return
    n_cores = snakemake.n_cores
    slowdown = measure_core_slowdown()

    def wall_seconds(jobs: list[Job]) -> float:
        return slowdown * nominal_wall_seconds(jobs, n_cores, plan.config.workers)

    seconds = wall_seconds(jobs)
    duration = f"about {format_rough_duration(seconds)} on {format_count(n_cores, 'core')}"
    if any(may_download(job) for job in jobs):
        duration += ", plus any downloads"
    if any(uses_gpu(job.cost, plan.config) for job in jobs) and visible_cards():
        print(f"\nWithout your GPU, this would take {duration}.")
        print("For an estimate with the GPU, run `dgflow estimate`.")
    else:
        print(f"\nThis should take {duration}.")

    seconds_by_choice = {}
    for setting, quick_plan in _plan_quick_runs(plan, path, choices).items():
        typed = wording.write({setting: QUICK_CHOICES[setting]})
        seconds_by_choice[typed] = wall_seconds(jobs_to_do(quick_plan, targets))
    if lines := _describe_faster_runs(seconds_by_choice, seconds):
        which = f"one of these {wording.noun}s" if len(lines) > 1 else f"this {wording.noun}"
        action = "use" if snakemake.settings.dryrun else f"{wording.restart} with"
        print(f"For a faster run, {action} {which}:")
        print(*lines, sep="\n")


def _plan_quick_runs(plan: Plan, path: Path, choices: ComparisonSettings) -> dict[str, Plan]:
    """Return the plan that each of `QUICK_CHOICES` would give, for those that suit this run."""
    plans = {}
    for setting, value in QUICK_CHOICES.items():
        if setting in choices:
            continue
        # A choice may not suit the config, as a network does not suit a table.
        with suppress(DgflowError):
            config = apply_choices(plan.config, path, {setting: value})
            if experiments_of(config) != experiments_of(plan.config):
                plans[setting] = build_plan(config)
    return plans


def _describe_faster_runs(seconds_by_choice: dict[str, float], full_seconds: float) -> list[str]:
    """Return a line for the choice that saves the most time, and for any others that save much."""
    lines: list[str] = []
    for choice in sorted(seconds_by_choice, key=lambda choice: seconds_by_choice[choice]):
        seconds = seconds_by_choice[choice]
        duration = format_rough_duration(seconds)
        limit = WORTHWHILE_SHARE * full_seconds if lines else full_seconds
        if seconds < limit and duration != format_rough_duration(full_seconds):
            lines.append(f"  {choice}  (about {duration})")
    return lines
