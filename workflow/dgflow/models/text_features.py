"""Turns texts into the features that a model takes, by running each of its encoders once."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from dgflow.backbones.joining import join_features
from dgflow.backbones.probe import TOLERANCE, probe_distance, to_probe
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.models.image_features import N_THREADS
from dgflow.models.loading import LoadedModel
from dgflow.models.record import FittedBackbone

if TYPE_CHECKING:
    from dgflow.backbones.sentences.extractor import TextExtractor


class TextFeatures:
    """The sentence encoders of an opened model. They are built when the first text needs them.

    Parameters
    ----------
    model : LoadedModel
    choose_device : callable
        Returns "cpu" or "cuda". It is called once, and only if a network has to run.
    warn : callable
        Is given any message about texts that were cut short, or about an environment that
        computes other features than the model's did.
    """

    def __init__(
        self, model: LoadedModel, choose_device: Callable[[], str], warn: Callable[[str], object]
    ) -> None:
        self._model = model
        self._saved = model.saved
        self._choose_device = cache(choose_device)
        self._warn = warn

    def compute(
        self, cells: FeatureMatrix, texts: Sequence[str], n_cut: Counter[int]
    ) -> FeatureMatrix:
        """Return a row for each example, with the model's sets of features side by side.

        As in a file of features, each set has the `cells` of the table's other columns and then
        any embedding. The set of `tfidf` has only the cells, since its preprocessing reads the
        texts. `n_cut` is increased by the texts that were cut short, at each backbone's position.
        """
        embeddings = {}
        for position, extractor in self._extractors.items():
            tokenized = [extractor.encoder.tokenize(text) for text in texts]
            n_cut[position] += sum(text.is_cut for text in tokenized)
            embeddings[position] = extractor(tokenized)

        blocks = []
        for positions in self._saved.feature_sets:
            parts = [embeddings[position] for position in positions if position in embeddings]
            blocks.append(cells)
            blocks += [join_features(parts)] if len(parts) > 1 else parts
        return np.hstack(blocks)

    def warn_of_cut_texts(self, n_cut: Counter[int], n_texts: int) -> None:
        """Say how many texts each encoder has cut short, if it has cut any."""
        for position, count in n_cut.items():
            if count:
                name = self._saved.backbones[position].name
                limit = self._extractors[position].encoder.settings.max_tokens
                self._warn(
                    f"{name} truncated {count:,} of {n_texts:,} texts to its limit of {limit:,} "
                    "tokens."
                )

    @cached_property
    def _extractors(self) -> dict[int, "TextExtractor"]:
        """The function that turns texts into features, by each encoder's position in the model."""
        return {
            position: self._build(backbone, self._model.backbone_weights[position])
            for position, backbone in enumerate(self._saved.backbones)
            if backbone.network.is_sentence_encoder
        }

    def _build(self, backbone: FittedBackbone, arrays: Arrays) -> "TextExtractor":
        # These import torch, which a model of tfidf does not need.
        from dgflow.backbones.sentences.extractor import TextExtractor
        from dgflow.backbones.sentences.portable import unpack_encoder

        path = self._saved.path
        assert backbone.architecture is not None
        encoder = unpack_encoder(backbone.architecture, arrays, path)
        extractor = TextExtractor(encoder, self._choose_device(), N_THREADS)

        features = extractor.probe_features()
        if len(features) != backbone.embedding_width:
            raise DgflowError(
                f"{path} is not a valid model: its backbone gives {len(features)} features, but "
                f"its weights take {backbone.embedding_width}."
            )
        distance = probe_distance(backbone.probe, to_probe(features))
        if distance > TOLERANCE:
            self._warn(
                f"{backbone.name} computes different features here than when {path} was trained: "
                f"on a test text they differ by {distance:.1%}. The model may be less accurate. "
                "Install the versions of torch and transformers that it was trained with."
            )
        return extractor
