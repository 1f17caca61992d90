"""The whole plan of a run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from dgflow.core.errors import config_error, require_known
from dgflow.core.names import listed
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.settings import DataExperiment
from dgflow.inputs.jobs import DownloadDataset, ExtractFeatures, FetchWeights
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Jobs, Names, Spec
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.migrate.project import accept_old_results
from dgflow.pipeline.config import Config, experiments_of
from dgflow.pipeline.presentation import plan_presentation
from dgflow.studies.registry import STUDIES
from dgflow.studies.shared import jobs as shared


@dataclass(frozen=True)
class Plan:
    config: Config
    runtime: RuntimeConfig
    units: list[UnitPlan[Any]]
    jobs: Jobs

    def files(self, *specs: type[Spec]) -> list[str]:
        return [file for job in self.jobs.of(*specs) for file in job.outputs]

    @property
    def data_warnings(self) -> dict[str, list[str]]:
        """By dataset, of those that are known without a download."""
        on_data = (unit for unit in self.units if unit.names.dataset)
        return {
            c.names.dataset: c.inputs.contents(c.names.dataset).survey.warnings for c in on_data
        }

    @cached_property
    def targets(self) -> dict[str, list[str]]:
        """What can be asked for by name, besides `partial`."""
        exhibits = self.jobs.of(*shared.WRITERS.values())
        models = [job for job in self.jobs.of(Spec) if job.spec.KIND == "model"]
        aside = {job.spec.ONLY_IN for job in models} - {""}
        products = {
            "tables": self.files(shared.WriteListing, shared.WriteTable),
            "figures": self.files(shared.DrawFigure),
            "models": [job.output for job in models if not job.spec.ONLY_IN],
            "predictions": self.files(shared.ExportPredictions),
            "report": self.files(shared.WriteReport),
        }
        return {
            "all": [file for files in products.values() for file in files],
            "downloads": self.files(DownloadDataset, FetchWeights),
            "features": self.files(ExtractFeatures),
            **products,
            **{name: [job.output for job in models if name == job.spec.ONLY_IN] for name in aside},
            **{Path(job.output).stem: job.outputs for job in exhibits},
        }


def build_plan(config: Config, widths: Mapping[str, int] | None = None) -> Plan:
    """The `widths` of backbones' features only make the costs more exact."""
    site = _site(config)
    inputs = InputPlanner(config.datasets, config.backbones, Jobs(), config.precision, widths or {})
    units: list[UnitPlan[Any]] = []
    for key, experiment in experiments_of(config).items():
        report_code = STUDIES[experiment.study].report_code
        names = Names(experiment.name)
        unit = UnitPlan(key, experiment, names, inputs, site.algorithms, report_code)
        units += _on_data(unit) if isinstance(experiment, DataExperiment) else [unit]
    _require_own_names(units)
    units.sort(key=_folded_names)
    for unit in units:
        STUDIES[unit.experiment.study].plan(unit)
    for own in _by_experiment_and_dataset(units):
        if join := STUDIES[own[0].experiment.study].join:
            join(own, config.claims.margin)
    plan_presentation(units, inputs, config)
    return Plan(config, site, units, inputs.jobs)


def inspect_results(plan: Plan) -> Freshness:
    """Return the state of the plan's results, after accepting any valid ones of older releases."""
    freshness = Freshness()
    accept_old_results(plan, freshness)
    return freshness


def _by_experiment_and_dataset(units: list[UnitPlan[Any]]) -> Iterable[list[UnitPlan[Any]]]:
    groups = defaultdict(list)
    for unit in units:
        groups[unit.key, unit.names.dataset].append(unit)
    return groups.values()


def _folded_names(unit: UnitPlan[Any]) -> tuple[str, ...]:
    """Some file systems take no notice of case."""
    names = unit.names
    return tuple(name.casefold() for name in (names.dataset, names.backbone, names.experiment))


def _require_own_names(units: list[UnitPlan[Any]]) -> None:
    for first, unit in combinations(units, 2):
        ours, theirs, names = _folded_names(unit), _folded_names(first), unit.names
        is_joined = bool(STUDIES[unit.experiment.study].join) and first.key != unit.key
        is_joined &= first.experiment.study == unit.experiment.study
        if ours == theirs or (is_joined and ours[::2] == theirs[::2]):
            on = f" on {names.dataset} with {names.backbone}" if names.dataset else ""
            fault = f"'{names.experiment}'{on} is also {first.key}. Give one another `name`."
            raise config_error(f"{unit.key}.name", fault)


def _site(config: Config) -> RuntimeConfig:
    return RuntimeConfig(
        Path(config.data_dir).expanduser(),
        config.device,
        {name: entry.runtime() for name, entry in config.datasets.items()},
        {name: entry.runtime() for name, entry in config.backbones.items()},
        {name: Path(entry.path).expanduser() for name, entry in config.algorithms.items()},
        config.deterministic,
        config.image_cache_gb,
    )


def _on_data(whole: UnitPlan[Any]) -> Iterator[UnitPlan[DataExperiment]]:
    """The experiment's units, checked against what their datasets hold."""
    key, experiment, inputs = whole.key, whole.experiment, whole.inputs
    assert isinstance(experiment, DataExperiment)
    every_domain = {d: None for name in experiment.datasets for d in inputs.contents(name).sizes}
    for setting, named in experiment.named_domains().items():
        require_known(f"{key}.{setting}", "domain", named, every_domain)
    for dataset in experiment.datasets:
        domains = list(inputs.contents(dataset).sizes)
        has_features = inputs.contents(dataset).survey.width
        _require_enough(key, experiment, dataset, domains)
        held_out = [name for name in domains if name in (experiment.held_out or [name])]
        if not held_out:
            fault = f"names no domain of '{dataset}' ({', '.join(domains)})."
            raise config_error(f"{key}.held_out", fault)
        for backbone in experiment.backbones:
            if has_features and inputs.backbones[backbone].library != "raw":
                fault = f"'{dataset}' holds ready features, not images. Use the backbone 'raw'."
                raise config_error(f"{key}.backbones", fault)
            names = Names(experiment.name, dataset, backbone)
            unit = UnitPlan(
                key,
                experiment,
                names,
                inputs,
                whole.own_algorithms,
                whole.report_code,
                domains,
                held_out,
            )
            unit.traits.add("data")
            if inputs.datasets[dataset].format == "mlxtend":
                unit.reduce("digits", 5000, 70_000)
            unit.reduce("held-out domains", len(held_out), len(domains))
            yield unit


def _require_enough(key: str, experiment: DataExperiment, dataset: str, domains: list[str]) -> None:
    has = f"'{dataset}' has {len(domains)} ({', '.join(domains)})"
    if len(domains) < 2:
        raise config_error(f"{key}.datasets", f"every study needs two domains or more, and {has}.")
    if len(domains) == 2 and (need := experiment.needs_three_domains()):
        able = {name: study.with_two_domains for name, study in STUDIES.items()}
        ways = listed([f"`{name}` with `{how}`" for name, how in able.items() if how])
        fault = f"{need[1]} needs three domains, and {has}. With two you can run {ways}."
        raise config_error(f"{key}.{need[0]}", fault)
