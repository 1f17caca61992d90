"""A fake CUDA device, on which a mix-up of devices or a lack of memory fails as on a real one.

Torch's own stand-ins are not enough to train on. A `meta` tensor has no values to score or branch
on, and a `FakeTensor` on "cuda" cannot run a backward pass without NVIDIA's driver. Here a tensor
is really on the CPU, and a mark on its storage says that it is on the GPU. So the code for CUDA
runs, and gives numbers that can be compared. CUDA's kernels, streams and threads are not imitated.
"""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import Tensor
from torch._C._functorch import get_unwrapped, is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode

from dgflow.training.tape import EagerMode, Tape

aten = torch.ops.aten
CPU = torch.device("cpu")
CUDA = torch.device("cuda")
MIXED_DEVICES = "Expected all tensors to be on the same device"
# CUDA accepts indices from the CPU, which are the second argument of these operators.
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
WAITS_FOR_THE_GPU = {aten._local_scalar_dense, aten.nonzero, aten.equal}


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def is_on_gpu(tensor):
    while is_functorch_wrapped_tensor(tensor):
        tensor = get_unwrapped(tensor)
    with torch._C.DisableTorchFunction():
        return hasattr(tensor.untyped_storage(), "is_on_fake_gpu")


def written_tensors(op, args, kwargs):
    """The arguments that an operator changes in place."""
    names = [argument.name for argument in op._schema.arguments]
    values = dict(zip(names, args, strict=False)) | kwargs
    written = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
    return tensors_in([values.get(name) for name in written])


class FakeGpu:
    """The device's memory, in bytes. A test may change `total` and `held_by_others`."""

    def __init__(self):
        self.total = 80e9
        self.held_by_others = 0
        self.allocated = 0
        self.peak = 0
        self.forbids_waiting = False

    @property
    def free(self):
        return self.total - self.held_by_others - self.allocated

    def allocate(self, tensor):
        storage = tensor.untyped_storage()
        if hasattr(storage, "is_on_fake_gpu"):
            return
        if storage.nbytes() > self.free:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate more.")
        storage.is_on_fake_gpu = True
        self.allocated += storage.nbytes()
        self.peak = max(self.peak, self.allocated)
        weakref.finalize(storage, self._release, storage.nbytes())

    def wait(self):
        if self.forbids_waiting:
            raise RuntimeError("called a synchronizing CUDA operation")

    def _release(self, n_bytes):
        self.allocated -= n_bytes


class Call(threading.local):
    """What is known of the function of torch that this thread is in."""

    makes_gpu_tensors = False
    names_a_device = False


call = Call()


class Functions(TorchFunctionMode):
    """Shows marked tensors to Python as CUDA tensors, and sends what is for CUDA to the CPU."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, args[0])
        if func is torch.device or name == "pin_memory":
            return args[0] if name == "pin_memory" else func(*args, **kwargs)
        if name in ("numpy", "__array__") and is_on_gpu(args[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name == "tolist" and is_on_gpu(args[0]):
            self.gpu.wait()
        if name == "_parse_to":
            return (_target_device(args, kwargs), *func(*args, **kwargs)[1:])
        if name in ("to", "cpu", "cuda"):
            return self._move(name, args[0], args[1:], kwargs)

        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is None:
            on_gpu = any(map(is_on_gpu, tensors_in([args, *kwargs.values()])))
            return _call(func, args, kwargs, on_gpu, names_a_device=False)
        device = torch.device(kwargs["device"])
        if name == "as_tensor":
            tensor = func(*args, **kwargs | {"device": None})
            return self._move("to", tensor, (device,), {})
        if device.type == "cuda":
            kwargs["device"] = CPU
        return _call(func, args, kwargs, device.type == "cuda", names_a_device=True)

    def _attribute(self, getter, tensor):
        on_a_gpu = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        if name in on_a_gpu and is_on_gpu(tensor):
            return on_a_gpu[name]
        return getter(tensor)

    def _move(self, method, tensor, args, kwargs):
        target = _target_device(args, kwargs) if method == "to" else torch.device(method)
        was_on_gpu = is_on_gpu(tensor)
        on_gpu = was_on_gpu if target is None else target.type == "cuda"
        if was_on_gpu and not on_gpu:
            self.gpu.wait()
        args = [CPU if isinstance(value, str | torch.device) else value for value in args]
        if kwargs.get("device") is not None:
            kwargs["device"] = CPU
        if on_gpu != was_on_gpu:
            kwargs["copy"] = True
        return _call(Tensor.to, (tensor, *args), kwargs, on_gpu, names_a_device=True)


def _target_device(args, kwargs):
    """The device that the arguments of `to` name, if any."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, Tensor):
            return CUDA if is_on_gpu(value) else CPU
        if isinstance(value, str | torch.device):
            return torch.device(value)
    return None


