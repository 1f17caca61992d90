"""The whole plan of a run."""

from dataclasses import dataclass
from typing import Any

from dgflow.config.load import config_error, experiments_of
from dgflow.config.root import Config
from dgflow.config.studies import DataExperiment
from dgflow.plan import paths
from dgflow.plan.algorithms import Algorithms
from dgflow.plan.cells import Cell, cells_of
from dgflow.plan.jobs import Jobs
from dgflow.plan.linear import plan_linear, plan_simulation
from dgflow.plan.neural import plan_neural
from dgflow.plan.outputs import Output, outputs_for, plan_outputs
from dgflow.plan.sources import Sources


@dataclass(frozen=True)
class Plan:
    config: Config
    jobs: Jobs
    outputs: list[Output]

    def made_by(self, *stages: str) -> list[str]:
        return [job.output for job in self.jobs.values() if job.stage in stages]

    def named_targets(self) -> dict[str, list[str]]:
        """What can be asked for by name, besides `all` and `partial`."""
        targets = {output.name: output.files for output in self.outputs}
        return targets | {
            "downloads": self.made_by("download_dataset", "fetch_weights"),
            "features": self.made_by("extract_features"),
            "models": self.made_by("export_model"),
            "predictions": self.made_by("export_predictions"),
            "tables": [f for o in self.outputs if o.kind != "figure" for f in o.files],
            "figures": [f for o in self.outputs if o.kind == "figure" for f in o.files],
            "report": [paths.REPORT],
        }

    def everything(self) -> list[str]:
        targets = self.named_targets()
        return [
            f
            for name in ("tables", "figures", "models", "predictions", "report")
            for f in targets[name]
        ]


def build_plan(config: Config) -> Plan:
    jobs = Jobs()
    sources, algorithms = Sources(config, jobs), Algorithms(config)
    cells = _cells(config, sources)
    for cell in cells:
        if cell.experiment.study == "linear":
            plan_linear(cell, sources)
        elif cell.experiment.study == "simulation":
            plan_simulation(cell, jobs)
        else:
            plan_neural(cell, sources, algorithms)
    outputs = outputs_for(cells)
    plan_outputs(outputs, cells, sources)
    return Plan(config, jobs, outputs)


def _cells(config: Config, sources: Sources) -> list[Cell[Any]]:
    cells: dict[tuple[str, ...], Cell[Any]] = {}
    for key, experiment in experiments_of(config).items():
        on_data = isinstance(experiment, DataExperiment)
        for cell in cells_of(key, experiment, sources) if on_data else [Cell(key, experiment)]:  # type: ignore[arg-type]
            # Folded, since some file systems take no notice of case.
            names = tuple(
                name.casefold() for name in (cell.dataset, cell.backbone, experiment.name)
            )
            if (first := cells.setdefault(names, cell)) is not cell:
                on = f" on {cell.dataset} with {cell.backbone}" if cell.dataset else ""
                fault = f"'{experiment.name}'{on} is also {first.key}. Give one another `name`."
                raise config_error(f"{key}.name", fault)
    return [cells[names] for names in sorted(cells)]
