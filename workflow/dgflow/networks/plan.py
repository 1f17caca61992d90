"""Plans the training of one unit's networks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

from dgflow.core.errors import config_error
from dgflow.core.names import slug
from dgflow.data.splits import Split
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.unit import MethodSpec
from dgflow.jobs.job import Cost, Inputs, Job, require_few
from dgflow.networks.algorithms import Algorithms, AlgorithmSpec
from dgflow.networks.costs import TrainingCosts
from dgflow.networks.jobs import (
    Batching,
    FineTune,
    TrainHeads,
    Training,
)
from dgflow.networks.settings import PAPER_STEPS, NetworkExperiment

PAPER_SEEDS = 3
PAPER_INTERVALS = {"small": 100, "other": 300, "head": 300}

Method = tuple[AlgorithmSpec, Batching]


class Trainer:
    def __init__(
        self, unit: UnitPlan[NetworkExperiment], finetune: bool, space: str = "other"
    ) -> None:
        """`space` is searched unless the inputs are raw pixels."""
        self.unit, self.finetune, experiment, names = unit, finetune, unit.experiment, unit.names
        self.algorithms = Algorithms(unit.own_algorithms)
        self.overrides = self.algorithms.overrides(f"{unit.key}.search", experiment.search)
        self.encoding = unit.inputs.encoding(names.dataset, names.backbone)
        self.space = "small" if self.encoding.shape else space
        self.scale = min(1, experiment.steps / PAPER_STEPS)
        # The papers' heads stay in float32, unless their own experiment says otherwise.
        usual = unit.inputs.precision if finetune or space == "head" else "float32"
        self.precision = experiment.precision or usual
        contents, width = (
            unit.inputs.contents(names.dataset),
            unit.inputs.width(names.dataset, names.backbone),
        )
        self.costs = TrainingCosts(contents.sizes, width, contents.classes)
        unit.traits.update(["networks"] if finetune else ["networks", "frozen features"])
        if finetune and not unit.inputs.weights(names.backbone):
            fault = f"the backbone '{names.backbone}' has no weights to train."
            raise config_error(f"{unit.key}.finetune", fault)

    def find(self, setting: str, names: Sequence[str]) -> list[AlgorithmSpec]:
        key = f"{self.unit.key}.{setting}"
        found = {self.algorithms.find(key, name) for name in names}
        for part in sorted((part for each in found for part in each.parts), key=lambda p: p.rank):
            if part.says("FINETUNE_ONLY") and not self.finetune:
                fault = f"{part.name} works on a backbone. Set `finetune: true`, or drop it."
                raise config_error(key, fault)
            self.unit.warnings += filter(None, [part.warning])
        return sorted(found, key=lambda algorithm: algorithm.name)

    def rounds(self, methods: Sequence[Method]) -> Iterator[tuple[Split, int]]:
        """Makes `methods` the unit's rows, and gives the papers' splits with each seed."""
        unit, experiment = self.unit, self.unit.experiment
        unit.reduce("seeds", len(experiment.seeds), PAPER_SEEDS)
        unit.reduce("steps", experiment.steps, PAPER_STEPS)
        unit.reduce("trials", experiment.trials, type(experiment).model_fields["trials"].default)
        has_one_source = len(unit.domains) == 2
        rows = (
            MethodSpec(
                file.name, batching.kind, file.rank, has_one_source and file.compares_domains
            )
            for file, batching in methods
        )
        unit.methods = sorted(rows, key=lambda row: row.rank)
        tests: list[tuple[str, ...]] = [(domain,) for domain in unit.held_out]
        if "leave_one_domain_out" in experiment.selection:
            # Each pair once, since it serves both of its domains.
            targets = set(unit.held_out)
            tests += [pair for pair in combinations(unit.domains, 2) if targets.intersection(pair)]
        jobs_each = experiment.trials if self.finetune else 1
        require_few(len(tests) * len(experiment.seeds) * len(methods) * jobs_each)
        return product(map(Split, tests), experiment.seeds)

    def training(self, method: Method, split: Split, seed: int, keep: bool = False) -> Training:
        """The spec of all trials of a method."""
        (algorithm, batching), experiment = method, self.unit.experiment
        anchor = {} if algorithm.ignores("anchor") else self.unit.own(batching.anchor, split.test)
        by_class = batching.by_class and not algorithm.ignores("group_by")
        interval = max(1, round((algorithm.interval or PAPER_INTERVALS[self.space]) * self.scale))
        owners = "", *(part.name for part in algorithm.parts), algorithm.name
        keeps = (keep or experiment.keep_weights) and len(split.test) == 1
        sources, most = len(split.sources(self.unit.domains)), experiment.domains_per_batch
        sampled = most if most and most < sources else None
        return Training(
            algorithm.source,
            replace(batching, anchor=anchor, by_class=by_class, domains=sampled),
            {name: x for owner in owners for name, x in self.overrides.get(owner, {}).items()},
            split,
            self.unit.partitioning_of_sources(split),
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
            self.unit.add_run(
                spec, inputs, cost, precision=self.precision, **wildcards_of(spec) | wildcards
            )
            for spec, inputs, cost in self.work(training, normalise)
        ]

    def work(self, training: Training, normalise: str) -> list[tuple[Training, Inputs, Cost]]:
        """One job for the trials of a head, or one for each trial of a backbone."""
        unit, specs = self.unit, list[Training]()
        if self.finetune:
            whole = FineTune(**vars(training), encoding=self.encoding)
            specs += [replace(whole, trials=(trial,)) for trial in training.trials]
            inputs = unit.images_of(training.split)
        else:
            hidden_units = unit.experiment.hidden_units
            specs += [TrainHeads(**vars(training), hidden_units=hidden_units, normalise=normalise)]
            inputs = unit.features_of(training.split)
        return [(spec, inputs, self.costs.of(spec)) for spec in specs]


def wildcards_of(spec: Training) -> dict[str, Any]:
    return {
        "held_out": "+".join(map(slug, spec.split.test)),
        "seed": spec.seed,
        "algorithm": "+".join(slug(part.name) for part in spec.algorithm.parts or [spec.algorithm]),
        "variant": spec.variant,
        "trial": spec.trials[0],
    }
