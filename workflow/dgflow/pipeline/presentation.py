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
from dgflow.pipeline.config import STUDIES, ClaimSettings
from dgflow.studies.shared.jobs import (
    WRITERS,
    Exhibit,
    ExportPredictions,
    IndexRuns,
    Presentation,
    ReportPartial,
    WriteReport,
)
from dgflow.studies.shared.study import CellPlan

SHARED_SECTION = "Classes, flags and data"
SOURCES = ("report/*.py", "stats/*.py", "studies/*/*.py", "theory/*.py", "*/selection.py")


def plan_presentation(
    cells: Sequence[CellPlan[Any]], inputs: InputPlanner, claims: ClaimSettings
) -> None:
    jobs, code, indexes = inputs.jobs, _code(), {}
    described = {cell.names: cell.cell() for cell in cells}
    for cell in cells:
        folder = "/".join(slug(name) for name in vars(cell.names).values() if name)
        indexes[cell.names] = jobs.add(IndexRuns(), cell.names, {"files": cell.runs}, cell=folder)
        if (PACKAGE / "studies" / cell.experiment.study / "claims.py").exists():
            cell.traits.add("claims")

    def add(
        kind: type[Presentation],
        shown: Sequence[Names],
        exhibits: list[Exhibit],
        with_data: bool,
        names: Names,
        **more: list[Job],
    ) -> Job:
        datasets = sorted({each.dataset for each in shown if each.dataset and with_data})
        notes = {name: inputs.contents(name).survey.notes for name in datasets}
        spec = kind(
            code, [described[n] for n in shown], exhibits, claims.margin, claims.alpha, notes
        )
        runs, manifests = [indexes[n] for n in shown], list(map(inputs.manifests, datasets))
        count = sum(len(index.upstream) for index in runs)
        wildcards: Any = {exhibit.kind: exhibit.name for exhibit in exhibits}
        before = {"runs": runs, "manifests": manifests, **more}
        return jobs.add(spec, names, before, cost=Cost(2000 + count, 20 + count / 200), **wildcards)

    exhibits = list(_exhibits(cells))
    made = {
        e.name: add(WRITERS[e.kind], e.cells, [e], e.reads_manifests, Names()) for e in exhibits
    }
    for names in (cell.names for cell in cells if cell.names.dataset):
        add(ExportPredictions, [names], [], True, names)
    figures = [made[exhibit.name] for exhibit in exhibits if exhibit.kind == "figure"]
    add(
        WriteReport,
        list(described),
        exhibits,
        True,
        Names(),
        figures=figures,
        features=jobs.of(IndexFeatures),
    )


def plan_partial(jobs: Jobs, freshness: Freshness) -> Job:
    """The report of whatever is fresh at this moment."""

    def fresh(wanted: Sequence[Job]) -> list[Path]:
        return [
            Path(job.output) for job in wanted if freshness.is_fresh(job) and freshness.header(job)
        ]

    (report,) = jobs.of(WriteReport)
    runs = [index.upstream for index in report.inputs["runs"]]
    spec = ReportPartial(
        **vars(report.spec),
        finished=list(map(fresh, runs)),
        manifests={job.names.dataset: fresh(job.parts) for job in jobs.of(ListDomains)},
        planned_runs=sum(map(len, runs)),
    )
    return jobs.add(spec, Names(), cost=report.cost)


def _exhibits(cells: Sequence[CellPlan[Any]]) -> Iterator[Exhibit]:
    """Every one that these cells give something to show in."""
    folders = sorted(folder.name for folder in (PACKAGE / "studies").iterdir())
    for folder in dict.fromkeys([*STUDIES, *folders]):
        own = [c for c in cells if c.experiment.study == folder or folder not in STUDIES]
        for exhibit in _declared(folder) if own else ():
            shown = [cell.names for cell in own if exhibit.needs in ("", *cell.traits)]
            if not exhibit.per_dataset and shown:
                yield replace(exhibit, cells=shown)
            for dataset in sorted({names.dataset for names in shown if exhibit.per_dataset}):
                of_dataset = [names for names in shown if names.dataset == dataset]
                yield replace(exhibit, name=f"{exhibit.name}_{slug(dataset)}", cells=of_dataset)


def _declared(folder: str) -> Iterator[Exhibit]:
    """Read from the source, since importing it would load pandas, matplotlib and scikit-learn."""
    section = STUDIES[folder].title if folder in STUDIES else SHARED_SECTION
    for module in ("tables", "figures"):
        file = PACKAGE / "studies" / folder / f"{module}.py"
        nodes: list[Any] = parsed(file).body if file.is_file() else []
        for node, call in ((n, call) for n in nodes for call in getattr(n, "decorator_list", ())):
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "exhibit":
                options = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
                function = f"dgflow.studies.{folder}.{module}:{node.name}"
                yield Exhibit(
                    node.name, function, section, [], ast.literal_eval(call.args[0]), **options
                )


def _code() -> str:
    files = sorted(file for pattern in SOURCES for file in PACKAGE.glob(pattern))
    code = remembered("presentation", files, lambda: (code_digest(files), []))
    return code + file_digest(PACKAGE / "report" / "report.html.jinja")
