"""What a study tells the pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dgflow.core.schema import Strict
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.settings import Experiment
from dgflow.experiments.unit import ReportCode
from dgflow.studies.shared.jobs import ReportItem


@dataclass(frozen=True)
class Study:
    title: str
    """Of its section in the report."""
    settings: type[Strict]
    experiment: type[Experiment]
    default_seeds: int
    plan: Callable[[UnitPlan[Any]], None]
    report_code: ReportCode
    report_items: tuple[ReportItem, ...]
    with_two_domains: str = ""
    """The settings with which it can run on only two domains, if there are any."""
    join: Callable[[Sequence[UnitPlan[Any]], float], None] | None = None
    """Plans what an experiment's backbones share on one dataset, given the config's margin.

    The experiment's name can then serve no other.
    """
