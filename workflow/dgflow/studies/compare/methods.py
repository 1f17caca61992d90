"""The work that one candidate needs for one split and seed."""

from dataclasses import replace

from dgflow.data.splits import Split
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.unit import MethodSpec
from dgflow.jobs.job import Cost, Inputs, Spec
from dgflow.networks.jobs import Batching
from dgflow.networks.plan import Trainer
from dgflow.studies.compare.jobs import (
    FINETUNED,
    LINEAR,
    MOST_LEFT_OUT_SINGLY,
    FitCandidate,
    RefitCandidate,
    is_finetuned,
)
from dgflow.studies.compare.settings import CompareExperiment
from dgflow.training.halving import FEWEST_TRIALS

ComparePlan = UnitPlan[CompareExperiment]
EVERY_DOMAIN = Split(test=())


class MethodPlanner:
    def __init__(self, unit: ComparePlan, row: MethodSpec) -> None:
        self.unit, self.row, given = unit, row, unit.experiment
        is_table = unit.inputs.contents(unit.names.dataset).survey.width
        # Only a table can need it: pixels and a backbone's features share one scale.
        self.normalise = "none" if given.normalise == "auto" and not is_table else given.normalise
        self.precision = "auto"
        if row.algorithm != LINEAR:
            finetune = is_finetuned(row.algorithm, given.finetune)
            self.trainer = Trainer(unit, finetune, "other" if finetune else "head")
            self.precision = self.trainer.precision
            name = row.algorithm.removesuffix(FINETUNED * (given.finetune == "both"))
            (self.algorithm,) = self.trainer.find("methods", [name])

    def work(self, split: Split, seed: int) -> list[tuple[Spec, Inputs, Cost]]:
        """For `EVERY_DOMAIN` it is the refit, which keeps its weights and shrinks no domain."""
        unit, is_refit = self.unit, split == EVERY_DOMAIN
        parts = unit.partitioning_of_sources(split)
        parts = replace(parts, train_fraction={}) if is_refit else parts
        if self.row.algorithm == LINEAR:
            kind = RefitCandidate if is_refit else FitCandidate
            spec = kind(tuple(unit.experiment.log2_c), self.normalise, split, parts, seed)
            folds = min(len(unit.domains), MOST_LEFT_OUT_SINGLY)
            cost = unit.cost_of_paths(2 * folds, folds)
            return [(spec, unit.features_of(split), cost)]
        training = self.trainer.training((self.algorithm, Batching(self.row.batches)), split, seed)
        kept = "best" if is_refit or unit.experiment.keep_weights else "none"
        training = replace(training, partitioning=parts, has_finalists=True, keep_weights=kept)
        # A backbone's trials are separate jobs, and SWAD is judged only at its end.
        can_halve = not (self.trainer.finetune or training.selects_last)
        if unit.experiment.halving and can_halve and len(training.trials) >= FEWEST_TRIALS:
            training = replace(training, halving=True)
        return [*self.trainer.work(training, self.normalise)]
