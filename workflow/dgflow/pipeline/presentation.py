"""Plans the jobs that turn finished runs into tables, figures, predictions and the report.

Each study lists its tables and figures as `ReportItem`s. An item gets a job if the config has an
experiment unit for it to show.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgflow.core.digest import file_digest
from dgflow.core.layout import PACKAGE
from dgflow.core.memo import cached
from dgflow.core.names import slug
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.unit import ExperimentUnit
from dgflow.inputs.jobs import IndexFeatures, ListDomains
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.code import code_digest
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Cost, Job, Jobs, Names
from dgflow.pipeline.config import Config
from dgflow.pipeline.pooled_datasets import is_pooled, pooled_dataset_names
from dgflow.studies.across import report_items as across
from dgflow.studies.registry import COMMON_REPORT_ITEMS, STUDIES
from dgflow.studies.shared.display_settings import check_display_order
from dgflow.studies.shared.jobs import (
    WRITERS,
    DrawFigure,
    ExportPredictions,
    IndexRuns,
    Presentation,
    ProfileDomains,
    ReportItem,
    ReportPartial,
    WriteReport,
)
from dgflow.studies.shared.settings import MIN_POOLED_DATASETS

COMMON_SECTION = "Training and data"
"""The title of the report's section for the items that belong to no single study."""

SOURCES = (
    "report/*.py",
    "evaluation/*.py",
    "experiments/run.py",
    "experiments/selected.py",
    "methods/*.py",
    "studies/*/*.py",
    "theory/*.py",
    "networks/flags.py",
)
"""Editing the code in any of these files makes every table and figure out of date."""

FIGURE_SECONDS = 1.5
TABLE_SECONDS = 0.1
RUNS_READ_PER_SECOND = 300


def plan_presentation(units: Sequence[UnitPlan[Any]], inputs: InputPlanner, config: Config) -> None:
    """Add the jobs for every table and figure, the predictions and the report to `inputs.jobs`."""
    pooled_as = pooled_dataset_names(units, config)
    planner = _PresentationPlanner(inputs, config, pooled_as)
    for unit in units:
        planner.add_unit(unit)
    check_display_order(config.display_order, list(planner.units.values()))
    items = _list_report_items(units, pooled_as)
    for item in items:
        planner.add_item(item)
    planner.add_report(items, models=[job for unit in units for job in unit.reported_models])


def plan_partial(jobs: Jobs, freshness: Freshness) -> Job:
    """Add and return the job that reports on the runs which have finished so far."""
    (report,) = jobs.of(WriteReport)
    runs_by_unit = [index.upstream for index in report.inputs["runs"]]
    manifests = {
        job.names.dataset: _finished_outputs(job.parts, freshness) for job in jobs.of(ListDomains)
    }
    spec = ReportPartial(
        **vars(report.spec),
        finished_runs=[_finished_outputs(runs, freshness) for runs in runs_by_unit],
        manifests=manifests,
        manifest_indexes={job.names.dataset: Path(job.output) for job in jobs.of(ListDomains)},
        profiles=_finished_outputs(jobs.of(ProfileDomains), freshness),
        n_planned_runs=sum(len(runs) for runs in runs_by_unit),
    )
    return jobs.add(spec, Names(), cost=report.cost)


def _finished_outputs(jobs: Sequence[Job], freshness: Freshness) -> list[Path]:
    """Return the outputs of the jobs whose results can be read and are up to date."""
    return [Path(job.output) for job in jobs if freshness.header(job) and freshness.is_fresh(job)]


