"""The method `ensemble`: a weighted average of the comparison's other candidates.

It trains nothing. Its job reads the other candidates' runs on the same split and seed, and fits
the weights to their validation outputs, which come from the source domains alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dgflow.core.names import join_names
from dgflow.data.splits import Split
from dgflow.evaluation.selection import Choice
from dgflow.experiments.plan import RunPlan
from dgflow.experiments.selected import SelectedModel
from dgflow.experiments.unit import RUN_FOLDER
from dgflow.jobs.combining import inputs_of, total_cost
from dgflow.jobs.context import JobRequest
from dgflow.jobs.job import Cost, Spec
from dgflow.methods.base import Method, PlannedMethod, Simplicity
from dgflow.methods.ensemble_predictor import EnsemblePredictor
from dgflow.methods.feature_source import FeatureSet


@dataclass(frozen=True)
class FitEnsemble(Spec):
    """Weighs some candidates on one split and seed, and writes the run of their average.

    Attributes
    ----------
    members : tuple of str
        The candidates' names, under which the job finds their runs.
    split : Split
    seed : int
    """

    KIND = "ensemble_run"
    OUTPUTS = (RUN_FOLDER + "/ensemble.npz",)
    RUN = "dgflow.methods.ensemble_fitting:fit_ensemble"
    DERIVED = True

    members: tuple[str, ...]
    split: Split
    seed: int

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("scipy.optimize",)


class Ensemble(Method):
    """Averages the predictions of all other candidates, on every backbone."""

    kind = "ensemble"
    predictor_class = EnsemblePredictor
    description = "a weighted average of other candidates' models"
    has_backbone = False
    simplicity = Simplicity.ENSEMBLE
    rank = -5
    members: Sequence[PlannedMethod] = ()

    def build_on(self, earlier: Sequence[PlannedMethod]) -> None:
        self.members = [other for other in earlier if other.method.has_backbone]

    def skip_reason(self) -> str | None:
        return "needs two other candidates to average" if len(self.members) < 2 else None

    def plan_runs(self, split: Split, seed: int) -> list[RunPlan]:
        jobs = {self._name_of(member): member.jobs[split, seed] for member in self.members}
        spec = FitEnsemble(tuple(jobs), split, seed)
        if not split.is_refit:
            return [RunPlan(spec, jobs, Cost(seconds=0.1), {"seed": seed})]

        # Snakemake does not schedule the members' refits. This job runs them, and needs their data.
        refits = [job for member_jobs in jobs.values() for job in member_jobs]
        return [RunPlan(spec, inputs_of(refits), total_cost(refits), {}, on_demand=jobs)]

    def _name_of(self, member: PlannedMethod) -> str:
        method = member.method
        if len(self.unit.experiment.backbones) == 1:
            return method.name
        return f"{method.name} on {method.unit.names.backbone}"

    @classmethod
    def feature_sets(cls, selected: SelectedModel, refit: JobRequest) -> list[FeatureSet]:
        from dgflow.methods.ensemble_fitting import feature_set_of, select_member

        feature_sets = []
        for name in sorted(selected.configuration.hyperparameters):
            requests = refit.on_demand[name]
            member = select_member([request.outputs[0] for request in requests])
            feature_sets.append(feature_set_of(member, requests[0]))
        return list(dict.fromkeys(feature_sets))

    @classmethod
    def describe_choice(cls, choice: Choice) -> str:
        return ""

    @classmethod
    def describe_parts(cls, choice: Choice) -> str:
        heaviest_first = sorted(choice.hyperparameters.items(), key=lambda member: -member[1])
        weights = [f"{weight:.0%} for {name}" for name, weight in heaviest_first]
        return f"The weights are {join_names(weights, most=len(weights))}."
