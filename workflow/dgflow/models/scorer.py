"""Scores new examples with a model's file, a chunk at a time, so that memory use stays constant.

An example passes through the backbone if it is an image, then through the preprocessing, and then
through the predictor of the model's kind of method.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.backbones.encoder import Encode, encoder, resized
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays, reading
from dgflow.data.images import UnreadableImage, decode, read_image_header
from dgflow.data.pixels import PixelTally
from dgflow.data.preprocessing import FeatureMatrix, Preprocessing
from dgflow.data.readers.matching import InputSchema, Warn
from dgflow.data.readers.unlabelled import Unlabelled
from dgflow.evaluation.temperature import Floats, to_probabilities
from dgflow.jobs.record import Provenance
from dgflow.methods.registry import method_kind
from dgflow.models.labels import NO_CLASS
from dgflow.models.record import BACKBONE_ARRAYS, Calibration, SavedModel

CHUNK_SIZE = 256
N_THREADS = min(os.cpu_count() or 1, 16)


class ScoredChunk(NamedTuple):
    """The scores of some consecutive examples.

    Attributes
    ----------
    ids : list of str
    scores : array of shape (examples, classes)
        An example that could not be read has a row of NaN.
    faults : list of str
        A message for each example that could not be read.
    """

    ids: list[str]
    scores: NDArray[np.float64]
    faults: list[str]


class Scorer:
    """An opened model, which both `dgflow predict` and `dgflow.load` score examples with.

    Parameters
    ----------
    path : Path
        The model's file.
    weights : Path or None
        The backbone's weights, if the model does not hold them and they have moved.
    choose_device : callable
        Returns "cpu" or "cuda". It is called only when a backbone has to run.

    Attributes
    ----------
    saved : SavedModel
    input_schema : InputSchema
        What the readers need to know about the examples that the model takes.
    """

    def __init__(self, path: Path, weights: Path | None, choose_device: Callable[[], str]) -> None:
        kind = Provenance.read(path).kind
        if kind != "model":
            raise DgflowError(f"{path} is a {kind}, not a model. Those are in results/models.")
        self.saved = SavedModel.read(path)
        self._local_weights = weights
        self._choose_device = choose_device
        self._tally_lock = threading.Lock()

        # Every array is read now, because a later run may replace the file.
        _, self._arrays = read_arrays(path)
        predictor_class = method_kind(self.saved.method_kind).predictor_class
        with reading(path):
            self._predictor = predictor_class.from_arrays(self._arrays)
        self._preprocessing = Preprocessing.from_arrays(self.saved.normalise, self._arrays)

        backbone = self.saved.backbone
        # Features from any other network would mean nothing to a fine-tuned model.
        n_features = None if backbone.finetuned else self._predictor.n_features
        takes_images = bool(backbone.weights or backbone.network.shape)
        self.input_schema = InputSchema(
            n_features,
            self.saved.feature_names,
            takes_images,
            self.saved.table,
            backbone.network.pixel_range,
        )

    def score(self, examples: Iterable[Unlabelled], warn: Warn) -> Iterator[ScoredChunk]:
        """Yield the examples' scores chunk by chunk, and then warn of anything odd in images."""
        remaining = iter(examples)
        tally = PixelTally(self.input_schema.pixel_range)
        prepare = partial(self._prepare, tally=tally)
        n_threads = N_THREADS if self.saved.backbone.weights else 1
        with ThreadPoolExecutor(n_threads) as pool:
            while chunk := list(islice(remaining, CHUNK_SIZE)):
                yield self._score_chunk(list(pool.map(prepare, chunk)))
        if tally.misfits:
            warn(f"{tally.about_range()}. Scale them as the model's own images were.")
        if tally.with_pages:
            warn(f"{tally.about_pages()}.")

    def require_calibration(self) -> Calibration:
        """Return the model's calibration, or raise an error if it has none."""
        if self.saved.calibration is None:
            raise DgflowError(
                f"{self.saved.path} is from a dgflow that did not calibrate, so it has no "
                "probabilities. `dgflow compare DATA` writes a calibrated recommended.npz. For "
                "this very model, delete its refit.npz in results/runs, and `dgflow run models`."
            )
        return self.saved.calibration

    def probabilities(self, scores: Floats) -> Floats:
        """Return the calibrated probabilities for some scores."""
        return to_probabilities(self._logits(scores), temperature=1)

    def decide(self, scores: Floats) -> NDArray[np.intp]:
        """Return the index of each example's class, or `NO_CLASS` for a row of NaN."""
        merits = self._logits(scores) if self.saved.calibration else scores
        if self.saved.class_offsets is not None:
            merits = merits + np.array(self.saved.class_offsets)
        return np.where(np.isnan(scores[:, 0]), NO_CLASS, merits.argmax(axis=1))

    def _logits(self, scores: Floats) -> Floats:
        """Return ln(calibrated probability), apart from a constant in each row."""
        calibration = self.require_calibration()
        return scores / calibration.temperature + np.array(calibration.biases or 0.0)

    def _score_chunk(self, examples: Sequence[Unlabelled]) -> ScoredChunk:
        images = {}
        vectors = {}
        faults = []
        for row, example in enumerate(examples):
            if isinstance(example.content, Image.Image):
                images[row] = example.content
            elif isinstance(example.content, np.ndarray):
                vectors[row] = example.content
            else:
                faults.append(example.fault)

        scores = np.full((len(examples), len(self.saved.classes)), np.nan)
        if images:
            features = self._encode(list(images.values()), lambda image: image, lambda count: None)
            scores[list(images)] = self._score_features(features)
        if vectors:
            scores[list(vectors)] = self._score_features(np.stack(list(vectors.values())))
        return ScoredChunk([example.id for example in examples], scores, faults)

    def _score_features(self, features: FeatureMatrix) -> Floats:
        return self._predictor.outputs(self._preprocessing.transform(features))

    def _prepare(self, example: Unlabelled, tally: PixelTally) -> Unlabelled:
        """Return the example with checked features, with its image resized, or with a fault."""
        if example.content is None:
            return example
        if isinstance(example.content, np.ndarray):
            if not np.isfinite(example.content).all():
                fault = f"example {example.id} has a feature that is not finite"
                return Unlabelled(example.id, None, fault)
            self._check_features(example.content)
            return example
        if not self.input_schema.takes_images:
            raise DgflowError("this model was fitted on ready features, so it cannot label images.")

        encoding = self.saved.backbone.network
        try:
            content = example.content
            if isinstance(content, Path):
                content = content.read_bytes()
            image = decode(content, encoding.pixel_range)
            header = read_image_header(content)
            with self._tally_lock:
                tally.add(example.id, content, header)
        except (UnreadableImage, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            return Unlabelled(example.id, None, f"{example.id} is unreadable: {cause}")

        width, height, channels = encoding.shape or (encoding.image_size, encoding.image_size, 3)
        image = image.convert("L" if channels == 1 else "RGB")
        return Unlabelled(example.id, Image.fromarray(resized(image, (width, height))))

    def _check_features(self, vector: NDArray[np.float32]) -> None:
        n_features = self.input_schema.width
        if len(vector) != n_features:
            if n_features:
                message = f"the model takes {n_features} features, and the input has {len(vector)}."
            else:
                message = (
                    "the model takes only images, as its backbone is fine-tuned, and the input is "
                    "rows of numbers."
                )
            if self.input_schema.takes_images:
                message += " In Python, one grey image goes in a list."
            raise DgflowError(message)
        takes_pixels = self.saved.backbone.network.shape
        if takes_pixels and not 0 <= vector.min() <= vector.max() <= 1:
            raise DgflowError("this model's features are pixels from 0 to 1. Divide them by 255.")

    @cached_property
    def _encode(self) -> Encode:
        """The function that turns images into features. The backbone is loaded on first use."""
        backbone = self.saved.backbone
        device = self._choose_device() if backbone.weights else "cpu"
        if backbone.architecture is None:
            local_weights = self._local_weights
            if local_weights is None and backbone.path:
                local_weights = backbone.path.expanduser()
            encoding = replace(backbone.network, local=local_weights is not None)
            return encoder(encoding, backbone.weights, local_weights, device, N_THREADS)

        from dgflow.backbones.extractor import Extractor
        from dgflow.backbones.portable import unpack_backbone

        weights = {
            name.removeprefix(BACKBONE_ARRAYS): array
            for name, array in self._arrays.items()
            if name.startswith(BACKBONE_ARRAYS)
        }
        network = unpack_backbone(backbone.network, backbone.architecture, weights, self.saved.path)
        return Extractor(network, device, N_THREADS, None)
