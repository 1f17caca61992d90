"""Writes a model as one ONNX file, and checks that file before it is put in place."""

import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from dgflow.core.errors import DgflowError
from dgflow.core.files import atomic, require_writable
from dgflow.core.typed_json import encode
from dgflow.models.loading import LoadedModel, load_model
from dgflow.models.onnx.cells import Cells, add_cells, named_columns
from dgflow.models.onnx.checking import Agreement, check_agreement
from dgflow.models.onnx.examples import generate_batches
from dgflow.models.onnx.graph import Graph
from dgflow.models.onnx.images import add_image_features
from dgflow.models.onnx.outputs import add_outputs, possible_labels
from dgflow.models.onnx.predictors import add_predictor
from dgflow.models.onnx.preprocessing import add_preprocessing
from dgflow.models.onnx.quiet import silenced
from dgflow.models.record import SavedModel
from dgflow.models.scorer import Scorer

NO_SHIFT_CHECKS = "The ONNX file does not check its inputs for shift, as `dgflow predict` does."


class Port(NamedTuple):
    """An input or an output of an ONNX file. Its `type` is NumPy's name, or "string"."""

    name: str
    type: str
    shape: list[int | str]
    meaning: str


class Exported(NamedTuple):
    """What an ONNX file takes and gives, and how closely it agreed with dgflow."""

    saved: SavedModel
    inputs: list[Port]
    outputs: list[Port]
    agreement: Agreement


def export_onnx(
    model_path: Path,
    onnx_path: Path,
    weights: Path | None,
    accept: Collection[str],
    warn: Callable[[str], object],
) -> Exported:
    """Write a model as an ONNX file, or raise a `DgflowError` and write nothing.

    Parameters
    ----------
    model_path : Path
        A model that dgflow has saved.
    onnx_path : Path
        The file to write. If it exists, it is replaced.
    weights : Path or None
        The backbone's weights, if the model does not hold them and they have moved.
    accept : collection of str
        The assumptions that the user allows; see `core/assumptions.py`.
    warn : callable
        Is given the message if this environment computes other features than the model's did.

    Returns
    -------
    Exported
    """
    model = load_model(model_path, accept_other_version="other_version" in accept)
    _check_destination(model_path, onnx_path)
    warnings: list[str] = []
    try:
        with silenced():
            converted = _convert(model, weights, warnings.append)
        # Generated examples are unlike the training data, so the scorer's warnings mean nothing.
        scorer = Scorer(model_path, weights, lambda: "cpu", accept, warn=lambda message: None)
        with atomic(onnx_path) as draft, silenced():
            draft.write_bytes(converted.SerializeToString())
            agreement = check_agreement(draft, scorer, generate_batches(model))
    except DgflowError as error:
        raise DgflowError(f"{model_path} cannot be exported to ONNX: {error}") from error
    for message in warnings:
        warn(message)
    inputs = [_describe(value) for value in converted.graph.input]
    outputs = [_describe(value) for value in converted.graph.output]
    return Exported(model.saved, inputs, outputs, agreement)


def _check_destination(model_path: Path, onnx_path: Path) -> None:
    """Raise an error if the path cannot be written, or if writing it could destroy other work."""
    if onnx_path.exists() and onnx_path.samefile(model_path):
        raise DgflowError(f"{onnx_path} is the model itself. Give the ONNX file another name.")
    if onnx_path.is_dir():
        raise DgflowError(f"{onnx_path} is a folder. Name a file, as in {onnx_path}/model.onnx.")
    if onnx_path.suffix.lower() != ".onnx":
        raise DgflowError(f"the output's name must end in .onnx, but it is {onnx_path}.")
    require_writable(onnx_path.parent)


def _convert(
    model: LoadedModel, weights: Path | None, warn: Callable[[str], object]
) -> onnx.ModelProto:
    """Return the whole of a prediction as an ONNX model, from raw inputs to labels or values."""
    saved = model.saved
    if saved.text_columns:
        raise DgflowError(
            "it reads text, and ONNX cannot reproduce dgflow's tokenizers. Use `dgflow predict` "
            "or `dgflow.load`."
        )
    graph = Graph()
    if saved.takes_images:
        cells = Cells(add_image_features(graph, model, weights, warn))
    else:
        cells = add_cells(graph, model)
    features = add_preprocessing(graph, cells.values, model.preprocessing)
    scores = add_predictor(graph, features, model.predictor, saved.task.n_outputs)
    add_outputs(graph, scores, cells.is_usable, saved)

    converted = graph.to_model()
    converted.doc_string = " ".join([*_promises(saved), NO_SHIFT_CHECKS])
    metadata = _metadata(saved, [_describe(value) for value in converted.graph.input])
    onnx.helper.set_model_props(converted, {name: json.dumps(metadata[name]) for name in metadata})
    return converted


def _promises(saved: SavedModel) -> list[str]:
    """Return the sentences on what to expect of the model in a new domain."""
    return [str(promise) for promise in (saved.expectation, saved.interval) if promise]


def _metadata(saved: SavedModel, inputs: list[Port]) -> dict[str, Any]:
    """Return the entries of the file's metadata, as docs/reference/model-file.md lists them."""
    categories = {column.name: column.categories for column in named_columns(saved)}
    metadata = {
        "method": saved.method,
        "classes": possible_labels(saved)[:-1].tolist(),
        "inputs": [port._asdict() for port in inputs],
        "categories": {name: known for name, known in categories.items() if known},
        "expectation": encode(saved.expectation),
        "expected_accuracy": encode(saved.expected_accuracy),
        "interval": encode(saved.interval),
    }
    return {name: value for name, value in metadata.items() if value}


def _describe(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    shape = [size.dim_param or size.dim_value for size in tensor.shape.dim]
    return Port(value.name, "string" if dtype.kind == "O" else dtype.name, shape, value.doc_string)
