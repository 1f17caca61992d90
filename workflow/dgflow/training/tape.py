"""A CPU's counterpart of a CUDA graph: a step's kernels, to be run again on the same memory.

A small network spends most of a step in Python, autograd and vmap. A replay has none of them.
"""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# A CUDA graph cannot hold these either.
NEEDS_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# MKL takes up to several times as long over a product with fewer columns than over its transpose.
FEWEST_COLUMNS = 12


class NotStatic(RuntimeError):
    """The message says what a replay could not repeat."""


class Call(NamedTuple):
    run: Callable[[], object]
    reads: set[int]
    writes: set[int]
    is_in_place: bool


class Tape(TorchDispatchMode):
    """Records while it is entered."""

    def __init__(self, inputs: Iterable[Tensor]) -> None:
        """Between replays, only `inputs` and what the step itself changes in place may change."""
        super().__init__()
        self._inputs, self._recorded = list(inputs), list[Call]()

    @cached_property
    def calls(self) -> list[Call]:
        """Less those that would give the same each time, whose results are still there."""
        changed = (call.writes for call in self._recorded if call.is_in_place)
        varying, calls = _memory_of(self._inputs).union(*changed), []
        for call in self._recorded:
            if varying & (call.reads | call.writes):
                varying |= call.writes
                calls.append(call)
        return calls

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self.calls:
                call.run()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would import its compiler, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _needs_the_host(op, args):
            name = op.overloadpacket.__name__
            raise NotStatic(f"it passes values between Python and tensors ({name})")
        # Aliases, since the tensors themselves may be reshaped later.
        given, named = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}))
        result = op(*args, **kwargs or {})
        outputs = [each.detach() for each in tree_leaves(result) if isinstance(each, Tensor)]
        reads, writes = _memory_of((given, named)), _memory_of(outputs)
        if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags:
            # One that returns nothing, like Adam's, is taken to change all that it is given.
            self._recorded.append(Call(partial(op, *given, **named), reads, writes or reads, True))
        elif not writes <= reads:  # A view stays true by itself.
            name = op.overloadpacket.__name__
            reads = set() if name.startswith("new_") or name.endswith("_like") else reads
            self._recorded.append(Call(_into(outputs, op, given, named), reads, writes, False))
        return result


def _needs_the_host(op: Any, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return op is torch.ops.aten.lift_fresh.default or not NEEDS_THE_HOST.isdisjoint(op.tags)


def _memory_of(values: Any) -> set[int]:
    tensors = (each for each in tree_leaves(values) if isinstance(each, Tensor))
    return {tensor.untyped_storage().data_ptr() for tensor in tensors}


def _into(outputs: list[Tensor], op: Any, given: Any, named: Any) -> Callable[[], object]:
    def by_copying() -> None:
        torch._foreach_copy_(outputs, tree_leaves(op(*given, **named)))

    if op is torch.ops.aten._to_copy.default or op is torch.ops.aten.clone.default:
        return partial(outputs[0].copy_, given[0])
    if op is torch.ops.aten.bmm.default and outputs[0].size(2) < FEWEST_COLUMNS <= given[0].size(1):
        return _transposed_product(outputs[0], *given)
    form, names = _form_with_outputs(op)
    if len(names) != len(outputs):
        return by_copying
    return partial(form, *given, **named, **dict(zip(names, outputs, strict=True)))


def _transposed_product(output: Tensor, left: Tensor, right: Tensor) -> Callable[[], object]:
    factors, transposed = (right.mT, left.mT), output.mT
    return lambda: transposed.copy_(torch.bmm(*factors))


@cache
def _form_with_outputs(op: Any) -> tuple[Any, list[str]]:
    """The overload that writes into given tensors, and its names for them."""

    def inputs_of(form: Any) -> list[tuple[str, str]]:
        return [(each.name, str(each.type)) for each in form._schema.arguments if not each.is_out]

    for name in op.overloadpacket.overloads():
        form = getattr(op.overloadpacket, name)
        names = [each.name for each in form._schema.arguments if each.is_out]
        if names and inputs_of(form) == inputs_of(op):
            return form, names
    return None, []
