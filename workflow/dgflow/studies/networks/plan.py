"""Plans the training of one cell's networks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

from dgflow.core.errors import config_error
from dgflow.core.names import slug
from dgflow.data.splits import Split
from dgflow.jobs.job import Cost, Inputs, Job, require_few
from dgflow.studies.networks.algorithms import Algorithms, Recipe
from dgflow.studies.networks.costs import TrainingCosts
from dgflow.studies.networks.jobs import (
    Batching,
    FineTune,
    TrainHeads,
    Training,
)
from dgflow.studies.networks.settings import PAPER_STEPS, NetworkExperiment
from dgflow.studies.shared.jobs import Row
from dgflow.studies.shared.study import CellPlan

PAPER_SEEDS = 3
PAPER_INTERVALS = {"small": 100, "other": 300, "head": 300}

Method = tuple[Recipe, Batching]


class Trainer:
    def __init__(
        self, cell: CellPlan[NetworkExperiment], finetune: bool, space: str = "other"
    ) -> None:
        """`space` is searched unless the inputs are raw pixels."""
        self.cell, self.finetune, experiment, names = cell, finetune, cell.experiment, cell.names
        self.algorithms = Algorithms(cell.own_algorithms)
        self.overrides = self.algorithms.overrides(f"{cell.key}.search", experiment.search)
        self.encoding = cell.inputs.encoding(names.dataset, names.backbone)
        self.space = "small" if self.encoding.shape else space
        self.scale = min(1, experiment.steps / PAPER_STEPS)
        # The papers' heads stay in float32, unless their own experiment says otherwise.
        usual = cell.inputs.precision if finetune or space == "head" else "float32"
        self.precision = experiment.precision or usual
        contents, width = (
            cell.inputs.contents(names.dataset),
            cell.inputs.width(names.dataset, names.backbone),
        )
        self.costs = TrainingCosts(contents.sizes, width, contents.classes)
        cell.traits.update(["networks"] if finetune else ["networks", "frozen features"])
        if finetune and not cell.inputs.weights(names.backbone):
            fault = f"the backbone '{names.backbone}' has no weights to train."
            raise config_error(f"{cell.key}.finetune", fault)

    def find(self, setting: str, names: Sequence[str]) -> list[Recipe]:
        key = f"{self.cell.key}.{setting}"
        found = {self.algorithms.find(key, name) for name in names}
        for part in sorted((part for each in found for part in each.parts), key=lambda p: p.rank):
            if part.says("FINETUNE_ONLY") and not self.finetune:
                fault = f"{part.name} works on a backbone. Set `finetune: true`, or drop it."
                raise config_error(key, fault)
            self.cell.warnings += filter(None, [part.warning])
        return sorted(found, key=lambda algorithm: algorithm.name)

    def rounds(self, methods: Sequence[Method]) -> Iterator[tuple[Split, int]]:
        """Makes `methods` the cell's rows, and gives the papers' splits with each seed."""
        cell, experiment = self.cell, self.cell.experiment
        cell.reduce("seeds", len(experiment.seeds), PAPER_SEEDS)
        cell.reduce("steps", experiment.steps, PAPER_STEPS)
        cell.reduce("trials", experiment.trials, type(experiment).model_fields["trials"].default)
        has_one_source = len(cell.domains) == 2
        rows = (
            Row(file.name, batching.kind, file.rank, has_one_source and file.compares_domains)
            for file, batching in methods
        )
        cell.rows = sorted(rows, key=lambda row: row.rank)
        tests: list[tuple[str, ...]] = [(domain,) for domain in cell.held_out]
        if "leave_one_domain_out" in experiment.selection:
            # Each pair once, since it serves both of its domains.
            targets = set(cell.held_out)
            tests += [pair for pair in combinations(cell.domains, 2) if targets.intersection(pair)]
        jobs_each = experiment.trials if self.finetune else 1
        require_few(len(tests) * len(experiment.seeds) * len(methods) * jobs_each)
        return product(map(Split, tests), experiment.seeds)

    def training(self, method: Method, split: Split, seed: int, keep: bool = False) -> Training:
        """The spec of all trials of a method."""
        (algorithm, batching), experiment = method, self.cell.experiment
        anchor = {} if algorithm.ignores("anchor") else self.cell.own(batching.anchor, split.test)
        by_class = batching.by_class and not algorithm.ignores("group_by")
        interval = max(1, round((algorithm.interval or PAPER_INTERVALS[self.space]) * self.scale))
        owners = "", *(part.name for part in algorithm.parts), algorithm.name
        keeps = (keep or experiment.keep_weights) and len(split.test) == 1
        sources, most = len(split.sources(self.cell.domains)), experiment.domains_per_batch
        sampled = most if most and most < sources else None
        return Training(
            algorithm.source,
            replace(batching, anchor=anchor, by_class=by_class, domains=sampled),
            {name: x for owner in owners for name, x in self.overrides.get(owner, {}).items()},
            split,
            self.cell.partitioning_of_sources(split),
            seed,
            tuple(range(experiment.trials)),
            self.space,
            experiment.steps,
            experiment.checkpoint_interval or interval,
            self.scale,
            "best" if keeps else "none",
            selects_last=algorithm.says("SELECTS_LAST"),
        )

    def add(self, training: Training, normalise: str = "none", **wildcards: str) -> list[Job]:
        return [
            self.cell.add_run(
                spec, inputs, cost, precision=self.precision, **wildcards_of(spec) | wildcards
            )
            for spec, inputs, cost in self.work(training, normalise)
        ]

    def work(self, training: Training, normalise: str) -> list[tuple[Training, Inputs, Cost]]:
        """One job for the trials of a head, or one for each trial of a backbone."""
        cell, specs = self.cell, list[Training]()
        if self.finetune:
            whole = FineTune(**vars(training), encoding=self.encoding)
            specs += [replace(whole, trials=(trial,)) for trial in training.trials]
            inputs = cell.images_of(training.split)
        else:
            hidden_units = cell.experiment.hidden_units
            specs += [TrainHeads(**vars(training), hidden_units=hidden_units, normalise=normalise)]
            inputs = cell.features_of(training.split)
        return [(spec, inputs, self.costs.of(spec)) for spec in specs]


def wildcards_of(spec: Training) -> dict[str, Any]:
    return {
        "held_out": "+".join(map(slug, spec.split.test)),
        "seed": spec.seed,
        "algorithm": "+".join(slug(part.name) for part in spec.algorithm.parts or [spec.algorithm]),
        "variant": spec.variant,
        "trial": spec.trials[0],
    }
