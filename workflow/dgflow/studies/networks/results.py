"""Trained networks' runs, and the checkpoint that each rule selects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from dgflow.core.names import listed
from dgflow.core.store import Arrays
from dgflow.evaluation.domainbed_rules import Checkpoint, select
from dgflow.networks.flags import read_run
from dgflow.networks.jobs import NetworkRun, Scores, TrialSummary
from dgflow.studies.shared.results import Predictions, StudyResults

if TYPE_CHECKING:
    from dgflow.networks.settings import NetworkExperiment

S = TypeVar("S", bound="NetworkExperiment", covariant=True)

RULES = ("training_domain", "leave_one_domain_out", "oracle")
ROW_COLUMNS = [
    "held_out", "seed", "algorithm", "batches", "selection", "trial", "step", "id_accuracy",
    "ood_accuracy", "flags",
]  # fmt: skip


@dataclass(frozen=True)
class Snapshot:
    """One checkpoint of one trial, and the rule that picked it."""

    run: NetworkRun
    trial: TrialSummary
    scores: Scores
    rule: str = "training_domain"

    @property
    def method(self) -> tuple[str, str]:
        return self.run.settings.algorithm.name, self.run.settings.batching.kind

    @property
    def names(self) -> dict[str, Any]:
        spec = self.run.settings
        values = " + ".join(spec.split.test), spec.seed, *self.method, self.rule
        return dict(zip(ROW_COLUMNS, (*values, self.trial.trial, self.scores.step), strict=False))

    @property
    def held_out_accuracy(self) -> float:
        """On the whole domain; for the oracle, on the part that it did not select on."""
        accuracies = self.scores.train if self.rule == "oracle" else self.scores.whole
        return fmean(accuracies[domain] for domain in self.run.settings.split.test)

    def examples(self, name: str) -> Arrays:
        """The scored examples, with this checkpoint's `predictions` or `losses`."""
        stored = f"trial{self.trial.trial}/{name}"
        arrays = dict(self.run.arrays("rows", "labels", "domain", "is_test", stored))
        own = arrays[stored][self.trial.checkpoints.index(self.scores)]
        held_out = self.run.domains.index(self.run.settings.split.test[0])
        return arrays | {name: own, "is_held_out": arrays["domain"] == held_out}


def best_of_each_trial(runs: Iterable[NetworkRun]) -> Iterator[Snapshot]:
    for run in runs:
        for trial in run.trials:
            best = next(scores for scores in trial.checkpoints if scores.step == trial.best_step)
            yield Snapshot(run, trial, best)


def sizes_of_test_domains(runs: Iterable[Any]) -> dict[str, int]:
    """From runs that store the `domain` of each example that they scored."""
    sizes: dict[str, int] = {}
    for split, run in {run.settings.split: run for run in runs}.items():
        counts = np.bincount(run.arrays("domain")["domain"])
        sizes |= {name: int(counts[run.domains.index(name)]) for name in split.test}
    return sizes


