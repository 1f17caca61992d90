"""Writes a model's file, for every kind of method and for every study that exports one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgflow.backbones.preprocessing import with_statistics
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import Preprocessing
from dgflow.jobs.context import JobContext
from dgflow.methods.base import Predictor
from dgflow.methods.feature_source import FeatureSet, distinct_sources
from dgflow.models.record import FittedBackbone, SavedModel, backbone_prefix
from dgflow.models.seen_examples import SeenExamples
from dgflow.models.training_summary import TrainingSummary


def list_backbones(
    feature_sets: Sequence[FeatureSet],
) -> tuple[list[FittedBackbone], list[list[int]]]:
    """Return a model's backbones, each once, and each of its sets as positions in that list."""
    sources = distinct_sources(feature_sets)
    backbones = [
        FittedBackbone(
            name=source.name,
            network=source.encoding,
            weights=source.pretrained,
            probe=source.probe,
            text_columns=source.text_columns,
            embedding_width=source.embedding_width,
        )
        for source in sources
    ]
    positions = []
    for feature_set in feature_sets:
        positions.append([sources.index(source) for source in feature_set])
    return backbones, positions


def write_model(
    context: JobContext,
    model: SavedModel,
    preprocessing: Preprocessing,
    predictor: Predictor,
    *,
    seen_examples: SeenExamples | None = None,
    training_summary: TrainingSummary | None = None,
    embed_backbone: bool,
    tuned_weights: Sequence[Arrays] = (),
) -> None:
    """Write a model as the job's result, with all that is needed to read a new example.

    Parameters
    ----------
    context : JobContext
    model : SavedModel
        The header. Its backbones are completed here.
    preprocessing : Preprocessing
    predictor : Predictor
    seen_examples : SeenExamples, optional
        The hashes of its training examples.
    training_summary : TrainingSummary, optional
        What new examples are compared with, to warn of shift.
    embed_backbone : bool
        Whether the backbones' weights go into the file, so that it needs no other. Otherwise it
        records where they come from, which only a model with one backbone for images may do.
    tuned_weights : sequence of mappings, optional
        For each backbone, the weights after fine-tuning that replace its pretrained ones, or an
        empty mapping if it is frozen. They need `embed_backbone`.
    """
    arrays = {**predictor.to_arrays(), **preprocessing.arrays}
    backbones = []
    for position, backbone in enumerate(model.backbones):
        local_weights = context.runtime.backbones[backbone.name].path
        if not (embed_backbone or backbone.network.reads_text):
            stored = replace(backbone, path=local_weights)
        elif backbone.weights is None:
            stored = backbone
        else:
            tuned = tuned_weights[position] if tuned_weights else {}
            stored, weights = _embedded(backbone, local_weights, tuned)
            for name, array in weights.items():
                arrays[backbone_prefix(position) + name] = array
        if not backbone.network.reads_text:
            network = with_statistics(backbone.network, backbone.weights, local_weights)
            stored = replace(stored, network=network)
        backbones.append(stored)

    if seen_examples:
        arrays |= seen_examples.to_arrays()
    if training_summary:
        arrays |= training_summary.to_arrays()
    context.write(replace(model, backbone=backbones[0], other_backbones=backbones[1:]), arrays)


def _embedded(
    backbone: FittedBackbone, local_weights: Path | None, tuned_weights: Arrays
) -> tuple[FittedBackbone, Arrays]:
    """Return a pretrained backbone with its architecture, and the weights to store with it."""
    # These import torch, which a model of a table or of raw pixels does not need.
    from dgflow.backbones.portable import pack_backbone
    from dgflow.backbones.sentences.portable import pack_encoder

    assert backbone.weights is not None
    if backbone.network.is_sentence_encoder:
        architecture, weights = pack_encoder(backbone.network, backbone.weights, local_weights)
    else:
        architecture, weights = pack_backbone(
            backbone.network, backbone.weights, local_weights, tuned_weights
        )
    return replace(backbone, architecture=architecture, finetuned=bool(tuned_weights)), weights
