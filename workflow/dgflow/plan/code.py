"""Reads the package's source without running it: what a job's code is, and what it declares."""

import ast
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError
from dgflow.core.layout import PACKAGE


@cache
def code_digest(*files: Path) -> str:
    """A digest of these files and all of dgflow that they import, blind to comments and layout."""
    reached: set[Path] = set()
    waiting = list(files)
    while waiting:
        if (file := waiting.pop()) not in reached:
            reached.add(file)
            waiting += _examined(file)[1]
    return digest(sorted(_examined(file)[0] for file in reached))


def assignments(file: Path) -> dict[str, ast.expr]:
    """The expression given to each module-level name."""
    found: dict[str, ast.expr] = {}
    for node in parsed(file).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            found[ast.unparse(target)] = node.value
    return found


def declared(file: Path, name: str, default: Any) -> Any:
    """The value of a module-level constant, which must be a literal."""
    node = assignments(file).get(name)
    try:
        return default if node is None else ast.literal_eval(node)
    except ValueError as error:
        raise DgflowError(f"{file}: {name} must be written as a literal.") from error


def modules_in(folder: str) -> list[Path]:
    return sorted((PACKAGE / folder).glob("[!_.]*.py"))


@cache
def parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise DgflowError(f"{file}, line {error.lineno}: {error.msg}") from error


@cache
def _examined(file: Path) -> tuple[str, list[Path]]:
    """The file's own digest, and the files of dgflow that it imports."""
    if file.suffix != ".py":
        return hashlib.sha256(file.read_bytes()).hexdigest(), []
    tokens: list[str] = []
    modules: list[str] = []
    _visit(parsed(file), tokens, modules)
    ours = [
        PACKAGE.joinpath(*name.split(".")[1:]) for name in modules if name.split(".")[0] == "dgflow"
    ]
    files = [path / "__init__.py" if path.is_dir() else path.with_suffix(".py") for path in ours]
    return hashlib.sha256("\0".join(tokens).encode()).hexdigest(), [f for f in files if f.is_file()]


def _visit(node: object, tokens: list[str], modules: list[str]) -> None:
    # Empty fields are left out, since each version of Python adds some.
    if isinstance(node, list):
        for item in node:
            _visit(item, tokens, modules)
    elif not isinstance(node, ast.AST):
        tokens.append(repr(node))
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [node.module or "", *(f"{node.module}.{a.name}" for a in node.names)]
        tokens.append(type(node).__name__)
        for name in node._fields:
            value = getattr(node, name, None)
            if value is not None and value != []:
                tokens.append(name)
                _visit(value, tokens, modules)
        tokens.append(")")
