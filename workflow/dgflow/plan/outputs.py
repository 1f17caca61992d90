"""Plans the tables, figures and report, from what each of their files declares."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgflow.core.files import write_text
from dgflow.core.layout import PACKAGE
from dgflow.core.names import slug
from dgflow.plan import paths
from dgflow.plan.cells import Cell
from dgflow.plan.code import declared, modules_in
from dgflow.plan.jobs import Cost, Job
from dgflow.plan.sources import Sources


@dataclass(frozen=True)
class Kind:
    stage: str
    pattern: str
    formats: tuple[str, ...]


KINDS = {
    "listing": Kind("write_listing", paths.LISTING.removesuffix(".csv"), (".csv",)),
    "table": Kind("write_table", paths.TABLE, paths.TABLE_FORMATS),
    "figure": Kind("draw_figure", paths.FIGURE, paths.FIGURE_FORMATS),
}


@dataclass(frozen=True)
class Output:
    kind: str
    name: str
    module: Path
    cells: list[Cell[Any]]

    @property
    def files(self) -> list[str]:
        stem = KINDS[self.kind].pattern.format(**{self.kind: self.name})
        return [stem + suffix for suffix in KINDS[self.kind].formats]

    def description(self) -> dict[str, Any]:
        cells = [list(cell.names.values()) for cell in self.cells]
        return {"kind": self.kind, "name": self.name, "module": self.module.stem, "cells": cells}


def outputs_for(cells: Sequence[Cell[Any]]) -> list[Output]:
    """Every table and figure that these cells give something to show in."""
    outputs = []
    for kind in KINDS:
        for module in modules_in(f"report/{kind}s"):
            studies, needs = declared(module, "STUDIES", ()), declared(module, "NEEDS", None)
            used = [
                cell for cell in cells if cell.experiment.study in studies and _has(cell, needs)
            ]
            if declared(module, "PER_DATASET", False):
                for dataset in sorted({cell.dataset for cell in used}):
                    own = [cell for cell in used if cell.dataset == dataset]
                    outputs.append(Output(kind, f"{module.stem}_{slug(dataset)}", module, own))
            elif used:
                outputs.append(Output(kind, module.stem, module, used))
    return outputs


def _has(cell: Cell[Any], needs: str | None) -> bool:
    if needs == "frozen features":
        return not cell.experiment.finetune
    if needs == "published results":
        return (
            cell.dataset
            in declared(PACKAGE / "report" / "published.py", "DATASETS", {})[cell.experiment.study]
        )
    return True


def plan_outputs(outputs: Sequence[Output], cells: Sequence[Cell[Any]], sources: Sources) -> None:
    jobs = sources.jobs
    for output in outputs:
        with_data = declared(output.module, "READS_MANIFESTS", False)
        settings, inputs = _material(output.cells, sources, with_data)
        jobs.add(
            KINDS[output.kind].stage,
            output.files[-1],
            settings | {"output": output.description()},
            inputs,
            cost=_cost(inputs),
            code=[output.module],
        )
    for cell in cells:
        if cell.dataset:
            settings, inputs = _material([cell], sources, with_data=True)
            jobs.add(
                "export_predictions",
                cell.path(paths.PREDICTIONS),
                settings,
                inputs,
                cost=_cost(inputs),
            )

    settings, inputs = _material(cells, sources, with_data=True)
    inputs += [job for job in jobs.values() if job.stage == "extract_features"]
    settings |= {"outputs": [output.description() for output in outputs]}
    code = [*(output.module for output in outputs), PACKAGE / "report" / "report.html.jinja"]
    figures = [jobs[output.files[-1]] for output in outputs if output.kind == "figure"]
    jobs.add(
        "write_report", paths.REPORT, settings, [*inputs, *figures], cost=_cost(inputs), code=code
    )
    # Its runs are not inputs, or Snakemake would go and finish them.
    wanted = {job.output: job.key for job in inputs}
    jobs.add(
        "report_partial",
        paths.PARTIAL,
        settings | {"wanted": wanted},
        cost=_cost(inputs),
        code=code,
    )


def _material(
    cells: Sequence[Cell[Any]], sources: Sources, with_data: bool
) -> tuple[dict[str, Any], list[Job]]:
    config = sources.config
    datasets = sorted({cell.dataset for cell in cells if cell.dataset and with_data})
    settings = {
        "cells": [cell.description() for cell in cells],
        "claims": config.claims.model_dump(),
        "own_algorithms": sorted(config.algorithms),
        "data_notes": {name: sources.contents(name).survey.notes for name in datasets},
    }
    manifests = [job for name in datasets for job in sources.manifests(name)]
    return settings, [*manifests, *(run for cell in cells for run in cell.runs)]


def _cost(inputs: Sequence[Job]) -> Cost:
    return Cost(2000 + len(inputs), 20 + len(inputs) / 200)


def remove_obsolete(outputs: Sequence[Output]) -> None:
    """Deletes the tables and figures that an earlier config made and this one does not."""
    ledger = Path(paths.LEDGER)
    current = sorted(file for output in outputs for file in output.files)
    with suppress(OSError, UnicodeError):
        for file in set(ledger.read_text(encoding="utf-8").split()).difference(current):
            if Path(file).parent in (Path(paths.TABLE).parent, Path(paths.FIGURE).parent):
                Path(file).unlink(missing_ok=True)
    with suppress(OSError):
        write_text(ledger, "\n".join(current))
