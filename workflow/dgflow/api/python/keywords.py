"""Read the keyword arguments of `dgflow.compare` and `dgflow.run`, and name them in messages."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from dgflow.api.settings import ComparisonSettings, DatasetSettings, Wording
from dgflow.core.errors import DgflowError

ROLE_KEYWORDS = ("domain", "label", "group", "id", "text")
"""Each of these is short for an entry of `columns`."""
LIST_SETTINGS = ("backbones", "methods", "ignore_columns", "keep_columns", "ignore_files")
"""The config wants a list for each of these, but one name will do as an argument."""


def write_keywords(settings: dict[str, Any]) -> str:
    """Return settings as the keyword arguments of a call, such as `domain='site', seeds=1`."""
    columns = settings.get("columns", {})
    if set(columns) <= set(ROLE_KEYWORDS):
        others = {name: value for name, value in settings.items() if name != "columns"}
        settings = columns | others
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


AS_KEYWORDS = Wording(
    noun="argument",
    name=lambda setting: f"`{setting}`",
    write=write_keywords,
    restart="interrupt this call and repeat it",
    elsewhere="pass another `folder`",
)


def read_dataset_keywords(**keywords: Any) -> DatasetSettings:
    """Return the keywords about the dataset in the form that the config has, without any None."""
    settings = {}
    roles = {}
    for name, value in keywords.items():
        if value is None:
            continue
        if name in ROLE_KEYWORDS:
            roles[name] = _column_name(name, value)
        else:
            settings[name] = _read_setting(name, value)
    if not roles:
        return settings

    columns = settings.pop("columns", {})
    if not isinstance(columns, dict):
        raise DgflowError("`columns` should be a dict, such as {'path': 'file'}.")
    for role in roles:
        if role in columns:
            raise DgflowError(
                f"`{role}` is given twice: as an argument, and in `columns`. Remove one of them."
            )
    return {"columns": roles | columns} | settings


def read_comparison_keywords(**keywords: Any) -> ComparisonSettings:
    """Return the keywords about what to compare, without any None."""
    choices: ComparisonSettings = {}
    for name, value in keywords.items():
        if value is None:
            continue
        if name == "seeds":
            choices[name] = read_count(name, value)
            continue
        choices[name] = _read_setting(name, value)
        if name in LIST_SETTINGS and not _is_list_of_names(choices[name]):
            raise DgflowError(f"`{name}` should be a name or a list of names, not {value!r}.")
        if name == "metric" and not isinstance(value, str):
            raise DgflowError(f"`metric` should be a name, such as 'log_loss', not {value!r}.")
    return choices


def read_count(name: str, value: object) -> int:
    """Return an argument that must be a whole number from 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise DgflowError(f"`{name}` should be a number of {name}, such as 3, not {value!r}.")
    return int(value)


def read_path(name: str, value: object) -> Path:
    """Return an argument that must be a path."""
    if not isinstance(value, str | os.PathLike):
        raise DgflowError(f"`{name}` should be a path, not {type(value).__name__}.")
    # Unlike `Path.expanduser`, this does not fail on a name that merely starts with a tilde.
    return Path(os.path.expanduser(value))  # noqa: PTH111


def read_targets(value: object) -> list[str]:
    """Return the argument `targets` as a list."""
    targets = to_plain("targets", [] if value is None else value)
    if isinstance(targets, str):
        targets = [targets]
    if not _is_list_of_names(targets) or any(name.startswith("-") for name in targets):
        raise DgflowError(f"`targets` should be names, such as ['report'], not {value!r}.")
    return targets


def to_plain(name: str, value: Any) -> Any:
    """Return an argument as dicts, lists, strings, numbers and None, which YAML and JSON can hold.

    For example, a path becomes a string and a NumPy array becomes a list.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or type(value) in (str, bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_plain(name, item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return [to_plain(name, item) for item in sorted(value, key=str)]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [to_plain(name, item) for item in value]
    if callable(value) or hasattr(value, "fit"):
        raise DgflowError(
            f"`{name}` takes names and numbers, not {value!r}. To use a method of your own, save "
            "it in a Python file, and list that file under `algorithms` in the config."
        )
    return str(value)


def _read_setting(name: str, value: object) -> Any:
    """Return a setting with each scalar as text, as it would be read from config.yaml."""
    setting = _with_text_scalars(to_plain(name, value))
    return [setting] if name in LIST_SETTINGS and isinstance(setting, str) else setting


def _with_text_scalars(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_text_scalars(item) for item in value]
    return None if value is None else str(value)


def _is_list_of_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _column_name(role: str, value: object) -> str:
    """Return the name of a role's column as text, though in a frame it may be a number or tuple."""
    if isinstance(value, Iterable) and not isinstance(value, str | tuple):
        raise DgflowError(
            f"`{role}` should be the name of one column, not {type(value).__name__}. If you have "
            "the values themselves, first add them as a column with "
            f"`frame.assign({role}=values)`."
        )
    return str(value)
