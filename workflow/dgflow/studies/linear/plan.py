"""Plans the jobs of the study `linear`."""

from dgflow.core.errors import config_error
from dgflow.core.names import slug
from dgflow.data.links import count_shared
from dgflow.data.splits import Split
from dgflow.evaluation.tasks import Classification
from dgflow.experiments.plan import UnitPlan
from dgflow.jobs.job import Cost, Inputs
from dgflow.networks.plan import normalise_as_in_papers
from dgflow.studies.linear import published
from dgflow.studies.linear.jobs import ExportModel, FitPath, RefitPath, SvcPath, VaryDomains
from dgflow.studies.linear.settings import LinearExperiment, LinearSettings

LinearPlan = UnitPlan[LinearExperiment]

DEFAULT_SEEDS = 5

RELATIVE_FIT_TIME = {"path": 1, "liblinear": 40}
"""The time that each solver takes to fit a path, for estimating the cost of jobs."""

MIN_SAMPLE_FIT_TIME = 0.2
"""However small a sample is, its fit takes many iterations, and this share of a full fit's time."""


def plan(unit: LinearPlan) -> None:
    """Add a run for each held-out domain and seed, the exported model, and any `domain_counts`."""
    experiment = unit.experiment
    unit.note_reduction("seeds", len(experiment.seeds), DEFAULT_SEEDS)
    unit.note_reduction("values of C", len(experiment.log2_c), len(LinearSettings().log2_c))
    is_in_paper = published.name_in_paper(unit.names.dataset) in published.DATASETS
    if is_in_paper and isinstance(unit.task, Classification):
        unit.traits.add("published results")

    normalise: str = experiment.normalise
    # The paper has no regression, for which "auto" means what it does in a comparison.
    if normalise == "auto" and isinstance(unit.task, Classification):
        normalise = normalise_as_in_papers(unit.inputs.contents(unit.names.dataset).survey)
    model = SvcPath(
        log2_c=tuple(experiment.log2_c),
        solver=experiment.solver,
        loss=experiment.loss,
        multiclass=experiment.multiclass,
        intercept_scaling=experiment.intercept_scaling,
        normalise=normalise,
    )
    features = unit.inputs.features(unit.names.dataset, unit.names.backbone)
    inputs = {"features": [unit.inputs.subset(features, tuple(unit.domains))]}
    _add_held_out_runs(unit, model, inputs)
    # The export reads the runs that have been planned so far, so it comes before any others.
    _add_exported_model(unit, model, inputs)
    if experiment.domain_counts or experiment.example_counts:
        _add_domain_count_runs(unit, model, inputs)


def _add_held_out_runs(unit: LinearPlan, model: SvcPath, inputs: Inputs) -> None:
    """Add a job that fits and cross-validates a path, for each held-out domain and seed."""
    experiment = unit.experiment
    validations = tuple(rule for rule in experiment.selection if rule != "oracle")
    folds = experiment.folds if "instance_wise" in validations else None
    partitioning = unit.partitioning()

    # A path is a fit at every C. A job fits one path without the held-out domain and one with it.
    # Cross-validating over k source domains then takes k fits on (k − 1)/k of the data, which is
    # as much work as k − 1 whole paths.
    n_domains = len(unit.domains)
    n_paths = 2 + len(validations) * (n_domains - 2)
    fit_time = RELATIVE_FIT_TIME[model.solver]
    cost = unit.cost_of_paths(
        budgeted_paths=fit_time * n_domains, expected_paths=fit_time * n_paths
    )

    for target in unit.held_out:
        for seed in experiment.seeds:
            spec = FitPath(
                model=model,
                split=Split((target,)),
                partitioning=partitioning,
                seed=seed,
                validations=validations,
                folds=folds,
            )
            unit.add_run(spec, inputs, cost, held_out=slug(target), seed=seed)