class _PresentationPlanner:
    """Adds presentation jobs to the plan. A unit must be added before an item that shows it."""

    def __init__(self, inputs: InputPlanner, config: Config, pooled_as: dict[str, str]) -> None:
        self.inputs = inputs
        self.pooled_as = pooled_as
        self.jobs = inputs.jobs
        self.config = config
        self.source_digest = _source_digest()
        self.units: dict[Names, ExperimentUnit] = {}
        self.run_indexes: dict[Names, Job] = {}

    def add_unit(self, unit: UnitPlan[Any]) -> None:
        """Add the jobs that list a unit's runs and export its predictions."""
        names = unit.names
        parts = (names.experiment, names.dataset, names.backbone)
        folder = "/".join(slug(part) for part in parts if part)
        run_index = self.jobs.add(IndexRuns(), names, {"files": unit.runs}, unit=folder)
        self.run_indexes[names] = run_index
        self.units[names] = unit.describe()
        if names.dataset:
            self.jobs.add(
                ExportPredictions(self.units[names]),
                names,
                {"runs": [run_index], "manifests": [self.inputs.manifests(names.dataset)]},
                cost=_estimate_cost([run_index], TABLE_SECONDS),
            )

    def add_item(self, item: ReportItem) -> None:
        """Add the job that writes one listing, table or figure."""
        self._add_job(WRITERS[item.kind], [item], extra_inputs={}, wildcards=item.wildcards)

    def add_report(self, items: Sequence[ReportItem], models: list[Job]) -> None:
        """Add the job that gathers all items, and describes the exported models, on one page."""
        extra_inputs = {
            "figures": self.jobs.of(DrawFigure),
            "features": self.jobs.of(IndexFeatures),
            "models": models,
        }
        self._add_job(WriteReport, items, extra_inputs, wildcards={})

    def _add_job(
        self,
        spec_class: type[Presentation],
        items: Sequence[ReportItem],
        extra_inputs: Mapping[str, list[Job]],
        wildcards: Mapping[str, Any],
    ) -> None:
        """Add a job whose inputs are the runs of the units that these items show."""
        shown_names = {names for item in items for names in item.units}
        units = [unit for names, unit in self.units.items() if names in shown_names]
        datasets = sorted({unit.names.dataset for unit in units if unit.names.dataset})
        surveys = {dataset: self.inputs.contents(dataset).survey for dataset in datasets}
        spec = spec_class(
            source_digest=self.source_digest,
            units=units,
            items=tuple(items),
            margin=self.config.claims.margin,
            alpha=self.config.claims.alpha,
            display_names=self.config.display_names,
            display_order=tuple(self.config.display_order),
            pooled_as={name: self.pooled_as[name] for name in datasets if name in self.pooled_as},
            data_notes={dataset: survey.notes for dataset, survey in surveys.items()},
            data_warnings={dataset: survey.warnings for dataset, survey in surveys.items()},
            published_totals={
                dataset: self.inputs.published_totals(dataset) for dataset in datasets
            },
        )

        run_indexes = [self.run_indexes[unit.names] for unit in units]
        manifests = [self.inputs.manifests(dataset) for dataset in datasets]
        job_inputs = {"runs": run_indexes, "manifests": manifests, **extra_inputs}
        if any(item.reads_profiles for item in items):
            profiles = self.jobs.of(ProfileDomains)
            job_inputs["profiles"] = [job for job in profiles if job.names in shown_names]
        base_seconds = FIGURE_SECONDS if spec_class is DrawFigure else TABLE_SECONDS
        cost = _estimate_cost(run_indexes, base_seconds)
        self.jobs.add(spec, Names(), job_inputs, cost=cost, **wildcards)


def _list_report_items(
    units: Sequence[UnitPlan[Any]], pooled_as: Mapping[str, str]
) -> list[ReportItem]:
    """Return the items that have something to show, with their section and units filled in."""
    items = []
    if len(set(pooled_as.values())) >= MIN_POOLED_DATASETS:
        pooled_units = [unit for unit in units if is_pooled(unit)]
        for item in across.REPORT_ITEMS:
            items += _assign_units(replace(item, section=across.SECTION), pooled_units)
    for study_name, study in STUDIES.items():
        study_units = [unit for unit in units if unit.experiment.study == study_name]
        for item in study.report_items:
            items += _assign_units(replace(item, section=study.title), study_units)
    for item in COMMON_REPORT_ITEMS:
        items += _assign_units(replace(item, section=COMMON_SECTION), units)
    return items


def _assign_units(item: ReportItem, units: Sequence[UnitPlan[Any]]) -> list[ReportItem]:
    """Return copies of an item that name the units it shows: one in all, or one per dataset."""
    shown_names = tuple(unit.names for unit in units if _can_show(item, unit))
    if not shown_names:
        return []
    if not item.per_dataset:
        return [replace(item, units=shown_names)]
    copies = []
    for dataset in sorted({names.dataset for names in shown_names}):
        dataset_names = tuple(names for names in shown_names if names.dataset == dataset)
        copies.append(replace(item, name=f"{item.name}_{slug(dataset)}", units=dataset_names))
    return copies


def _can_show(item: ReportItem, unit: UnitPlan[Any]) -> bool:
    """Return whether a unit has what the item needs."""
    if not item.needs:
        return True
    if item.needs == "claims":
        return bool(unit.report_code.evidence)
    return item.needs in unit.traits


def _estimate_cost(run_indexes: Sequence[Job], base_seconds: float) -> Cost:
    """Return the cost of a job that reads every run in these indexes."""
    n_runs = sum(len(index.upstream) for index in run_indexes)
    return Cost(
        mem_mb=2000 + n_runs,
        minutes=20 + n_runs / 200,
        seconds=base_seconds + n_runs / RUNS_READ_PER_SECOND,
        disk_mb=0.1,
    )


def _source_digest() -> str:
    """Return a hash of the code and the template that make the tables, figures and report."""
    files = sorted(file for pattern in SOURCES for file in PACKAGE.glob(pattern))
    # Parsing the files is slow, so their hash is cached until one of them changes.
    python_digest = cached("presentation", files, lambda: (code_digest(files), []))
    templates = [*sorted(PACKAGE.glob("report/*.jinja")), PACKAGE / "report" / "report.css"]
    return python_digest + "".join(map(file_digest, templates))
