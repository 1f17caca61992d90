"""Reads and changes the stages of any backbone, which it finds from how the modules are nested.

A *block* is a unit such as a residual block or a transformer layer, and a *chain* is a list of
blocks that run in order. The *stem* is whatever comes before the first chain. A ResNet has four
chains, and each is a stage. A transformer has one chain, and each quarter of it is a stage.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList

from dgflow.core.errors import DgflowError

STAGES = 4

Chain = list[nn.Module]
StageChange = Callable[[Tensor], Tensor]
"""A function that takes a stage's output, and returns the tensor to use in its place."""

# These are the blocks whose input or output may be replaced in the current forward pass.
_changing_blocks: ContextVar[frozenset[nn.Module]] = ContextVar("changing", default=frozenset())


@contextmanager
def recording_stages(body: nn.Module) -> Iterator[list[Tensor]]:
    """Yield a list that a forward pass fills with the outputs of the stem and of each stage."""
    outputs: list[Tensor] = []

    def record(output: Tensor) -> Tensor:
        outputs.append(_channels_last(output))
        return output

    with _visiting_stages(body, record):
        yield outputs


@contextmanager
def changing_stages(
    body: nn.Module, changes: Mapping[int, StageChange], dtype: torch.dtype
) -> Iterator[None]:
    """Replace the outputs of some stages during one forward pass.

    Parameters
    ----------
    body
        The backbone.
    changes
        The function to apply to each output, keyed by its index in `recording_stages`.
    dtype
        The precision in which those functions compute, even if the backbone uses bfloat16.
    """
    if not changes:
        yield
        return
    n_outputs = 0

    def change(output: Tensor) -> Tensor:
        nonlocal n_outputs
        index = n_outputs
        n_outputs += 1
        if index not in changes:
            return output
        return _apply_change(changes[index], output, dtype, index)

    with _visiting_stages(body, change, before_other_hooks=True) as blocks:
        token = _changing_blocks.set(frozenset(blocks))
        try:
            yield
        finally:
            _changing_blocks.reset(token)
    _require_existing_stages(changes, n_outputs)


def may_change_inside(block: nn.Module) -> bool:
    """Return whether the current forward pass may replace a tensor in the middle of this block."""
    changing_blocks = _changing_blocks.get()
    if not changing_blocks:
        return False
    return any(part in changing_blocks for part in block.modules() if part is not block)


def _apply_change(change: StageChange, output: Tensor, dtype: torch.dtype, index: int) -> Tensor:
    """Call a change with the channels last, and return its result in the backbone's own format."""
    # The change gets a copy, because the backward pass may need the output as it is.
    original = _channels_last(output).to(dtype, copy=True)
    with torch.autocast(output.device.type, enabled=False):
        changed = change(original)
    if not (isinstance(changed, Tensor) and changed.shape == original.shape):
        raise DgflowError(
            f"the function that changes stage {index} must return a tensor with the shape that it "
            f"was given, which is {tuple(original.shape)}."
        )
    if _is_channels_first(output):
        changed = changed.movedim(-1, 1)
    # The next layer may rely on the output's layout in memory, as well as on its dtype.
    return torch.empty_like(output).copy_(changed)


def _require_existing_stages(changes: Mapping[int, StageChange], n_outputs: int) -> None:
    if n_outputs == 0:
        raise DgflowError(
            "the algorithm changes a stage, but a head on frozen features has no stages. "
            "Add `FINETUNE_ONLY = True` to the algorithm's file."
        )
    for index in changes:
        if index not in range(n_outputs):
            raise DgflowError(
                f"the algorithm changes stage {index!r}, but this backbone's stages are numbered "
                f"from 0 to {n_outputs - 1}."
            )


@contextmanager
def _visiting_stages(
    body: nn.Module, visit: StageChange, before_other_hooks: bool = False
) -> Iterator[list[nn.Module]]:
    """Pass the outputs of the stem and of each stage through `visit`. Yield the hooked blocks."""

    def visit_first(value: Any) -> Any:
        """Visit a tensor, or the first of several values."""
        if isinstance(value, Tensor):
            return visit(value)
        if not (isinstance(value, tuple | list) and value and isinstance(value[0], Tensor)):
            return value
        first = visit(value[0])
        if first is value[0]:
            return value
        return [first, *value[1:]] if isinstance(value, list) else (first, *value[1:])

    def visit_input(_module: nn.Module, inputs: Any) -> Any:
        return visit_first(inputs)

    def visit_output(_module: nn.Module, inputs: Any, output: Any) -> Any:
        if output is not None:
            return visit_first(output)
        # A block that returns nothing has changed its input in place.
        visited = visit_first(inputs)
        if visited is not inputs:
            inputs[0].copy_(visited[0])
        return None

    chains = _outermost_chains(body) or _children_as_chain(body)
    blocks = _last_block_of_each_stage(chains)
    with ExitStack() as hooks:
        for block in blocks:
            handle = block.register_forward_hook(visit_output, prepend=before_other_hooks)
            hooks.enter_context(handle)
        if chains and _follows_a_stem(chains[0], body):
            first_block = chains[0][0]
            handle = first_block.register_forward_pre_hook(visit_input, prepend=before_other_hooks)
            hooks.enter_context(handle)
            blocks.append(first_block)
        yield blocks


def _outermost_chains(module: nn.Module) -> list[Chain]:
    """Return the outermost `Sequential`s and `ModuleList`s that hold blocks with weights."""
    if isinstance(module, ParametrizationList):
        return []  # LoRA's modules compute weights, and not activations.
    children = list(module.children())
    blocks_with_weights = sum(_has_weights(child) for child in children)
    # A `Sequential` with only one block is just a wrapper.
    if isinstance(module, nn.Sequential) and blocks_with_weights >= 2:
        return [children]
    if isinstance(module, nn.ModuleList) and blocks_with_weights >= 1:
        return [children]
    return [chain for child in children for chain in _outermost_chains(child)]


def _children_as_chain(module: nn.Module) -> list[Chain]:
    """Treat a network's children as its only chain. This suits timm's RegNet, which has no list."""
    blocks = [child for child in module.children() if _has_weights(child)]
    if not blocks:
        return []
    if len(blocks) == 1:
        return _children_as_chain(blocks[0])
    return [blocks]


def _last_block_of_each_stage(chains: list[Chain]) -> list[nn.Module]:
    """Return the last block of each chain. With too few chains, also cut the longest into parts."""
    last_blocks = [chain[-1] for chain in chains]
    if 0 < len(chains) < STAGES:
        longest = max(chains, key=len)
        for stage in range(1, STAGES):
            blocks_so_far = math.ceil(len(longest) * stage / STAGES)
            last_blocks.append(longest[blocks_so_far - 1])
    without_duplicates = dict.fromkeys(last_blocks)
    return list(without_duplicates)


def _follows_a_stem(chain: Chain, body: nn.Module) -> bool:
    """Return whether a layer comes before the chain, so that its input is not just the image."""
    first_layer = next(module for module in body.modules() if _is_layer(module))
    modules_in_chain = {module for block in chain for module in block.modules()}
    return first_layer not in modules_in_chain


def _is_layer(module: nn.Module) -> bool:
    """Return whether the module has weights and no submodules."""
    return _has_weights(module) and not any(module.children())


def _has_weights(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def _is_channels_first(output: Tensor) -> bool:
    # Images are square, so a feature map whose last two sizes are equal has its channels first.
    return output.dim() == 4 and output.shape[2] == output.shape[3]


def _channels_last(output: Tensor) -> Tensor:
    return output.movedim(1, -1) if _is_channels_first(output) else output
