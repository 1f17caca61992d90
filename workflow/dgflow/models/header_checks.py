"""Checks that a model's header holds only values that dgflow could have written.

Each check raises a `ValueError` that names the field, and `loading.py` adds the name of the file.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from dgflow.backbones.stored import check_encoding
from dgflow.core.store import Json
from dgflow.data.example import TableOptions
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.tables.table import column_key
from dgflow.evaluation.accuracy_estimate import BASIS_WORDS
from dgflow.evaluation.prediction_intervals import PredictionInterval
from dgflow.models.labels import LABEL_PARSERS, typed_classes
from dgflow.models.record import FittedBackbone, SavedModel

# These allow names such as "resnet18" and "facebook/dinov2-small", but no address.
_MODEL_NAME = re.compile(r"(\w[\w.-]*(/\w[\w.-]*)?)?")
_REVISION = re.compile(r"(\w[\w.+-]*(/\w[\w.+-]*)*)?")


def checked_header(header: Json, path: Path) -> SavedModel:
    """Return the header of the model at `path` as a record, once every field has been checked."""
    saved = _parse(header, path)
    if saved.interval is None:
        _check_classes(saved)
    else:
        _check_interval(saved, saved.interval)
    _check_decision_rule(saved)
    _check_accuracy_estimator(saved)
    _check_review(saved)
    _check_features(saved)
    _check_table_encoding(saved)
    _check_table(saved.table)
    if saved.training_labels:
        saved.training_labels.check(len(saved.classes))
    _check_feature_sets(saved)
    for position, backbone in enumerate(saved.backbones):
        field = "backbone" if position == 0 else f"other_backbones.{position - 1}"
        if backbone.network.reads_text:
            _check_text_backbone(backbone, field)
            continue
        has_no_text = not (backbone.text_columns or backbone.embedding_width)
        _require(has_no_text, field, "have no `text_columns` and no `embedding_width`")
        if backbone.network.library == "raw":
            _check_raw_backbone(backbone, field)
        else:
            check_encoding(backbone.network, path)
            _check_source_of_weights(saved, backbone, field)
    return saved


def _require(is_valid: bool, field: str, requirement: str) -> None:
    if not is_valid:
        raise ValueError(f"its `{field}` must {requirement}")


def _are_finite(numbers: Sequence[float], count: int) -> bool:
    """Return whether there are this many numbers, all of them finite."""
    return len(numbers) == count and all(math.isfinite(number) for number in numbers)


def _parse(header: Json, path: Path) -> SavedModel:
    """Return the header as a record in which every field has the type that it is declared with."""
    backbone = header["backbone"]
    # A setting of the network that is null has its default value.
    network = {name: value for name, value in backbone["network"].items() if value is not None}
    fields = header | {"path": path, "backbone": backbone | {"network": network}}
    try:
        return TypeAdapter(SavedModel).validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"])
        raise ValueError(f"its `{field}` is invalid ({first['msg']})") from error


def _check_classes(saved: SavedModel) -> None:
    label_types = ", ".join(LABEL_PARSERS)
    _require(saved.label_type in LABEL_PARSERS, "label_type", f"be one of {label_types}")
    try:
        classes = typed_classes(saved.classes, saved.label_type).tolist()
    except (KeyError, ValueError):
        raise ValueError(f"its `classes` must be of the type {saved.label_type}") from None
    _require(len(classes) > 0 and "" not in classes, "classes", "not be empty")
    _require(len(set(classes)) == len(classes), "classes", "all be different")
    if saved.label_type == "float":
        _require(_are_finite(classes, len(classes)), "classes", "be finite")


def _check_interval(saved: SavedModel, interval: PredictionInterval) -> None:
    _require(not saved.classes, "classes", "be empty if there is an `interval`")
    _require(saved.calibration is None, "calibration", "be null if there is an `interval`")
    _require(saved.label_type == "float", "label_type", "be float if there is an `interval`")
    is_valid = 0 <= interval.half_width < math.inf
    _require(is_valid, "interval.half_width", "be finite, and not negative")
    _require(0 < interval.level < 1, "interval.level", "lie between 0 and 1")


def _check_decision_rule(saved: SavedModel) -> None:
    calibration = saved.calibration
    if calibration is None:
        _require(saved.class_offsets is None, "class_offsets", "come with a `calibration`")
        return
    is_positive = 0 < calibration.temperature < math.inf
    _require(is_positive, "calibration.temperature", "be positive and finite")
    shifts = {"calibration.biases": calibration.biases, "class_offsets": saved.class_offsets}
    for field, numbers in shifts.items():
        if numbers is not None:
            is_valid = _are_finite(numbers, len(saved.classes))
            _require(is_valid, field, "be one finite number for each class")


def _check_accuracy_estimator(saved: SavedModel) -> None:
    estimator = saved.accuracy_estimator
    if estimator is None:
        return
    _require(saved.calibration is not None, "accuracy_estimator", "come with a `calibration`")
    _require(
        0 <= estimator.mean_accuracy <= 1, "accuracy_estimator.mean_accuracy", "be from 0 to 1"
    )
    field = "accuracy_estimator.errors"
    _require(estimator.errors.keys() == BASIS_WORDS.keys(), field, "have both estimates")
    for errors in estimator.errors.values():
        is_valid = len(errors) == estimator.n_domains and all(abs(error) <= 1 for error in errors)
        _require(is_valid, field, "be two lists of equal length, with numbers from −1 to 1")


def _check_review(saved: SavedModel) -> None:
    rule = saved.review
    if rule is None:
        return
    _require(saved.calibration is not None, "review", "come with a `calibration`")
    has_pairs = len(rule.thresholds) == len(rule.accuracies) > 0
    _require(has_pairs, "review", "have a threshold for each accuracy")
    for name, numbers in {"thresholds": rule.thresholds, "accuracies": rule.accuracies}.items():
        is_valid = all(0 <= number <= 1 for number in numbers) and numbers == sorted(numbers)
        _require(is_valid, f"review.{name}", "be increasing numbers from 0 to 1")


def _check_features(saved: SavedModel) -> None:
    _require(saved.normalise in ("none", "l2", "standard"), "normalise", "be none, l2 or standard")
    keys = {column_key(name) for name in saved.feature_names}
    _require(len(keys) == len(saved.feature_names), "feature_names", "all be different")


def _check_table_encoding(saved: SavedModel) -> None:
    encoding = saved.table_encoding
    is_in_range = np.abs(encoding.medians) <= np.finfo(np.float32).max
    _require(bool(is_in_range.all()), "table_encoding.medians", "be finite")
    if encoding.columns:
        names = tuple(column.name for column in encoding.columns)
        _require(names == saved.feature_names, "table_encoding.columns", "match `feature_names`")
        has_all_medians = len(encoding.medians) == len(names)
        _require(has_all_medians, "table_encoding.medians", "be one for each column")
        is_used = encoding.is_mixed or encoding.keeps_cells
        _require(is_used, "table_encoding.kept", "not be empty if there are `columns`")
    for column in encoding.columns:
        are_different = len(set(column.categories)) == len(column.categories)
        _require(are_different, "table_encoding.columns", "list no category twice")

    n_possible = len(encoding.source_positions())
    valid_positions = sorted({index for index in encoding.kept if 0 <= index < n_possible})
    is_valid = list(encoding.kept) == valid_positions
    _require(is_valid, "table_encoding.kept", f"be increasing positions below {n_possible}")
    if encoding.keeps_cells:
        _require(not encoding.kept, "table_encoding.kept", "be empty with `keeps_cells`")
    if encoding.embedding_width:
        width = sum(backbone.embedding_width for backbone in saved.backbones)
        _require(encoding.embedding_width == width, "table_encoding.embedding_width", f"be {width}")
    if encoding.medians:
        _require(not saved.takes_images, "table_encoding", "be empty in a model of images")


def _check_table(table: TableOptions) -> None:
    _require(table.decimal in (None, ".", ","), "table.decimal", "be a point or a comma")
    try:
        "".encode(table.encoding or "utf-8")
    except LookupError:
        raise ValueError("its `table.encoding` must be a text encoding that Python knows") from None
    try:
        PathPattern(table.layout or "")
    except ValueError as error:
        raise ValueError(f"its `table.layout` is invalid ({error})") from None


def _check_feature_sets(saved: SavedModel) -> None:
    """Check that the sets use just the model's backbones, and that those take the same inputs."""
    feature_sets = saved.feature_sets
    used = {position for positions in feature_sets for position in positions}
    uses_all = used == set(range(len(saved.backbones)))
    _require(uses_all, "feature_sets", "hold the position of each backbone, and no other")
    for positions in feature_sets:
        is_valid = len(set(positions)) == len(positions) > 0
        _require(is_valid, "feature_sets", "each have one or more different backbones")
    are_different = len(set(map(tuple, feature_sets))) == len(feature_sets)
    _require(are_different, "feature_sets", "all be different")

    if any(backbone.network.reads_text for backbone in saved.backbones):
        _check_sets_of_text(saved)
    elif saved.other_backbones:
        for backbone in saved.backbones:
            requirement = "be empty unless all backbones take images"
            _require(backbone.takes_images, "other_backbones", requirement)
            has_same_range = backbone.network.pixel_range == saved.backbone.network.pixel_range
            _require(has_same_range, "other_backbones", "have the `pixel_range` of `backbone`")