class NetworkResults(StudyResults[S]):
    @cached_property
    def runs(self) -> list[NetworkRun]:
        return [read_run(file) for file in self.files if file.suffix == ".npz"]

    @property
    def sweeps(self) -> list[NetworkRun]:
        return [run for run in self.runs if not run.settings.is_curve]

    @property
    def rules(self) -> list[str]:
        return [rule for rule in RULES if rule in self.settings.selection]

    @property
    def encoder(self) -> str:
        return self.backbone + ", fine-tuned" * self.settings.finetune

    def method_name(self, algorithm: str, batches: str, between: str) -> str:
        return algorithm

    @cached_property
    def domain_sizes(self) -> dict[str, int]:
        return sizes_of_test_domains(self.runs)

    def method_of(self, run: NetworkRun) -> tuple[str, str]:
        """The algorithm and batches of its row."""
        return run.settings.algorithm.name, run.settings.batching.kind

    @property
    def lacking_sources(self) -> list[str]:
        return [row.algorithm for row in self.methods if row.lacks_sources]

    def caveats(self) -> list[str]:
        names = listed(list(map(self.shown, self.lacking_sources)), most=20)
        note = f"With one source domain there is nothing to compare for {names}: that is just ERM."
        return super().caveats() + [note] * bool(names)

    def id_accuracy(self, scores: Scores) -> float:
        return scores.pooled

    def selected(self, rules: Sequence[str] | None = None) -> Iterator[Snapshot]:
        found: dict[tuple[Any, ...], list[tuple[Checkpoint, Snapshot]]] = defaultdict(list)
        for run in self.sweeps:
            held_out = frozenset(run.settings.split.test)
            for trial, scores in ((t, scores) for t in run.trials for scores in t.checkpoints):
                if not run.settings.competes(scores.step):
                    continue
                snapshot = Snapshot(run, trial, scores)
                checkpoint = Checkpoint(
                    held_out, trial.trial, scores.step, scores.train, scores.test
                )
                for target in held_out:
                    found[target, run.settings.seed, *snapshot.method].append(
                        (checkpoint, snapshot)
                    )
        every = product(self.held_out, self.settings.seeds, self.methods, rules or self.rules)
        for target, seed, row, rule in every:
            pairs = found[target, seed, row.algorithm, row.batches]
            if chosen := select(rule, (checkpoint for checkpoint, _ in pairs), target):
                yield replace(next(s for checkpoint, s in pairs if checkpoint is chosen), rule=rule)

    def frame(self, snapshots: Iterable[Snapshot]) -> pd.DataFrame:
        rows = []
        for each in snapshots:
            accuracies = self.id_accuracy(each.scores), each.held_out_accuracy
            rows.append([*each.names.values(), *accuracies, " ".join(each.trial.flags)])
        return pd.DataFrame(rows, columns=ROW_COLUMNS)

    def selections(self, rules: Sequence[str] | None = None) -> pd.DataFrame:
        return self.frame(self.selected(rules))

    def points(self, value: str) -> dict[tuple[str, str], pd.Series]:
        """Each method's accuracy (%) by seed and held-out domain, by training-domain validation."""
        chosen = self.selections(["training_domain"]).set_index(["seed", "held_out"])
        methods = ((row.algorithm, row.batches) for row in self.methods if not row.lacks_sources)
        return {m: 100 * of_method(chosen, *m)[value].astype(float) for m in methods}

    def learning_curves(self) -> pd.DataFrame:
        """Every checkpoint of each selected trial."""
        rows = []
        for chosen in self.selected(self.rules[:1]):
            for scores in chosen.trial.checkpoints:
                accuracies = scores.validation, replace(chosen, scores=scores).held_out_accuracy
                rows.append([*self.method_of(chosen.run), scores.step, *accuracies])
        return pd.DataFrame(
            rows, columns=["algorithm", "batches", "step", "validation", "held_out"]
        )

    def trials(self) -> pd.DataFrame:
        """Every trial at its best checkpoint, with its hyper-parameters."""
        best = list(best_of_each_trial(self.runs))
        scores = self.frame(best).drop(columns="selection")
        kinds = ["curve" if s.run.settings.is_curve else "sweep" for s in best]
        scores.insert(2, "kind", kinds)
        drawn = pd.DataFrame([snapshot.trial.hyperparameters for snapshot in best])
        return scores.join(drawn.rename(columns={n: f"{n}_hyperparameter" for n in scores}))

    def headline(self) -> str:
        chosen = self.selections(self.rules[:1])
        means = 100 * chosen.groupby(["algorithm", "batches"]).ood_accuracy.mean()
        means = means[[algorithm not in self.lacking_sources for algorithm, _ in means.index]]
        if means.empty:
            return ""
        rows = dict.fromkeys([means.idxmax(), *(row for row in means.index if row[0] == "ERM")])
        scores = (f"{self.method_name(self.shown(a), b, ' ')} {means[a, b]:.1f}" for a, b in rows)
        return f"best {', '.join(scores)}"

    def predictions(self) -> Iterator[Predictions]:
        for snapshot in self.selected():
            examples = snapshot.examples("predictions")
            spec, rule = snapshot.run.settings, snapshot.rule
            reported = examples["is_held_out"] & ~(examples["is_test"] & (rule == "oracle"))
            heading = self.method_name(*snapshot.method, ", ") if rule == self.rules[0] else None
            names = spec.split.test[0], spec.seed, *snapshot.method, rule, heading
            rows, labels, said = (examples[n][reported] for n in ("rows", "labels", "predictions"))
            yield Predictions(*names, snapshot.run.classes, rows, labels, said)

    def flags(self) -> pd.DataFrame:
        runs = self.trials()[["algorithm", "held_out", "flags"]]
        return runs.rename(columns={"algorithm": "name"})


def of_method(runs: pd.DataFrame, algorithm: str, batches: str) -> pd.DataFrame:
    return runs[(runs.algorithm == algorithm) & (runs.batches == batches)]
