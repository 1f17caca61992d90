"""Scores new examples with a model's file, a chunk at a time, so that memory use stays constant.

An example passes through the backbones if it is an image or a text, then through the preprocessing,
and then through the predictor of the model's kind of method.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.core.assumptions import how_to_accept
from dgflow.core.errors import DgflowError
from dgflow.core.limits import FEATURE_MAGNITUDE
from dgflow.data.images import UnreadableImage, decode
from dgflow.data.preprocessing import FeatureMatrix, describe_column
from dgflow.data.readers.prediction.matching import InputSchema
from dgflow.data.readers.prediction.unlabelled import Unlabelled, describe_lost_content
from dgflow.evaluation.temperature import Floats, to_probabilities
from dgflow.methods.ensemble_predictor import outputs_of
from dgflow.models.image_features import N_THREADS, ImageFeatures, ResizedImages
from dgflow.models.labels import NO_CLASS
from dgflow.models.loading import load_model
from dgflow.models.record import Calibration
from dgflow.models.shift_check import ShiftCheck
from dgflow.models.text_features import TextFeatures

CHUNK_SIZE = 256


class ScoredChunk(NamedTuple):
    """The scores of some consecutive examples.

    Attributes
    ----------
    ids : list of str
    scores : array of shape (examples, classes)
        An example that could not be labelled has a row of NaN.
    faults : list of str
        A message for each such example.
    is_unusual : boolean array of shape (examples,)
        Whether each example is unlike anything in training. It is False for one that could not be
        labelled, and for all if the model holds no summary of its training data.
    """

    ids: list[str]
    scores: NDArray[np.float64]
    faults: list[str]
    is_unusual: NDArray[np.bool_]


class _PreparedExample(NamedTuple):
    """An example's checked features or resized image, or else None and the reason for that."""

    id: str
    content: NDArray[np.float32] | ResizedImages | None
    fault: str = ""
    text: str = ""


