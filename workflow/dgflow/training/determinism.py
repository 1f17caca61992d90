"""Makes a backbone's gradients repeat exactly where torch's `warn_only` mode does not.

Torch's strict mode would stop any algorithm that uses an operation with no deterministic kernel,
so dgflow uses the mode that only warns. That leaves two gaps in a vision transformer:

- Attention has a deterministic gradient, but torch uses it only in strict mode. That mode is
  therefore switched on while this one gradient is computed.
- Bicubic interpolation, which resizes the position embeddings, has no deterministic gradient. It is
  linear, so its gradient is computed again as two matrix products.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from dgflow.training.autograd_graph import nodes_behind

ATTENTION_NODE_PREFIX = "ScaledDotProduct"
INTERPOLATION_OF_NODE: dict[str, Any] = {
    "UpsampleBicubic2DBackward0": torch.ops.aten.upsample_bicubic2d,
    "UpsampleBicubic2DAaBackward0": torch.ops.aten._upsample_bicubic2d_aa,
}


def make_gradient_deterministic(features: Tensor) -> None:
    """Close those gaps in the backward pass from these features, if torch is in that mode."""
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    if not (is_deterministic and torch.is_deterministic_algorithms_warn_only_enabled()):
        return
    for node in nodes_behind(features):
        if node.name().startswith(ATTENTION_NODE_PREFIX):
            _run_in_mode(node, "error")  # This is torch's name for the strict mode.
        elif node.name() in INTERPOLATION_OF_NODE:
            # In the mode "default", torch does not warn of this gradient, which is replaced anyway.
            _run_in_mode(node, "default")
            _replace_interpolation_gradient(node)


@contextmanager
def restoring_deterministic_mode() -> Iterator[None]:
    """Put torch's mode back after the block, even if a backward pass fails while it is changed."""
    mode = torch.get_deterministic_debug_mode()
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)


def _run_in_mode(node: Any, mode: str) -> None:
    """Make one node of the autograd graph run in another of torch's deterministic modes."""
    node.register_prehook(lambda _: torch.set_deterministic_debug_mode(mode))
    node.register_hook(lambda *_: torch.set_deterministic_debug_mode("warn"))


def _replace_interpolation_gradient(node: Any) -> None:
    """Make the node of an interpolation pass on a gradient that is computed by matrix products."""
    interpolate = INTERPOLATION_OF_NODE[node.name()]
    *_, input_height, input_width = node._saved_self_sym_sizes
    output_height, output_width = node._saved_output_size
    height_scale = node._saved_scales_h
    width_scale = node._saved_scales_w
    align_corners = node._saved_align_corners

    def matrix(input_size: int, output_size: int, scale: float | None, like: Tensor) -> Tensor:
        # Resizing the identity along one axis gives the matrix that resizes along that axis.
        identity = torch.eye(input_size, dtype=like.dtype, device=like.device)
        resized = interpolate(identity[None, None], [output_size, input_size], align_corners, scale)
        return resized[0, 0]

    def gradient_by_products(_: Any, output_gradients: Sequence[Tensor | None]) -> Any:
        (gradient,) = output_gradients
        if gradient is None:
            return None
        along_height = matrix(input_height, output_height, height_scale, like=gradient)
        along_width = matrix(input_width, output_width, width_scale, like=gradient)
        return (along_height.T @ gradient @ along_width,)

    node.register_hook(gradient_by_products)
