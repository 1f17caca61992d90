"""The objects from which tables, figures and the report are made.

A `StudyResults` reads the runs of one experiment unit. A `ReportData` holds those of several units,
and is the argument of every function that makes a table or a figure.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

import pandas as pd
from numpy.typing import NDArray

from dgflow.core.names import displayed, join_labels, join_names
from dgflow.data.dataset import Dataset
from dgflow.evaluation.jackknife import Jackknife
from dgflow.evaluation.metrics import Metric, default_metric
from dgflow.experiments.settings import DataExperiment, Experiment
from dgflow.experiments.unit import ExperimentUnit
from dgflow.jobs.index import Index
from dgflow.jobs.job import Names
from dgflow.report.names import DisplayNames
from dgflow.studies.shared.jobs import Presentation
from dgflow.studies.shared.scales import ScoreScale
from dgflow.studies.shared.settings import is_demonstration

PARTIAL_NOTE = (
    "Partial results: only finished runs are included, and n is the number behind a value."
)

FAILURE_FLAGS = (
    "diverged",
    "exploded",
    "collapsed",
    "no_better_than_majority",
    "no_better_than_constant",
)
"""These flags mean that a run's training went wrong."""


@dataclass(frozen=True)
class Predictions:
    """The predictions of one selected model on one held-out domain.

    Parameters
    ----------
    held_out, seed, algorithm, batches
        The run that trained the model.
    selection
        The rule that selected the model.
    heading
        The model's name in the table of accuracy by class, or None to leave it out of that table.
    classes
        The names of the classes, to which `labels` and `predicted` are indices.
    rows
        The examples' positions in the whole dataset. None means all of the held-out domain.
    labels, predicted
        The true and the predicted class of each example. A diverged network predicts −1. In
        regression there are no classes, and these are values in the label's units.
    split
        The name of the split. It is needed if there are probabilities.
    probabilities
        The class probabilities, of shape (n_examples, n_classes), if the study keeps them.
    """

    held_out: str
    seed: int
    algorithm: str
    batches: str
    selection: str
    heading: str | None
    classes: list[str]
    rows: NDArray[Any] | None
    labels: NDArray[Any]
    predicted: NDArray[Any]
    split: str | None = None
    probabilities: NDArray[Any] | None = None


ExperimentT = TypeVar("ExperimentT", bound=Experiment, covariant=True)


