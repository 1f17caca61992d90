"""One experiment on one dataset and backbone, as it is described to its jobs.

These descriptions are part of some jobs' keys, except for the fields with `compare=False`.
"""

from dataclasses import dataclass, field
from typing import Any

from dgflow.data.splits import Split
from dgflow.jobs.job import Names

RUN_FOLDER = "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}"


@dataclass(frozen=True)
class MethodId:
    """The method that a run belongs to: its kind, such as "head", and its name, such as "ERM"."""

    kind: str
    name: str


@dataclass(frozen=True)
class MethodSpec:
    """A method as it appears in a unit's tables and figures.

    Attributes
    ----------
    algorithm : str
        The name that it is shown by.
    batches : str
        The kind of batch that it is trained on, or "" if it has no batches.
    rank : int
        A number that fixes its place in tables, and its colour and marker.
    lacks_sources : bool
        Whether it compares source domains, but has only one.
    id : MethodId or None
        What its runs call it. This and the following attributes are used by `compare` alone.
    simplicity : int
        Among equally good candidates, the one with the lowest number is recommended.
    skip_reason : str or None
        Why it is not run, if it is not.
    adjective : str
        A word to put before its name on a leaderboard, such as "fine-tuned".
    has_backbone : bool
        Whether it belongs to the unit's backbone, and not to the whole experiment.
    """

    algorithm: str
    batches: str
    rank: int
    lacks_sources: bool = False
    id: MethodId | None = field(default=None, compare=False)
    simplicity: int = field(default=0, compare=False)
    skip_reason: str | None = field(default=None, compare=False)
    adjective: str = field(default="", compare=False)
    has_backbone: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class AblationSpec:
    """One method, run at each of several values of one hyperparameter.

    Attributes
    ----------
    method : MethodSpec
    hyperparameter : str
    values : list
        The numbers or words, in the config's order.
    run_names : list of str
        For each value, the name that its runs have in their paths in place of the method's.
    """

    method: MethodSpec
    hyperparameter: str
    values: list[Any]
    run_names: list[str]


@dataclass(frozen=True)
class ReportCode:
    """The code that reads a study's results, each piece written as `module:name`.

    It is named rather than imported, because it needs pandas and planning must start quickly.

    Attributes
    ----------
    results : str
        The study's subclass of `StudyResults`.
    evidence : str
        The function that gives the evidence for a paper's claims, if the study tests any.
    pooled_evidence : str
        The function that gives the evidence which is pooled across datasets, if there is any.
    answers : str
        The function that gives the recommendations which open the report, if there are any.
    model_cards : str
        The function that describes the study's exported models, if the report shows any.
    narrative : str
        The function that puts the study and its results into words, if it reproduces a paper.
    """

    results: str
    evidence: str = ""
    pooled_evidence: str = ""
    answers: str = ""
    model_cards: str = ""
    narrative: str = ""


@dataclass(frozen=True)
class ExperimentUnit:
    """One experiment on one dataset and backbone, which is the unit that tables are made from.

    Attributes
    ----------
    study : str
    names : Names
    domains, held_out : list of str
        The domains that the unit uses, and those that are tested on.
    methods : list of MethodSpec
    reductions : list of str
        The ways in which it is smaller than the study's full budget, such as "2 of 5 seeds".
    settings : dict
        The experiment's settings as plain values, which `Experiment.of_unit` reads.
    report_code : ReportCode
    splits : dict
        The splits by name, where the study does more than hold out each domain.
    train_only : list of str
        Those of `domains` that are too small to test on, unless a split names them.
    task : {"classification", "regression"}
    ablations : tuple of AblationSpec
        Their runs are among the unit's, but they are not among its `methods`.
    notes : tuple of str
        Sentences from planning that go with the unit's tables and figures.
    """

    study: str
    names: Names
    domains: list[str]
    held_out: list[str]
    methods: list[MethodSpec] = field(metadata={"stored_as": "rows"})
    reductions: list[str]
    settings: dict[str, Any] = field(metadata={"stored_as": "given"})
    report_code: ReportCode = field(compare=False)
    splits: dict[str, Split] = field(default_factory=dict)
    train_only: list[str] = field(default_factory=list)
    task: str = "classification"
    ablations: tuple[AblationSpec, ...] = ()
    notes: tuple[str, ...] = field(default=(), compare=False)
