"""Plans the tables, figures, predictions and report, from what the studies' files declare."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgflow.core.digest import file_digest
from dgflow.core.layout import PACKAGE
from dgflow.core.memo import remembered
from dgflow.core.names import slug
from dgflow.inputs.jobs import IndexFeatures, ListDomains
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.code import code_digest, parsed
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Cost, Job, Jobs, Names
from dgflow.pipeline.config import STUDIES, Config
from dgflow.studies.shared import jobs as specs
from dgflow.studies.shared.jobs import Exhibit, Presentation
from dgflow.studies.shared.study import CellPlan

Cells = Sequence[CellPlan[Any]]

SHARED_SECTION = "Training, classes and data"
SOURCES = (
    "report/*.py",
    "stats/*.py",
    "metrics/*.py",
    "studies/*/*.py",
    "theory/*.py",
    "*/selection.py",
)


def plan_presentation(cells: Cells, inputs: InputPlanner, config: Config) -> None:
    jobs, code, indexes = inputs.jobs, _code(), {}
    claims = config.claims
    described = {cell.names: cell.cell() for cell in cells}
    for cell in cells:
        names, folder = cell.names, "/".join(map(slug, filter(None, vars(cell.names).values())))
        indexes[names] = index = jobs.add(
            specs.IndexRuns(), names, {"files": cell.runs}, cell=folder
        )
        if names.dataset:
            before = {"runs": [index], "manifests": [inputs.manifests(names.dataset)]}
            jobs.add(specs.ExportPredictions(described[names]), names, before, cost=_cost([index]))
        if (PACKAGE / "studies" / cell.experiment.study / "claims.py").exists():
            cell.traits.add("claims")

    def add(kind: type[Presentation], *exhibits: Exhibit, **more: list[Job]) -> None:
        shown = [names for names in described if any(names in each.cells for each in exhibits)]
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

    exhibits = list(_exhibits(cells))
    for exhibit in exhibits:
        add(specs.WRITERS[exhibit.kind], exhibit)
    figures, features = jobs.of(specs.DrawFigure), jobs.of(IndexFeatures)
    models = [job for cell in cells for job in cell.reported]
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


def _exhibits(cells: Cells) -> Iterator[Exhibit]:
    """Every one that these cells give something to show in."""
    folders = sorted(folder.name for folder in (PACKAGE / "studies").iterdir())
    for folder in dict.fromkeys([*STUDIES, *folders]):
        own = [c for c in cells if c.experiment.study == folder or folder not in STUDIES]
        for exhibit in _declared(folder) if own else ():
            shown = tuple(cell.names for cell in own if exhibit.needs in ("", *cell.traits))
            if not exhibit.per_dataset and shown:
                yield replace(exhibit, cells=shown)
            for dataset in sorted({names.dataset for names in shown if exhibit.per_dataset}):
                of_dataset = tuple(names for names in shown if names.dataset == dataset)
                yield replace(exhibit, name=f"{exhibit.name}_{slug(dataset)}", cells=of_dataset)


def _declared(folder: str) -> Iterator[Exhibit]:
    """Read from the source, since importing it would load pandas, matplotlib and scikit-learn."""
    section = STUDIES[folder].title if folder in STUDIES else SHARED_SECTION
    for module in ("tables", "figures"):
        file = PACKAGE / "studies" / folder / f"{module}.py"
        nodes: list[Any] = parsed(file).body if file.is_file() else []
        for node, call in ((n, call) for n in nodes for call in getattr(n, "decorator_list", ())):
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "Exhibit":
                options = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
                exhibit = Exhibit(*map(ast.literal_eval, call.args), **options)
                function = f"dgflow.studies.{folder}.{module}:{node.name}"
                yield replace(
                    exhibit, name=exhibit.name or node.name, function=function, section=section
                )


def _cost(indexes: Sequence[Job], seconds: float = 0.3) -> Cost:
    runs = sum(len(index.upstream) for index in indexes)
    return Cost(2000 + runs, 20 + runs / 200, seconds=seconds + runs / 100, disk_mb=0.1)


def _code() -> str:
    files = sorted(file for pattern in SOURCES for file in PACKAGE.glob(pattern))
    code = remembered("presentation", files, lambda: (code_digest(files), []))
    return code + file_digest(PACKAGE / "report" / "report.html.jinja")
