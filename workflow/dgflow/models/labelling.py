"""Scores a stream of new examples with a model's file, in flat memory."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

from dgflow.backbones.encoder import Encode, encoder, resized
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays, reading
from dgflow.data.images import UnreadableImage, decode, outline
from dgflow.data.pixels import PixelTally
from dgflow.data.readers.matching import InputSchema, Warn
from dgflow.data.readers.unlabelled import Unlabelled
from dgflow.data.scaling import Scaling
from dgflow.jobs.record import Provenance
from dgflow.models.record import BACKBONE_ARRAYS, SavedModel

EXAMPLES_AT_A_TIME = 256
THREADS = min(os.cpu_count() or 1, 16)


class Scored(NamedTuple):
    ids: list[str]
    scores: NDArray[np.float64]
    """For each class; NaN throughout for an example that could not be read."""
    faults: list[str]
    """One for each of those."""


class Scorer:
    def __init__(self, path: Path, weights: Path | None, device: Callable[[], str]) -> None:
        """`device` is asked only once a network has to run."""
        if (kind := Provenance.read(path).kind) != "model":
            raise DgflowError(f"{path} is a {kind}, not a model. Those are in results/models.")
        self.saved, self._weights, self._device = SavedModel.read(path), weights, device
        self._tallying = threading.Lock()
        # All at once, since a later run may replace the file.
        self._arrays, backbone = read_arrays(path)[1], self.saved.backbone
        with reading(path):
            width = self._arrays.get("hidden_coef", self._arrays["coef"]).shape[1]
        # The linear study has its standardising in the coefficients.
        is_folded = self.saved.normalise == "standard" and "centre" not in self._arrays
        self._scaling = Scaling("none" if is_folded else self.saved.normalise, self._arrays)
        takes_images = bool(backbone.weights or backbone.network.shape)
        features = None if backbone.finetuned else width, self.saved.feature_names
        self.input_schema = InputSchema(
            *features, takes_images, self.saved.table, backbone.network.pixel_range
        )

    def scored(self, examples: Iterable[Unlabelled], warn: Warn = str) -> Iterator[Scored]:
        remaining, tally = iter(examples), PixelTally(self.input_schema.pixel_range)
        with ThreadPoolExecutor(THREADS if self.saved.backbone.weights else 1) as pool:
            while chunk := list(islice(remaining, EXAMPLES_AT_A_TIME)):
                ready = list(pool.map(partial(self._prepared, tally), chunk))
                scores = np.full((len(ready), len(self.saved.classes)), np.nan)
                contents: list[Any] = [each.content for each in ready]
                for kind, features_of in ((Image.Image, self._encoded), (np.ndarray, np.stack)):
                    if rows := [i for i, each in enumerate(contents) if isinstance(each, kind)]:
                        scores[rows] = self._scores(features_of([contents[i] for i in rows]))
                faults = [each.fault for each in ready if each.content is None]
                yield Scored([each.id for each in ready], scores, faults)
        if tally.misfits:
            warn(f"{tally.about_range()}. Scale them as the model's own images were.")
        if tally.with_pages:
            warn(f"{tally.about_pages()}.")

    def require_calibration(self) -> float:
        """The temperature."""
        if self.saved.calibration is None:
            raise DgflowError(
                f"{self.saved.path} is from a dgflow that did not calibrate, so it has no "
                "probabilities. `dgflow compare DATA` writes a calibrated recommended.npz. For "
                "this very model, delete its refit.npz in results/runs, and `dgflow run models`."
            )
        return self.saved.calibration.temperature

    def probabilities(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return softmax(scores / self.require_calibration(), axis=1)

    def _prepared(self, tally: PixelTally, example: Unlabelled) -> Unlabelled:
        """Its checked features, or its image at the model's size; or else its fault."""
        name, content = example.id, example.content
        if content is None:
            return example
        if isinstance(content, np.ndarray):
            if not np.isfinite(content).all():
                return Unlabelled(name, None, f"example {name} has a feature that is not finite")
            self._require_as_features(content)
            return example
        if not self.input_schema.takes_images:
            raise DgflowError("this model was fitted on ready features, so it cannot label images.")
        encoding = self.saved.backbone.network
        width, height, channels = encoding.shape or (encoding.image_size, encoding.image_size, 3)
        try:
            content = content.read_bytes() if isinstance(content, Path) else content
            image, found = decode(content, encoding.pixel_range), outline(content)
            with self._tallying:
                tally.add(name, content, found)
        except (UnreadableImage, OSError) as fault:
            cause = getattr(fault, "strerror", None) or fault
            return Unlabelled(name, None, f"{name} is unreadable: {cause}")
        pixels = resized(image.convert("L" if channels == 1 else "RGB"), (width, height))
        return Unlabelled(name, Image.fromarray(pixels))

    def _require_as_features(self, vector: NDArray[np.float32]) -> None:
        width, hint = self.input_schema.width, " In Python, one grey image goes in a list."
        if len(vector) != width:
            takes = f"{width} features" if width else "only images, as its backbone is fine-tuned"
            has = f"the input has {len(vector)}" if width else "the input is rows of numbers"
            hint *= self.input_schema.takes_images
            raise DgflowError(f"the model takes {takes}, and {has}.{hint}")
        if self.saved.backbone.network.shape and not 0 <= vector.min() <= vector.max() <= 1:
            raise DgflowError("this model's features are pixels from 0 to 1. Divide them by 255.")

    def _encoded(self, images: Sequence[Any]) -> NDArray[np.float32]:
        return self._encode(images, lambda image: image, lambda count: None)

    @cached_property
    def _encode(self) -> Encode:
        backbone = self.saved.backbone
        device = self._device() if backbone.weights else "cpu"
        if backbone.architecture is None:
            local = self._weights or (backbone.path and backbone.path.expanduser())
            encoding = replace(backbone.network, local=bool(local))
            return encoder(encoding, backbone.weights, local, device, THREADS)
        from dgflow.backbones.extractor import Extractor
        from dgflow.backbones.portable import unpacked

        own = (name for name in self._arrays if name.startswith(BACKBONE_ARRAYS))
        weights = {name.removeprefix(BACKBONE_ARRAYS): self._arrays[name] for name in own}
        network = unpacked(backbone.network, backbone.architecture, weights, self.saved.path)
        return Extractor(network, device, THREADS, None)

    def _scores(self, features: NDArray[np.float32]) -> NDArray[Any]:
        x, arrays = self._scaling.apply(features), self._arrays
        if "hidden_coef" in arrays:
            x = np.maximum(x @ arrays["hidden_coef"].T + arrays["hidden_intercept"], 0)
        return x @ arrays["coef"].T + arrays["intercept"]
