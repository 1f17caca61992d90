"""Reads and checks the values that a config gives to a hyperparameter.

Planning must not run an algorithm's file, so what a hyperparameter can take is read from the
source of the file's `SEARCH`.
"""

import ast
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

from dgflow.core.errors import config_error, suggest
from dgflow.jobs.code import top_level_assignments
from dgflow.training.search import INTEGER_HYPERPARAMETERS, SPACES

Value = float | bool | str | None
"""A hyperparameter's value is usually a number, but one declared with `OneOf` can take others."""

BOOLEANS = {"true": True, "false": False}
NUMERIC_DISTRIBUTIONS = ("Uniform", "LogUniform", "Whole")
SCALARS = (int, float, str, type(None))


def parse_value(written: object) -> Value:
    """Return a config's value as a number, a boolean or a word. dgflow reads YAML as text."""
    if written is None or isinstance(written, bool):
        return written
    if not isinstance(written, str | int | float):
        raise ValueError(f"should be a number or a word, not {written!r}")
    try:
        number = float(written)
    except ValueError:
        return BOOLEANS.get(str(written).casefold(), written)
    if not math.isfinite(number):
        raise ValueError(f"should be a finite number, not {written}")
    return number


def is_number(value: object) -> TypeGuard[float]:
    """Return whether a value is a number. A boolean does not count as one."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def format_value(value: object) -> str:
    """Return a value as tables and messages show it, such as "0.1", "32" or "uniform"."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        # Adding 0.0 turns -0.0 into 0.0.
        return repr(value + 0.0).removesuffix(".0")
    return str(value)


class Declaration:
    """What an algorithm's `SEARCH` says about one hyperparameter.

    Parameters
    ----------
    name : str
        The hyperparameter.
    files : sequence of Path
        The files whose `SEARCH` may declare it. For one that every network has, such as `lr`,
        there are none.
    """

    def __init__(self, name: str, files: Sequence[Path]) -> None:
        self.name = name
        self._is_common = not files
        self._distribution = ""
        self._arguments: list[Any] = []
        expression = _find_in_search(name, files)
        if isinstance(expression, ast.Call):
            self._distribution = ast.unparse(expression.func).rpartition(".")[2]
            self._arguments = _literal_arguments(expression)

    @property
    def is_integer(self) -> bool:
        """Whether its values are rounded down to whole numbers."""
        return self.name in INTEGER_HYPERPARAMETERS or self._distribution == "Whole"

    def check(self, key: str, value: Value) -> Value:
        """Return a value as the algorithm expects it, or raise a config error about `key`."""
        if is_number(value):
            return value
        text = format_value(value)
        if self._takes_only_numbers:
            raise config_error(key, f"'{self.name}' takes only numbers, and '{text}' is not one.")
        if self._distribution != "OneOf" or not self._arguments:
            return value

        options = {
            format_value(option): option
            for option in self._arguments
            if isinstance(option, SCALARS)
        }
        if text not in options:
            advice = suggest(text, options)
            raise config_error(key, f"'{text}' is not among the options in `SEARCH`. {advice}")
        # This also turns the word None into Python's None.
        return options[text]

    @property
    def _takes_only_numbers(self) -> bool:
        if self._is_common or self._distribution in NUMERIC_DISTRIBUTIONS:
            return True
        if self._distribution == "Like":
            return any(other_name in SPACES["other"] for other_name in self._arguments)
        has_options = self._distribution in ("OneOf", "fixed") and bool(self._arguments)
        return has_options and all(is_number(option) for option in self._arguments)


def _find_in_search(name: str, files: Sequence[Path]) -> ast.expr | None:
    """Return the source of a hyperparameter's distribution, from the first file that has it."""
    for file in files:
        search = top_level_assignments(file).get("SEARCH")
        if not isinstance(search, ast.Dict):
            continue
        for key, distribution in zip(search.keys, search.values, strict=True):
            if isinstance(key, ast.Constant) and key.value == name:
                return distribution
    return None


def _literal_arguments(call: ast.Call) -> list[Any]:
    """Return a call's arguments as one flat list, which is empty unless all are literals."""
    values: list[Any] = []
    for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
        try:
            value = ast.literal_eval(argument)
        except ValueError:
            return []
        values += value if isinstance(value, tuple | list) else [value]
    return values
