"""What the caller's process and its child tell each other."""

from dataclasses import dataclass, field
from typing import Any

from dgflow.api.settings import ComparisonSettings, DatasetSettings

REQUEST_FILE = "request.json"
OUTCOME_FILE = "outcome.json"
"""These two files are in a temporary folder, whose path is the child's argument."""

STATUS_PREFIX = "\0status "
"""This starts a line of the child's output that holds a `RunStatus` as JSON."""


@dataclass
class Request:
    """What the child is to run. Relative paths start from the project's folder.

    Attributes
    ----------
    targets, cores, profile
        As for `dgflow run`.
    dataset : str or None
        The path of the dataset to compare methods on. It is None for `dgflow.run`.
    settings, choices : dict
        How to read that dataset, and what to compare.
    frame_draft : str or None
        A temporary file with the caller's data frame, which is to be stored as `dataset`.
    config : dict or None
        The config to run, unless that is just the project's own.
    saves_config : bool
        Whether that config may become the project's config.yaml.
    wants_bars : bool
        Whether the caller draws progress bars, and so needs no lines of progress.
    """

    targets: list[str]
    cores: int | None
    profile: str | None
    dataset: str | None = None
    settings: DatasetSettings = field(default_factory=dict)
    choices: ComparisonSettings = field(default_factory=dict)
    frame_draft: str | None = None
    config: dict[str, Any] | None = None
    saves_config: bool = False
    wants_bars: bool = False


@dataclass
class Outcome:
    """How a run ended. It names only files that are up to date, by their paths in the project.

    Attributes
    ----------
    error : str or None
        Why the run failed, if it did.
    report, summary, leaderboard : str or None
    models : list of str
        The recommended models, or else all models if nothing was compared.
    warnings : list of str
        The warnings about the data and the experiments.
    """

    error: str | None = None
    report: str | None = None
    summary: str | None = None
    leaderboard: str | None = None
    models: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
