"""Plans the studies that fit linear models: `linear` and `simulation`."""

from dgflow.config.studies import LinearExperiment, LinearSettings, SimulationExperiment
from dgflow.core.names import slug
from dgflow.plan import paths
from dgflow.plan.cells import Cell, split_settings
from dgflow.plan.jobs import Cost, Jobs
from dgflow.plan.sources import Sources

SOLVER_SETTINGS = {"log2_c", "solver", "loss", "multiclass", "intercept_scaling", "normalise"}


def plan_linear(cell: Cell[LinearExperiment], sources: Sources) -> None:
    experiment, jobs = cell.experiment, sources.jobs
    cell.reduce("seeds", len(experiment.seeds), experiment.paper_seeds)
    cell.reduce("values of C", len(experiment.log2_c), len(LinearSettings().log2_c))
    features, contents = (
        sources.features(cell.dataset, cell.backbone),
        sources.contents(cell.dataset),
    )
    width = sources.width(cell.dataset, cell.backbone)
    rows = sum(contents.sizes.values())
    slowness = 1 if experiment.solver == "path" else 40
    cost = Cost(
        mem_mb=1500
        + 16e-6 * rows * (width + 10 * contents.classes)
        + 64e-6 * min(rows, width) ** 2,
        minutes=20 + slowness * rows * width * contents.classes * len(cell.domains) / 2e8,
    )
    shared = cell.names | {"model": experiment.model_dump(include=SOLVER_SETTINGS)}
    settings = shared | {"split": split_settings(cell)}
    settings |= experiment.model_dump(include={"selection", "folds"})
    for held_out in cell.held_out:
        for seed in experiment.seeds:
            output = cell.path(paths.LINEAR_RUN, held_out=slug(held_out), seed=seed)
            own = {"held_out": [held_out], "seed": seed}
            cell.runs.append(jobs.add("fit_linear", output, settings | own, features, cost=cost))
    refit = jobs.add("refit_linear", cell.path(paths.LINEAR_REFIT), shared, features, cost=cost)
    jobs.add("export_model", cell.path(paths.MODEL), cell.description(), [refit, *cell.runs])


def plan_simulation(cell: Cell[SimulationExperiment], jobs: Jobs) -> None:
    experiment = cell.experiment
    world = experiment.model_dump(exclude={"study", "name", "seeds"})
    values = max(experiment.domain_counts) * max(experiment.domain_sizes) * experiment.dimensions
    cost = Cost(1500 + 200e-6 * values, 20 + values / 1e6)
    for seed in experiment.seeds:
        output = cell.path(paths.SIMULATION_RUN, seed=seed)
        settings = cell.names | {"seed": seed, "world": world}
        cell.runs.append(jobs.add("simulate", output, settings, cost=cost))
