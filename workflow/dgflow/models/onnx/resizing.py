"""Resizes images in a graph, to the same pixels as Pillow's antialiased bilinear resize gives.

ONNX's own Resize rounds some pixels the other way, which can change a tree's split. So this follows
the arithmetic of Pillow 13, which resizes one side after the other, each time in fixed point.
"""

import numpy as np

from dgflow.models.onnx.graph import Graph, Tensor

HEIGHT_AXIS = 2
WIDTH_AXIS = 3
WEIGHT_UNIT = 2**22
"""Pillow's weights are whole numbers, among which this one stands for 1."""
GREY_UNIT = 2**16
GREY_WEIGHTS = (19595, 38470, 7471)
"""Pillow weights red, green and blue by these, out of `GREY_UNIT`."""


def add_resizing(graph: Graph, pixels: Tensor, width: int, height: int, channels: int) -> Tensor:
    """Map bytes of shape (examples, any, any, 3) to (examples, channels, height, width)."""
    if channels == 1:
        weights = np.array(GREY_WEIGHTS, np.int32)[:, None]
        sums = graph.op("MatMul", graph.cast(pixels, np.int32), weights)
        pixels = _add_rounding(graph, sums, GREY_UNIT)
    planes = graph.op("Transpose", pixels, perm=[0, 3, 1, 2])

    def height_first() -> Tensor:
        return _add_new_width(graph, _add_new_height(graph, planes, height), width)

    def width_first() -> Tensor:
        return _add_new_height(graph, _add_new_width(graph, planes, width), height)

    # Pillow starts with the height if that loses more than twice as many pixels as the width.
    lost_rows = graph.op("Sub", _add_size(graph, planes, HEIGHT_AXIS), float(height))
    lost_columns = graph.op("Sub", _add_size(graph, planes, WIDTH_AXIS), float(width))
    limit = graph.op("Max", graph.op("Mul", lost_columns, 2.0), 0.0)
    resized = graph.choose(graph.op("Greater", lost_rows, limit), height_first, width_first)
    # This changes nothing, but tells a runtime the shape that the later steps get.
    return graph.op("Reshape", resized, [-1, channels, height, width])


def _add_size(graph: Graph, planes: Tensor, axis: int) -> Tensor:
    return graph.cast(graph.op("Gather", graph.op("Shape", planes), axis), np.float64)


def _add_new_width(graph: Graph, planes: Tensor, n_columns: int) -> Tensor:
    sideways = graph.op("Transpose", planes, perm=[0, 1, 3, 2])
    return graph.op("Transpose", _add_new_height(graph, sideways, n_columns), perm=[0, 1, 3, 2])


def _add_new_height(graph: Graph, planes: Tensor, n_rows: int) -> Tensor:
    """Give `n_rows` rows to bytes of shape (examples, channels, rows, columns)."""
    n_old_rows = _add_size(graph, planes, HEIGHT_AXIS)
    sources, weights = _add_filter(graph, n_old_rows, n_rows)
    neighbours = graph.cast(graph.op("Gather", planes, sources, axis=HEIGHT_AXIS), np.int32)
    sums = graph.op("MatMul", graph.op("Unsqueeze", weights, [1]), neighbours)
    return graph.op("Squeeze", _add_rounding(graph, sums, WEIGHT_UNIT), [3])


def _add_filter(graph: Graph, n_old_rows: Tensor, n_rows: int) -> tuple[Tensor, Tensor]:
    """Return the old rows that each new row averages, and their weights, as (rows, neighbours).

    The weights form a triangle around the new row's centre, which widens as the image shrinks.
    """
    scale = graph.op("Div", n_old_rows, float(n_rows))
    radius = graph.op("Max", scale, 1.0)
    centres = graph.op("Mul", np.arange(n_rows)[:, None] + 0.5, scale)
    first_sources = graph.op("Floor", graph.op("Add", graph.op("Sub", centres, radius), 0.5))
    n_neighbours = graph.op("Ceil", graph.op("Mul", radius, 2.0))
    sources = graph.op("Add", first_sources, graph.op("Range", 0.0, n_neighbours, 1.0))

    distances = graph.op("Abs", graph.op("Add", graph.op("Sub", sources, centres), 0.5))
    weights = graph.op("Max", graph.op("Sub", 1.0, graph.op("Div", distances, radius)), 0.0)
    inside = graph.op("Clip", sources, 0.0, graph.op("Sub", n_old_rows, 1.0))
    weights = graph.op("Where", graph.op("Equal", inside, sources), weights, 0.0)
    weights = graph.op("Div", weights, graph.op("ReduceSum", weights, [1]))
    whole_weights = graph.op("Add", graph.op("Mul", weights, float(WEIGHT_UNIT)), 0.5)
    return graph.cast(inside, np.int64), graph.cast(whole_weights, np.int32)


def _add_rounding(graph: Graph, sums: Tensor, unit: int) -> Tensor:
    """Return fixed-point sums as the nearest bytes."""
    raised = graph.op("Add", sums, np.array(unit // 2, np.int32))
    return graph.cast(graph.op("Div", raised, np.array(unit, np.int32)), np.uint8)
