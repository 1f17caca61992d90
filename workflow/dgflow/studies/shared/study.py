"""What a study tells the pipeline, and what it is handed to plan with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from dgflow.core.schema import Strict
from dgflow.data.splits import Partitioning
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.job import Job, Jobs, Names
from dgflow.studies.shared.jobs import Cell, Row
from dgflow.studies.shared.settings import DataExperiment, Experiment

E = TypeVar("E", bound=Experiment, covariant=True)


@dataclass
class CellPlan(Generic[E]):
    """A cell while it is planned. Its study adds the jobs, and fills in the fields below."""

    key: str
    """Where its experiment stands in the config, for messages."""
    experiment: E
    names: Names
    inputs: InputPlanner
    own_algorithms: Mapping[str, Path]
    domains: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)

    runs: list[Job] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    reductions: list[str] = field(default_factory=list)
    traits: set[str] = field(default_factory=set)
    """What a table or figure may say that it `needs`."""

    @property
    def jobs(self) -> Jobs:
        return self.inputs.jobs

    def own(self, by_domain: dict[str, float], without: tuple[str, ...] = ()) -> dict[str, float]:
        """The entries of a setting by domain that concern this dataset."""
        return {
            d: value for d, value in by_domain.items() if d in self.domains and d not in without
        }

    def partitioning(
        self: "CellPlan[DataExperiment]", without: tuple[str, ...] = ()
    ) -> Partitioning:
        given = self.experiment
        return Partitioning(
            given.test_fraction, given.stratify, self.own(given.train_fraction, without)
        )

    def reduce(self, what: str, used: int, full: int) -> None:
        """Notes how the cell falls short of the paper's budget."""
        if used < full:
            self.reductions.append(f"{used:,} of {full:,} {what}")

    def cell(self) -> Cell:
        given = self.experiment.model_dump(
            exclude={"study", "name", "datasets", "backbones", "held_out"}
        )
        facts = self.domains, self.held_out, self.rows, self.reductions
        return Cell(self.experiment.study, self.names, *facts, given)


@dataclass(frozen=True)
class Study:
    title: str
    """Of its section in the report."""
    settings: type[Strict]
    experiment: type[Experiment]
    paper_seeds: int
    plan: Callable[[CellPlan[Any]], None]
    with_two_domains: str = ""
    """The settings with which it can run on only two domains, if there are any."""
