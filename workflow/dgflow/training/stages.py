"""Finds the stages of any backbone from how its modules are nested."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

STAGES = 4


@contextmanager
def recording_stages(body: nn.Module) -> Iterator[list[Tensor]]:
    """A forward pass fills the list with the stem's output, and then with each stage's."""
    found: list[Tensor] = []
    chains = list(_chains(body)) or _named_blocks(body)

    def keep(_: nn.Module, inputs: Any, output: Any = None) -> None:
        given = inputs if output is None else output
        if isinstance(given, tuple | list):
            given = given[0] if given else None
        if isinstance(given, Tensor):
            found.append(_channels_last(given))

    with ExitStack() as hooks:
        if chains and _follows_a_stem(chains[0], body):
            hooks.enter_context(chains[0][0].register_forward_pre_hook(keep))
        for block in _last_blocks(chains):
            hooks.enter_context(block.register_forward_hook(keep))
        yield found


def _chains(module: nn.Module) -> Iterator[list[nn.Module]]:
    """The outermost lists of blocks: a ResNet's four layers, or a transformer's one."""
    children = list(module.children())
    # A sequence with one block only wraps it.
    fewest = 2 if isinstance(module, nn.Sequential) else 1
    is_list = isinstance(module, nn.Sequential | nn.ModuleList)
    if is_list and sum(map(_has_weights, children)) >= fewest:
        yield children
    else:
        yield from (chain for child in children for chain in _chains(child))


def _named_blocks(module: nn.Module) -> list[list[nn.Module]]:
    """For a network without lists, such as timm's RegNet: its own parts, as one chain."""
    blocks = list(filter(_has_weights, module.children()))
    return _named_blocks(blocks[0]) if len(blocks) == 1 else [blocks] if blocks else []


def _last_blocks(chains: list[list[nn.Module]]) -> list[nn.Module]:
    """Of each chain; where there are few, the longest is cut into quarters."""
    ends = [chain[-1] for chain in chains]
    if 0 < len(chains) < STAGES:
        longest = max(chains, key=len)
        ends += [longest[math.ceil(len(longest) * n / STAGES) - 1] for n in range(1, STAGES)]
    return list(dict.fromkeys(ends))


def _follows_a_stem(chain: list[nn.Module], body: nn.Module) -> bool:
    """Whether any layer comes before it, so that its input is not just the image."""
    layers = (each for each in body.modules() if _has_weights(each) and not any(each.children()))
    return next(layers) not in {layer for block in chain for layer in block.modules()}


def _has_weights(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def _channels_last(stage: Tensor) -> Tensor:
    # Images are square, so a map's last two sizes differ only if channels are last already.
    return stage.movedim(1, -1) if stage.dim() == 4 and stage.shape[2] == stage.shape[3] else stage
