"""Turns images into the features that a model takes, by running each of its backbones once."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from PIL import Image

from dgflow.backbones.encoder import Encoder, encoder, resized
from dgflow.backbones.joining import join_features
from dgflow.backbones.probe import TOLERANCE, probe_distance
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.models.loading import LoadedModel
from dgflow.models.record import FittedBackbone

if TYPE_CHECKING:
    from dgflow.backbones.extractor import Extractor
    from dgflow.backbones.networks import Backbone

N_THREADS = min(os.cpu_count() or 1, 16)

ResizedImages = list[Image.Image]
"""One image at the size of each of a model's backbones."""


class ImageFeatures:
    """The backbones of an opened model. They are loaded when the first image needs them.

    Parameters
    ----------
    model : LoadedModel
    local_weights : Path or None
        The backbone's weights, if the model does not hold them and they have moved.
    choose_device : callable
        Returns "cpu" or "cuda". It is called once, and only if a network has to run.
    warn : callable
        Is given the message if this environment computes other features than the model's did.
    """

    def __init__(
        self,
        model: LoadedModel,
        local_weights: Path | None,
        choose_device: Callable[[], str],
        warn: Callable[[str], object],
    ) -> None:
        self._model = model
        self._saved = model.saved
        self._local_weights = local_weights
        self._choose_device = cache(choose_device)
        self._warn = warn

    def resize(self, image: Image.Image) -> ResizedImages:
        """Return a decoded image in the size and the channels that each backbone takes."""
        images = []
        for backbone in self._saved.backbones:
            size = backbone.network.image_size
            width, height, channels = backbone.network.shape or (size, size, 3)
            converted = image.convert("L" if channels == 1 else "RGB")
            images.append(Image.fromarray(resized(converted, (width, height))))
        return images

    def compute(self, examples: Sequence[ResizedImages]) -> FeatureMatrix:
        """Return a row for each example, with the model's sets of features side by side."""
        by_backbone = []
        for position, encode in enumerate(self._encoders):
            images = [resized_images[position] for resized_images in examples]
            by_backbone.append(encode(images, lambda image: image, lambda count: None))
        self._check_width([features.shape[1] for features in by_backbone])

        by_set = []
        for positions in self._saved.feature_sets:
            parts = [by_backbone[position] for position in positions]
            by_set.append(join_features(parts) if len(parts) > 1 else parts[0])
        return np.hstack(by_set)

    def network(self, position: int) -> "Backbone":
        """Return the torch module of one of the model's backbones, which must not be raw pixels."""
        return cast("Extractor", self._encoders[position]).backbone

    def _check_width(self, backbone_widths: Sequence[int]) -> None:
        width = 0
        for positions in self._saved.feature_sets:
            width += sum(backbone_widths[position] for position in positions)
        n_features = self._model.predictor.n_features
        if width != n_features:
            subject = "backbone gives" if len(backbone_widths) == 1 else "backbones give"
            raise DgflowError(
                f"{self._saved.path} is not a valid model: its {subject} {width} features, but "
                f"its weights take {n_features}."
            )

    @cached_property
    def _encoders(self) -> list[Encoder]:
        """The function that turns images into features, for each backbone."""
        encoders = []
        pairs = zip(self._saved.backbones, self._model.backbone_weights, strict=True)
        for backbone, weights in pairs:
            image_encoder = self._load_encoder(backbone, weights)
            if backbone.probe:
                self._compare_probes(backbone, image_encoder)
            encoders.append(image_encoder)
        return encoders

    def _compare_probes(self, backbone: FittedBackbone, image_encoder: Encoder) -> None:
        distance = probe_distance(backbone.probe, image_encoder.probe())
        if distance > TOLERANCE:
            self._warn(
                f"{backbone.name} computes different features here than when {self._saved.path} "
                f"was trained: on a test image they differ by {distance:.1%}. The model may be "
                "less accurate. Install the versions of Pillow, torch and the backbone's library "
                "that it was trained with."
            )

    def _load_encoder(self, backbone: FittedBackbone, weights: Arrays) -> Encoder:
        device = self._choose_device() if backbone.weights else "cpu"
        if backbone.architecture is None:
            local_weights = self._local_weights
            if local_weights is None and backbone.path:
                local_weights = _recorded_weights(backbone.path)
            encoding = replace(backbone.network, local=local_weights is not None)
            return encoder(encoding, backbone.weights, local_weights, device, N_THREADS)

        from dgflow.backbones.extractor import Extractor
        from dgflow.backbones.portable import unpack_backbone

        path = self._saved.path
        network = unpack_backbone(backbone.network, backbone.architecture, weights, path)
        return Extractor(network, device, N_THREADS, None)


def _recorded_weights(path: Path) -> Path:
    """Return the path that a model's header gives, unless it is missing or is a device or pipe."""
    with suppress(RuntimeError):  # The path may start with the home of an unknown user.
        path = path.expanduser()
    if not (path.is_file() or path.is_dir()):
        raise DgflowError(
            f"the model needs its backbone's weights, which were not found at {path}. Give their "
            "path with `--weights` (in Python, `dgflow.load(..., weights=...)`)."
        )
    return path
