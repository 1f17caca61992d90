"""Reads a model's file, which may be damaged or come from someone else, and checks all of it.

Only the backbones' architectures and weights are left to the `portable.py` files in `backbones`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dgflow.core.array_checks import require_finite, require_modest_unpacked_size, require_only
from dgflow.core.assumptions import how_to_accept
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays, Json, read_arrays, reading
from dgflow.data import tfidf
from dgflow.data.preprocessing import ARRAY_NAMES, Preprocessing
from dgflow.jobs.record import read_header
from dgflow.methods.base import Predictor
from dgflow.methods.ensemble_predictor import EnsemblePredictor, count_columns
from dgflow.methods.registry import method_kind
from dgflow.models.header_checks import checked_header
from dgflow.models.record import SavedModel, backbone_prefix
from dgflow.models.seen_examples import SeenExamples
from dgflow.models.training_summary import TrainingSummary, summary_arrays


class LoadedModel(NamedTuple):
    """Everything in a model's file. It is read at once, as a later run may replace the file."""

    saved: SavedModel
    backbone_weights: list[Arrays]
    preprocessing: Preprocessing
    predictor: Predictor
    seen_examples: SeenExamples | None = None
    training_summary: TrainingSummary = TrainingSummary()

    @property
    def n_columns(self) -> int:
        """The number of features that an example has before preprocessing, beside any text."""
        if self.saved.text_columns:
            return len(self.saved.feature_names)
        return len(self.saved.table_encoding.medians) or self.predictor.n_features


def load_model(path: Path, accept_other_version: bool = False) -> LoadedModel:
    """Return the model in a file, or raise a `DgflowError` that says why it cannot be used.

    Parameters
    ----------
    path : Path
    accept_other_version : bool
        Whether to load an estimator that another release of scikit-learn fitted.
    """
    with _explaining_faults(path):
        with reading(path):
            require_modest_unpacked_size(path)
        header = read_header(path)
        if header["kind"] != "model":
            raise DgflowError(
                f"{path} is a {header['kind']}, not a model. Models are in results/models."
            )
        saved = checked_header(header, path)
        _, arrays = read_arrays(path)
        # An ensemble's arrays have the same names after a prefix, such as "member0/estimator".
        holds_estimator = any(name.endswith("estimator") for name in arrays)
        if holds_estimator and not accept_other_version:
            _require_same_scikit_learn(header, path)
        return _assemble(saved, arrays)


@contextmanager
def _explaining_faults(path: Path) -> Iterator[None]:
    """Turn any error that a model's content causes into a `DgflowError`."""
    try:
        yield
    except (DgflowError, PermissionError, Warning):
        raise
    except Exception as error:  # The parsers of JSON, arrays and skops raise many kinds of error.
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise DgflowError(
            f"{path} is not a valid model: {cause}. Export it again, or get another copy."
        ) from error


def _require_same_scikit_learn(header: Json, path: Path) -> None:
    """Raise an error if another release fitted the estimator, whose answers may then change."""
    installed = version("scikit-learn")
    fitted_with = header["versions"].get("sklearn", installed)
    if fitted_with.split(".")[:2] != installed.split(".")[:2]:
        raise DgflowError(
            f"{path} was fitted with scikit-learn {fitted_with}, and may predict differently with "
            f"the installed version, {installed}. Install {fitted_with}, or "
            f"{how_to_accept('other_version')}."
        )


def _assemble(saved: SavedModel, arrays: Arrays) -> LoadedModel:
    """Divide the arrays among the model's parts, and check that the parts fit together."""
    of_summary = summary_arrays(arrays)
    remaining = {name: array for name, array in arrays.items() if name not in of_summary}
    seen_examples = SeenExamples.take_from(remaining)
    backbone_weights = []
    for position, backbone in enumerate(saved.backbones):
        is_held = backbone.architecture is not None
        backbone_weights.append(_take_weights(remaining, position) if is_held else {})
    fitted_arrays = {name: remaining.pop(name) for name in ARRAY_NAMES if name in remaining}

    predictor_class = method_kind(saved.method_kind).predictor_class
    predictor = predictor_class.from_untrusted_arrays(remaining, saved.task)
    preprocessing = Preprocessing(saved.normalise, fitted_arrays, saved.table_encoding)
    _check_vocabulary(saved, preprocessing, predictor)
    n_features = predictor.n_features - preprocessing.n_terms
    if saved.text_columns:
        _check_width_with_text(saved, n_features)
    else:
        _check_width(saved, n_features)
    _check_scaling(saved, preprocessing.scaling_arrays, n_features)
    is_ensemble = isinstance(predictor, EnsemblePredictor)
    n_inputs = predictor.n_features if is_ensemble else count_columns(preprocessing, predictor)
    summary = TrainingSummary.from_untrusted_arrays(of_summary, saved, n_inputs)
    return LoadedModel(saved, backbone_weights, preprocessing, predictor, seen_examples, summary)


