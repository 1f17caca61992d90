"""Stop a job when a user's algorithm or estimator reads a file that is not part of its key.

Python reports every file that it opens to an audit hook. A read is the user's if their code is on
the call stack. Some libraries open files in compiled code, which Python does not report, so their
usual reading functions are wrapped.
"""

import functools
import importlib.util
import os
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from types import FrameType
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.core.layout import PACKAGE
from dgflow.core.memo import state_digest
from dgflow.data.readers.walking import walk
from dgflow.jobs.code import imports_of
from dgflow.jobs.user_files import UserFiles

COMPILED_READERS = {
    "pyarrow": (
        "pyarrow.memory_map",
        "pyarrow.csv.open_csv",
        "pyarrow.csv.read_csv",
        "pyarrow.dataset.dataset",
        "pyarrow.feather.read_feather",
        "pyarrow.feather.read_table",
        "pyarrow.ipc.open_file",
        "pyarrow.json.read_json",
        "pyarrow.parquet.ParquetDataset.__init__",
        "pyarrow.parquet.ParquetFile.__init__",
        "pyarrow.parquet.read_table",
    ),
    "pandas": ("pyarrow.parquet.read_table",),
    "safetensors": ("safetensors.numpy.load_file", "safetensors.torch.load_file"),
    "torch": ("torch.jit.load",),
}
"""These functions are wrapped if the user's code imports the library that they are listed under."""
PATH_KEYWORDS = ("source", "path", "path_or_paths", "input_file", "filename", "f")
"""The wrapped functions give these names to their first parameter."""

SYSTEM_FOLDERS = ("/dev", "/etc", "/lib", "/proc", "/sys", "/usr", "/System", "/Library")
CACHE_VARIABLES = (
    "HF_HOME",
    "HF_HUB_CACHE",
    "MPLCONFIGDIR",
    "TORCH_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "XDG_CACHE_HOME",
)
LIBRARY_FOLDER_ENDINGS = ("site-packages", "dist-packages", ".dist-info", ".egg-info")
WRITING_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
# The system stamps files with a clock that can lag by up to this long.
CLOCK_TICK_SECONDS = 0.01


class _Guard:
    """A guard judges the files that one user's algorithm or estimator opens."""

    def __init__(self, files: UserFiles) -> None:
        self.files = files
        self.error: DgflowError | None = None
        declared = [*(module.resolve() for module in files.modules), *files.tracked.values()]
        self._initial_states = {path: state_digest([path]) for path in declared}
        self._written: set[Path] = set()
        self._start_time = time.time()
        time.sleep(CLOCK_TICK_SECONDS)

    def is_users_code(self, frame: FrameType) -> bool:
        """Return whether a frame of the call stack runs one of the user's modules."""
        return _resolve_source(frame.f_code.co_filename) in self._initial_states

    def note_write(self, path: Path) -> None:
        """Let the code read this file for the rest of the job."""
        self._written.add(path)

    def check_read(self, path: Path) -> None:
        """Raise an error if the file could change the result without changing its key."""
        if path in self._initial_states:
            self._require_unchanged(path)
        elif path.is_file() and not self._may_be_ignored(path):
            self._fail(self._describe_undeclared(path))

    def check_end(self) -> None:
        """Raise any error that the user's code has caught, or one if a tracked file changed."""
        if self.error:
            raise self.error
        for path in self.files.tracked.values():
            self._require_unchanged(path)

    def _may_be_ignored(self, path: Path) -> bool:
        # Compiled code, such as that of `torch.save`, writes unseen. The file's time shows it.
        is_written_by_job = path in self._written or path.stat().st_ctime >= self._start_time
        if is_written_by_job or self.files.is_untracked(path):
            return True
        return _belongs_to_library(path, [Path.cwd(), self.files.file.resolve().parent])

    def _require_unchanged(self, path: Path) -> None:
        if state_digest([path]) != self._initial_states[path]:
            self._fail(
                f"{path} changed during this run. Run again. "
                f"If {self.files.file.name} writes to it, list it in UNTRACKED_FILES."
            )

    def _describe_undeclared(self, path: Path) -> str:
        file = self.files.file
        is_nearby = path.is_relative_to(Path.cwd()) or path.is_relative_to(file.parent.resolve())
        name = os.path.relpath(path, file.parent.resolve()) if is_nearby else str(path)
        return (
            f"{file.name} reads {path}, which dgflow does not track, so editing that file would "
            f"not update the results. Add `TRACKED_FILES = [{name!r}]` to {file.name}; a folder "
            "can be listed too. If the file cannot affect the results, add `UNTRACKED_FILES = "
            f"[{name!r}]` instead."
        )

    def _fail(self, message: str) -> None:
        self.error = DgflowError(message)
        raise self.error


_guards: list[_Guard] = []


