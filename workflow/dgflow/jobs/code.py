"""Reads source without running it: what a file declares, and a digest of what it does."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError

# What a built-in file says about itself, and no result depends on.
ABOUT = ("RELEASE", "PLACE", "LIMITS", "IGNORES", "COMPARES_DOMAINS", "STATIC_LOSS")


def parsed(file: Path) -> ast.Module:
    try:
        return _parse(file.read_bytes())
    except SyntaxError as error:
        raise DgflowError(f"{file}, line {error.lineno}: {error.msg}") from error


def assignments(file: Path) -> dict[str, ast.expr]:
    """The expression given to each module-level name."""
    nodes: list[Any] = parsed(file).body
    return {name: node.value for node in nodes if (name := _assigned(node)) and node.value}


def declared(file: Path, name: str, default: Any) -> Any:
    """The value of a module-level constant, which must be a literal."""
    node = assignments(file).get(name)
    try:
        return default if node is None else ast.literal_eval(node)
    except ValueError as error:
        raise DgflowError(f"{file}: {name} must be written as a literal.") from error


def built_in_code(file: Path) -> str:
    """Its revision, while it is as its `RELEASE = revision, digest` says; else its digest."""
    revision, released = declared(file, "RELEASE", (0, ""))
    found = syntax_digest(node for node in parsed(file).body if _assigned(node) not in ABOUT)[:12]
    edited = [c for c in map(built_in_code, siblings_of(file)) if not c.startswith("revision")]
    return f"revision {revision}" if found == released and not edited else "".join([found, *edited])


def siblings_of(file: Path) -> list[Path]:
    """The built-in algorithms that a built-in one imports."""
    names = (name.rpartition(".") for _, name in imports_of(file))
    return [file.with_stem(last) for package, _, last in names if package.endswith(".algorithms")]


def code_digest(files: Iterable[Path]) -> str:
    return digest([syntax_digest(parsed(file).body) for file in files])


def with_neighbours(file: Path) -> list[Path]:
    """The file, and all modules in or below its folder that it imports, directly or not."""
    found = [file]
    for current in found:
        for level, name in imports_of(current):
            path = current.parents[level - 1] if level else file.parent
            for part in filter(None, name.split(".")):
                path /= part
                modules = (path / "__init__.py", path.with_name(f"{part}.py"))
                found += [module for module in modules if module.is_file() and module not in found]
    return found


def imports_of(file: Path) -> Iterator[tuple[int, str]]:
    """Each name that may be a module, after its number of leading dots."""
    for node in ast.walk(parsed(file)):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.level, node.module or ""
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


def syntax_digest(statements: Iterable[ast.stmt]) -> str:
    """Blind to comments, docstrings, layout and the version of Python."""
    tokens: list[str] = []
    _visit(ast.Module(list(statements), []), tokens)
    return hashlib.sha256("\0".join(tokens).encode()).hexdigest()


_parse = lru_cache(maxsize=256)(ast.parse)


def _assigned(node: ast.stmt) -> str | None:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return getattr(node.targets[0] if isinstance(node, ast.Assign) else node.target, "id", None)
    return None


def _visit(node: object, tokens: list[str]) -> None:
    if isinstance(node, list):
        for item in node:
            _visit(item, tokens)
    elif not isinstance(node, ast.AST):
        tokens.append(repr(node))
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        tokens.append(type(node).__name__)
        for name in node._fields:
            # Empty fields are left out, since each version of Python adds some.
            if (value := getattr(node, name, None)) is not None and value != []:
                tokens.append(name)
                _visit(value, tokens)
        tokens.append(")")