def _take_weights(arrays: dict[str, NDArray[Any]], position: int) -> Arrays:
    """Remove one backbone's arrays from the dict, and return them under the backbone's names."""
    prefix = backbone_prefix(position)
    names = [name for name in arrays if name.startswith(prefix)]
    if not names:
        raise ValueError(f"it lacks its backbone's weights, whose names start with '{prefix}'")
    return {name.removeprefix(prefix): arrays.pop(name) for name in names}


def _check_vocabulary(
    saved: SavedModel, preprocessing: Preprocessing, predictor: Predictor
) -> None:
    """Raise an error unless the model has a valid vocabulary just if it has the backbone tfidf."""
    preprocessings = [preprocessing]
    if isinstance(predictor, EnsemblePredictor):
        preprocessings += [member.preprocessing for member in predictor.members]
    with_vocabulary = [step for step in preprocessings if step.arrays.keys() & tfidf.ARRAY_NAMES]
    for step in with_vocabulary:
        tfidf.check_arrays(step.arrays)

    has_tfidf = any(backbone.network.library == "tfidf" for backbone in saved.backbones)
    if has_tfidf and not with_vocabulary:
        raise ValueError("it lacks the array 'vocabulary'")
    if with_vocabulary and not has_tfidf:
        raise ValueError("it has a vocabulary, which only the backbone tfidf needs")


def _check_width_with_text(saved: SavedModel, n_features: int) -> None:
    """Raise an error unless the other columns and the embeddings are what the predictor takes."""
    encoding = saved.table_encoding
    n_cells = len(saved.feature_names)
    if len(encoding.medians) != n_cells:
        raise ValueError("its `table_encoding.medians` must be one for each column")
    n_given = 0
    for positions in saved.feature_sets:
        n_given += len(encoding.kept) or n_cells
        n_given += sum(saved.backbones[position].embedding_width for position in positions)
    if n_given != n_features:
        raise ValueError(f"its inputs give {n_given} features, but its weights take {n_features}")


def _check_width(saved: SavedModel, n_features: int) -> None:
    """Raise an error if the header describes more or fewer features than the predictor takes."""
    encoding = saved.table_encoding
    n_encoded = len(encoding.kept or encoding.medians)
    if n_encoded not in (0, n_features):
        raise ValueError(
            f"its `table_encoding` gives {n_encoded} features, but its weights take {n_features}"
        )
    n_names = len(saved.feature_names)
    n_columns = len(encoding.medians) or n_features
    if n_names not in (0, n_columns):
        raise ValueError(f"it names {n_names} features, but its weights take {n_columns}")
    for backbone in saved.backbones:
        if shape := backbone.network.shape:
            n_pixels = math.prod(shape)
            # How many features a network adds is known only once it has been built.
            fits = n_pixels < n_features if saved.other_backbones else n_pixels == n_features
            if not fits:
                raise ValueError(
                    f"its images have the shape {shape}, but its weights take {n_features} features"
                )


def _check_scaling(saved: SavedModel, arrays: Arrays, n_features: int) -> None:
    """Raise an error unless there are just the arrays that the header's `normalise` needs."""
    # The study `linear` records no choice, and folds its standardising into its coefficients
    # unless the table is mixed.
    is_folded = saved.choice is None and not arrays and not saved.table_encoding.is_mixed
    if saved.normalise != "standard" or is_folded:
        require_only(arrays, [])
        return
    require_finite(arrays, "centre", (n_features,))
    if require_finite(arrays, "scale", (n_features,)).min() <= 0:
        raise ValueError("its array 'scale' holds numbers that are not positive")
