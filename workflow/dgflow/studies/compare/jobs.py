"""The specs of the jobs that export a comparison's models. Each method has its own for runs."""

from dataclasses import dataclass, field

from dgflow.core.names import slug
from dgflow.data.example import TableOptions
from dgflow.experiments.unit import ExperimentUnit
from dgflow.jobs.job import Spec


@dataclass(frozen=True)
class ExportCandidate(Spec):
    """Refits one candidate, which is a method on a backbone, and saves it as a model.

    Attributes
    ----------
    units : list of ExperimentUnit
        The candidates to choose from. Here that is one unit with one method.
    margin : float
        The config's margin, in points.
    table : TableOptions
        How the dataset's table was read, so that new tables are read in the same way.
    alpha : float
        The config's significance level, at which a candidate must be shown to beat guessing.
    label_type : str
        The type in which the dataset gives its labels, and in which the model returns them.
    """

    KIND = "model"
    OUTPUTS = ("results/models/{experiment}/{dataset}/{backbone}/{method}.npz",)
    RUN = "dgflow.studies.compare.export:export_model"
    DERIVED = True
    ONLY_IN = "candidates"

    units: list[ExperimentUnit] = field(metadata={"stored_as": "cells"})
    margin: float
    table: TableOptions
    alpha: float = 0.05
    label_type: str = "text"


class ExportRecommended(ExportCandidate):
    """Does the same for the candidate that the leaderboard recommends, across all backbones."""

    REVISION = 2
    OUTPUTS = ("results/models/{experiment}/{dataset}/recommended.npz",)
    ONLY_IN = ""


def candidate_key(backbone: str, method: str) -> str:
    """Return the name under which an export finds a candidate's refits in `Job.on_demand`."""
    return f"{slug(backbone)}/{method}"