def _check_sets_of_text(saved: SavedModel) -> None:
    for backbone in saved.backbones:
        _require(not backbone.takes_images, "other_backbones", "not mix images with text")
        has_same_columns = backbone.text_columns in ((), saved.text_columns)
        _require(has_same_columns, "other_backbones", "all have the same `text_columns`")
    for positions in saved.feature_sets:
        are_encoders = all(saved.backbones[position].embedding_width for position in positions)
        _require(are_encoders or len(positions) == 1, "feature_sets", "join only sentence encoders")


def _check_text_backbone(backbone: FittedBackbone, field: str) -> None:
    """Check `tfidf` or a sentence encoder, neither of which may need any other file."""
    _require(bool(backbone.text_columns), f"{field}.text_columns", "not be empty")
    _require(backbone.path is None, f"{field}.path", "be null for a backbone of text")
    _require(backbone.network.shape is None, f"{field}.network.shape", "be null for text")
    _require(not backbone.finetuned, f"{field}.finetuned", "be false for a backbone of text")
    if backbone.network.is_sentence_encoder:
        _require(backbone.architecture is not None, f"{field}.architecture", "be given")
        _require(backbone.embedding_width > 0, f"{field}.embedding_width", "be positive")
    else:
        _require(backbone.architecture is None, f"{field}.architecture", "be null for tfidf")
        _require(backbone.embedding_width == 0, f"{field}.embedding_width", "be 0 for tfidf")


