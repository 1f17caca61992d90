"""Reads the examples that a model was fitted on, and summarises them for the check of shift."""

from collections.abc import Sequence

import numpy as np

from dgflow.data.columns import Column
from dgflow.data.dataset import Dataset
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.splits import Indices
from dgflow.evaluation.shift.columns import ColumnSummary, column_sample_size
from dgflow.evaluation.shift.left_out import LeftOutSample, left_out_sample
from dgflow.evaluation.shift.vectors import VectorSummary, vector_sample_size
from dgflow.inputs.examples import image_folder
from dgflow.inputs.typed_features import read_texts, read_typed_features
from dgflow.jobs.context import JobContext, JobRequest
from dgflow.jobs.index import Index
from dgflow.methods.feature_source import FeatureSet, FeatureSource, frozen_feature_set
from dgflow.models.record import SavedModel
from dgflow.models.training_summary import (
    N_CHARACTER_FEATURES,
    TrainingSummary,
    character_features,
    compares_characters,
    count_cells,
    has_vectors,
)

MOST_FINETUNED_IMAGES = 600
"""A fine-tuned backbone has no stored features, so it is run on this many training images."""


def summarise_training_data(
    model: SavedModel,
    feature_sets: Sequence[FeatureSet],
    refit: JobRequest,
    context: JobContext,
    time_order: Sequence[str] = (),
) -> TrainingSummary:
    """Return the summary of a model's training data, with thresholds from left-out domains.

    Of several sets of features, as in an ensemble, one is enough to compare examples by.

    Parameters
    ----------
    model : SavedModel
    feature_sets : sequence of FeatureSet
        The sets of features that the model takes side by side.
    refit : JobRequest
        The job that fitted the model.
    context : JobContext
    time_order : sequence of str, optional
        With forward splits, the domains from earliest to latest.
    """
    position = max(range(len(feature_sets)), key=lambda index: _text_rank(feature_sets[index]))
    feature_set = feature_sets[position]
    if feature_set[0].tuned_weights:
        dataset = Index.read(refit.inputs["manifests"][0]).read_dataset()
        sample = _sample(dataset, MOST_FINETUNED_IMAGES, time_order)
        features = _finetuned_features(feature_set[0], dataset, sample.rows, context)
        return TrainingSummary(vectors=_summarise_sample(features, dataset, sample))

    dataset = _index_of(feature_set, refit).read_dataset()
    features, columns = read_typed_features(dataset)
    n_cells = count_cells(model)
    column_summary = None
    if n_cells:
        cells = model.table_encoding.recode(features[:, :n_cells], columns)
        column_summary = _summarise_columns(cells, columns, dataset, time_order)
    if not has_vectors(model):
        return TrainingSummary(column_summary)

    if compares_characters(model):
        texts = read_texts(dataset)
        assert texts is not None
        sample = _sample(dataset, vector_sample_size(N_CHARACTER_FEATURES), time_order)
        characters = character_features(texts[sample.rows].tolist())
        return TrainingSummary(column_summary, _summarise_sample(characters, dataset, sample))

    vectors = features[:, n_cells:]
    sample = _sample(dataset, vector_sample_size(vectors.shape[1]), time_order)
    vector_summary = VectorSummary.fit(vectors, dataset.label, dataset.domain, sample)
    # Every set starts with the table's cells, and the sets before this one have nothing else.
    return TrainingSummary(column_summary, vector_summary, first_feature=n_cells * (position + 1))


def _text_rank(feature_set: FeatureSet) -> tuple[bool, bool]:
    """Return a key that is highest for a sentence encoder, and next highest for tfidf."""
    return feature_set[0].embedding_width > 0, bool(feature_set[0].text_columns)


def _index_of(feature_set: FeatureSet, refit: JobRequest) -> Index:
    """Return the index of a frozen set's features, which the refit or one of its members read."""
    members = [requests[0] for requests in refit.on_demand.values()]
    for request in members or [refit]:
        for path in request.inputs.get("features", []):
            index = Index.read(path)
            if frozen_feature_set(request.names.backbone, index.files[0]) == feature_set:
                return index
    raise AssertionError("a model's frozen features are among the inputs of its refit")


def _sample(dataset: Dataset, size: int, time_order: Sequence[str]) -> LeftOutSample:
    codes = [dataset.domains.index(name) for name in time_order]
    return left_out_sample(dataset.domain, size, codes)


def _summarise_columns(
    cells: FeatureMatrix, columns: Sequence[Column], dataset: Dataset, time_order: Sequence[str]
) -> ColumnSummary:
    types = [column.type for column in columns] or ["number"] * cells.shape[1]
    return ColumnSummary.fit(
        cells,
        is_number=np.isin(types, ["number", "boolean"]),
        is_category=np.isin(types, ["category"]),
        domain=dataset.domain,
        sample=_sample(dataset, column_sample_size(len(types)), time_order),
        file_order=np.argsort(dataset.stored_at),
    )


def _summarise_sample(
    features: FeatureMatrix, dataset: Dataset, sample: LeftOutSample
) -> VectorSummary:
    """Return the summary of features that were computed for the sample's rows alone."""
    all_rows = sample._replace(rows=np.arange(len(features)))
    return VectorSummary.fit(
        features, dataset.label[sample.rows], dataset.domain[sample.rows], all_rows
    )


def _finetuned_features(
    source: FeatureSource, dataset: Dataset, rows: Indices, context: JobContext
) -> FeatureMatrix:
    # These import torch, which no other model needs here.
    from dgflow.backbones.extractor import Extractor
    from dgflow.backbones.networks import load_backbone
    from dgflow.backbones.portable import to_tensors
    from dgflow.jobs.device import claim_device
    from dgflow.networks.finetuning import image_reader

    assert source.pretrained is not None
    runtime = context.runtime
    device = claim_device(runtime.device).type
    settings = runtime.backbones[source.name]
    backbone = load_backbone(source.encoding, source.pretrained, settings.path)
    backbone.load_state_dict(to_tensors(source.tuned_weights))
    pixel_range = source.encoding.pixel_range
    extractor = Extractor(backbone, device, context.threads, settings.batch_size, pixel_range)
    read_image = image_reader(dataset, image_folder(runtime, context.names.dataset))
    return extractor(rows.tolist(), read_image, lambda count: None)