def _add_exported_model(unit: LinearPlan, model: SvcPath, inputs: Inputs) -> None:
    """Add the jobs that refit the model on all domains and save it for `dgflow predict`."""
    n_domains = len(unit.domains)
    fit_time = RELATIVE_FIT_TIME[model.solver]
    refit_cost = unit.cost_of_paths(fit_time * n_domains, fit_time * 1.5 * n_domains)
    refit = unit.jobs.add(RefitPath(model), unit.names, inputs, cost=refit_cost)
    export_inputs = {"refit": [refit], "runs": list(unit.runs)}
    export = ExportModel(unit.inputs.contents(unit.names.dataset).survey.label_type)
    unit.jobs.add(export, unit.names, export_inputs, cost=Cost(seconds=1.5))


def _add_domain_count_runs(unit: LinearPlan, model: SvcPath, inputs: Inputs) -> None:
    """Add a job for each seed that compares samples from different numbers of source domains."""
    _check_domain_counts(unit)
    domain_counts = tuple(unit.experiment.domain_counts)
    example_counts = _choose_example_counts(unit)
    unit.traits.add("domain counts")

    n_samples = len(unit.held_out) * len(domain_counts) * len(example_counts)
    n_paths = RELATIVE_FIT_TIME[model.solver] * n_samples
    sample_share = max(example_counts) / unit.inputs.contents(unit.names.dataset).examples
    cost = unit.cost_of_paths(n_paths, n_paths * max(sample_share, MIN_SAMPLE_FIT_TIME))

    for seed in unit.experiment.seeds:
        spec = VaryDomains(
            model=model,
            held_out=tuple(unit.held_out),
            seed=seed,
            domain_counts=domain_counts,
            example_counts=example_counts,
        )
        unit.add_run(spec, inputs, cost, seed=seed)


def _check_domain_counts(unit: LinearPlan) -> None:
    """Raise a config error if the dataset or the other settings do not allow `domain_counts`."""
    key = f"{unit.config_path}.domain_counts"
    domain_counts = unit.experiment.domain_counts
    n_sources = len(unit.domains) - 1
    if len(domain_counts) < 2:
        raise config_error(key, "needs two numbers of source domains or more, as in [1, 2].")
    if max(domain_counts) > n_sources:
        raise config_error(
            key,
            f"asks for {max(domain_counts)} sources, and '{unit.names.dataset}' has {n_sources} "
            "with one held out.",
        )
    if unit.for_this_dataset(unit.experiment.train_fraction):
        raise config_error(key, "samples whole domains, and cannot go with `train_fraction`.")


def _choose_example_counts(unit: LinearPlan) -> tuple[int, ...]:
    """Return the sizes of the samples, or raise a config error if the data cannot provide them.

    The default is the largest size that every draw of source domains can provide, and half of it.
    """
    experiment = unit.experiment
    fewest_domains = min(experiment.domain_counts)
    most_domains = max(experiment.domain_counts)
    contents = unit.inputs.contents(unit.names.dataset)
    # An example that is linked to another domain is not always available for training.
    n_shared = count_shared(contents.survey.links)
    sizes = {domain: contents.sizes[domain] - n_shared[domain] for domain in unit.domains}
    # If only one domain is ever held out, then that domain is never a source.
    sources = [domain for domain in sizes if unit.held_out != [domain]]
    smallest_source = min(sources, key=lambda domain: sizes[domain])
    max_examples = fewest_domains * sizes[smallest_source]

    if experiment.example_counts:
        example_counts = experiment.example_counts
    elif max_examples // 2 >= most_domains:
        example_counts = [max_examples // 2, max_examples]
    else:
        example_counts = [max_examples]

    if max(example_counts) > max_examples:
        raise config_error(
            f"{unit.config_path}.example_counts",
            f"'{smallest_source}' of '{unit.names.dataset}' has {sizes[smallest_source]:,} "
            f"examples of its own, so a draw of {fewest_domains} of the domains can give "
            f"{max_examples:,} at most.",
        )
    if min(example_counts) < most_domains:
        setting = "example_counts" if experiment.example_counts else "domain_counts"
        raise config_error(
            f"{unit.config_path}.{setting}",
            f"{most_domains} domains cannot share {min(example_counts)} examples.",
        )
    return tuple(example_counts)
