"""Plans the tables, figures, predictions and report, from what the studies' files declare."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgflow.core.digest import file_digest
from dgflow.core.layout import PACKAGE
from dgflow.core.memo import remembered
from dgflow.core.names import slug
from dgflow.experiments.plan import UnitPlan
from dgflow.inputs.jobs import IndexFeatures, ListDomains
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.code import code_digest
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Cost, Job, Jobs, Names
from dgflow.pipeline.config import Config
from dgflow.studies.registry import COMMON_REPORT_ITEMS, STUDIES
from dgflow.studies.shared import jobs as specs
from dgflow.studies.shared.jobs import Presentation, ReportItem

Cells = Sequence[UnitPlan[Any]]

SHARED_SECTION = "Training, classes and data"
SOURCES = (
    "report/*.py",
    "evaluation/*.py",
    "methods/*.py",
    "studies/*/*.py",
    "theory/*.py",
    "networks/flags.py",
)


def plan_presentation(units: Cells, inputs: InputPlanner, config: Config) -> None:
    jobs, code, indexes = inputs.jobs, _code(), {}
    claims = config.claims
    described = {unit.names: unit.describe() for unit in units}
    for unit in units:
        names, folder = unit.names, "/".join(map(slug, filter(None, vars(unit.names).values())))
        indexes[names] = index = jobs.add(
            specs.IndexRuns(), names, {"files": unit.runs}, unit=folder
        )
        if names.dataset:
            before = {"runs": [index], "manifests": [inputs.manifests(names.dataset)]}
            jobs.add(specs.ExportPredictions(described[names]), names, before, cost=_cost([index]))
        if unit.report_code.evidence:
            unit.traits.add("claims")

    def add(kind: type[Presentation], *exhibits: ReportItem, **more: list[Job]) -> None:
        shown = [names for names in described if any(names in each.units for each in exhibits)]
        with_data = any(exhibit.reads_manifests for exhibit in exhibits)
        datasets = sorted({names.dataset for names in shown if names.dataset and with_data})
        notes = {name: inputs.contents(name).survey.notes for name in datasets}
        own, runs = [described[names] for names in shown], [indexes[names] for names in shown]
        spec = kind(code, own, exhibits, claims.margin, claims.alpha, config.display_names, notes)
        spec = replace(
            spec, data_warnings={n: inputs.contents(n).survey.warnings for n in datasets}
        )
        before = {"runs": runs, "manifests": list(map(inputs.manifests, datasets)), **more}
        wildcards: Any = {exhibit.kind: exhibit.name for exhibit in exhibits}
        cost = _cost(runs, 3 if kind is specs.DrawFigure else 0.3)
        jobs.add(spec, Names(), before, cost=cost, **wildcards)

    exhibits = list(_exhibits(units))
    for exhibit in exhibits:
        add(specs.WRITERS[exhibit.kind], exhibit)
    figures, features = jobs.of(specs.DrawFigure), jobs.of(IndexFeatures)
    models = [job for unit in units for job in unit.reported]
    add(specs.WriteReport, *exhibits, figures=figures, features=features, models=models)


def plan_partial(jobs: Jobs, freshness: Freshness) -> Job:
    """The report of whatever is fresh, and can be read, at this moment."""

    def fresh(wanted: Sequence[Job]) -> list[Path]:
        return [
            Path(job.output) for job in filter(freshness.header, wanted) if freshness.is_fresh(job)
        ]

    (report,) = jobs.of(specs.WriteReport)
    runs = [index.upstream for index in report.inputs["runs"]]
    manifests = {job.names.dataset: fresh(job.parts) for job in jobs.of(ListDomains)}
    finished, count = list(map(fresh, runs)), sum(map(len, runs))
    spec = specs.ReportPartial(
        **vars(report.spec), finished=finished, manifests=manifests, planned=count
    )
    return jobs.add(spec, Names(), cost=report.cost)


def _exhibits(units: Cells) -> Iterator[ReportItem]:
    """Every one that these units give something to show in."""
    sections = [
        (study.title, study.report_items, [u for u in units if u.experiment.study == name])
        for name, study in STUDIES.items()
    ]
    sections.append((SHARED_SECTION, COMMON_REPORT_ITEMS, list(units)))
    for section, items, own in sections:
        for item in items:
            exhibit = replace(item, section=section)
            shown = tuple(unit.names for unit in own if exhibit.needs in ("", *unit.traits))
            if not exhibit.per_dataset and shown:
                yield replace(exhibit, units=shown)
            for dataset in sorted({names.dataset for names in shown if exhibit.per_dataset}):
                of_dataset = tuple(names for names in shown if names.dataset == dataset)
                yield replace(exhibit, name=f"{exhibit.name}_{slug(dataset)}", units=of_dataset)


def _cost(indexes: Sequence[Job], seconds: float = 0.3) -> Cost:
    runs = sum(len(index.upstream) for index in indexes)
    return Cost(2000 + runs, 20 + runs / 200, seconds=seconds + runs / 100, disk_mb=0.1)


def _code() -> str:
    files = sorted(file for pattern in SOURCES for file in PACKAGE.glob(pattern))
    code = remembered("presentation", files, lambda: (code_digest(files), []))
    return code + file_digest(PACKAGE / "report" / "report.html.jinja")