class StudyResults(Generic[ExperimentT]):
    """The finished runs of one experiment unit.

    Each study has a subclass, which its `ReportCode.results` names. The subclass sets
    `experiment_class` and reads `files`. To appear in the tables that all studies share, it
    overrides `predictions` and `flags`.

    Parameters
    ----------
    unit
        The unit, as it was planned.
    files
        The files of its runs. In a partial report, some may be missing.
    display_names
        The names that the user wants shown in place of those in the config and the data.
    manifest_index
        The index of the dataset's manifests, which confidence intervals need.
    """

    experiment_class: type[ExperimentT]

    def __init__(
        self,
        unit: ExperimentUnit,
        files: Sequence[Path],
        display_names: Mapping[str, str],
        manifest_index: Path | None = None,
    ) -> None:
        self.files = files
        self.manifest_index = manifest_index
        self.display_names = DisplayNames(display_names).plain
        self.study = unit.study
        self.names = unit.names
        self.dataset = unit.names.dataset
        self.backbone = unit.names.backbone
        self.domains = unit.domains
        self.held_out = unit.held_out
        self.methods = unit.methods
        self.splits = unit.splits
        self.train_only = unit.train_only
        self.task_name = unit.task
        self.reductions = unit.reductions
        self.planning_notes = unit.notes
        self.report_code = unit.report_code
        self.settings = self.experiment_class.of_unit(unit)
        # The report lists the same settings as plain values.
        self.raw_settings = unit.settings

    @staticmethod
    def of(
        unit: ExperimentUnit,
        files: Sequence[Path],
        display_names: Mapping[str, str],
        manifest_index: Path | None = None,
    ) -> "StudyResults[Any]":
        """Return a unit's results as an instance of its own study's subclass."""
        results_class = resolve_name(unit.report_code.results)
        return results_class(unit, files, display_names, manifest_index)

    def display_name(self, name: str) -> str:
        """Return the display name of a dataset, domain, backbone or method, as plain text."""
        return displayed(name, self.display_names)

    @property
    def has_runs(self) -> bool:
        """Whether enough runs have finished for the unit to appear in tables."""
        return bool(self.files)

    @property
    def is_demonstration(self) -> bool:
        """Whether the experiment only shows how its study works, and is given no verdicts."""
        return is_demonstration(self.settings)

    @property
    def encoder(self) -> str:
        """The backbone, as tables describe it."""
        return self.backbone

    @cached_property
    def setting(self) -> str:
        """The label that tells this unit from others on the same dataset.

        It is the backbone, followed by the experiment's name if the user gave it one.
        """
        if self.names.experiment == self.study:
            return self.encoder
        return join_labels(self.encoder, self.names.experiment)

    @property
    def title(self) -> str:
        """The unit's full label, such as `pacs, resnet18`, in display names."""
        label = join_labels(self.dataset, self.setting)
        return self.display_name(label or self.names.experiment)

    @cached_property
    def examples(self) -> Dataset:
        """The examples of the unit's domains, without their features."""
        assert self.manifest_index is not None
        return Index.read(self.manifest_index).read_dataset(self.domains)

    def scaled(self, metric: Metric) -> Metric:
        """Return a metric with the margin and the decimal places that suit the unit's labels."""
        return metric.scaled_to(self.examples.label) if metric.is_in_label_units else metric

    @cached_property
    def scale(self) -> ScoreScale:
        """The scale of the task's default metric, by which the papers' studies score models."""
        return ScoreScale(self.scaled(default_metric(self.task_name)))

    @cached_property
    def jackknife(self) -> Jackknife:
        """The blocks of examples with which an interval allows for other test examples."""
        examples = self.examples
        return Jackknife(examples.units, examples.domain, self.trains_on_test_domains)

    @property
    def trains_on_test_domains(self) -> bool:
        """Whether a domain that one split tests on is a source of another."""
        return len(self.held_out) > 1

    def caveats(self) -> list[str]:
        """Return notes on what makes these numbers differ from others on the same domains."""
        if not isinstance(self.settings, DataExperiment):
            return []
        notes = list(self.planning_notes)
        subsets = []
        for domain in self.domains:
            fraction = self.settings.train_fraction.get(domain, 1)
            if fraction < 1:
                subsets.append(f"{fraction:.0%} of the domain '{self.display_name(domain)}'")
        if subsets:
            notes.append(
                f"The experiment '{self.names.experiment}' trains on only {join_names(subsets)}, "
                "as its setting train_fraction asks."
            )
        return notes

    def predictions(self) -> Iterator[Predictions]:
        """Yield the predictions of each selected model on its held-out domain."""
        return iter(())

    def flags(self) -> pd.DataFrame:
        """Return a row for each run, with the columns `name`, `held_out` and `flags`.

        The name is that of the run's algorithm or selection rule. Flags are separated by spaces.
        """
        return pd.DataFrame(columns=["name", "held_out", "flags"])

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row for each run, indexed by name, with a boolean column for each failure flag."""
        runs = self.flags()
        columns = {}
        for flag in FAILURE_FLAGS:
            columns[flag] = [flag in run_flags.split() for run_flags in runs["flags"]]
        return pd.DataFrame(columns, index=runs["name"], dtype=bool)


ResultsT = TypeVar("ResultsT", bound=StudyResults[Any], covariant=True)


@dataclass(frozen=True)
class ReportData(Generic[ResultsT]):
    """The results that one table or figure, or the whole report, is made from.

    Parameters
    ----------
    units
        The results of each experiment unit to show.
    options
        The job's spec, which has the config's margin, alpha and display names.
    manifests
        The manifest files of each dataset.
    profiles
        The results of `ProfileDomains`, for an item that `reads_profiles`.
    partial
        Whether this is a partial report, in which runs may be missing.
    """

    units: Sequence[ResultsT]
    options: Presentation
    manifests: dict[str, list[Path]]
    profiles: Sequence[Path] = ()
    partial: bool = False

    def only(self, names: Sequence[Names]) -> "ReportData[ResultsT]":
        """Return a copy that keeps only the named units, and of those only the ones with runs."""
        units = [unit for unit in self.units if unit.names in names and unit.has_runs]
        return replace(self, units=units)

    @cached_property
    def display(self) -> DisplayNames:
        """The config's display names, and the order in which to show them."""
        return DisplayNames(self.options.display_names, self.options.display_order)

    @property
    def dataset(self) -> str:
        """The dataset that all the units share, in an item that is made per dataset."""
        return self.units[0].dataset

    @property
    def dataset_title(self) -> str:
        """The display name of `dataset`."""
        return self.units[0].display_name(self.dataset)

    @property
    def scale(self) -> ScoreScale:
        """The scale of the scores on `dataset`."""
        return self.units[0].scale

    @property
    def held_out(self) -> list[str]:
        """The domains of `dataset` that at least one unit holds out, in the order to show them."""
        held_out = {domain for unit in self.units for domain in unit.held_out}
        domains = [domain for domain in self.units[0].domains if domain in held_out]
        return sorted(domains, key=lambda domain: self.display.sort_key(self.display.show(domain)))

    def title_of(self, row: Any) -> str:
        """Return the title of the unit that a row's experiment, dataset and backbone identify."""
        names = Names(row.experiment, row.dataset, row.backbone)
        return next(unit.title for unit in self.units if unit.names == names)

    def concat_frames(self, make_frame: Callable[[ResultsT], pd.DataFrame]) -> pd.DataFrame:
        """Make a data frame from each unit, and concatenate them.

        The columns `dataset` and `backbone` are added at the front, for units that have a dataset.
        The columns `experiment` and `reduced` are added at the end.
        """
        frames = []
        for unit in self.units:
            frame = make_frame(unit).copy()
            if unit.dataset:
                # A user's algorithm may have a hyperparameter with one of these names.
                frame.insert(0, "dataset", unit.dataset, allow_duplicates=True)
                frame.insert(1, "backbone", unit.backbone, allow_duplicates=True)
            frame["experiment"] = unit.names.experiment
            frame["reduced"] = bool(unit.reductions)
            frames.append(frame)
        if not frames:
            return pd.DataFrame()
        # An empty frame would change the types of the columns, so it only serves for its header.
        nonempty_frames = [frame for frame in frames if len(frame)]
        return pd.concat(nonempty_frames or frames, ignore_index=True)

    def notes(self) -> list[str]:
        """Return the notes that must be kept beside any table or figure made from these units."""
        notes = [PARTIAL_NOTE] if self.partial else []
        notes += self._reduction_notes()
        caveats = [caveat for unit in self.units for caveat in unit.caveats()]
        return notes + list(dict.fromkeys(caveats))

    def _reduction_notes(self) -> list[str]:
        """Say which units ran with less than their study's full budget, such as fewer seeds."""
        labels_by_reduction = defaultdict(list)
        for unit in self.units:
            label = (
                f"{unit.display_name(unit.names.experiment)} on {unit.display_name(unit.dataset)}"
            )
            labels_by_reduction[", ".join(unit.reductions)].append(label)
        applies_to_all = len(labels_by_reduction) == 1
        notes = []
        for reduction, labels in labels_by_reduction.items():
            if not reduction:
                continue
            if applies_to_all:
                notes.append(f"Reduced run: {reduction}.")
            else:
                notes.append(f"Reduced run of {', '.join(dict.fromkeys(labels))}: {reduction}.")
        return notes


AnyReportData = ReportData[StudyResults[Any]]
"""The results of units that may belong to any study."""