def _check_raw_backbone(backbone: FittedBackbone, field: str) -> None:
    """Check a backbone that passes on a table's columns or an image's own pixels."""
    _require(backbone.weights is None, f"{field}.weights", "be null for a raw backbone")
    _require(backbone.architecture is None, f"{field}.architecture", "be null for a raw backbone")
    _require(not backbone.finetuned, f"{field}.finetuned", "be false for a raw backbone")
    if (shape := backbone.network.shape) is not None:
        is_image = len(shape) == 3 and min(shape) > 0 and shape[2] in (1, 3)
        _require(is_image, f"{field}.network.shape", "be a width, a height, and 1 or 3 channels")
    if (levels := backbone.network.pixel_range) is not None:
        is_range = _are_finite(levels, 2) and levels[0] < levels[1]
        _require(
            is_range, f"{field}.network.pixel_range", "be [black, white], with black below white"
        )


def _check_source_of_weights(saved: SavedModel, backbone: FittedBackbone, field: str) -> None:
    """Check where a network's weights come from: the model's own file, or a place that it names."""
    if backbone.weights is None:
        raise ValueError(f"its `{field}.weights` must be given unless the backbone is raw")
    if backbone.architecture is not None:
        _require(backbone.path is None, f"{field}.path", "be null if the file holds the weights")
    else:
        # Only a model of the study `linear`, which records no choice, may need another file.
        is_of_the_study = saved.choice is None and not backbone.finetuned
        _require(is_of_the_study, f"{field}.architecture", "be given in a comparison's model")
        is_alone = not saved.other_backbones
        _require(is_alone, f"{field}.architecture", "be given if there are several backbones")

    # A folder of transformers weights describes itself, so its name may be any text.
    has_free_name = backbone.network.library == "transformers" and backbone.network.local
    is_name = has_free_name or bool(_MODEL_NAME.fullmatch(backbone.network.model))
    _require(is_name, f"{field}.network.model", "be a model's name, not a path or a URL")
    is_revision = bool(_REVISION.fullmatch(backbone.weights.revision))
    _require(is_revision, f"{field}.weights.revision", "be a commit or a branch")
