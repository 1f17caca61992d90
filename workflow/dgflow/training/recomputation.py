"""Activation checkpointing, which trades a second forward pass for most of a backbone's memory.

Only the input of each block is kept. Its other activations are computed again during the backward
pass. The blocks are found from the way that modules are nested, so this suits any library.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten
from torch.utils.checkpoint import checkpoint

from dgflow.training.stages import may_change_inside


def checkpoint_activations(body: nn.Module, example: Tensor) -> None:
    """Make a network compute its blocks' activations again, instead of keeping them.

    Its outputs, its gradients and the names of its parameters stay the same.

    Parameters
    ----------
    body : nn.Module
        The network, in evaluation mode. It is changed in place.
    example : Tensor
        A batch of one input.
    """
    blocks = list(_blocks(body))
    unsafe = _blocks_whose_input_changes(body, blocks, example)
    for block in blocks:
        if block not in unsafe:
            block.forward = partial(_forward_with_checkpoint, _OriginalForward(block))


class _OriginalForward(nn.Module):
    """Runs a block without its hooks, which must not fire again when it is recomputed."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block
        self.forward = block.forward


def _forward_with_checkpoint(original: _OriginalForward, *args: Any, **kwargs: Any) -> Any:
    # An algorithm's change to a stage lasts only for the forward pass, so a recomputation would
    # miss it. Most stages end between blocks, where nothing is recomputed.
    if not torch.is_grad_enabled() or may_change_inside(original.block):
        return original(*args, **kwargs)
    # An algorithm can run the network with other weights, which are swapped in only during the
    # forward pass. The recomputation must use the same ones, so they are noted now.
    weights: dict[str, Tensor] = dict(original.named_parameters())
    # Flattening copies any list of inputs, to which a network like DenseNet appends afterwards.
    inputs, structure = tree_flatten((args, kwargs))

    def run_block(*flat_inputs: Any) -> Any:
        block_args, block_kwargs = tree_unflatten(flat_inputs, structure)
        return functional_call(original, weights, block_args, block_kwargs)

    return checkpoint(run_block, *inputs, use_reentrant=False)


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the largest parts of a network that have several layers but no repeated blocks.

    These are a ResNet's residual blocks, for example, or a transformer's layers.
    """
    for child in module.children():
        is_never_called = isinstance(child, nn.ModuleList | nn.ModuleDict)
        if is_never_called or any(_repeats_a_block(part) for part in child.modules()):
            yield from _blocks(child)
        elif any(child.children()) and _count_matrices(child) > 0:
            yield child


def _repeats_a_block(module: nn.Module) -> bool:
    """Return whether two of the module's children are of one type, and have several layers each."""
    types = Counter(type(child) for child in module.children() if _count_matrices(child) > 1)
    return any(count > 1 for count in types.values())


def _count_matrices(module: nn.Module) -> int:
    """Return the number of linear maps and convolutions in a module."""
    return sum(parameter.dim() > 1 for parameter in module.parameters())


@torch.no_grad()
def _blocks_whose_input_changes(
    body: nn.Module, blocks: list[nn.Module], example: Tensor
) -> set[nn.Module]:
    """Return the blocks that cannot be recomputed, because their input is overwritten in place."""
    versions: list[tuple[nn.Module, Tensor, int]] = []

    def note_versions(block: nn.Module, args: Any, kwargs: Any) -> None:
        for value in tree_leaves((args, kwargs)):
            if isinstance(value, Tensor):
                versions.append((block, value, value._version))

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_pre_hook(note_versions, with_kwargs=True))
        body(example)
    return {block for block, tensor, version in versions if tensor._version != version}
