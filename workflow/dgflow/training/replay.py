"""Records a step once and then replays it: as a CUDA graph, or on a CPU from a tape."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dgflow.training.tape import Tape

ByName = dict[str, Tensor]


class Replay:
    def __init__(self, step: Callable[[ByName], Tensor], device: torch.device) -> None:
        """`step` must run the same kernels each time, and keep what lasts in the same memory."""
        self._step, self._calls = step, 0
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None

    def __call__(self, inputs: ByName) -> Tensor:
        self._calls += 1
        if self._calls == 1:
            # It makes the algorithm's state, and so is unlike those that follow.
            with self._on_own_stream():
                self._output = self._step(inputs)
            return self._output.clone()
        if self._calls == 2:
            self._inputs = {name: values.clone() for name, values in inputs.items()}
            self._record()
        else:
            for name, values in inputs.items():
                self._inputs[name].copy_(values)
            self._recording.replay()
        return self._output.clone()

    def _record(self) -> None:
        """Also takes the step. A tape refuses what no graph could hold, with a clearer cause."""
        self._recording: Tape | torch.cuda.CUDAGraph = Tape(self._inputs.values())
        self._output = self._output.detach()
        with self._on_own_stream(), self._recording:
            taken = self._step(self._inputs).detach()
        self._output = taken
        if self._stream:
            self._recording = torch.cuda.CUDAGraph()
            # Capturing runs nothing.
            with torch.cuda.graph(self._recording, stream=self._stream):
                self._output = self._step(self._inputs).detach()
            self._output.copy_(taken)

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """That of the capture, for which libraries must have set up their workspaces before."""
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        if self._stream:
            torch.cuda.current_stream().wait_stream(self._stream)
