"""Reads the runs of trained networks, and finds the checkpoint that each selection rule chooses.

A run trains one method on one split with one seed. It has a trial for each draw of the
hyperparameters, and each trial is scored at several checkpoints. Here a method is a pair of an
algorithm and a kind of batch, such as `("ERM", "balanced")`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from dgflow.core.names import join_names
from dgflow.core.store import Arrays
from dgflow.evaluation.domainbed_rules import Checkpoint, select
from dgflow.evaluation.metrics import DEFAULT_METRICS
from dgflow.experiments.run import Run
from dgflow.networks.flags import read_run
from dgflow.networks.jobs import NetworkRun, Scores, TrialSummary
from dgflow.networks.settings import NetworkExperiment
from dgflow.studies.shared.results import Predictions, StudyResults

ExperimentT = TypeVar("ExperimentT", bound=NetworkExperiment, covariant=True)

SELECTION_RULES = ("training_domain", "leave_one_domain_out", "oracle")
"""These are DomainBed's rules, in the order in which tables show them."""

NAME_COLUMNS = ["held_out", "seed", "algorithm", "batches", "selection", "trial", "step"]
"""These columns identify a checkpoint in a listing."""


@dataclass(frozen=True)
class Snapshot:
    """One checkpoint of one trial of a run, and the rule that selected it."""

    run: NetworkRun
    trial: TrialSummary
    scores: Scores
    """The checkpoint's step and scores."""
    rule: str = "training_domain"

    @property
    def method(self) -> tuple[str, str]:
        """The name of the algorithm, and the kind of batch."""
        return self.run.settings.algorithm.name, self.run.settings.batching.kind

    @property
    def names(self) -> dict[str, Any]:
        """The columns that identify this checkpoint in a listing."""
        algorithm, batches = self.method
        return {
            "held_out": " + ".join(self.run.settings.split.test),
            "seed": self.run.settings.seed,
            "algorithm": algorithm,
            "batches": batches,
            "selection": self.rule,
            "trial": self.trial.trial,
            "step": self.scores.step,
        }

    @property
    def held_out_score(self) -> float:
        """The accuracy or MAE on the whole held-out domain, or the mean over several such domains.

        The oracle selects on the held-out domain's test part, so it is scored on the other part.
        """
        scores = self.scores.train if self.rule == "oracle" else self.scores.whole
        return self.to_metric(fmean(scores[domain] for domain in self.run.settings.split.test))

    def to_metric(self, score: float) -> float:
        """Return one of its `scores`, for which greater is better, as an accuracy or an MAE."""
        return self.run.task.default_metric.sign * score

    def examples(self, name: str) -> Arrays:
        """Return arrays about the examples on which this checkpoint was scored.

        Parameters
        ----------
        name
            The output of the checkpoint to load, which is "predictions" or "losses".

        Returns
        -------
        dict of arrays
            It has that output under `name`, and each example's `rows` in the dataset, `labels`,
            `domain`, `is_test` and `is_held_out`. Losses only cover the validation examples.
        """
        stored_name = f"trial{self.trial.trial}/{name}"
        arrays = dict(self.run.arrays("rows", "labels", "domain", "is_test", stored_name))
        checkpoint_index = self.trial.checkpoints.index(self.scores)
        arrays[name] = arrays[stored_name][checkpoint_index]
        if name == "predictions":
            arrays[name] = self.run.target.decode(arrays[name])
        held_out_index = self.run.domains.index(self.run.settings.split.test[0])
        arrays["is_held_out"] = arrays["domain"] == held_out_index
        return arrays


def best_of_each_trial(runs: Iterable[NetworkRun]) -> Iterator[Snapshot]:
    """Yield every trial of these runs at the checkpoint that training recorded as its best."""
    for run in runs:
        for trial in run.trials:
            best = next(scores for scores in trial.checkpoints if scores.step == trial.best_step)
            yield Snapshot(run, trial, best)


def sizes_of_test_domains(runs: Iterable[Run]) -> dict[str, int]:
    """Return the number of examples in each test domain of these runs."""
    # Runs on the same split have the same examples, so one of them is enough to read.
    run_by_split = {run.split: run for run in runs}
    sizes = {}
    for split, run in run_by_split.items():
        counts = np.bincount(run.arrays("domain")["domain"])
        for domain in split.test:
            sizes[domain] = int(counts[run.domains.index(domain)])
    return sizes


