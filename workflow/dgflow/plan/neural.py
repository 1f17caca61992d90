"""Plans the studies that train networks: `complexity` and `variance`."""

from itertools import combinations, product
from typing import Any

from dgflow.config.load import config_error
from dgflow.config.studies import PAPER_STEPS, ComplexityExperiment, VarianceExperiment
from dgflow.core.names import slug
from dgflow.plan import paths
from dgflow.plan.algorithms import AlgorithmFile, Algorithms
from dgflow.plan.cells import Cell, split_settings
from dgflow.plan.jobs import Cost, Job, require_few
from dgflow.plan.search import overrides_by_algorithm
from dgflow.plan.sources import Sources

NeuralCell = Cell[ComplexityExperiment | VarianceExperiment]

PAPER_CURVE_STEPS = 15_000
PAPER_INTERVALS = {"small": 100, "other": 300}


def plan_neural(cell: NeuralCell, sources: Sources, algorithms: Algorithms) -> None:
    experiment = cell.experiment
    rows = _rows(cell, algorithms)
    cell.rows = [(algorithm.name, batches) for algorithm, batches in rows]
    cell.reduce("seeds", len(experiment.seeds), experiment.paper_seeds)
    cell.reduce("steps", experiment.steps, PAPER_STEPS)
    cell.reduce("trials", experiment.trials, type(experiment).model_fields["trials"].default)
    trainer = _Trainer(cell, sources, algorithms)
    held_out_sets = _held_out_sets(cell)
    jobs_each = experiment.trials if experiment.finetune else 1
    require_few(len(held_out_sets) * len(experiment.seeds) * len(rows) * jobs_each)
    for held_out, seed in product(held_out_sets, experiment.seeds):
        for algorithm, batches in rows:
            cell.runs += trainer.sweep(algorithm, batches, held_out, seed)
        if trainer.measures(held_out):
            cell.runs += trainer.curve(algorithms.find(cell.key, "ERM"), held_out, seed)


def _rows(cell: NeuralCell, algorithms: Algorithms) -> list[tuple[AlgorithmFile, str]]:
    experiment = cell.experiment
    if isinstance(experiment, ComplexityExperiment):
        found = {algorithms.find(f"{cell.key}.algorithms", name) for name in experiment.algorithms}
        rows = [(algorithm, min(algorithm.batches)) for algorithm in found]
    else:
        rows = []
        for method in {algorithms.find(f"{cell.key}.methods", name) for name in experiment.methods}:
            kinds = [kind for kind in experiment.batches if kind in method.batches]
            if not kinds:
                fault = f"{method.name} needs {method.batches[0]} batches."
                raise config_error(f"{cell.key}.batches", f"{fault} Add them, or drop the method.")
            rows += [(method, kind) for kind in kinds]
    return sorted(rows, key=lambda row: (row[0].name, row[1]))


def _held_out_sets(cell: NeuralCell) -> list[tuple[str, ...]]:
    """Each target alone; and, to leave a domain out, each pair once, since it serves both."""
    sets: list[tuple[str, ...]] = [(domain,) for domain in cell.held_out]
    if "leave_one_domain_out" in cell.experiment.selection:
        sets += [pair for pair in combinations(cell.domains, 2) if set(pair) & set(cell.held_out)]
    return sets


