"""Captures a step in a CUDA graph, so that the host launches all of its kernels at once."""

from collections.abc import Callable

import torch
from torch import Tensor

ByName = dict[str, Tensor]

# The first makes the algorithm's state, and the second is then like all that follow.
PLAIN_STEPS = 2


class Replay:
    def __init__(self, step: Callable[[ByName], Tensor]) -> None:
        """`step` must launch the same kernels each time, and keep what lasts in the same memory."""
        self._step, self._calls = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, inputs: ByName) -> Tensor:
        self._calls += 1
        if self._calls <= PLAIN_STEPS:
            return self._plain(inputs)
        if self._calls == PLAIN_STEPS + 1:
            self._inputs = {name: values.clone() for name, values in inputs.items()}
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = self._step(self._inputs).detach()
        for name, values in inputs.items():
            self._inputs[name].copy_(values)
        self._graph.replay()
        return self._output.clone()

    def _plain(self, inputs: ByName) -> Tensor:
        """On the stream of the capture, for which libraries then set up their workspaces."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = self._step(inputs).detach()
        torch.cuda.current_stream().wait_stream(self._stream)
        return output.clone()
