from dgflow.core.names import slug
from dgflow.core.typed_json import decode
from dgflow.data.splits import Split
from dgflow.jobs.job import Cost
from dgflow.studies.linear import published
from dgflow.studies.linear.jobs import ExportModel, FitPath, RefitPath, SvcPath
from dgflow.studies.linear.settings import LinearExperiment, LinearSettings
from dgflow.studies.shared.study import CellPlan, Study


def plan(cell: CellPlan[LinearExperiment]) -> None:
    experiment, names = cell.experiment, cell.names
    cell.reduce("seeds", len(experiment.seeds), STUDY.default_seeds)
    cell.reduce("values of C", len(experiment.log2_c), len(LinearSettings().log2_c))
    if names.dataset in published.DOMAINS:
        cell.traits.add("published results")
    inputs = {"features": [cell.inputs.features(names.dataset, names.backbone)]}
    slowness, count = 1 if experiment.solver == "path" else 40, len(cell.domains)
    rules = len(set(experiment.selection) - {"oracle"})
    cost = cell.cost_of_paths(slowness * count, slowness * (2 + rules * (count - 2)))
    model, partitioning = decode(SvcPath, experiment.model_dump()), cell.partitioning()
    validations = tuple(rule for rule in experiment.selection if rule != "oracle")
    folds = experiment.folds if "instance_wise" in validations else None
    for target in cell.held_out:
        for seed in experiment.seeds:
            spec = FitPath(model, Split((target,)), partitioning, seed, validations, folds)
            cell.add_run(spec, inputs, cost, held_out=slug(target), seed=seed)
    refit = cell.jobs.add(
        RefitPath(model),
        names,
        inputs,
        cost=cell.cost_of_paths(slowness * count, slowness * 1.5 * count),
    )
    cell.jobs.add(
        ExportModel(), names, {"refit": [refit], "runs": cell.runs}, cost=Cost(seconds=1.5)
    )


STUDY: Study = Study(
    "Linear models", LinearSettings, LinearExperiment, 5, plan, "selection: [instance_wise, oracle]"
)
