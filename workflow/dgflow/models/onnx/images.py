"""The input of a model of images, and the features that its backbones make of it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.models.image_features import ImageFeatures
from dgflow.models.loading import LoadedModel
from dgflow.models.onnx.graph import EXAMPLES, OPSETS, Graph, Shape, Tensor
from dgflow.models.onnx.preprocessing import add_unit_rows
from dgflow.models.onnx.quiet import first_line
from dgflow.models.onnx.resizing import add_resizing

if TYPE_CHECKING:
    from dgflow.backbones.networks import Backbone

IMAGE_INPUT = "images"
WHITE = np.array(255, np.float32)


class Features(NamedTuple):
    """A matrix of float64, with a row for each example, and its number of columns."""

    values: Tensor
    width: int


def add_image_features(
    graph: Graph, model: LoadedModel, weights: Path | None, warn: Callable[[str], object]
) -> Tensor:
    """Declare the input of images, and return their features as `ImageFeatures.compute` does."""
    shape: Shape = [EXAMPLES, "height", "width", 3]
    pixels = graph.add_input(IMAGE_INPUT, np.uint8, shape, "RGB pixels, of any size")
    image_features = ImageFeatures(model, weights, lambda: "cpu", warn)

    by_backbone = []
    for position, backbone in enumerate(model.saved.backbones):
        if backbone.network.shape and not backbone.weights:
            by_backbone.append(_add_raw_pixels(graph, pixels, *backbone.network.shape))
        else:
            network = image_features.network(position)
            by_backbone.append(_add_network(graph, pixels, network, backbone.name))

    by_set = []
    for positions in model.saved.feature_sets:
        parts = [by_backbone[position] for position in positions]
        by_set.append(_add_joining(graph, parts) if len(parts) > 1 else parts[0].values)
    return graph.side_by_side(by_set)


def _add_scaled_pixels(
    graph: Graph, pixels: Tensor, width: int, height: int, channels: int
) -> Tensor:
    """Return resized images from 0 to 1, with the shape (examples, channels, height, width)."""
    resized = add_resizing(graph, pixels, width, height, channels)
    return graph.op("Div", graph.cast(resized, np.float32), WHITE)


def _add_raw_pixels(
    graph: Graph, pixels: Tensor, width: int, height: int, channels: int
) -> Features:
    """Return the features that `RawPixels` gives."""
    scaled = _add_scaled_pixels(graph, pixels, width, height, channels)
    rows = graph.op("Flatten", graph.op("Transpose", scaled, perm=[0, 2, 3, 1]))
    return Features(graph.cast(rows, np.float64), width * height * channels)


def _add_network(graph: Graph, pixels: Tensor, network: "Backbone", name: str) -> Features:
    """Return the features of a network, which torch converts."""
    import torch  # A model of raw pixels does not need it.

    graph.reserve(sum(tensor.nbytes for tensor in network.state_dict().values()))
    size = network.image_size
    # With a single example, torch would fix the size of the batch.
    examples = torch.zeros(2, 3, size, size)
    network.to(memory_format=torch.contiguous_format)
    try:
        with torch.no_grad():
            width = network(examples).shape[1]
            program = torch.onnx.export(
                network,
                (examples,),
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=OPSETS[""],
                verbose=False,
            )
            assert program is not None
            converted = program.model_proto
    except Exception as error:  # Tracing a network can fail in any way.
        raise DgflowError(
            f"torch cannot convert its backbone {name} ({first_line(error)})."
        ) from error
    (features,) = graph.call(converted, _add_scaled_pixels(graph, pixels, size, size, 3))
    return Features(graph.cast(features, np.float64), width)


def _add_joining(graph: Graph, parts: list[Features]) -> Tensor:
    """Join several backbones' features, as `join_features` does."""
    joined = graph.side_by_side([add_unit_rows(graph, part.values) for part in parts])
    return graph.op("Mul", joined, math.sqrt(sum(part.width for part in parts) / len(parts)))
