"""Defines what a study must tell the pipeline.

A study's folder usually has the files below. Only `study.py` is known outside the folder, and it
names everything else.

- `study.py` declares the `Study`, and lists its tables and figures.
- `settings.py` defines its config keys.
- `plan.py` adds its jobs to the plan, and `jobs.py` defines their specs and results.
- `results.py` reads the finished runs into data frames.
- `tables.py`, `figures.py` and `claims.py` present those data frames.

Planning imports the files of the first three points, so these must not import pandas, matplotlib,
scikit-learn or torch. That is why `study.py` refers to the others by name, as `module:function`.
"""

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
    """Everything that the pipeline needs to configure, plan and report one kind of experiment.

    Parameters
    ----------
    title
        The heading of the study's section in the report.
    settings
        The schema of the study's block under `studies` in the config.
    experiment
        The schema of an entry of `experiments` that runs this study.
    default_seeds
        The number of seeds to run if the config lists none.
    plan
        The function that adds the jobs of one experiment unit.
    report_code
        The code that reads the study's finished runs.
    report_items
        The study's tables and figures.
    with_two_domains
        The setting that lets the study run on a dataset with only two domains, if there is one.
        Error messages suggest it.
    join
        A function that adds the jobs which draw on all of an experiment's backbones for one
        dataset. It is called with those units and the config's margin and alpha. Such jobs' outputs
        have no backbone in their path, so two of the study's experiments on one dataset cannot
        share a name.
    """

    title: str
    settings: type[Strict]
    experiment: type[Experiment]
    default_seeds: int
    plan: Callable[[UnitPlan[Any]], None]
    report_code: ReportCode
    report_items: tuple[ReportItem, ...]
    with_two_domains: str = ""
    join: Callable[[Sequence[UnitPlan[Any]], float, float], None] | None = None
