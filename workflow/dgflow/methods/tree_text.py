"""Saves decision trees in LightGBM's text format, and checks that text before LightGBM reads it.

A saved text has one paragraph for each tree, with only the lines that prediction needs. LightGBM
follows the numbers in them without checking, so a damaged tree could crash the process.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

Booster = Any
"""A `lightgbm.Booster`. Planning imports this module, and must not import LightGBM."""

NODE_FIELDS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
FIELDS = ("num_leaves", "num_cat", *NODE_FIELDS, "leaf_value", "cat_boundaries", "cat_threshold")
REAL_FIELDS = ("threshold", "leaf_value")
WHOLE_NUMBER = re.compile(r"-?\d{1,10}", re.ASCII)
REAL_NUMBER = re.compile(r"-?(inf|\d{1,20}(\.\d{1,30})?(e[+-]\d{1,3})?)", re.ASCII)

HEADER = """\
tree
version=v4
num_class={n_outputs}
num_tree_per_iteration={n_outputs}
label_index=0
max_feature_idx={last_feature}
feature_names={names}
feature_infos={ranges}
"""


def to_text(boosters: Sequence[Booster], n_rounds: int) -> str:
    """Interleave the boosters' first rounds, so that they load as one model with many outputs."""
    trees_by_booster = []
    for booster in boosters:
        whole_text = booster.model_to_string(num_iteration=n_rounds)
        trees_text, _, _ = whole_text.partition("end of trees")
        trees_by_booster.append(trees_text.split("\nTree=")[1:])

    paragraphs = []
    for trees_of_round in zip(*trees_by_booster, strict=True):
        for tree in trees_of_round:
            lines = [line for line in tree.splitlines() if line.partition("=")[0] in FIELDS]
            paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def from_text(text: str, n_features: int, n_outputs: int) -> Booster:
    """Return a booster whose raw scores are the sums of these trees."""
    import lightgbm

    header = HEADER.format(
        n_outputs=n_outputs,
        last_feature=n_features - 1,
        names=" ".join(f"x{position}" for position in range(n_features)),
        ranges=" ".join(["none"] * n_features),
    )
    trees = [f"Tree={number}\n{tree}\n" for number, tree in enumerate(text.split("\n\n"))]
    return lightgbm.Booster(model_str="\n".join([header, *trees, "end of trees\n"]))


def check_text(text: str, n_features: int, n_outputs: int) -> None:
    """Raise a `ValueError` unless the text holds whole rounds of trees that are safe to follow."""
    trees = text.split("\n\n")
    if len(trees) % n_outputs:
        raise ValueError(f"its {len(trees)} trees are not {n_outputs} for each round")
    for number, tree in enumerate(trees):
        fields = parse_tree(tree)
        if fields is None or not _is_sound(fields, n_features):
            raise ValueError(f"its tree {number} is damaged")


def parse_tree(tree: str) -> dict[str, list[float]] | None:
    """Return the numbers on each line of a tree, or None if it has any other lines or words."""
    fields = {}
    for line in tree.split("\n"):
        name, equals_sign, values = line.partition("=")
        words = values.split(" ") if values else []
        pattern = REAL_NUMBER if name in REAL_FIELDS else WHOLE_NUMBER
        if not equals_sign or not all(map(pattern.fullmatch, words)) or name in fields:
            return None
        fields[name] = list(map(float, words))
    # The last two fields are only there if the tree splits on a category.
    return fields if tuple(fields) in (FIELDS, FIELDS[:-2]) else None


def _is_sound(fields: dict[str, list[float]], n_features: int) -> bool:
    """Return whether every index is in range, and every path through the tree ends at a leaf."""
    n_leaves = len(fields["leaf_value"])
    n_nodes = n_leaves - 1
    if fields["num_leaves"] != [n_leaves] or not np.isfinite(fields["leaf_value"]).all():
        return False
    if any(len(fields[name]) != n_nodes for name in NODE_FIELDS):
        return False

    for side in ("left_child", "right_child"):
        for node, child in enumerate(fields[side]):
            # A child is a later node, or a leaf whose number is written as −1 − number.
            if not (node < child < n_nodes or -n_leaves <= child < 0):
                return False
    has_known_features = all(0 <= feature < n_features for feature in fields["split_feature"])
    return has_known_features and _has_sound_categories(fields)


def _has_sound_categories(fields: dict[str, list[float]]) -> bool:
    """Return whether each split on a category points to a set of categories that exists.

    Such a split has an odd `decision_type`, and its threshold is the number of its set. The sets
    are the pieces of `cat_threshold` between neighbouring `cat_boundaries`.
    """
    boundaries = fields.get("cat_boundaries", [0])
    n_sets = len(boundaries) - 1
    if fields["num_cat"] != [n_sets] or boundaries[:1] != [0] or boundaries != sorted(boundaries):
        return False
    if boundaries[-1] != len(fields.get("cat_threshold", [])):
        return False
    splits = zip(fields["decision_type"], fields["threshold"], strict=True)
    return all(0 <= threshold < n_sets for kind, threshold in splits if kind % 2 == 1)
