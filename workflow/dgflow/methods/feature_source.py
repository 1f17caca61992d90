"""Describes the features that a predictor takes, so that its exported model can compute them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from dgflow.backbones.description import Encoding, Weights
from dgflow.core.store import Arrays
from dgflow.inputs.jobs import Extraction, FeatureFile


@dataclass(unsafe_hash=True)
class FeatureSource:
    """One backbone, frozen or fine-tuned, that makes features from an example.

    Two sources are equal if they compute the same features, whatever their names are.

    Attributes
    ----------
    name : str
        The backbone's name in the config.
    encoding : Encoding
    pretrained : Weights or None
        The backbone's pretrained weights, unless the features are a table's or raw pixels.
    feature_names : tuple of str
        The columns of a table, apart from those of text.
    text_columns : tuple of str
        The columns that it reads as text.
    embedding_width : int
        The number of features of a sentence encoder, or 0 for any other backbone.
    tuned_weights : mapping
        The backbone's weights after fine-tuning, if it was fine-tuned.
    probe : list of float
        The frozen features of a fixed image or text, if known. They reveal an environment that
        computes other features.
    """

    name: str = field(compare=False)
    encoding: Encoding
    pretrained: Weights | None
    feature_names: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()
    embedding_width: int = 0
    tuned_weights: Arrays = field(default_factory=dict, compare=False, repr=False)
    probe: list[float] = field(default_factory=list, compare=False, repr=False)
    _tuned_digest: str = field(init=False)

    def __post_init__(self) -> None:
        hasher = sha256()
        for name in sorted(self.tuned_weights):
            hasher.update(self.tuned_weights[name].tobytes())
        self._tuned_digest = hasher.hexdigest()


FeatureSet = tuple[FeatureSource, ...]
"""One source, or several whose features are joined as `dgflow.backbones.joining` describes.

Two sets give the same features if they are equal, and a set can be the key of a dict.
"""


def frozen_feature_set(backbone: str, feature_file: Path) -> FeatureSet:
    """Return the sources of the features in one of a backbone's feature files."""
    extractions = FeatureFile.read(feature_file).parts or {backbone: Extraction.read(feature_file)}
    return tuple(
        FeatureSource(
            name=name,
            encoding=extraction.settings.encoding,
            pretrained=extraction.weights,
            feature_names=extraction.feature_names,
            text_columns=extraction.text_columns,
            embedding_width=extraction.embedding_width,
            probe=extraction.probe,
        )
        for name, extraction in extractions.items()
    )


def distinct_sources(feature_sets: Sequence[FeatureSet]) -> list[FeatureSource]:
    """Return each source of these sets once, in the order in which they first occur."""
    return list(dict.fromkeys(source for sources in feature_sets for source in sources))