def guard_reads(file: Path) -> None:
    """Start to check the reads of the algorithm or estimator in a file, before it is imported."""
    files = UserFiles(file.absolute())
    for module in files.modules:
        for _, imported_name in imports_of(module):
            library, _, _ = imported_name.partition(".")
            for reader in COMPILED_READERS.get(library, ()):
                _wrap_reader(reader)
    _install_audit_hook()
    _guards.append(_Guard(files))


def has_loaded_users_code() -> bool:
    """Return whether any job in this process has imported a user's algorithm or estimator."""
    return _install_audit_hook.cache_info().currsize > 0


def require_tracked_reads() -> None:
    """Raise an error if what the guarded code has read so far does not match its key."""
    for guard in _guards:
        guard.check_end()


@contextmanager
def guarded_job() -> Iterator[None]:
    """Keep the guards that a job starts apart from those of any other job in this process."""
    _guards.clear()
    try:
        yield
    finally:
        _guards.clear()


@functools.cache
def _install_audit_hook() -> None:
    """Add the hook, which Python offers no way to remove. It does nothing without guards."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _guards:
            path, _, flags = arguments
            _on_open(path, is_writing=bool(flags & WRITING_FLAGS))
        elif event == "sqlite3.connect" and _guards:
            _on_open(arguments[0], is_writing=False)

    sys.addaudithook(on_event)


@functools.cache
def _wrap_reader(name: str) -> None:
    """Make a library's function report the file, or the folder of files, that it is given."""
    owner_name, _, attribute = name.rpartition(".")
    try:
        owner = resolve_name(owner_name)
        reader: Callable[..., Any] = getattr(owner, attribute)
    except (ImportError, AttributeError):
        return

    @functools.wraps(reader)
    def reporting_reader(*arguments: Any, **keywords: Any) -> Any:
        # The path is the first argument, or the second one after `self`.
        candidates = [*arguments[:2], *(keywords.get(keyword) for keyword in PATH_KEYWORDS)]
        for path in _files_named_by(candidates):
            _on_open(path, is_writing=False)
        return reader(*arguments, **keywords)

    setattr(owner, attribute, reporting_reader)


def _files_named_by(argument: object) -> Iterator[Path]:
    """Yield the files that a path, a folder or a list of them stands for."""
    if isinstance(argument, list | tuple):
        for item in argument:
            yield from _files_named_by(item)
    elif isinstance(argument, str | Path):
        path = Path(argument).expanduser()
        if path.is_dir():
            yield from (path.joinpath(*parts) for parts in walk(path))
        else:
            yield path


def _on_open(name: object, is_writing: bool) -> None:
    if not isinstance(name, str | bytes | os.PathLike):
        return  # This is the descriptor of a file that is open already.
    guard = _responsible_guard(sys._getframe())
    if guard is None:
        return
    path = Path(os.fsdecode(name))
    if is_writing:
        guard.note_write(path.resolve())
        return
    if path.suffix == ".pyc":
        # Importing a module opens only its bytecode, if that is cached.
        with suppress(ValueError):
            path = Path(importlib.util.source_from_cache(str(path)))
    guard.check_read(path.resolve())


def _responsible_guard(frame: FrameType | None) -> _Guard | None:
    """Return the guard of the user's code that asked for a file, or None if it did not."""
    while frame is not None:
        for guard in reversed(_guards):
            if guard.is_users_code(frame):
                return guard
        if _reads_for_itself(frame):
            return None
        frame = frame.f_back
    return None


def _reads_for_itself(frame: FrameType) -> bool:
    """Return whether a frame is of other code whose reads are not made on the user's behalf."""
    module = frame.f_globals.get("__name__", "")
    is_library_starting = frame.f_code.co_name == "<module>"
    is_quoting_source = module == "linecache"
    # A hook can ask dgflow for the dataset's images, which are tracked already.
    is_loading_examples = module.startswith("dgflow.training.")
    return is_library_starting or is_quoting_source or is_loading_examples


@functools.cache
def _resolve_source(file_name: str) -> Path:
    return Path(file_name).resolve()


def _belongs_to_library(path: Path, user_folders: list[Path]) -> bool:
    """Return whether a file is a library's or the system's. Its nearest known folder decides."""
    # `dgflow check` may be given a built-in algorithm, whose folder then counts as the user's.
    if path.is_relative_to(PACKAGE):
        return True
    for folder in path.parents:
        if folder in user_folders:
            return False
        is_hidden_in_home = folder.name.startswith(".") and folder.parent == Path.home().resolve()
        has_library_name = folder.name.endswith(LIBRARY_FOLDER_ENDINGS)
        if is_hidden_in_home or has_library_name or folder in _library_folders():
            return True
    return False


def _library_folders() -> set[Path]:
    """Return the folders of Python, of the system, and of the caches that libraries keep."""
    folders = [sys.prefix, sys.base_prefix, sysconfig.get_path("stdlib")]
    folders += SYSTEM_FOLDERS
    folders += [os.environ[variable] for variable in CACHE_VARIABLES if os.environ.get(variable)]
    return {Path(folder).expanduser().resolve() for folder in folders}