class UnscorableFeatures(Exception):
    """Some features give no usable scores, for the reason that the message gives."""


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
    accept : collection of str
        The assumptions that the user allows; see `core/assumptions.py`.
    warn : callable
        Is given the message if examples differ from the training data, if texts are cut short, or
        if this environment computes other features than the model's did.

    Attributes
    ----------
    saved : SavedModel
    seen_examples : SeenExamples or None
    input_schema : InputSchema
        What the readers need to know about the examples that the model takes.
    """

    def __init__(
        self,
        path: Path,
        weights: Path | None,
        choose_device: Callable[[], str],
        accept: Collection[str] = (),
        warn: Callable[[str], object] = warnings.warn,
    ) -> None:
        self._model = load_model(path, accept_other_version="other_version" in accept)
        self.saved = self._model.saved
        self.seen_examples = self._model.seen_examples
        self._warn = warn
        self._image_features = ImageFeatures(self._model, weights, choose_device, warn)
        self._text_features = TextFeatures(self._model, choose_device, warn)

        # Features from any other network would mean nothing to a fine-tuned model.
        is_finetuned = any(backbone.finetuned for backbone in self.saved.backbones)
        n_features = None if is_finetuned else self._model.n_columns
        self.input_schema = InputSchema(
            n_features,
            self.saved.feature_names,
            self.saved.takes_images,
            replace(self.saved.table, text_columns=list(self.saved.text_columns)),
            self.saved.backbone.network.pixel_range,
            accept,
            self.saved.table_encoding.columns,
            warns_of_categories=not self.checks_shift,
        )

    def score(
        self, examples: Iterable[Unlabelled], shift_check: ShiftCheck | None = None
    ) -> Iterator[ScoredChunk]:
        """Yield the examples' scores chunk by chunk, and then warn of any shift.

        A caller that gives a `shift_check`, from `new_shift_check`, reads the warnings from that.
        """
        check = shift_check or self.new_shift_check()
        remaining = iter(examples)
        has_network = any(backbone.weights for backbone in self.saved.backbones)
        n_threads = N_THREADS if has_network and self.saved.takes_images else 1
        n_examples = 0
        n_cut_texts: Counter[int] = Counter()
        with ThreadPoolExecutor(n_threads) as pool:
            while chunk := list(islice(remaining, CHUNK_SIZE)):
                n_examples += len(chunk)
                check.quote_categories(chunk[-1].unknown_categories)
                yield self._score_chunk(list(pool.map(self._prepare, chunk)), n_cut_texts, check)
        self._text_features.warn_of_cut_texts(n_cut_texts, n_examples)
        if shift_check is None:
            for message in check.warnings():
                self._warn(message)

    def new_shift_check(self) -> ShiftCheck:
        """Return a check for one batch of examples, which `score` fills."""
        return ShiftCheck(self.saved, self._model.training_summary)

    @property
    def checks_shift(self) -> bool:
        """Whether the model holds a summary of its training data, as an older one does not."""
        return not self._model.training_summary.is_empty

    def require_training_summary(self) -> None:
        """Raise an error if the model cannot tell which examples are unusual."""
        if not self.checks_shift:
            raise DgflowError(
                f"{self.saved.path} is from an earlier release of dgflow, and has no summary of "
                "its training data, so it cannot mark unusual examples. "
                f"{self.saved.how_to_remake}"
            )

    def require_calibration(self) -> Calibration:
        """Return the model's calibration, or raise an error if it has none."""
        if self.saved.interval:
            raise DgflowError(
                f"{self.saved.path} is a regression model, so it has no probabilities. `dgflow "
                "predict` and `predict_frame` give its prediction interval in the columns `low` "
                "and `high`."
            )
        if self.saved.calibration is None:
            raise DgflowError(
                f"{self.saved.path} is from an earlier release of dgflow, and is not calibrated, "
                "so it has no probabilities. To make it again with calibration, go to its "
                "project, delete its refit.npz in results/runs, and run `dgflow run models`. The "
                "model that `dgflow compare` recommends is calibrated too."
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

    def numeric_columns(self, scores: Floats, with_all_classes: bool) -> dict[str, Floats]:
        """Return the columns that follow the label, which are NaN for an example that has none.

        They are the label's `score`, and if the model is calibrated its `probability`.
        `with_all_classes` adds the probability of each class. A regression has no label, and its
        columns are the predicted `value` and the `low` and `high` ends of its interval.
        """
        if self.saved.interval:
            low, high = self.saved.interval.around(scores[:, 0])
            return {"value": scores[:, 0], "low": low, "high": high}
        label_cells = (np.arange(len(scores)), self.decide(scores))
        columns = {"score": scores[label_cells]}
        if self.saved.calibration is None:
            return columns
        probabilities = self.probabilities(scores)
        columns["probability"] = probabilities[label_cells]
        if with_all_classes:
            for name, column in zip(self.saved.classes, probabilities.T, strict=True):
                columns[f"p_{name}"] = column
        return columns

    def _logits(self, scores: Floats) -> Floats:
        """Return ln(calibrated probability), apart from a constant in each row."""
        calibration = self.require_calibration()
        return scores / calibration.temperature + np.array(calibration.biases or 0.0)

    def _score_chunk(
        self, examples: Sequence[_PreparedExample], n_cut_texts: Counter[int], check: ShiftCheck
    ) -> ScoredChunk:
        images = {}
        vectors = {}
        faults = {}
        for row, example in enumerate(examples):
            if isinstance(example.content, list):
                images[row] = example.content
            elif isinstance(example.content, np.ndarray):
                vectors[row] = example.content
            else:
                faults[row] = example.fault
        if images:
            features = self._image_features.compute(list(images.values()))
            vectors.update(zip(images, features, strict=True))
        texts = [examples[row].text for row in vectors]
        if vectors and self.input_schema.takes_text:
            cells = np.stack(list(vectors.values()))
            features = self._text_features.compute(cells, texts, n_cut_texts)
            vectors = dict(zip(vectors, features, strict=True))

        scores = np.full((len(examples), self.saved.task.n_outputs), np.nan)
        try:
            if vectors:
                scores[list(vectors)] = self._score_features(
                    np.stack(list(vectors.values())), texts
                )
        except UnscorableFeatures:
            # One example spoils its whole chunk, so each is now scored alone.
            for (row, vector), text in zip(vectors.items(), texts, strict=True):
                try:
                    scores[row] = self._score_features(np.stack([vector]), [text])
                except UnscorableFeatures as error:
                    faults[row] = f"example {examples[row].id} cannot be predicted: {error}"
        ids = [example.id for example in examples]
        is_unusual = np.zeros(len(examples), bool)
        if labelled := [row for row in vectors if row not in faults]:
            is_unusual[labelled] = check.add(
                ids=[ids[row] for row in labelled],
                features=np.stack([vectors[row] for row in labelled]),
                texts=[examples[row].text for row in labelled],
            )
        return ScoredChunk(ids, scores, [faults[row] for row in sorted(faults)], is_unusual)

    @np.errstate(all="ignore")
    def _score_features(self, features: FeatureMatrix, texts: Sequence[str]) -> Floats:
        """Return the scores of all the rows, or raise `UnscorableFeatures`."""
        preprocessing = self._model.preprocessing
        features = preprocessing.transform_columns(features)
        overflows = np.isinf(features).any(axis=0)
        if overflows.any():
            name = preprocessing.describe_source(int(overflows.argmax()), self.saved.feature_names)
            raise UnscorableFeatures(f"its features overflow when they are standardised ({name})")
        features = preprocessing.append_terms(features, texts)
        predictor = self._model.predictor
        try:
            scores = outputs_of(predictor, features, texts).astype(np.float64)
        except Exception as error:  # A user's estimator may refuse a row in any way.
            raise UnscorableFeatures(f"the model failed on it ({error})") from error

        logits = self._logits(scores) if self.saved.calibration else scores
        # The softmax subtracts one logit from another, so their range must be finite too.
        if not np.isfinite(np.ptp(logits[:, predictor.seen_classes], axis=1)).all():
            raise UnscorableFeatures("its scores overflow, or are not finite")
        return scores

    def _prepare(self, example: Unlabelled) -> _PreparedExample:
        """Return the example with checked features, with its image resized, or with a fault."""
        if example.content is None:
            return _PreparedExample(example.id, None, example.fault)
        if isinstance(example.content, np.ndarray):
            if self.input_schema.takes_text and example.text is None:
                raise DgflowError("this model takes text, but the input is rows of numbers.")
            self._check_width(example.content)
            if fault := self._describe_unusable_values(example.content):
                return _PreparedExample(example.id, None, f"example {example.id} {fault}")
            self._check_pixels(example.content)
            return _PreparedExample(example.id, example.content, text=example.text or "")
        if self.input_schema.takes_text:
            raise DgflowError("this model takes text, but the input is images.")
        if not self.input_schema.takes_images:
            raise DgflowError("this model takes tabular features, but the input is images.")

        try:
            content = example.content
            if isinstance(content, Path):
                content = content.read_bytes()
            image = decode(content, self.saved.backbone.network.pixel_range)
            if fault := describe_lost_content(example.id, content, self.input_schema):
                return _PreparedExample(example.id, None, fault)
        except (UnreadableImage, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            return _PreparedExample(example.id, None, f"{example.id} is unreadable: {cause}")
        return _PreparedExample(example.id, self._image_features.resize(image))

    def _describe_unusable_values(self, vector: NDArray[np.float32]) -> str:
        """Return what is wrong with an example's features, or "" if nothing is."""
        names = self.saved.feature_names
        is_missing = np.isnan(vector)
        if is_missing.any() and not self.saved.table_encoding.medians:
            name = describe_column(int(is_missing.argmax()), names)
            return f"has a missing value in {name}, which this model cannot impute"

        sizes = np.where(is_missing, 0, np.abs(vector))
        largest = sizes.max(initial=0)
        if largest < FEATURE_MAGNITUDE:
            return ""
        name = describe_column(int(sizes.argmax()), names)
        if np.isinf(largest):
            return f"has a feature that is not finite, or is too large for a 32-bit float ({name})"
        if "huge_values" in self.input_schema.accept:
            return ""
        return (
            f"has a value of magnitude {largest:.3g} in {name}, which is large enough to cause "
            "numerical overflow. If it is a code for a missing value, leave the cell empty. "
            f"Otherwise {how_to_accept('huge_values')}."
        )

    def _check_width(self, vector: NDArray[np.float32]) -> None:
        n_features = self.input_schema.width
        if len(vector) != n_features:
            if n_features is not None:
                message = f"the model takes {n_features} features, but the input has {len(vector)}."
            else:
                message = (
                    "the input is rows of numbers, but the model takes only images, because its "
                    "backbone is fine-tuned."
                )
            if self.input_schema.takes_images:
                message += " To pass a single greyscale image from Python, put it in a list."
            raise DgflowError(message)

    def _check_pixels(self, vector: NDArray[np.float32]) -> None:
        takes_pixels = self.saved.backbone.network.shape and not self.saved.other_backbones
        if takes_pixels and not 0 <= vector.min() <= vector.max() <= 1:
            raise DgflowError(
                "this model takes pixel values from 0 to 1. If yours run from 0 to 255, divide "
                "them by 255."
            )
