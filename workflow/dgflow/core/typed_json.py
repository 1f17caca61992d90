"""Dataclasses to JSON and back. Jobs have no pydantic, and check nothing that a user wrote."""

from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

_hints = cache(get_type_hints)


def encode(value: Any, *, sparse: bool = False) -> Any:
    """Convert a value to plain JSON types.

    The sparse form is the one that keys are made from. It writes 1.0 as 1, and leaves out fields
    that are at their default or are declared with `compare=False`.
    """
    if is_dataclass(value):
        entries = {}
        for declared in fields(value):
            item = getattr(value, declared.name)
            if sparse and (not declared.compare or item == _default(declared)):
                continue
            entries[_stored_name(declared)] = item
        value = entries
    if isinstance(value, dict):
        return {name: encode(item, sparse=sparse) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item, sparse=sparse) for item in value]
    if isinstance(value, Path):
        return value.as_posix()
    return int(value) if sparse and isinstance(value, float) and value.is_integer() else value


def decode(shape: type[T], value: Any) -> T:
    """Entries that a dataclass has no field for are passed over."""
    return _decoded(shape, value)


def _decoded(shape: Any, value: Any) -> Any:
    if not isinstance(value, dict | list | tuple):
        return Path(value) if value and shape in (Path, Path | None) else value
    if get_origin(shape) is UnionType:
        shape = next(part for part in get_args(shape) if _holds(part, value))
    origin, parts = get_origin(shape), get_args(shape)
    if isinstance(shape, type) and is_dataclass(shape):
        hints, given = _hints(shape), dict(value)
        arguments = {}
        for declared in fields(shape):
            if (name := _stored_name(declared)) in given:
                arguments[declared.name] = _decoded(hints[declared.name], given[name])
        return shape(**arguments)
    if origin is dict:
        return {name: _decoded(parts[1], item) for name, item in dict(value).items()}
    return origin(_decoded(parts[0], item) for item in value) if origin in (list, tuple) else value


def _holds(shape: Any, value: Any) -> bool:
    if isinstance(value, dict):
        return is_dataclass(shape) or get_origin(shape) is dict
    return get_origin(shape) in (list, tuple)


def _stored_name(declared: Field[Any]) -> str:
    """Return the field's name in files and keys, which `stored_as` in its metadata can set."""
    return declared.metadata.get("stored_as", declared.name)


def _default(declared: Field[Any]) -> Any:
    return declared.default if declared.default_factory is MISSING else declared.default_factory()
