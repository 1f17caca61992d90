"""Save each local job its slow imports, by forking it from a server that has already made them.

Three kinds of process take part:

- The *client* is the process that Snakemake starts for a job. It hands its standard streams,
  working directory and environment to the server, and exits with the job's status.
- The *server* is started by the first client, and ends with the run. It imports the modules that
  each job asks for, and then forks.
- The *worker* is that fork. It runs the job, and dies if its client does.

A client that gets no worker runs the job itself. Every job loads this module, so it imports little.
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

RUN_VARIABLE = "DGFLOW_RUN"
"""Forking is used only on Linux, if this is set. It holds Snakemake's process id and a token."""
IDLE_SECONDS = 120
POLLS_PER_SECOND = 4
STANDARD_STREAMS = (0, 1, 2)
STARTED = b"+"
"""A worker sends this byte when it takes over a job, and later one byte with the exit status."""
EXIT_KILLED = 128 + signal.SIGKILL

JobRunner = Callable[[Sequence[str], str], int]
"""This takes a job's command-line arguments and its request as JSON, and returns an exit status."""


def run_forked(run_job: JobRunner, arguments: Sequence[str], request_json: str) -> int:
    """Call `run_job` in a worker if possible, or else in this process, and return its status."""
    if RUN_VARIABLE not in os.environ or sys.platform != "linux":
        return run_job(arguments, request_json)

    modules = json.loads(request_json)["modules"]
    # Jobs without torch have a server of their own, which is small and need not wait for torch.
    server_id = zlib.crc32(f"{sys.executable} {'torch' in modules}".encode())
    # The leading zero byte makes this an abstract address, which leaves no file behind.
    address = f"\0dgflow {os.environ[RUN_VARIABLE]} {server_id}"
    _start_server_if_first(address, run_job)

    message = {
        "arguments": arguments,
        "request": request_json,
        "modules": modules,
        "folder": os.getcwd(),  # noqa: PTH109
        "environment": dict(os.environ),
    }
    status = _submit(address, message)
    if status is None:
        return run_job(arguments, request_json)
    return status


def _start_server_if_first(address: str, run_job: JobRunner) -> None:
    with socket.socket(socket.AF_UNIX) as listener, suppress(OSError):
        listener.bind(address)  # This fails for every client but the first.
        listener.listen(socket.SOMAXCONN)
        if os.fork() == 0:
            _serve(listener, run_job)


def _submit(address: str, message: dict[str, Any]) -> int | None:
    """Hand a job to the server. Return its exit status, or None if it was never started."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(address)
            _require_same_user(connection)
            socket.send_fds(connection, [b" "], STANDARD_STREAMS)
            connection.sendall(json.dumps(message).encode() + b"\n")
            if connection.recv(1) != STARTED:
                return None
        except OSError:
            return None
        reply = connection.recv(1)
    return reply[0] if reply else EXIT_KILLED


def _serve(listener: socket.socket, run_job: JobRunner) -> NoReturn:
    """Be the server: fork a worker for each client, until the run is over."""
    try:
        _replace_standard_streams([os.open(os.devnull, os.O_RDWR) for _ in STANDARD_STREAMS])
        # A process that has started CUDA cannot fork. With this setting, a library can ask whether
        # there is a GPU without starting it.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        gc.disable()  # Imports create little garbage, so collecting would only take time.
        while connection := _next_client(listener):
            # If an import fails, the client runs the job itself and reports the error.
            with connection, suppress(Exception):
                _fork_worker(listener, connection, run_job)
    finally:
        os._exit(0)


def _next_client(listener: socket.socket) -> socket.socket | None:
    """Wait for a client. Return None once the run is over, or has long had no job for us."""
    snakemake_pid = int(os.environ[RUN_VARIABLE].split()[0])
    listener.settimeout(1 / POLLS_PER_SECOND)
    for _ in range(IDLE_SECONDS * POLLS_PER_SECOND):
        _reap_workers()
        with suppress(TimeoutError):
            return listener.accept()[0]
        try:
            os.kill(snakemake_pid, 0)  # Signal 0 only checks that the process exists.
        except ProcessLookupError:
            break
    return None


def _reap_workers() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork_worker(listener: socket.socket, connection: socket.socket, run_job: JobRunner) -> None:
    """Receive one client's job, import its modules, and fork the worker that runs it."""
    _require_same_user(connection)
    _, streams, _, _ = socket.recv_fds(connection, 1, len(STANDARD_STREAMS))
    with ExitStack() as cleanup:
        for stream in streams:
            cleanup.callback(os.close, stream)
        message = json.loads(connection.makefile("rb").readline())
        for module in message["modules"]:
            importlib.import_module(module)
        gc.freeze()  # The worker's collector then leaves the shared memory pages alone.
        sys.stdout.flush()
        if os.fork() == 0:
            listener.close()
            _work(run_job, connection, streams, message)


def _work(
    run_job: JobRunner, connection: socket.socket, streams: Sequence[int], message: dict[str, Any]
) -> NoReturn:
    """Be the worker: take over the client's surroundings, run the job, and report its status."""
    status = 1
    try:
        # The client sends nothing more, so the next event on the connection is the client's end.
        # These two calls turn that event into the signal SIGIO, which kills this process.
        fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
        connection.sendall(STARTED)

        _replace_standard_streams(streams)
        os.chdir(message["folder"])
        os.environ.clear()
        os.environ.update(message["environment"])
        gc.enable()
        status = run_job(message["arguments"], message["request"])

        # A normal exit would spend a long time taking the libraries apart. Only these two of its
        # steps matter, because a user's algorithm may have files to close.
        atexit._run_exitfuncs()
        _flush_open_files()
    finally:
        with suppress(OSError):
            connection.sendall(bytes([status]))
        os._exit(status)


def _flush_open_files() -> None:
    """Flush the standard streams, and every file that the job has left open."""
    open_files = [item for item in gc.get_objects() if issubclass(type(item), io.IOBase)]
    for file in (sys.stdout, sys.stderr, *open_files):
        with suppress(OSError, ValueError):
            file.flush()


def _replace_standard_streams(streams: Sequence[int]) -> None:
    for stream, standard in zip(streams, STANDARD_STREAMS, strict=True):
        os.dup2(stream, standard)
        os.close(stream)


def _require_same_user(connection: socket.socket) -> None:
    """Refuse another user's process. An abstract address has no file permissions to do that."""
    layout = struct.Struct("3i")
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    _pid, user_id, _group_id = layout.unpack(credentials)
    if user_id != os.getuid():
        raise PermissionError
