"""A CPU's counterpart of a CUDA graph: a list of operations to run again on the same memory.

A small network spends much of each step in Python, autograd and vmap, and a replay skips all three.
docs/explanation/performance.md has the measured gain.

This module relies on three private parts of torch: `TorchDispatchMode`, its
`_should_skip_dynamo`, and an operator's `_schema`. Check them first if a new torch breaks training.
"""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

# Operators with these tags pass a tensor's values to Python. A CUDA graph cannot hold them either.
DATA_DEPENDENT_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# MKL takes up to several times as long for a product with fewer columns as for its transpose.
MIN_FAST_COLUMNS = 12


class NotStaticError(RuntimeError):
    """The recorded code did something that a replay could not repeat."""


class Operation(NamedTuple):
    """One recorded operation. `reads` and `writes` hold the addresses of tensors' storage."""

    run: Callable[[], object]
    reads: set[int]
    writes: set[int]
    is_in_place: bool


class EagerMode(TorchDispatchMode):
    """A base class for seeing each operator that runs inside a `with` block."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise torch would import its compiler, which takes seconds.
        return False


class ReplayRounding(EagerMode):
    """Makes the operations inside a `with` block round exactly as a replay of them would.

    A resumed job takes ordinary steps where an undisturbed one replays, and must get the same bits.
    """

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if _is_narrow_product(op, tensors_in(result)):
            _transposed_product_into(result, *args)()
        return result


class AllocationCounter(EagerMode):
    """Adds up the memory of all new tensors inside a `with` block. A `Tape` keeps all of them."""

    def __init__(self) -> None:
        super().__init__()
        self.total_bytes = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        old_memory = _addresses([args, *kwargs.values()])
        for tensor in tensors_in(result):
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in old_memory:
                self.total_bytes += storage.nbytes()
        return result


class Tape(EagerMode):
    """Records the tensor operations inside a `with` block, so that they can be replayed.

    Parameters
    ----------
    inputs
        The tensors whose values the caller will change between replays. Any other tensor is
        assumed to be constant, unless the recorded code itself changes it in place.

    Examples
    --------
    >>> x = torch.ones(2)
    >>> with Tape([x]) as tape:
    ...     y = x + x
    >>> _ = x.fill_(3)
    >>> tape.replay()
    >>> y
    tensor([6., 6.])
    """

    def __init__(self, inputs: Iterable[Tensor]) -> None:
        super().__init__()
        self._inputs = list(inputs)
        self._recorded: list[Operation] = []

    def replay(self) -> None:
        """Run the recorded operations again, overwriting their earlier results."""
        with torch.inference_mode():
            for operation in self.varying_operations:
                operation.run()

    @cached_property
    def varying_operations(self) -> list[Operation]:
        """The operations whose results can change. The others' results are still in memory."""
        varying_memory = _addresses(self._inputs)
        for operation in self._recorded:
            if operation.is_in_place:
                varying_memory |= operation.writes

        operations = []
        for operation in self._recorded:
            if varying_memory & (operation.reads | operation.writes):
                varying_memory |= operation.writes
                operations.append(operation)
        return operations

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run one operator and record it. Torch calls this for every operator in the block."""
        kwargs = kwargs or {}
        name = op.overloadpacket.__name__
        if _exchanges_values_with_python(op, args):
            raise NotStaticError(f"it passes values between Python and tensors ({name})")

        # The tape keeps aliases, because the tensors themselves may later be reshaped in place.
        saved_args = _aliases(args)
        saved_kwargs = {key: _aliases(value) for key, value in kwargs.items()}
        result = op(*args, **kwargs)
        outputs = tensors_in(_aliases(result))
        reads = _addresses([saved_args, *saved_kwargs.values()])
        writes = _addresses(outputs)

        if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags:
            # An operator that returns nothing, like Adam's, is assumed to change all its arguments.
            run = partial(op, *saved_args, **saved_kwargs)
            self._recorded.append(Operation(run, reads, writes or reads, is_in_place=True))
            return result

        is_view = writes <= reads
        if is_view:
            # A view follows the tensor that it views, so there is nothing to replay.
            return result

        if name.startswith("new_") or name.endswith("_like"):
            # Operators such as `zeros_like` use only the shape of their argument.
            reads = set()
        rerun = _rerun_into(outputs, op, saved_args, saved_kwargs)
        self._recorded.append(Operation(rerun, reads, writes, is_in_place=False))
        return result


def _exchanges_values_with_python(op: Any, args: Any) -> bool:
    """Return whether this is `.item()`, `torch.tensor(...)`, indexing by a mask, or the like."""
    if op is aten.index.Tensor:
        indices = args[1]
        return any(index is not None and index.dtype == torch.bool for index in indices)
    if op is aten.lift_fresh.default:
        return True
    return any(tag in DATA_DEPENDENT_TAGS for tag in op.tags)


def _rerun_into(outputs: list[Tensor], op: Any, args: Any, kwargs: Any) -> Callable[[], object]:
    """Return a function that runs the operator again and puts its results in `outputs`."""
    if op is aten._to_copy.default or op is aten.clone.default:
        return partial(outputs[0].copy_, args[0])

    if _is_narrow_product(op, outputs):
        return _transposed_product_into(outputs[0], *args)

    out_variant, out_names = _find_out_variant(op)
    if len(out_names) == len(outputs):
        out_arguments = dict(zip(out_names, outputs, strict=True))
        return partial(out_variant, *args, **kwargs, **out_arguments)

    def run_and_copy() -> None:
        results = tensors_in(op(*args, **kwargs))
        for output, result in zip(outputs, results, strict=True):
            output.copy_(result)

    return run_and_copy


def _is_narrow_product(op: Any, outputs: list[Tensor]) -> bool:
    """Return whether this is a matrix product that a CPU computes faster as its transpose."""
    if op is not aten.bmm.default or not outputs[0].is_cpu:
        return False
    _, rows, columns = outputs[0].shape
    return columns < MIN_FAST_COLUMNS <= rows


def _transposed_product_into(output: Tensor, left: Tensor, right: Tensor) -> Callable[[], object]:
    """Return a function that sets `output` to `left @ right`, computed as (rightᵀ leftᵀ)ᵀ."""
    output_transposed = output.mT
    left_transposed = left.mT
    right_transposed = right.mT
    return lambda: output_transposed.copy_(torch.bmm(right_transposed, left_transposed))


@cache
def _find_out_variant(op: Any) -> tuple[Any, list[str]]:
    """Return the operator's `out=` variant and the names of its outputs, or (None, [])."""
    for overload_name in op.overloadpacket.overloads():
        overload = getattr(op.overloadpacket, overload_name)
        out_names = [argument.name for argument in overload._schema.arguments if argument.is_out]
        if out_names and _input_signature(overload) == _input_signature(op):
            return overload, out_names
    return None, []


def _input_signature(op: Any) -> list[tuple[str, str]]:
    """Return the name and type of each of the operator's inputs."""
    inputs = [argument for argument in op._schema.arguments if not argument.is_out]
    return [(argument.name, str(argument.type)) for argument in inputs]


def _aliases(value: Any) -> Any:
    """Replace each tensor in nested lists and tuples with a new tensor on the same memory."""
    if isinstance(value, list | tuple):
        return [_aliases(item) for item in value]
    return value.detach() if isinstance(value, Tensor) else value


def tensors_in(value: Any) -> list[Tensor]:
    """Return the tensors in nested lists and tuples."""
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _addresses(value: Any) -> set[int]:
    """Return the storage address of each tensor in nested lists and tuples."""
    return {tensor.untyped_storage().data_ptr() for tensor in tensors_in(value)}
