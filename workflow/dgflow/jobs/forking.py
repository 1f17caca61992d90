"""Forks a local run's jobs from a process that has already imported their libraries.

The process that Snakemake starts only stands in for the job: it hands over its streams, folder and
environment, and exits as the job does. The job dies with it. One that is not served runs by itself.
Every job loads this module, so it imports little.
"""

import atexit
import fcntl
import gc
import importlib
import io
import json
import os
import signal
import socket
import struct
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

RUN = "DGFLOW_RUN"
"""The variable that allows it. It holds the id of Snakemake's process, and a token."""
IDLE_SECONDS, LOOKS_A_SECOND = 120, 4
STREAMS = (0, 1, 2)
STARTED = b"+"

Work = Callable[[Sequence[str], str], int]
"""Takes a job's arguments and its order, and gives its exit status."""


def run_forked(work: Work, arguments: Sequence[str], order: str) -> int:
    if RUN not in os.environ:
        return work(arguments, order)
    modules = json.loads(order)["modules"]
    # Jobs without torch have a server of their own, which is small and need not wait for it.
    kind = zlib.crc32(f"{sys.executable} {'torch' in modules}".encode())
    address = f"\0dgflow {os.environ[RUN]} {kind}"
    with socket.socket(socket.AF_UNIX) as listener, suppress(OSError):
        listener.bind(address)  # Only the first to come can.
        listener.listen(socket.SOMAXCONN)
        if not os.fork():
            _serve(listener, work)
    place = {"folder": os.getcwd(), "environment": dict(os.environ)}  # noqa: PTH109
    status = _ask(address, {"job": [arguments, order], "modules": modules, **place})
    return work(arguments, order) if status is None else status


def _ask(address: str, request: dict[str, Any]) -> int | None:
    """The job's exit status, or None if it was never started."""
    with socket.socket(socket.AF_UNIX) as line:
        try:
            line.connect(address)
            _require_own_user(line)
            socket.send_fds(line, [b" "], STREAMS)
            line.sendall(json.dumps(request).encode() + b"\n")
            if line.recv(1) != STARTED:
                return None
        except OSError:
            return None
        # Ctrl-C reaches the job itself, which should have time to tidy up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        status = line.recv(1)
    return status[0] if status else 128 + signal.SIGKILL


def _serve(listener: socket.socket, work: Work) -> NoReturn:
    try:
        _take_streams([os.open(os.devnull, os.O_RDWR) for _ in STREAMS])
        # A process that has started CUDA cannot fork, and a library may ask if there is a GPU.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        gc.disable()  # Little that an import makes is garbage.
        while line := _next_caller(listener):
            # After a failed import the job runs by itself, and reports it.
            with line, suppress(Exception), ExitStack() as handed_over:
                _require_own_user(line)
                for stream in (streams := socket.recv_fds(line, 1, len(STREAMS))[1]):
                    handed_over.callback(os.close, stream)
                request = json.loads(line.makefile("rb").readline())
                for module in request["modules"]:
                    importlib.import_module(module)
                gc.freeze()
                sys.stdout.flush()
                if not os.fork():
                    listener.close()
                    _be_the_job(work, line, streams, request)
    finally:
        os._exit(0)


def _next_caller(listener: socket.socket) -> socket.socket | None:
    """None once the run is over, or has long had nothing for this server."""
    listener.settimeout(1 / LOOKS_A_SECOND)
    for _ in range(IDLE_SECONDS * LOOKS_A_SECOND):
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        with suppress(TimeoutError):
            return listener.accept()[0]
        try:
            os.kill(int(os.environ[RUN].split()[0]), 0)
        except ProcessLookupError:
            break
    return None


def _be_the_job(
    work: Work, line: socket.socket, streams: Sequence[int], request: dict[str, Any]
) -> NoReturn:
    status = 1
    try:
        # The line falls silent, so the next event on it is the stand-in's end. Its signal is fatal.
        fcntl.fcntl(line, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(line, fcntl.F_SETFL, os.O_ASYNC)
        line.sendall(STARTED)
        _take_streams(streams)
        os.chdir(request["folder"])
        os.environ.clear()
        os.environ.update(request["environment"])
        gc.enable()
        status = work(*request["job"])
        # A user's algorithm may have files to close. Taking the libraries apart would be slow.
        atexit._run_exitfuncs()
        _flush_new_files()
    finally:
        with suppress(OSError):
            line.sendall(bytes([status]))
        os._exit(status)


def _flush_new_files() -> None:
    """The standard streams, and those that the job has left open."""
    opened = (each for each in gc.get_objects() if issubclass(type(each), io.IOBase))
    for file in (sys.stdout, sys.stderr, *opened):
        with suppress(OSError, ValueError):
            file.flush()


def _take_streams(streams: Sequence[int]) -> None:
    for own, standard in zip(streams, STREAMS, strict=True):
        os.dup2(own, standard)
        os.close(own)


def _require_own_user(line: socket.socket) -> None:
    """Such an address has no file, and so no permissions."""
    _, user, _ = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.getuid():
        raise PermissionError
