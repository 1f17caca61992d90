"""Writes a model's file, for every kind of method and for every study that exports one."""

from dataclasses import replace

from dgflow.backbones.preprocessing import with_statistics
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import Preprocessing
from dgflow.jobs.context import JobContext
from dgflow.methods.base import Predictor
from dgflow.models.record import BACKBONE_ARRAYS, SavedModel


def write_model(
    context: JobContext,
    model: SavedModel,
    preprocessing: Preprocessing,
    predictor: Predictor,
    *,
    embed_backbone: bool,
    tuned_weights: Arrays | None = None,
) -> None:
    """Write a model as the job's result, with all that is needed to read a new example.

    Parameters
    ----------
    context : JobContext
    model : SavedModel
        The header. Its backbone is completed here.
    preprocessing : Preprocessing
    predictor : Predictor
    embed_backbone : bool
        Whether the backbone's weights go into the file, so that it needs no other. Otherwise it
        records where they come from.
    tuned_weights : mapping, optional
        The backbone's weights after fine-tuning, which replace its pretrained ones. They need
        `embed_backbone`.
    """
    backbone = model.backbone
    encoding = backbone.network
    local_weights = context.runtime.backbones[backbone.name].path
    backbone = replace(backbone, network=with_statistics(encoding, backbone.weights, local_weights))
    arrays = {**predictor.to_arrays(), **preprocessing.arrays}

    if not embed_backbone:
        backbone = replace(backbone, path=local_weights)
    elif backbone.weights is not None:
        # This imports torch, which a model of a table or of raw pixels does not need.
        from dgflow.backbones.portable import pack_backbone

        tuned_weights = tuned_weights or {}
        architecture, weights = pack_backbone(
            encoding, backbone.weights, local_weights, tuned_weights
        )
        backbone = replace(backbone, architecture=architecture, finetuned=bool(tuned_weights))
        for name, array in weights.items():
            arrays[BACKBONE_ARRAYS + name] = array

    context.write(replace(model, backbone=backbone), arrays)
