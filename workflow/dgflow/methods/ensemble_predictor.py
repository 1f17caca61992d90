"""The predictor of an ensemble, which averages the calibrated predictions of its members."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, TypeAdapter

from dgflow.core.array_checks import require_array, require_finite
from dgflow.core.store import Arrays
from dgflow.core.typed_json import encode
from dgflow.data.columns import Column
from dgflow.data.preprocessing import ARRAY_NAMES, FeatureMatrix, Preprocessing
from dgflow.data.rows import Names
from dgflow.data.splits import Indices
from dgflow.data.table_encoding import TableEncoding
from dgflow.evaluation.ensembling import AVERAGING_BY_TASK, average
from dgflow.evaluation.tasks import Task
from dgflow.evaluation.temperature import Floats
from dgflow.methods.base import Predictor

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Texts = Names | Sequence[str] | None
"""The examples' texts, which only a member on the backbone tfidf reads."""


@dataclass(frozen=True)
class MemberSettings:
    """All that is saved about a member, apart from its arrays.

    Attributes
    ----------
    kind : str
        Its kind of method.
    weight : float
    temperature : float
        The temperature that turns its scores into calibrated probabilities, or 1 in regression.
    first_column : int
        Where its own features start among those of the ensemble, which may have several backbones.
    normalise : str
    table_encoding : TableEncoding
    """

    kind: str
    weight: Positive
    temperature: Positive
    first_column: Annotated[int, Field(ge=0)]
    normalise: str
    table_encoding: TableEncoding


@dataclass(frozen=True)
class EnsembleSettings:
    """The JSON in an ensemble's array "members". `columns` has every member's categories."""

    members: Annotated[list[MemberSettings], Field(min_length=1)]
    columns: tuple[Column, ...]
    task: str = "classification"


@dataclass(frozen=True)
class Member:
    """One fitted model of an ensemble, with its own preprocessing."""

    settings: MemberSettings
    preprocessing: Preprocessing
    predictor: Predictor

    @property
    def own_columns(self) -> slice:
        """The ensemble's features that it takes."""
        start = self.settings.first_column
        return slice(start, start + count_columns(self.preprocessing, self.predictor))

    def outputs(self, features: FeatureMatrix, columns: Sequence[Column], texts: Texts) -> Floats:
        """Return its outputs, given the ensemble's features and columns."""
        # The copy is needed because preprocessing works in place.
        cells = features[:, self.own_columns].copy()
        cells = self.preprocessing.table_encoding.recode(cells, columns)
        return self.predictor.outputs(self.preprocessing.transform(cells, texts)).astype(np.float64)


@dataclass(frozen=True)
class EnsemblePredictor:
    """Takes features that have not been preprocessed, since each member does that in its own way.

    Attributes
    ----------
    members : sequence of Member
    columns : tuple of Column
        A table's columns, whose categories the cells refer to. It is empty for other data.
    task_name : {"classification", "regression"}
    """

    members: Sequence[Member]
    columns: tuple[Column, ...]
    task_name: str

    @property
    def n_features(self) -> int:
        return max(member.own_columns.stop for member in self.members)

    @property
    def seen_classes(self) -> Indices:
        return np.unique(np.concatenate([m.predictor.seen_classes for m in self.members]))

    def outputs(self, features: FeatureMatrix, texts: Texts = None) -> Floats:
        averaging = AVERAGING_BY_TASK[self.task_name]
        predictions = []
        for member in self.members:
            outputs = member.outputs(features, self.columns, texts)
            predictions.append(averaging.to_predictions(outputs, member.settings.temperature))
        weights = np.array([member.settings.weight for member in self.members])
        return averaging.to_model_outputs(average(predictions, weights), self.seen_classes)

    def to_arrays(self) -> Arrays:
        member_settings = [member.settings for member in self.members]
        settings = EnsembleSettings(member_settings, self.columns, self.task_name)
        arrays = {"members": np.frombuffer(json.dumps(encode(settings)).encode(), np.uint8)}
        for number, member in enumerate(self.members):
            own_arrays = {**member.predictor.to_arrays(), **member.preprocessing.arrays}
            arrays |= {f"member{number}/{name}": array for name, array in own_arrays.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls._load(arrays, task_to_check=None)

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, task: Task) -> Self:
        require_array(arrays, "members", np.uint8, (None,))
        ensemble = cls._load(arrays, task)
        if ensemble.task_name != task.name:
            raise ValueError(f"its members are not for {task.name}")
        prefixes = tuple(f"member{number}/" for number in range(len(ensemble.members)))
        if not all(name == "members" or name.startswith(prefixes) for name in arrays):
            raise ValueError("it has arrays that belong to none of its members")
        for member in ensemble.members:
            _check_member(member, ensemble.columns)
        return ensemble

    @classmethod
    def _load(cls, arrays: Arrays, task_to_check: Task | None) -> Self:
        """Restore the ensemble. Given a task, its members' arrays are checked."""
        from dgflow.methods.registry import method_kind  # The registry imports this module.

        saved = TypeAdapter(EnsembleSettings).validate_json(arrays["members"].tobytes())
        members = []
        for number, settings in enumerate(saved.members):
            prefix = f"member{number}/"
            names = [name for name in arrays if name.startswith(prefix)]
            weights = {name.removeprefix(prefix): arrays[name] for name in names}
            scaling = {name: weights.pop(name) for name in ARRAY_NAMES if name in weights}
            predictor_class = method_kind(settings.kind).predictor_class
            if predictor_class is cls:
                raise ValueError("one of its members is an ensemble too")
            if task_to_check is None:
                predictor = predictor_class.from_arrays(weights)
            else:
                predictor = predictor_class.from_untrusted_arrays(weights, task_to_check)
            preprocessing = Preprocessing(settings.normalise, scaling, settings.table_encoding)
            members.append(Member(settings, preprocessing, predictor))
        return cls(members, saved.columns, saved.task)


def outputs_of(predictor: Predictor, features: FeatureMatrix, texts: Texts) -> Floats:
    """Return any predictor's outputs. An ensemble needs the texts, as its members preprocess."""
    if isinstance(predictor, EnsemblePredictor):
        return predictor.outputs(features, texts)
    return predictor.outputs(features)


def count_columns(preprocessing: Preprocessing, predictor: Predictor) -> int:
    """Return the number of features that a model takes before they are preprocessed."""
    encoding = preprocessing.table_encoding
    if encoding.medians:
        return len(encoding.medians) + encoding.embedding_width
    return predictor.n_features - preprocessing.n_terms


def _check_member(member: Member, columns: Sequence[Column]) -> None:
    """Raise a `ValueError` unless the member's preprocessing gives what its predictor takes."""
    preprocessing = member.preprocessing
    n_features = member.predictor.n_features - preprocessing.n_terms
    if preprocessing.kind == "standard":
        require_finite(preprocessing.arrays, "centre", (n_features,))
        if require_finite(preprocessing.arrays, "scale", (n_features,)).min() <= 0:
            raise ValueError("a member's array 'scale' holds numbers that are not positive")
    elif preprocessing.kind not in ("none", "l2") or preprocessing.scaling_arrays:
        raise ValueError("a member's `normalise` does not match its arrays")

    missing_cells = np.full((1, count_columns(preprocessing, member.predictor)), np.nan, np.float32)
    try:
        encoding = preprocessing.table_encoding
        n_encoded = encoding.transform(encoding.recode(missing_cells, columns)).shape[1]
    except (IndexError, ValueError):
        n_encoded = None
    if n_encoded != n_features or not np.isfinite(encoding.medians).all():
        raise ValueError("a member's `table_encoding` does not match its weights")
