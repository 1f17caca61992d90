"""A comparison's runs on one backbone, and the model that the metric selects from each."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dgflow.core.names import format_count, join_names
from dgflow.evaluation.decision import has_collapsed
from dgflow.evaluation.metrics import METRICS, Metric, metrics_of, predicted_classes
from dgflow.experiments.run import Run
from dgflow.experiments.selected import SelectedModel, select_model
from dgflow.experiments.unit import ExperimentUnit, MethodId, MethodSpec
from dgflow.methods.registry import read_run
from dgflow.networks.jobs import NetworkRun
from dgflow.networks.values import format_value
from dgflow.studies.compare.new_domain_factor import NewDomainFactor
from dgflow.studies.compare.plan import DEFAULT_SEEDS, ENOUGH_SEEDS
from dgflow.studies.compare.settings import CompareExperiment
from dgflow.studies.networks.results import NetworkResults, Snapshot, sizes_of_test_domains
from dgflow.studies.shared.results import Predictions, StudyResults

MOST_NAMES_IN_A_NOTE = 20


class CompareResults(NetworkResults[CompareExperiment]):
    """The results of one comparison on one dataset and backbone.

    It extends `NetworkResults` so that its networks appear in the learning curves and in the table
    of trials. Everything else here holds for any kind of method.
    """

    experiment_class = CompareExperiment

    def __init__(
        self,
        unit: ExperimentUnit,
        files: Sequence[Path],
        display_names: Mapping[str, str],
        manifest_index: Path | None = None,
    ) -> None:
        super().__init__(unit, files, display_names, manifest_index)
        self._unit = unit
        self.ablations = unit.ablations
        self.reductions = [self._reword(reduction) for reduction in unit.reductions]

    def _reword(self, reduction: str) -> str:
        """Turn "1 of 5 seeds" into "1 seed (at least 3 are advised)". Keep any other reduction.

        The planner's own wording cannot change, because it is part of the keys of stored models.
        """
        if not reduction.endswith(f"of {DEFAULT_SEEDS} seeds"):
            return reduction
        seeds = format_count(len(self.settings.seeds), "seed")
        return f"{seeds} (at least {ENOUGH_SEEDS} are advised)"

    @cached_property
    def candidate_files(self) -> list[Path]:
        """The files of the leaderboard's runs, which are all but those of ablations."""
        run_names = {name for ablation in self.ablations for name in ablation.run_names}
        return [file for file in self.files if not _is_named(file, run_names)]

    @property
    def has_runs(self) -> bool:
        return bool(self.candidate_files)

    def of_ablation(self, method: MethodSpec, run_names: Collection[str]) -> "CompareResults":
        """Return the results of one method at some of an ablation's values.

        With several values, their trials are pooled, and validation selects among them all.
        """
        unit = replace(self._unit, methods=[method], ablations=())
        files = [file for file in self.files if _is_named(file, run_names)]
        results = CompareResults(unit, files, display_names={}, manifest_index=self.manifest_index)
        # Sharing these saves reading the manifests again for each value.
        results.examples = self.examples
        results.jackknife = self.jackknife
        return results

    @cached_property
    def metric(self) -> Metric:
        """The metric that selects models and ranks methods."""
        return self.scaled(METRICS[self.settings.metric])

    @cached_property
    def all_runs(self) -> list[Run]:
        """The finished runs of every method, without those of ablations."""
        return [self.read_run(file) for file in self.candidate_files]

    def read_run(self, path: Path) -> Run:
        """Read a run or a refit, with the classes' sizes if the metric needs them."""
        run = read_run(path)
        can_be_aimed = run.class_counts or run.configurations[0].has_validation_outputs
        if can_be_aimed or not self.metric.adjusts_models:
            return run
        dataset = self.examples
        source_labels = dataset.label[dataset.within(run.split.sources(run.domains))]
        counts = np.bincount(source_labels, minlength=len(dataset.classes)).tolist()
        count_of_class = dict(zip(dataset.classes, counts, strict=True))
        return replace(run, class_counts=[count_of_class[name] for name in run.classes])

    def method_spec(self, run: Run) -> MethodSpec:
        """Return the method that a run belongs to."""
        return next(method for method in self.methods if method.id == run.method)

    def split_name(self, run: Run) -> str:
        """Return the name of a run's split."""
        return next(name for name, split in self.splits.items() if split == run.split)

    @cached_property
    def selected_models(self) -> list[SelectedModel]:
        """The model that the metric selects for each method, split and seed."""
        groups = defaultdict(list)
        for run in self.all_runs:
            groups[run.method, run.split, run.seed].append(run)
        models = [select_model(runs, self.metric) for runs in groups.values()]
        return self._with_new_domain_factors(models) if self.metric.needs_calibration else models

    def models_of(self, method: MethodId | None) -> list[SelectedModel]:
        """Return one method's selected model for each split and seed."""
        return [model for model in self.selected_models if model.run.method == method]

    def has_collapsed(self, method_name: str) -> bool:
        """Return whether a method gives nearly all test examples one label, with most seeds."""
        if self.task_name == "regression":
            return False
        method = next(method for method in self.methods if method.algorithm == method_name)
        labels = defaultdict(list)
        predicted = defaultdict(list)
        for model in self.models_of(method.id):
            for predictions in self.predictions_of(model):
                # Splits may number their classes differently. A diverged network predicts −1.
                names = np.array([*predictions.classes, ""])
                labels[predictions.seed].append(names[predictions.labels])
                predicted[predictions.seed].append(names[predictions.predicted])
        collapses = [
            has_collapsed(np.concatenate(labels[seed]), np.concatenate(predicted[seed]))
            for seed in labels
        ]
        return sum(collapses) > len(collapses) / 2

    def _with_new_domain_factors(self, models: list[SelectedModel]) -> list[SelectedModel]:
        """Calibrate networks as an export does, but each without its own test domains."""
        models_by_method = defaultdict(list)
        for model in models:
            if isinstance(model.run, NetworkRun):
                models_by_method[model.run.method].append(model)
        n_examples = sum(self.domain_sizes.values())
        factors = {
            method: NewDomainFactor(own_models, n_examples)
            for method, own_models in models_by_method.items()
        }

        calibrated = []
        for model in models:
            run = model.run
            if isinstance(run, NetworkRun):
                factor = factors[run.method].fit(without=run.split.test)
                if not math.isnan(factor):
                    model = replace(model, new_domain_factor=factor)
            calibrated.append(model)
        return calibrated

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each method, split, seed and test domain, with every metric."""
        rows = []
        for model in self.selected_models:
            run = model.run
            by_domain = model.test_values(run.task.metrics)
            for domain, values in by_domain.items():
                rows.append(
                    {
                        "method": self.method_spec(run).algorithm,
                        "split": self.split_name(run),
                        "held_out": domain,
                        "seed": run.seed,
                        "trial": model.configuration.trial,
                        "step": model.setting("step"),
                        "log2_c": model.setting("log2_c"),
                        **values,
                        "validation": model.validation,
                        "flags": " ".join(model.flags),
                    }
                )
        integers = {"step": "Int64", "log2_c": "Int64"}
        metric_names = [metric.name for metric in metrics_of(self.task_name)]
        floats = dict.fromkeys([*metric_names, "validation"], "float")
        columns = ["method", "split", "held_out", "seed", "trial", *integers, *floats, "flags"]
        return pd.DataFrame(rows, columns=columns).astype(integers | floats)

    @cached_property
    def domain_sizes(self) -> dict[str, int]:
        """The number of examples in each test domain."""
        return sizes_of_test_domains(self.all_runs)

    @property
    def trains_on_test_domains(self) -> bool:
        sources = {name for split in self.splits.values() for name in split.sources(self.domains)}
        return not sources.isdisjoint(self.held_out)

    def predictions(self) -> Iterator[Predictions]:
        for model in self.selected_models:
            yield from self.predictions_of(model)

    def predictions_of(self, model: SelectedModel) -> Iterator[Predictions]:
        """Yield a selected model's predictions for each of its test domains."""
        run = model.run
        method = self.method_spec(run)
        outputs = model.test_outputs()
        for domain in model.configuration.test:
            in_domain = outputs.groups == run.domains.index(domain)
            stored = outputs.probabilities[in_domain]
            if run.classes:
                predicted = predicted_classes(model.decision.shift(stored))
            else:
                predicted = stored[:, 0]
            yield Predictions(
                held_out=domain,
                seed=run.seed,
                algorithm=method.algorithm,
                batches=method.batches,
                selection=run.rule,
                heading=method.algorithm,
                classes=run.classes,
                rows=None,
                labels=outputs.labels[in_domain],
                predicted=predicted,
                split=self.split_name(run),
                probabilities=stored if run.classes else None,
            )

    def flags(self) -> pd.DataFrame:
        """Return a row for every trial. A selected one also has its configuration's flags."""
        selected = {
            (model.run.method, model.run.split, model.run.seed): model
            for model in self.selected_models
        }
        rows = []
        for run in self.all_runs:
            model = selected[run.method, run.split, run.seed]
            for trial in run.trials:
                is_selected = model.run.path == run.path and model.trial.trial == trial.trial
                flags = model.flags if is_selected else model.relevant_flags(trial.flags)
                method = self.method_spec(run).algorithm
                rows.append([method, self.split_name(run), " ".join(flags)])
        return pd.DataFrame(rows, columns=["name", "held_out", "flags"])

    def caveats(self) -> list[str]:
        notes = StudyResults.caveats(self)
        if self.settings.is_forward:
            notes.append(self._describe_forward_splits())
        notes += self._notes_on_skipped_methods()
        notes += self._notes_on_selection()

        single_source = [
            self.display_name(name)
            for name, split in self.splits.items()
            if len(split.sources(self.domains)) == 1
        ]
        if 0 < len(single_source) < len(self.splits):
            names = join_names(single_source)
            notes.append(
                f"There is only one training domain in {names}. An algorithm that compares "
                "training domains is the same as ERM there."
            )
        if any(run.stopped_weak_trials for run in self.all_runs):
            notes.append("Weak trials were stopped early. Set `halving: false` to finish them all.")
        notes += dict.fromkeys(note for run in self.all_runs for note in run.notes)
        return notes

    def _describe_forward_splits(self) -> str:
        first_domain = self.display_name(self.domains[0])
        last_domain = self.display_name(self.domains[-1])
        return (
            f"In {self.names.experiment} on {self.display_name(self.dataset)}, the domains are "
            f"ordered in time from {first_domain} to {last_domain}, and tests begin at "
            f"{self.display_name(self.held_out[0])}. Each model was trained and selected only on "
            "domains earlier than its test domain."
        )

    def _notes_on_skipped_methods(self) -> list[str]:
        names_by_reason = defaultdict(list)
        for method in self.methods:
            if method.skip_reason:
                names_by_reason[method.skip_reason].append(self.display_name(method.algorithm))
        return [
            _describe_skipped(names, self.title, reason)
            for reason, names in names_by_reason.items()
        ]

    def _notes_on_selection(self) -> list[str]:
        """Say for which methods the metric could not choose freely, and why."""
        names_by_limit: dict[str, list[str]] = defaultdict(list)
        for model in self.selected_models:
            if limit := _describe_limit_on_selection(model):
                names_by_limit[limit].append(
                    self.display_name(self.method_spec(model.run).algorithm)
                )
        notes = []
        for limit, names in names_by_limit.items():
            distinct_names = list(dict.fromkeys(names))
            notes.append(f"For {join_names(distinct_names, most=MOST_NAMES_IN_A_NOTE)}, {limit}")
        return notes

    # The rest is what `NetworkResults` needs for its learning curves and its table of trials.

    @cached_property
    def runs(self) -> list[NetworkRun]:
        """The runs that have checkpoints."""
        return [run for run in self.all_runs if isinstance(run, NetworkRun)]

    @property
    def encoder(self) -> str:
        return self.backbone

    def method_of(self, run: NetworkRun) -> tuple[str, str]:
        method = self.method_spec(run)
        return method.algorithm, method.batches

    def runs_with_methods(self) -> Iterator[tuple[NetworkRun, tuple[str, str]]]:
        yield from super().runs_with_methods()
        for ablation in self.ablations:
            method = ablation.method
            for value, run_name in zip(ablation.values, ablation.run_names, strict=True):
                name = f"{method.algorithm} ({ablation.hyperparameter}={format_value(value)})"
                for run in self.of_ablation(method, [run_name]).runs:
                    yield run, (name, method.batches)

    def selected(self, rules: Sequence[str] | None = None) -> Iterator[Snapshot]:
        for model in self.selected_models:
            if isinstance(model.run, NetworkRun):
                trials = {trial.trial: trial for trial in model.run.trials}
                trial = trials[model.configuration.trial]
                yield Snapshot(model.run, trial, trial.checkpoint_at(model.configuration.setting))


