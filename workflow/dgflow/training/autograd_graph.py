"""Walks the autograd graph that leads to a tensor."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor


def nodes_behind(tensor: Tensor) -> Iterator[Any]:
    """Yield each node that a backward pass from this tensor would visit, once."""
    visited = set()
    to_visit = [tensor.grad_fn]
    while to_visit:
        node = to_visit.pop()
        if node is None or node in visited:
            continue
        visited.add(node)
        yield node
        to_visit.extend(earlier for earlier, _ in node.next_functions)


def leaf_tensors(loss: Tensor) -> set[Tensor]:
    """Return the tensors to which `loss.backward()` would give a gradient."""
    return {node.variable for node in nodes_behind(loss) if hasattr(node, "variable")}
