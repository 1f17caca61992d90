"""Records a training step once and then replays it, which skips Python, autograd and vmap.

A GPU replays a CUDA graph, and a CPU replays a `Tape`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dgflow.training.tape import ReplayRounding, Tape

NamedTensors = dict[str, Tensor]


class Replay:
    """A faster stand-in for a function that takes one training step.

    The first call runs normally, because it creates the algorithm's state and so differs from the
    rest. The second call is recorded, and all later calls replay it with new inputs.

    Parameters
    ----------
    take_step
        The function. It must run the same operations at every call, and make any lasting change
        to a tensor in place.
    device
        The device on which it computes.
    """

    # These are set by the recording. Every replay reads `_inputs` and writes `_output`.
    _recording: Tape | torch.cuda.CUDAGraph
    _inputs: NamedTensors
    _output: Tensor

    def __init__(self, take_step: Callable[[NamedTensors], Tensor], device: torch.device) -> None:
        self._take_step = take_step
        self._calls = 0
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None

    def __call__(self, inputs: NamedTensors) -> Tensor:
        self._calls += 1
        if self._calls == 1:
            with self._on_capture_stream(), ReplayRounding():
                self._output = self._take_step(inputs)
        elif self._calls == 2:
            self._inputs = {name: values.clone() for name, values in inputs.items()}
            self._take_and_record_step()
        else:
            for name, values in inputs.items():
                self._inputs[name].copy_(values)
            self._recording.replay()
        return self._output.clone()

    def _take_and_record_step(self) -> None:
        # Free the first step's autograd graph.
        self._output = self._output.detach()
        # A tape is recorded on a GPU too. It rejects what a CUDA graph could not hold, and gives
        # a clearer error.
        self._recording = Tape(self._inputs.values())
        with self._on_capture_stream(), ReplayRounding(), self._recording:
            losses = self._take_step(self._inputs).detach()
        self._output = losses
        if self._stream:
            self._recording = torch.cuda.CUDAGraph()
            # Capturing a graph runs nothing, so this does not take the step a second time.
            # The outer block restores the current stream even if ending the capture fails.
            with self._on_capture_stream(), torch.cuda.graph(self._recording, stream=self._stream):
                self._output = self._take_step(self._inputs).detach()
            self._output.copy_(losses)

    @contextmanager
    def _on_capture_stream(self) -> Iterator[None]:
        """Run on the CUDA stream of the capture, so that libraries set up their workspaces there.

        On a CPU this does nothing.
        """
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        if self._stream:
            torch.cuda.current_stream().wait_stream(self._stream)
