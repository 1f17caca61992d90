"""The candidates' runs on one backbone, and the model that the metric selects in each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgflow.core.names import listed
from dgflow.data.splits import Split
from dgflow.evaluation.metrics import METRICS, predicted_by
from dgflow.evaluation.selection import Configuration, best_by
from dgflow.networks.flags import read_run
from dgflow.networks.jobs import NetworkRun
from dgflow.studies.compare.jobs import FINETUNED, LINEAR, CandidateRun, FitCandidate, is_finetuned
from dgflow.studies.compare.settings import CompareExperiment
from dgflow.studies.networks.results import NetworkResults, Snapshot, sizes_of_test_domains
from dgflow.studies.shared.results import Predictions, StudyResults

COLUMNS = [
    "method", "split", "held_out", "seed", "trial", "step", "log2_c", *METRICS, "validation",
    "flags",
]  # fmt: skip
TYPES = {"step": "Int64", "log2_c": "Int64", **dict.fromkeys([*METRICS, "validation"], "float")}
LINEAR_FILE = Path(FitCandidate.OUTPUTS[0]).name


@dataclass(frozen=True)
class Winner:
    """The model that a method puts forward for one split and seed."""

    method: str
    split: str
    run: NetworkRun | CandidateRun
    finalist: Configuration

    @property
    def is_linear(self) -> bool:
        return self.method == LINEAR

    @property
    def rule(self) -> str:
        split = self.run.settings.split
        if split.validation:
            return "validation_domains"
        if isinstance(self.run, NetworkRun):
            return "training_domain"
        return "domain_wise" if len(split.sources(self.run.domains)) > 1 else "instance_wise"

    def flags(self, metric: str) -> str:
        if isinstance(self.run, NetworkRun):
            return " ".join(self.snapshot(self.run).trial.flags)
        faults = {
            "edge_of_grid": metric in self.run.at_edge,
            "not_converged": self.finalist.setting in self.run.unconverged,
        }
        return " ".join(name for name, found in faults.items() if found)

    def snapshot(self, run: NetworkRun) -> Snapshot:
        trial = next(trial for trial in run.trials if trial.trial == self.finalist.trial)
        scores = next(each for each in trial.checkpoints if each.step == self.finalist.setting)
        return Snapshot(run, trial, scores)


def winner_among(entrants: Sequence[Winner], metric: str) -> Winner:
    return entrants[best_by(metric, [each.finalist.validation for each in entrants])]


class CompareResults(NetworkResults[CompareExperiment]):
    experiment_class = CompareExperiment

    @cached_property
    def runs(self) -> list[NetworkRun]:
        return [read_run(file) for file in self.files if file.name != LINEAR_FILE]

    @property
    def encoder(self) -> str:
        return self.backbone

    def is_finetuned(self, method: str) -> bool:
        return is_finetuned(method, self.settings.finetune)

    def method_of(self, run: NetworkRun) -> tuple[str, str]:
        algorithm, batches = super().method_of(run)
        is_second = self.settings.finetune == "both" and run.weights is not None
        return algorithm + FINETUNED * is_second, batches

    @cached_property
    def winners(self) -> list[Winner]:
        linear = [CandidateRun.read(file) for file in self.files if file.name == LINEAR_FILE]
        runs: list[NetworkRun | CandidateRun] = [*linear, *self.runs]
        entrants: dict[tuple[Any, ...], list[Winner]] = defaultdict(list)
        for run in runs:
            method = self.method_of(run)[0] if isinstance(run, NetworkRun) else LINEAR
            name = self._split_names[run.settings.split]
            own = [Winner(method, name, run, finalist) for finalist in run.finalists]
            entrants[method, name, run.settings.seed] += own
        return [winner_among(own, self.settings.metric) for own in entrants.values()]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each method, split, seed and test domain."""
        rows, metric = [], self.settings.metric
        for winner in self.winners:
            finalist, seed = winner.finalist, winner.run.settings.seed
            step, log2_c = (
                (None, finalist.setting) if winner.is_linear else (finalist.setting, None)
            )
            chosen = finalist.trial, step, log2_c
            notes = finalist.validation[metric], winner.flags(metric)
            for domain, found in finalist.test.items():
                values = (found[name] for name in METRICS)
                rows.append([winner.method, winner.split, domain, seed, *chosen, *values, *notes])
        return pd.DataFrame(rows, columns=COLUMNS).astype(TYPES)

    def selected(self, rules: Sequence[str] | None = None) -> Iterator[Snapshot]:
        return (
            each.snapshot(each.run) for each in self.winners if isinstance(each.run, NetworkRun)
        )

    @cached_property
    def domain_sizes(self) -> dict[str, int]:
        return sizes_of_test_domains(winner.run for winner in self.winners)

    def caveats(self) -> list[str]:
        notes = StudyResults.caveats(self)
        if names := listed(list(map(self.shown, self.lacking_sources)), most=20):
            notes.append(f"Not run, as each needs several source domains and has one: {names}.")
        lone = [
            name for name, split in self.splits.items() if len(split.sources(self.domains)) == 1
        ]
        if 0 < len(lone) < len(self.splits):
            which = listed(list(map(self.shown, lone)))
            notes.append(f"With the one source of {which}, a method that compares domains is ERM.")
        if any(run.settings.halving for run in self.runs):
            notes.append("Weak trials were stopped early; `halving: false` trains all to the end.")
        if any(winner.run.normalised == "standard" for winner in self.winners):
            whose = (
                f"{self.names.experiment} standardised the features of {self.shown(self.dataset)}"
            )
            notes.append(f"The experiment {whose}, on its training examples.")
        return notes

    def headline(self) -> str:
        return ""  # The answer says it.

    def predictions(self) -> Iterator[Predictions]:
        return (found for winner in self.winners for found in self.predictions_of(winner))

    def predictions_of(self, winner: Winner) -> Iterator[Predictions]:
        """On each of its test domains."""
        run, test = winner.run, winner.finalist.test
        batches = next(row.batches for row in self.methods if row.algorithm == winner.method)
        labels, domain, found = run.arrays("labels", "domain", winner.finalist.array).values()
        is_target = np.isin(domain, [run.domains.index(name) for name in test])
        how = run.settings.seed, winner.method, batches, winner.rule
        for name in test:
            here = domain[is_target] == run.domains.index(name)
            answers = None, labels[is_target][here], predicted_by(found[here])
            yield Predictions(
                name, *how, winner.method, run.classes, *answers, winner.split, found[here]
            )

    def flags(self) -> pd.DataFrame:
        """Every trial of a network, and the linear model's choices."""
        metric = self.settings.metric
        rows = [(LINEAR, each.split, each.flags(metric)) for each in self.winners if each.is_linear]
        for run in self.runs:
            where = self.method_of(run)[0], self._split_names[run.settings.split]
            rows += [(*where, " ".join(trial.flags)) for trial in run.trials]
        return pd.DataFrame(rows, columns=["name", "held_out", "flags"])

    @cached_property
    def _split_names(self) -> dict[Split, str]:
        return {split: name for name, split in self.splits.items()}