def rows_of_method(runs: pd.DataFrame, algorithm: str, batches: str) -> pd.DataFrame:
    """Return the rows of a data frame that belong to one method."""
    return runs[(runs.algorithm == algorithm) & (runs.batches == batches)]


class NetworkResults(StudyResults[ExperimentT]):
    """The results of one experiment unit whose runs train networks."""

    @cached_property
    def runs(self) -> list[NetworkRun]:
        """All of the unit's finished runs."""
        return [read_run(file) for file in self.files if file.suffix == ".npz"]

    @property
    def sweeps(self) -> list[NetworkRun]:
        """The runs that search for hyperparameters, which are all but the long ERM curves."""
        return [run for run in self.runs if not run.settings.is_curve]

    @property
    def rules(self) -> list[str]:
        """The experiment's selection rules. Where there is room for only one, it is the first."""
        return [rule for rule in SELECTION_RULES if rule in self.settings.selection]

    @property
    def encoder(self) -> str:
        if self.settings.finetune:
            return f"{self.backbone}, fine-tuned"
        return self.backbone

    @cached_property
    def domain_sizes(self) -> dict[str, int]:
        """The number of examples in each held-out domain."""
        return sizes_of_test_domains(self.runs)

    @property
    def lacking_sources(self) -> list[str]:
        """The algorithms that compare source domains with each other, but were given only one."""
        return [method.algorithm for method in self.methods if method.lacks_sources]

    def method_name(self, algorithm: str, batches: str, between: str) -> str:
        """Return a method's label.

        A study that compares kinds of batch overrides this to add the kind, after `between`.
        """
        return algorithm

    def method_of(self, run: NetworkRun) -> tuple[str, str]:
        """Return the algorithm and the kind of batch under which a run appears in `methods`."""
        return run.settings.algorithm.name, run.settings.batching.kind

    def runs_with_methods(self) -> Iterator[tuple[NetworkRun, tuple[str, str]]]:
        """Yield each run that has learning curves, with its method's name and kind of batch."""
        for run in self.runs:
            yield run, self.method_of(run)

    @property
    def id_column(self) -> str:
        """The name of the column of in-distribution scores, "id_accuracy" or "id_mae"."""
        return f"id_{DEFAULT_METRICS[self.task_name]}"

    @property
    def ood_column(self) -> str:
        """The name of the column of held-out scores, "ood_accuracy" or "ood_mae"."""
        return f"ood_{DEFAULT_METRICS[self.task_name]}"

    def id_score(self, scores: Scores) -> float:
        """Return a checkpoint's in-distribution score, on the source domains' test parts."""
        return scores.pooled

    def selected(self, rules: Sequence[str] | None = None) -> Iterator[Snapshot]:
        """Yield the selected checkpoint for each held-out domain, seed, method and rule.

        `rules` defaults to all of the experiment's rules. A combination is skipped if the runs
        that it needs have not finished.
        """
        rules = rules or self.rules
        snapshots_by_key = self._group_snapshots()
        for target, seed, method in product(self.held_out, self.settings.seeds, self.methods):
            snapshots = snapshots_by_key[target, seed, (method.algorithm, method.batches)]
            checkpoints = [_to_checkpoint(snapshot) for snapshot in snapshots]
            for rule in rules:
                chosen = select(rule, checkpoints, target)
                if chosen is not None:
                    yield replace(snapshots[checkpoints.index(chosen)], rule=rule)

    def _group_snapshots(self) -> dict[tuple[str, int, tuple[str, str]], list[Snapshot]]:
        """Return the checkpoints that a rule may use, keyed by held-out domain, seed and method.

        Leave-one-domain-out selection needs runs that hold out two domains. Such a run is listed
        under both.
        """
        groups = defaultdict(list)
        for run in self.sweeps:
            for trial in run.trials:
                for scores in trial.checkpoints:
                    if not run.settings.competes(scores.step):
                        continue
                    snapshot = Snapshot(run, trial, scores)
                    for target in run.settings.split.test:
                        groups[target, run.settings.seed, snapshot.method].append(snapshot)
        return groups

    def to_frame(self, snapshots: Iterable[Snapshot]) -> pd.DataFrame:
        """Return a row for each snapshot, with its names, its two scores and its flags."""
        rows = []
        for snapshot in snapshots:
            rows.append(
                {
                    **snapshot.names,
                    self.id_column: snapshot.to_metric(self.id_score(snapshot.scores)),
                    self.ood_column: snapshot.held_out_score,
                    "flags": " ".join(snapshot.trial.flags),
                }
            )
        return pd.DataFrame(rows, columns=[*NAME_COLUMNS, self.id_column, self.ood_column, "flags"])

    def selections(self, rules: Sequence[str] | None = None) -> pd.DataFrame:
        """Return a row for each checkpoint that `selected` yields."""
        return self.to_frame(self.selected(rules))

    def points(self, value: str) -> dict[tuple[str, str], pd.Series]:
        """Return each method's scores in points, indexed by seed and held-out domain.

        `value` is `id_column` or `ood_column`. The checkpoints are selected by training-domain
        validation. A method that lacks the source domains it needs is left out.
        """
        selections = self.selections(["training_domain"]).set_index(["seed", "held_out"])
        points = {}
        for method in self.methods:
            if not method.lacks_sources:
                rows = rows_of_method(selections, method.algorithm, method.batches)
                scores = rows[value].astype(float)
                points[method.algorithm, method.batches] = self.scale.points(scores)
        return points

    def learning_curves(self) -> pd.DataFrame:
        """Return a row for every checkpoint of each trial that the first rule selects.

        An average of trials has no curve, so those of its members stand for it.
        """
        rows = []
        for snapshot in self.selected(self.rules[:1]):
            algorithm, batches = self.method_of(snapshot.run)
            numbers = snapshot.trial.members or [snapshot.trial.trial]
            trials = [trial for trial in snapshot.run.trials if trial.trial in numbers]
            for scores in chain.from_iterable(trial.checkpoints for trial in trials):
                validation = snapshot.to_metric(scores.validation)
                held_out = replace(snapshot, scores=scores).held_out_score
                rows.append([algorithm, batches, scores.step, validation, held_out])
        columns = ["algorithm", "batches", "step", "validation", "held_out"]
        return pd.DataFrame(rows, columns=columns)

    def trials(self) -> pd.DataFrame:
        """Return a row for every trial at its best checkpoint, with its hyperparameters."""
        snapshots = list(best_of_each_trial(self.runs))
        trials = self.to_frame(snapshots).drop(columns="selection")
        kinds = ["curve" if snapshot.run.settings.is_curve else "sweep" for snapshot in snapshots]
        trials.insert(2, "kind", kinds)
        hyperparameters = pd.DataFrame([snapshot.trial.hyperparameters for snapshot in snapshots])
        # A user's algorithm may have a hyperparameter with the name of a column, such as `step`.
        new_names = {column: f"{column}_hyperparameter" for column in trials.columns}
        return trials.join(hyperparameters.rename(columns=new_names))

    def caveats(self) -> list[str]:
        notes = super().caveats()
        if self.lacking_sources:
            names = join_names([self.display_name(name) for name in self.lacking_sources], most=20)
            notes.append(
                f"With one source domain there is nothing to compare for {names}, so the training "
                "is the same as ERM's."
            )
        return notes

    def predictions(self) -> Iterator[Predictions]:
        for snapshot in self.selected():
            examples = snapshot.examples("predictions")
            is_reported = examples["is_held_out"]
            if snapshot.rule == "oracle":
                # The oracle selected on the test part, so it is scored only on the rest.
                is_reported = is_reported & ~examples["is_test"]
            algorithm, batches = snapshot.method
            is_first_rule = snapshot.rule == self.rules[0]
            yield Predictions(
                held_out=snapshot.run.settings.split.test[0],
                seed=snapshot.run.settings.seed,
                algorithm=algorithm,
                batches=batches,
                selection=snapshot.rule,
                heading=self.method_name(algorithm, batches, ", ") if is_first_rule else None,
                classes=snapshot.run.classes,
                rows=examples["rows"][is_reported],
                labels=examples["labels"][is_reported],
                predicted=examples["predictions"][is_reported],
            )

    def flags(self) -> pd.DataFrame:
        trials = self.trials()[["algorithm", "held_out", "flags"]]
        return trials.rename(columns={"algorithm": "name"})


def _to_checkpoint(snapshot: Snapshot) -> Checkpoint:
    """Return the numbers of a snapshot that the selection rules look at."""
    held_out = frozenset(snapshot.run.settings.split.test)
    scores = snapshot.scores
    return Checkpoint(held_out, snapshot.trial.trial, scores.step, scores.train, scores.test)
