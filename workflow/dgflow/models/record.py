"""The header of a model's file. Planning imports this module, so it imports no heavy library."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from dgflow.backbones.description import Encoding, Weights
from dgflow.data.example import TableOptions
from dgflow.data.table_encoding import TableEncoding
from dgflow.evaluation.accuracy_estimate import AccuracyEstimator
from dgflow.evaluation.confidence import Answers
from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.prediction_intervals import PredictionInterval
from dgflow.evaluation.review import ReviewRule
from dgflow.evaluation.selection import Choice
from dgflow.evaluation.tasks import Task, task_of
from dgflow.jobs.record import Record
from dgflow.models.training_labels import TrainingLabels


def backbone_prefix(position: int) -> str:
    """Return the start of the names of a backbone's arrays, given its place in `backbones`."""
    return "backbone/" if position == 0 else f"backbone{position}/"


@dataclass(frozen=True)
class FittedBackbone:
    """A backbone that turns an example into features for the model.

    Attributes
    ----------
    name : str
        Its name in the config.
    network : Encoding
        Its architecture's name and its preprocessing.
    weights : Weights or None
        The identity of its pretrained weights. A table's features and raw pixels have none.
    path : Path or None
        The user's own file of weights, if the model needs it.
    architecture : dict or None
        What is needed to build the network, if the model's file holds its weights.
    finetuned : bool
    probe : list of float
        The probe of the features that the model was fitted on (see `dgflow.backbones.probe`). It
        is empty for a table and for a fine-tuned backbone.
    text_columns : tuple of str
        The columns that it reads as text, if it reads any.
    embedding_width : int
        The number of features of a sentence encoder, or 0 for any other backbone.
    """

    name: str
    network: Encoding
    weights: Weights | None
    path: Path | None = None
    architecture: dict[str, Any] | None = None
    finetuned: bool = False
    probe: list[float] = field(default_factory=list)
    text_columns: tuple[str, ...] = ()
    embedding_width: int = 0

    @property
    def takes_images(self) -> bool:
        """Return whether it makes its features from images."""
        return bool(self.weights or self.network.shape) and not self.network.reads_text


@dataclass(frozen=True)
class ExpectedAccuracy:
    """The accuracy that the study `linear` measured on held-out domains."""

    mean: float
    worst: float
    by_domain: dict[str, float]


@dataclass(frozen=True)
class Calibration:
    """How scores become probabilities, which are softmax(scores / temperature + biases).

    Attributes
    ----------
    temperature : float
    domains : list of str
        The left-out domains on which it was fitted.
    biases : list of float, or None
        A number for each class. None means zeros.
    """

    temperature: float
    domains: list[str]
    biases: list[float] | None = None


@dataclass(frozen=True, kw_only=True)
class SavedModel(Record):
    """The header of an exported model. docs/reference/model-file.md describes each field.

    The file's arrays are those of the backbones, of the preprocessing and of the predictor, in the
    order in which an example passes through them. `method_kind` says which class of predictor
    reads the last of these.

    Attributes
    ----------
    classes : list of str
        A model for regression has none, and has an `interval` in place of a `calibration`.
    label_type : {"text", "integer", "float", "boolean"}
        The type that the dataset's labels had. `classes` holds them as text.
    class_offsets : list of float, or None
        The decision rule. The label is the class with the highest ln(calibrated probability) plus
        offset, and the probabilities stay as they are. Without offsets it is the likeliest class.
    backbone, other_backbones : FittedBackbone, and a list of them
        The first backbone, and any further ones. `backbones` lists them all.
    feature_sets : list of list of int
        The sets of features that the model takes side by side. Each lists positions in `backbones`,
        and the features of a set with several are joined (see `dgflow.backbones.joining`).
    """

    classes: list[str]
    label_type: str = "text"
    training_labels: TrainingLabels | None = None
    class_offsets: list[float] | None = None
    method: str = "linear"
    method_kind: str = "linear"
    log2_c: int | None
    converged: bool
    backbone: FittedBackbone
    other_backbones: list[FittedBackbone] = field(default_factory=list)
    feature_sets: list[list[int]] = field(default_factory=lambda: [[0]])
    normalise: str
    feature_names: tuple[str, ...]
    table: TableOptions = field(default_factory=TableOptions)
    table_encoding: TableEncoding = field(default_factory=TableEncoding)
    calibration: Calibration | None = None
    interval: PredictionInterval | None = None
    choice: Choice | None = None
    expectation: Expectation | None = None
    expected_accuracy: ExpectedAccuracy | None = None
    accuracy_estimator: AccuracyEstimator | None = None
    review: ReviewRule | None = None

    def with_answers(self, answers: Mapping[str, Answers], forward: bool = False) -> Self:
        """Return a classifier's header with what its answers on left-out domains teach.

        With `forward`, the domains are in the order of time.
        """
        estimator = AccuracyEstimator.fit(answers, forward)
        return replace(self, accuracy_estimator=estimator, review=ReviewRule.fit(answers))

    @property
    def how_to_remake(self) -> str:
        """Return advice for a model that is from an earlier release, and lacks something."""
        _, separator, inside_results = self.path.resolve().as_posix().rpartition("/results/models/")
        target = shlex.quote(f"results/models/{inside_results}" if separator else "PATH")
        command = f"run `dgflow run --force {target}`"
        if not separator:
            command += ", where PATH is its file in results/models"
        if self.choice is None:
            return (
                "To make it again, go to its project, delete its refit.npz in results/runs, and "
                f"{command}. Only this model is trained again."
            )
        return f"To make it again, go to its project and {command}. Nothing is trained again."

    @property
    def task(self) -> Task:
        """Return what the model predicts."""
        return task_of(self.classes)

    @property
    def backbones(self) -> list[FittedBackbone]:
        """Return all of the model's backbones, each once."""
        return [self.backbone, *self.other_backbones]

    @property
    def backbone_names(self) -> list[str]:
        """Return the different backbones of its feature sets, as a config would write them."""
        names = []
        for positions in self.feature_sets:
            names.append("+".join(self.backbones[position].name for position in positions))
        return list(dict.fromkeys(names))

    @property
    def takes_images(self) -> bool:
        """Return whether its features are made from images, and not read from a table."""
        return self.backbone.takes_images

    @property
    def text_columns(self) -> tuple[str, ...]:
        """Return the columns that it reads as text. A model of images or numbers has none."""
        return max(backbone.text_columns for backbone in self.backbones)
