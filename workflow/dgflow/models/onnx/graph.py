"""A small builder of ONNX graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from dgflow import __version__
from dgflow.core.errors import DgflowError

# These are kept low, so that older runtimes can load the file too.
OPSETS = {"": 20, "ai.onnx.ml": 3}
IR_VERSION = 10
MAX_BYTES = 2 * 10**9

Tensor = str
"""ONNX refers to a tensor by its name."""
Operand = Tensor | NDArray[Any] | Sequence[float] | float
"""This is a tensor, or a constant. Python's floats become float64, and its integers int64."""
Shape = Sequence[int | str]
"""A word stands for a size that is known only when the graph runs."""

EXAMPLES = "examples"


class Graph:
    """An ONNX graph under construction.

    Examples
    --------
    >>> graph = Graph()
    >>> metres = graph.add_input("metres", np.float64, [EXAMPLES])
    >>> graph.add_output("millimetres", graph.op("Mul", metres, 1000.0), np.float64, [EXAMPLES])
    >>> model = graph.to_model()
    """

    def __init__(self) -> None:
        self._model = helper.make_model(
            helper.make_graph(nodes=[], name="dgflow", inputs=[], outputs=[]),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="dgflow",
            producer_version=__version__,
        )
        self._graph = self._model.graph
        self._n_names = 0
        self._n_bytes = 0

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs so far."""
        return [value.name for value in self._graph.input]

    def add_input(self, name: str, dtype: DTypeLike, shape: Shape, meaning: str = "") -> Tensor:
        """Declare an input, and return it."""
        value = helper.make_tensor_value_info(name, _element_type(dtype), shape, meaning)
        self._graph.input.append(value)
        return name

    def add_output(
        self, name: str, tensor: Tensor, dtype: DTypeLike, shape: Shape, meaning: str = ""
    ) -> None:
        """Declare a tensor as an output. It gets a prefix if an input has its name, as in "low"."""
        while name in self.input_names:
            name = f"predicted_{name}"
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        value = helper.make_tensor_value_info(name, _element_type(dtype), shape, meaning)
        self._graph.output.append(value)

    def op(self, operator: str, *operands: Operand, domain: str = "", **attributes: Any) -> Tensor:
        """Apply an ONNX operator, and return its first output."""
        inputs = [item if isinstance(item, str) else self.constant(item) for item in operands]
        n_outputs = 2 if operator == "StringSplit" else 1
        outputs = [self._new_name(operator) for _ in range(n_outputs)]
        node = helper.make_node(operator, inputs, outputs, domain=domain, **attributes)
        self._graph.node.append(node)
        return outputs[0]

    def constant(self, values: Any) -> Tensor:
        """Store a number, a string or an array of them in the graph, and return it."""
        name = self._new_name("constant")
        array = np.asarray(values)
        self.reserve(array.nbytes)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def reserve(self, n_bytes: int) -> None:
        """Count weights that are about to be added, and raise an error if they will not fit."""
        self._n_bytes += n_bytes
        if self._n_bytes > MAX_BYTES:
            raise DgflowError(
                "its weights take over 2 GB, which is the most that one ONNX file can hold. "
                "Export a candidate with a smaller backbone. `dgflow run candidates` saves a "
                "model for each."
            )

    def cast(self, operand: Operand, dtype: DTypeLike) -> Tensor:
        """Convert a tensor or a constant to another type."""
        return self.op("Cast", operand, to=_element_type(dtype))

    def columns(self, matrix: Tensor, positions: Sequence[int] | NDArray[Any]) -> Tensor:
        """Return some columns of a matrix."""
        return self.op("Gather", matrix, np.array(positions, np.int64), axis=1)

    def side_by_side(self, matrices: Sequence[Tensor]) -> Tensor:
        """Join matrices that have the same rows."""
        return self.op("Concat", *matrices, axis=1)

    def look_up(self, texts: Tensor, table: dict[str, float], default: float) -> Tensor:
        """Return each string's number in a table, as float32."""
        return self.op(
            "LabelEncoder",
            texts,
            domain="ai.onnx.ml",
            keys_strings=list(table),
            values_floats=[float(number) for number in table.values()],
            default_float=float(default),
        )

    def choose(
        self, condition: Tensor, if_true: Callable[[], Tensor], if_false: Callable[[], Tensor]
    ) -> Tensor:
        """Return the result of the steps that one function adds. Only the chosen steps are run."""
        branches: dict[str, Any] = {}
        for name, add_steps in (("then_branch", if_true), ("else_branch", if_false)):
            first_node = len(self._graph.node)
            result = helper.make_empty_tensor_value_info(add_steps())
            branches[name] = helper.make_graph(self._graph.node[first_node:], name, [], [result])
            del self._graph.node[first_node:]
        return self.op("If", condition, **branches)

    def call(self, model: onnx.ModelProto, argument: Tensor) -> list[Tensor]:
        """Copy in another model that has one input, and return its outputs for the argument."""
        prefix = self._new_name("part") + "/"
        part = onnx.compose.add_prefix(model, prefix, inplace=True).graph
        self._graph.node.append(helper.make_node("Identity", [argument], [part.input[0].name]))
        for node in part.node:
            # torch notes each node's line of source, with paths on the user's computer.
            node.ClearField("metadata_props")
            self._graph.node.append(node)
        for weights in part.initializer:
            weights.ClearField("metadata_props")
            self._graph.initializer.append(weights)
        return [output.name for output in part.output]

    def to_model(self) -> onnx.ModelProto:
        """Return the finished model."""
        return self._model

    def _new_name(self, hint: str) -> str:
        self._n_names += 1
        return f"dgflow/{hint}_{self._n_names}"


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