def _describe_skipped(names: Sequence[str], where: str, reason: str) -> str:
    if len(names) == 1:
        return f"{names[0]} was not run on {where}, because it {reason}."
    listed = join_names(names, most=MOST_NAMES_IN_A_NOTE)
    return f"{listed} were not run on {where}, because each {reason}."


def _is_named(file: Path, run_names: Collection[str]) -> bool:
    """Return whether a run has one of these names. A fine-tune's name is on its trials' folder."""
    return any(name.partition(".")[0] in run_names for name in (file.name, file.parent.name))


def _describe_limit_on_selection(model: SelectedModel) -> str:
    """Return why the metric could not choose among all configurations, or "" if it could."""
    title = model.metric.title
    has_outputs = model.configuration.has_validation_outputs
    if model.metric.class_balance and not has_outputs and model.chosen_by != model.metric:
        return (
            "the stored runs lack validation predictions. Models were therefore selected by "
            f"{model.chosen_by.title}, and their decision rule only allows for the class sizes. "
            f"Delete those runs and run again to select them by {title}."
        )
    if model.chosen_by != model.metric:
        fallback = f"models are scored by {title} but were selected by {model.chosen_by.title}"
        if model.metric.name in model.configuration.validation:
            return f"{fallback}, because {title} is undefined on their validation examples."
        return (
            f"{fallback}, because their stored runs lack validation predictions. Delete those "
            f"runs and run again to select them by {title}."
        )
    if model.is_chosen_from_kept_subset:
        return (
            f"{title} chose only among the models that other metrics had selected, because the "
            "runs kept no others."
        )
    return ""
