"""Dataclasses to JSON and back. Jobs have no pydantic, and check nothing that a user wrote."""

from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

_hints = cache(get_type_hints)


def encode(value: Any, *, sparse: bool = False) -> Any:
    """`sparse` leaves defaults out and writes 1.0 as 1, so that a new field changes no digest."""
    if is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in fields(value))
        value = {field.name: v for field, v in given if not (sparse and v == _default(field))}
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
        names = (field.name for field in fields(shape) if field.name in given)
        return shape(**{name: _decoded(hints[name], given[name]) for name in names})
    if origin is dict:
        return {name: _decoded(parts[1], item) for name, item in dict(value).items()}
    return origin(_decoded(parts[0], item) for item in value) if origin in (list, tuple) else value


def _holds(shape: Any, value: Any) -> bool:
    if isinstance(value, dict):
        return is_dataclass(shape) or get_origin(shape) is dict
    return get_origin(shape) in (list, tuple)


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()