def _call(func, args, kwargs, on_gpu, names_a_device):
    before = (call.makes_gpu_tensors, call.names_a_device)
    call.makes_gpu_tensors = on_gpu
    call.names_a_device = names_a_device
    try:
        return func(*args, **kwargs)
    finally:
        call.makes_gpu_tensors, call.names_a_device = before


class Operators(EagerMode):
    """Refuses an operator whose tensors are on two devices, and marks what the others return."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = tensors_in([args, *kwargs.values()])
        on_gpu = any(map(is_on_gpu, inputs))
        if call.names_a_device or not inputs or op is aten.lift_fresh.default:
            # Torch's own code makes new tensors on the device of the function's arguments.
            on_gpu = call.makes_gpu_tensors
        elif op is aten.copy_.default:
            on_gpu = is_on_gpu(args[0])
        elif on_gpu:
            _require_one_device(op, args, kwargs)
            if op.overloadpacket in WAITS_FOR_THE_GPU:
                self.gpu.wait()
        result = op(*args, **kwargs)
        if on_gpu:
            for tensor in tensors_in(result):
                self.gpu.allocate(tensor)
        return result


def _require_one_device(op, args, kwargs):
    values = [*args, *kwargs.values()]
    must_be_on_gpu = written_tensors(op, args, kwargs)
    if op.overloadpacket in INDEXING:
        del values[1]
    for value in values:
        # A single number may stay on the CPU, unless it is in a list or is written to.
        if not (isinstance(value, Tensor) and value.dim() == 0):
            must_be_on_gpu += tensors_in(value)
    if not all(map(is_on_gpu, must_be_on_gpu)):
        raise RuntimeError(f"{MIXED_DEVICES}, but {op} got cuda:0 and cpu")


class Stream:
    def wait_stream(self, other):
        """Does nothing, because all work is done in order."""


class Graph(Tape):
    """Like a CUDA graph, this changes nothing while it is captured, and replays everything."""

    def __init__(self):
        super().__init__(inputs=[])
        self._overwritten = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        for tensor in written_tensors(op, args, kwargs or {}):
            if torch.Tag.inplace_view not in op.tags:
                self._overwritten.append((tensor.detach(), _copy_off_the_gpu(tensor)))
        return super().__torch_dispatch__(op, types, args, kwargs)

    def __exit__(self, *error):
        super().__exit__(*error)
        while self._overwritten:
            tensor, values = self._overwritten.pop()
            tensor.data.copy_(values)

    @property
    def varying_operations(self):
        return self._recorded


def _copy_off_the_gpu(tensor):
    """A copy that takes none of the GPU's memory, and does not count as waiting for it."""
    with torch._C.DisableTorchFunction():
        return _call(torch.clone, (tensor.detach(),), {}, on_gpu=False, names_a_device=True)


@contextmanager
def fake_gpu():
    """Gives this thread, and the threads of any pool, a CUDA device. Yields its `FakeGpu`."""
    gpu = FakeGpu()
    cuda_functions = {
        "Stream": Stream,
        "current_stream": Stream,
        "stream": lambda stream: nullcontext(),
        "CUDAGraph": Graph,
        "graph": lambda graph, stream: graph,
        "get_rng_state": torch.get_rng_state,
        "set_rng_state": torch.set_rng_state,
        "is_bf16_supported": lambda **options: False,
        "mem_get_info": lambda: (gpu.free, gpu.total),
        "memory_allocated": lambda: gpu.allocated,
        "memory_reserved": lambda: gpu.allocated,
        "set_sync_debug_mode": lambda mode: setattr(gpu, "forbids_waiting", mode == "error"),
    }
    autocast = torch.autocast
    submit = ThreadPoolExecutor.submit

    def run_with_the_gpu(function, *args):
        with Functions(gpu), Operators(gpu):
            return function(*args)

    with pytest.MonkeyPatch.context() as patch:
        for name, function in cuda_functions.items():
            patch.setattr(torch.cuda, name, function)
        patch.setattr(torch, "autocast", lambda _, *args, **kw: autocast("cpu", *args, **kw))
        patch.setattr(
            ThreadPoolExecutor, "submit", lambda pool, *task: submit(pool, run_with_the_gpu, *task)
        )
        # A machine's real GPUs are neither listed nor locked.
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        # Collecting garbage is quick if it skips all that exists already.
        gc.freeze()
        try:
            with Functions(gpu), Operators(gpu):
                yield gpu
        finally:
            gc.unfreeze()
            torch.use_deterministic_algorithms(False)
