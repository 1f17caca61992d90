"""List the files that a user's algorithm or estimator consists of, and give them one version."""

import ast
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dgflow.core.digest import digest, file_digest
from dgflow.core.errors import DgflowError
from dgflow.core.memo import cached
from dgflow.data.readers.walking import walk
from dgflow.jobs.code import code_digest, parsed, read_names, with_local_imports

# Calls of these names read a file, and so do those of `open` and of names such as `read_csv`.
READING_FUNCTIONS = ("load", "load_file", "loadtxt", "genfromtxt", "fromfile", "import_module")
WRITING_MODES = ("w", "wb", "wt", "w+", "a", "ab", "at", "a+", "x", "xb")


@dataclass(frozen=True)
class UserFiles:
    """These are the code and the declared files of the algorithm or estimator in `file`."""

    file: Path

    @cached_property
    def modules(self) -> list[Path]:
        """Return the file itself, followed by the local modules that it imports."""
        return with_local_imports(self.file.absolute())

    @cached_property
    def tracked(self) -> dict[str, Path]:
        """Return each file that `TRACKED_FILES` covers, keyed by its name as declared."""
        files = {}
        for name in read_names(self.file, "TRACKED_FILES"):
            path = self._locate(name)
            if not path.exists():
                raise DgflowError(
                    f"{self.file}: TRACKED_FILES lists {name!r}, but {path} does not exist. Write "
                    "each path relative to the folder of the Python file."
                )
            if Path("results").resolve().is_relative_to(path):
                raise DgflowError(
                    f"{self.file}: TRACKED_FILES lists {name!r}, which contains dgflow's results. "
                    "List only the files that your code reads."
                )
            if path.is_dir():
                for parts in walk(path):
                    files["/".join([name, *parts])] = path.joinpath(*parts).resolve()
            else:
                files[name] = path
        return {name: path for name, path in files.items() if not self.is_untracked(path)}

    def is_untracked(self, path: Path) -> bool:
        """Return whether `UNTRACKED_FILES` covers a resolved path."""
        return any(path.is_relative_to(untracked) for untracked in self._untracked)

    def version(self) -> str:
        """Return a digest of the code and of the tracked files' contents, for use in keys."""
        code_version = code_digest(self.modules)
        if not self.tracked:
            # Code that seems to read files must not keep runs that `read_guard` never watched.
            seems_to_read = any(_calls_a_reader(module) for module in self.modules)
            return digest(code_version, "guarded") if seems_to_read else code_version
        question = ["tracked files", str(self.file), list(self.tracked)]
        contents = cached(question, self.tracked.values(), lambda: (self._hash_tracked(), []))
        return digest(code_version, contents)

    @cached_property
    def _untracked(self) -> list[Path]:
        return [self._locate(name) for name in read_names(self.file, "UNTRACKED_FILES")]

    def _locate(self, name: str) -> Path:
        return (self.file.parent / Path(name).expanduser()).resolve()

    def _hash_tracked(self) -> str:
        try:
            return digest({name: file_digest(path) for name, path in self.tracked.items()})
        except OSError as error:
            raise DgflowError(
                f"{self.file}: cannot read {error.filename}, which is in TRACKED_FILES: "
                f"{error.strerror}."
            ) from error


def _calls_a_reader(module: Path) -> bool:
    """Return whether a module calls a function whose name says that it reads a file."""
    for node in ast.walk(parsed(module)):
        if not isinstance(node, ast.Call):
            continue
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        if name in READING_FUNCTIONS or name.startswith("read_"):
            return True
        if name == "open" and not _has_writing_mode(node):
            return True
    return False


def _has_writing_mode(call: ast.Call) -> bool:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    literals = [argument.value for argument in arguments if isinstance(argument, ast.Constant)]
    return any(literal in WRITING_MODES for literal in literals)