class _Trainer:
    """Adds one cell's training jobs, and those that measure what they trained."""

    def __init__(self, cell: NeuralCell, sources: Sources, algorithms: Algorithms) -> None:
        self.cell, self.jobs, experiment = cell, sources.jobs, cell.experiment
        self.overrides = overrides_by_algorithm(f"{cell.key}.search", experiment.search, algorithms)
        contents = sources.contents(cell.dataset)
        self.examples = sum(contents.sizes.values())
        self.width = sources.width(cell.dataset, cell.backbone)
        is_raw = sources.config.backbones[cell.backbone].library == "raw"
        space = "small" if is_raw and not contents.survey.width else "other"
        self.scale = min(1, experiment.steps / PAPER_STEPS)
        interval = experiment.checkpoint_interval or max(
            1, round(PAPER_INTERVALS[space] * self.scale)
        )
        self.settings: dict[str, Any] = cell.names | {
            "split": split_settings(cell),
            "space": space,
            "steps": experiment.steps,
            "interval": interval,
            "step_scale": self.scale,
        }
        if isinstance(experiment, VarianceExperiment):
            self.settings |= {"batching": _batching(cell.key, experiment, cell)}
        if not experiment.finetune:
            self.settings |= {"hidden_units": experiment.hidden_units}
            self.inputs = sources.features(cell.dataset, cell.backbone)
        elif is_raw:
            raise config_error(
                f"{cell.key}.finetune", f"the backbone '{cell.backbone}' has no weights to train."
            )
        else:
            self.settings |= {"network": sources.backbone_settings(cell.dataset, cell.backbone)}
            self.inputs = [*sources.manifests(cell.dataset), *sources.weights(cell.backbone)]

    def measures(self, held_out: tuple[str, ...]) -> bool:
        """Complexity is defined for the two-layer network alone."""
        experiment = self.cell.experiment
        return experiment.study == "complexity" and not experiment.finetune and len(held_out) == 1

    def sweep(
        self, algorithm: AlgorithmFile, batches: str, held_out: tuple[str, ...], seed: int
    ) -> list[Job]:
        experiment = self.cell.experiment
        keep = self.measures(held_out) or (experiment.keep_weights and len(held_out) == 1)
        own = {"variant": batches, "batches": batches, "keep_weights": "best" if keep else "none"}
        trials = list(range(experiment.trials))
        shares = [[trial] for trial in trials] if experiment.finetune else [trials]
        runs = [self._train(algorithm, held_out, seed, own | {"trials": share}) for share in shares]
        return runs + [self._measure(run) for run in runs if self.measures(held_out)]

    def curve(self, erm: AlgorithmFile, held_out: tuple[str, ...], seed: int) -> list[Job]:
        experiment = self.cell.experiment
        assert isinstance(experiment, ComplexityExperiment)
        if experiment.curve_steps == 0:
            return []
        steps = experiment.curve_steps or round(PAPER_CURVE_STEPS * self.scale)
        own = {"variant": "curve", "batches": "balanced", "keep_weights": "all", "trials": [0]}
        schedule = {"steps": steps + 1, "interval": max(1, steps // experiment.curve_points)}
        run = self._train(erm, held_out, seed, own | schedule)
        return [run, self._measure(run)]

    def _train(
        self, algorithm: AlgorithmFile, held_out: tuple[str, ...], seed: int, own: dict[str, Any]
    ) -> Job:
        settings = (
            self.settings
            | own
            | {
                "algorithm": algorithm.name,
                "module": algorithm.file.stem if algorithm.built_in else None,
                "search": self.overrides(algorithm),
                "held_out": held_out,
                "seed": seed,
            }
        )
        finetune = self.cell.experiment.finetune
        output = self.cell.path(
            paths.FINETUNE_RUN if finetune else paths.HEAD_RUN,
            held_out="+".join(map(slug, held_out)),
            seed=seed,
            algorithm=slug(algorithm.name),
            variant=own["variant"],
            trial=own["trials"][0],
        )
        stage = "finetune_backbone" if finetune else "train_heads"
        return self.jobs.add(
            stage, output, settings, self.inputs, cost=self._cost(settings), code=[algorithm.file]
        )

    def _measure(self, run: Job) -> Job:
        output = run.output.removesuffix(".npz") + ".complexity.json"
        names = {*self.cell.names, "held_out", "seed", "algorithm", "variant"}
        return self.jobs.add(
            "measure_complexity", output, {n: run.settings[n] for n in names}, [run]
        )

    def _cost(self, settings: dict[str, Any]) -> Cost:
        batches = settings["steps"] * len(settings["trials"]) * len(self.cell.domains)
        if self.cell.experiment.finetune:
            return Cost(
                8000 + 4000 * len(self.cell.domains) + 0.2 * self.examples,
                60 + batches / 6,
                60 + batches / 100,
            )
        slowness = 20 if settings["space"] == "small" else 1
        minutes = 20 + slowness * batches / 10_000
        return Cost(4000 + 16e-6 * self.examples * self.width, minutes, minutes)


def _batching(key: str, experiment: VarianceExperiment, cell: NeuralCell) -> dict[str, Any]:
    for setting in ("anchor", "test_mixture"):
        given = cell.own(getattr(experiment, setting))
        sources = [domain for domain in cell.domains if [domain] != cell.held_out]
        if given and (missing := [domain for domain in sources if domain not in given]):
            raise config_error(f"{key}.{setting}", f"gives no weight to: {', '.join(missing)}.")
    for target in cell.held_out:
        mixture = cell.own(experiment.test_mixture)
        if mixture and not any(weight for domain, weight in mixture.items() if domain != target):
            raise config_error(
                f"{key}.test_mixture", f"has no weight left when '{target}' is held out."
            )
    settings = experiment.model_dump(include={"group_by", "min_per_domain"})
    return settings | {"anchor": cell.own(experiment.anchor)}
