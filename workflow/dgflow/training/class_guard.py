"""Stops a user's algorithm that treats a regression as if it had classes.

Such code often runs without complaint. The softmax of a single output is always 1, for example, so
a cross-entropy is always 0 and trains nothing. The guard therefore sees each torch function that a
hook calls, and follows which tensors come from the network's outputs and which hold labels.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from dgflow.core.errors import DgflowError
from dgflow.training.algorithm import Algorithm
from dgflow.training.batch import Batch, Network
from dgflow.training.hooks import NO_CLASSES
from dgflow.training.losses import are_classes
from dgflow.training.tape import tensors_in

# These torch functions take a score for each class. They are listed without any underscores
# around their names.
CLASS_LOSSES = {
    "cross_entropy",
    "nll_loss",
    "multi_margin_loss",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
}
ACROSS_CLASSES = {"softmax", "log_softmax", "logsumexp", "argmax"}
# These make sense for labels only if they are class indices.
ON_CLASS_LABELS = {"eq", "ne", "unique", "bincount", "one_hot", "long", "int"}
# These return the same labels in another arrangement.
REARRANGING = {
    "clone",
    "contiguous",
    "cpu",
    "detach",
    "flatten",
    "float",
    "getitem",
    "reshape",
    "split",
    "to",
    "unflatten",
    "unsqueeze",
    "view",
}
# These would pair a column of outputs with every label, and not each output with its own.
DIFFERENCES = {"sub", "rsub", "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"}


def guard_against_classes(
    algorithm: Algorithm, network: Network, batch: Batch
) -> AbstractContextManager[object]:
    """Return the context in which to call a `loss` or a `training_step`, with a guard if needed."""
    if algorithm.is_known_to_suit_regression or are_classes(batch.y):
        return nullcontext()
    return ClassGuard(algorithm.name, network, batch)


class ClassGuard(TorchFunctionMode):
    """Raises a `DgflowError` if the code inside a `with` block needs classes.

    Only the network's own outputs and the batch's labels are watched. An adversary that guesses
    the domain is therefore free to use cross-entropy.
    """

    def __init__(self, algorithm_name: str, network: Network, batch: Batch) -> None:
        super().__init__()
        self._algorithm_name = algorithm_name
        # These serve as sets of tensors, which do not keep their members in memory.
        self._from_head = WeakTensorKeyDictionary({network.head_weight: True})
        self._labels = WeakTensorKeyDictionary({batch.y: True})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "").strip("_")
        inputs = tensors_in([*args, *kwargs.values()])
        from_head = [tensor for tensor in inputs if tensor in self._from_head]
        labels = [tensor for tensor in inputs if tensor in self._labels]
        self._check_call(name, from_head, labels)
        if name in ACROSS_CLASSES and from_head and _is_across_outputs(from_head[0], args, kwargs):
            raise self._needs_classes(f"it calls `{name}` on the network's only output")

        try:
            result = func(*args, **kwargs)
        except (RuntimeError, IndexError, TypeError) as error:
            if labels and _asks_for_integers(error):
                raise self._needs_classes("it uses `batch.y` as an index") from error
            raise

        for tensor in tensors_in(result):
            if from_head:
                self._from_head[tensor] = True
            if name in REARRANGING and inputs and inputs[0] in self._labels:
                if not tensor.is_floating_point():
                    raise self._needs_classes("it turns `batch.y` into integers")
                self._labels[tensor] = True
        return result

    def _check_call(self, name: str, from_head: list[Tensor], labels: list[Tensor]) -> None:
        has_outputs = any(_is_column(tensor) for tensor in from_head)
        if name in CLASS_LOSSES and has_outputs:
            raise self._needs_classes(f"it calls `{name}` on the network's only output")
        if name in {*CLASS_LOSSES, *ON_CLASS_LABELS} and labels:
            raise self._needs_classes(f"it calls `{name}` on `batch.y`")
        if name in DIFFERENCES and has_outputs and any(tensor.dim() == 1 for tensor in labels):
            raise DgflowError(
                f"{self._algorithm_name}: it compares outputs of shape (rows, 1) with labels of "
                "shape (rows,), which pairs every output with every label. Use `outputs[:, 0]`."
            )

    def _needs_classes(self, evidence: str) -> DgflowError:
        return DgflowError(f"{self._algorithm_name}: {evidence}, {NO_CLASSES}")


def _is_column(tensor: Tensor) -> bool:
    return tensor.dim() == 2 and tensor.shape[1] == 1


def _is_across_outputs(tensor: Tensor, args: Any, kwargs: Any) -> bool:
    """Return whether a function such as `softmax` is applied within each row of one column."""
    dim = args[1] if len(args) > 1 else kwargs.get("dim")
    return _is_column(tensor) and dim in (1, -1)


def _asks_for_integers(error: Exception) -> bool:
    """Return whether torch refused a tensor because it holds floats and not indices."""
    message = str(error).lower()
    return any(word in message for word in ("index", "indices", "int64", "long"))
