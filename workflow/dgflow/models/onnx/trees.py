"""Converts LightGBM's trees, so that every example reaches the same leaves as in LightGBM."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import numpy_helper

from dgflow.core.errors import DgflowError
from dgflow.methods import tree_text
from dgflow.methods.trees import CATEGORY, DATE, TreeColumns, TreePredictor
from dgflow.models.onnx.dates import add_calendar_parts, date_codes
from dgflow.models.onnx.graph import Graph, Tensor

# These are the bits of a split's `decision_type`.
IS_CATEGORICAL = 1
MISSING_GOES_LEFT = 2
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8

LARGEST_ZERO = float(np.float32(1e-35))
"""LightGBM reads any number up to this size as 0."""
BITS_PER_WORD = 32
BYTES_PER_NODE = 50

TreeFields = dict[str, list[float]]


class Node(NamedTuple):
    """A node of ONNX's TreeEnsembleRegressor. The fields are named as its `nodes_` attributes."""

    treeids: int
    nodeids: int
    modes: str = "LEAF"
    featureids: int = 0
    values: float = 0
    truenodeids: int = 0
    falsenodeids: int = 0
    missing_value_tracks_true: int = 0


def add_leaf_sums(graph: Graph, cells: Tensor, predictor: TreePredictor) -> Tensor:
    """Return the sums of the leaves that are reached, with a column for each tree of a round."""
    n_sums = predictor.target.trees_per_round
    nodes: list[Node] = []
    leaves: list[Node] = []
    leaf_values: list[float] = []
    text = tree_text.to_text(predictor.boosters, predictor.n_rounds)
    for number, paragraph in enumerate(text.split("\n\n")):
        fields = tree_text.parse_tree(paragraph)
        assert fields is not None
        splits, own_leaves = _convert_tree(number, fields)
        nodes += splits + own_leaves
        leaves += own_leaves
        leaf_values += fields["leaf_value"]

    graph.reserve(BYTES_PER_NODE * len(nodes))
    attributes = {f"nodes_{name}": [getattr(node, name) for node in nodes] for name in Node._fields}
    # Thresholds must stay in float64. Rounding one could move it past a value from training.
    thresholds = np.array(attributes.pop("nodes_values"), np.float64)
    sums = graph.op(
        "TreeEnsembleRegressor",
        _add_tree_features(graph, cells, predictor.columns),
        domain="ai.onnx.ml",
        n_targets=n_sums,
        nodes_values_as_tensor=numpy_helper.from_array(thresholds),
        target_treeids=[leaf.treeids for leaf in leaves],
        target_nodeids=[leaf.nodeids for leaf in leaves],
        target_ids=[leaf.treeids % n_sums for leaf in leaves],
        target_weights_as_tensor=numpy_helper.from_array(np.array(leaf_values)),
        **attributes,
    )
    return graph.cast(sums, np.float64)


def _add_tree_features(graph: Graph, cells: Tensor, columns: TreeColumns) -> Tensor:
    """Return the numbers that the trees split on, as `TreeColumns.transform` does."""
    is_date = columns.kinds == DATE
    is_category = columns.kinds == CATEGORY
    fill_values = columns.fill_values.astype(np.float32)
    fill_values[is_date] = date_codes(fill_values[is_date])
    # Missing, unseen and known categories are −2, −1, and 0 onwards, until 2 is added.
    fill_values[is_category] = -2
    cells = graph.op("Where", graph.op("IsNaN", cells), fill_values.astype(np.float64), cells)
    cells = graph.op("Add", cells, np.where(is_category, 2.0, 0.0))
    is_zero = graph.op("LessOrEqual", graph.op("Abs", cells), LARGEST_ZERO)
    cells = graph.op("Where", is_zero, 0.0, cells)
    if not is_date.any():
        return cells
    parts = add_calendar_parts(graph, graph.columns(cells, np.flatnonzero(is_date)))
    return graph.side_by_side([graph.columns(cells, np.flatnonzero(~is_date)), *parts])


def _convert_tree(tree: int, fields: TreeFields) -> tuple[list[Node], list[Node]]:
    """Return a tree's splits, with the root first, and its leaves.

    A split on a set of categories becomes a chain of nodes, each of which tests for one of them.
    """
    n_splits = len(fields["split_feature"])
    conditions = [_conditions(fields, split) for split in range(n_splits)]
    *first_ids, first_leaf_id = np.cumsum([0, *map(len, conditions)]).tolist()

    def id_of(child: float) -> int:
        # LightGBM writes the number of a leaf as −1 − number.
        return first_ids[int(child)] if child >= 0 else first_leaf_id - 1 - int(child)

    splits = []
    for split, chain in enumerate(conditions):
        for position, (mode, value) in enumerate(chain):
            node_id = first_ids[split] + position
            is_last = position == len(chain) - 1
            node = Node(
                treeids=tree,
                nodeids=node_id,
                modes=mode,
                featureids=int(fields["split_feature"][split]),
                values=value,
                truenodeids=id_of(fields["left_child"][split]),
                falsenodeids=id_of(fields["right_child"][split]) if is_last else node_id + 1,
                missing_value_tracks_true=int(_nan_goes_left(fields, split)),
            )
            splits.append(node)
    leaves = [Node(tree, first_leaf_id + leaf) for leaf in range(n_splits + 1)]
    return splits, leaves


def _conditions(fields: TreeFields, split: int) -> list[tuple[str, float]]:
    """Return the comparisons, any one of which sends an example to the left at a split."""
    decision_type = int(fields["decision_type"][split])
    threshold = fields["threshold"][split]
    if decision_type & IS_CATEGORICAL:
        start, stop = fields["cat_boundaries"][int(threshold) : int(threshold) + 2]
        categories = _set_bits(fields["cat_threshold"][int(start) : int(stop)])
        return [("BRANCH_EQ", category) for category in categories or [-1]]
    if decision_type & ZERO_IS_MISSING:
        raise DgflowError(
            "its trees treat zero as a missing value, which the converter does not support."
        )
    return [("BRANCH_LEQ", threshold)]


def _nan_goes_left(fields: TreeFields, split: int) -> bool:
    """Return whether NaN goes to the left. A split that met none in training takes it as 0."""
    decision_type = int(fields["decision_type"][split])
    if decision_type & IS_CATEGORICAL:
        return False
    if decision_type & NAN_IS_MISSING:
        return bool(decision_type & MISSING_GOES_LEFT)
    return fields["threshold"][split] >= 0


def _set_bits(words: Sequence[float]) -> list[int]:
    """Return the positions of the bits that are 1 in some 32-bit words."""
    bits = sum(int(word) << (BITS_PER_WORD * index) for index, word in enumerate(words))
    return [position for position in range(bits.bit_length()) if bits >> position & 1]
