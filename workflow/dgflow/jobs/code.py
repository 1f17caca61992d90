"""Reads Python source without running it, to find its constants, its imports and its digest.

An algorithm's digest is part of the key of every result that it trained. Editing the algorithm
therefore trains it again, and so would any change to how the digest is computed here.
"""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError

# A built-in file's digest leaves out these constants, because no result depends on them.
UNHASHED_DECLARATIONS = (
    "RELEASE",
    "LIMITS",
    "IGNORES",
    "COMPARES_DOMAINS",
    "NEEDS_CLASSES",
    "STATIC_LOSS",
)
# The same goes for these in a user's file, so that adding one trains nothing again.
UNHASHED_USER_DECLARATIONS = ("UNTRACKED_FILES", "UNUSED_NAMES", "NEEDS_CLASSES")
RELEASE_DIGEST_LENGTH = 12


class Import(NamedTuple):
    """A name that a file imports. `from ..a import b` has level 2 and the name "a.b"."""

    level: int
    name: str


def parsed(file: Path) -> ast.Module:
    """Return a file's syntax tree, or raise `DgflowError` with the line of its syntax error."""
    try:
        return _parse(file.read_bytes())
    except SyntaxError as error:
        raise DgflowError(f"{file}, line {error.lineno}: {error.msg}") from error


@lru_cache(maxsize=256)
def _parse(source: bytes) -> ast.Module:
    return ast.parse(source)


def top_level_assignments(file: Path) -> dict[str, ast.expr]:
    """Return the expression that is assigned to each of a file's top-level names."""
    expressions = {}
    for statement in parsed(file).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            name = _assigned_name(statement)
            if name is not None and statement.value is not None:
                expressions[name] = statement.value
    return expressions


def _assigned_name(statement: ast.stmt) -> str | None:
    """Return `x` for the statement `x = ...` or `x: T = ...`, and None for any other."""
    target: ast.expr
    if isinstance(statement, ast.Assign):
        target = statement.targets[0]
    elif isinstance(statement, ast.AnnAssign):
        target = statement.target
    else:
        return None
    return target.id if isinstance(target, ast.Name) else None


def read_constant(file: Path, name: str, default: Any) -> Any:
    """Return the value of a top-level constant, which must be written as a literal."""
    expression = top_level_assignments(file).get(name)
    if expression is None:
        return default
    try:
        return ast.literal_eval(expression)
    except ValueError as error:
        raise DgflowError(
            f"{file}: {name} must be a literal value, because dgflow reads it without running the "
            "file."
        ) from error


def read_names(file: Path, name: str) -> list[str]:
    """Return the strings in a top-level constant, which may be a list, one string, or absent."""
    names = read_constant(file, name, default=[])
    if isinstance(names, str):
        return [names]
    if not (isinstance(names, list | tuple) and all(isinstance(item, str) for item in names)):
        raise DgflowError(f"{file}: {name} must be a list of strings.")
    return list(names)


def imports_of(file: Path) -> Iterator[Import]:
    """Yield every imported name that may be a module.

    `from a import b` gives both "a" and "a.b", since the source does not show what `b` is.
    """
    for node in ast.walk(parsed(file)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield Import(0, alias.name)
        elif isinstance(node, ast.ImportFrom):
            package = node.module or ""
            yield Import(node.level, package)
            for alias in node.names:
                yield Import(node.level, f"{package}.{alias.name}")


def with_local_imports(file: Path) -> list[Path]:
    """Return a file, followed by the local modules that it imports, directly or indirectly.

    A module is local if it is in or below the file's folder, or is reached by a relative import.
    """
    files = [file]
    # The list grows during the loop, so that each new module's imports are followed too.
    for importer in files:
        for level, name in imports_of(importer):
            folder = importer.parents[level - 1] if level > 0 else file.parent
            for module_file in _files_run_by_import(folder, name):
                if module_file not in files:
                    files.append(module_file)
    return files


def _files_run_by_import(folder: Path, dotted_name: str) -> Iterator[Path]:
    """Yield the files under a folder that an import would run, such as a/__init__.py and a/b.py."""
    for part in dotted_name.split("."):
        if not part:
            continue
        for candidate in (folder / part / "__init__.py", folder / f"{part}.py"):
            if candidate.is_file():
                yield candidate
        folder = folder / part


def imported_algorithms(file: Path) -> list[Path]:
    """Return the files of the built-in algorithms that a built-in one imports."""
    files = []
    for _, name in imports_of(file):
        package, _, module = name.rpartition(".")
        if package.endswith(".algorithms"):
            files.append(file.with_stem(module))
    return files


def built_in_version(file: Path) -> str:
    """Return the version of a built-in file's code, for use in keys.

    The file declares `RELEASE = revision, digest`. While its source has that digest, its version
    is "revision N", so a new release can tidy the file without making any result stale. Once
    someone edits the file, or an algorithm that it imports, its version is a digest instead.
    """
    revision, released_digest = read_constant(file, "RELEASE", default=(0, ""))
    current_digest = _digest_without(file, UNHASHED_DECLARATIONS)[:RELEASE_DIGEST_LENGTH]

    imported_versions = [built_in_version(imported) for imported in imported_algorithms(file)]
    edited_versions = [version for version in imported_versions if not is_released(version)]
    if current_digest == released_digest and not edited_versions:
        return f"revision {revision}"
    return current_digest + "".join(edited_versions)


def is_released(version: str | None) -> bool:
    """Return whether a version from `built_in_version` is that of an unedited file."""
    return version is not None and version.startswith("revision")


def code_digest(files: Iterable[Path]) -> str:
    """Return one digest of the code in several files, whose order matters."""
    return digest([_digest_without(file, UNHASHED_USER_DECLARATIONS) for file in files])


def _digest_without(file: Path, constants: tuple[str, ...]) -> str:
    """Return the digest of a file's code, apart from the assignments to these constants."""
    statements = parsed(file).body
    return syntax_digest(node for node in statements if _assigned_name(node) not in constants)


def syntax_digest(statements: Iterable[ast.stmt]) -> str:
    """Return a digest that ignores comments, docstrings, layout and the version of Python."""
    tokens: list[str] = []
    _append_tokens(ast.Module(list(statements), type_ignores=[]), tokens)
    return hashlib.sha256("\0".join(tokens).encode()).hexdigest()


def _append_tokens(node: object, tokens: list[str]) -> None:
    """Flatten a syntax tree into `tokens`, depth first."""
    if isinstance(node, list):
        for item in node:
            _append_tokens(item, tokens)
        return
    if not isinstance(node, ast.AST):
        tokens.append(repr(node))
        return
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring:
        return

    tokens.append(type(node).__name__)
    for field, value in ast.iter_fields(node):
        # Empty fields are left out, because each version of Python adds some.
        if value is not None and value != []:
            tokens.append(field)
            _append_tokens(value, tokens)
    tokens.append(")")
