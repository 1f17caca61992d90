"""Gather the settings that a dataset's problems suggest into one block that can be pasted."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import yaml

from dgflow.api.settings import DatasetSettings, Wording
from dgflow.core.errors import DgflowError
from dgflow.core.names import terminal_safe
from dgflow.data.example import EVERY_COLUMN
from dgflow.inputs.settings import READING_SETTINGS

ADVICE_HEADING = (
    "To follow the first suggestion for each problem, put this in the dataset's entry in "
    "config.yaml:"
)

# `accept` would mend nothing. For the others, no value is likelier to be right than another.
NEVER_SUGGESTED = ("accept", "day_first", "decimal", "encoding")

# A message gives a setting as a line of YAML in backticks. A name in quotes may hold a backtick.
_SUGGESTION = re.compile(rf'`((?:{"|".join(READING_SETTINGS)}): (?:"(?:[^"\\]|\\.)*"|[^`"])+)`')


@contextmanager
def advice_on_error(given: DatasetSettings, wording: Wording) -> Iterator[None]:
    """Add the `combined_advice` to an error about a dataset that was read with these settings."""
    try:
        yield
    except DgflowError as error:
        problems = [terminal_safe(line) for line in str(error).split("\n")]
        advice = combined_advice(problems, given, wording)
        raise DgflowError("\n".join(problems + advice)) from error


def combined_advice(problems: Iterable[str], given: DatasetSettings, wording: Wording) -> list[str]:
    """Return lines with the first setting that each problem suggests, as YAML and as typed.

    There are no lines if no problem suggests a setting.

    Parameters
    ----------
    problems : iterable of str
        The messages.
    given : dict
        The settings that the user gave, which the advice repeats.
    wording : Wording
        How the user types settings.
    """
    suggested: DatasetSettings = {}
    for problem in problems:
        suggested = _merge(suggested, _first_suggestion(problem))
    if not suggested:
        return []

    settings = _merge(given, suggested)
    if "pixel_range" in suggested:
        # Unlike the other lists, a range replaces the one before.
        settings["pixel_range"] = suggested["pixel_range"]
    lines = [ADVICE_HEADING]
    for setting, value in settings.items():
        lines.append(f"    {setting}: {terminal_safe(json.dumps(value, ensure_ascii=False))}")
    typed = wording.write(settings)
    # A name with a control character cannot be shown in a form that every shell reads back.
    if typed == terminal_safe(typed):
        lines += [f"Or use these {wording.noun}s:", f"    {typed}"]
    return lines


def _first_suggestion(problem: str) -> DatasetSettings:
    """Return the first setting in a message, unless it is one of `NEVER_SUGGESTED`."""
    match = _SUGGESTION.search(terminal_safe(problem))
    if match and not match[1].startswith(NEVER_SUGGESTED):
        with suppress(yaml.YAMLError):
            # As in a config, every scalar stays text.
            suggestion = yaml.load(match[1], yaml.BaseLoader)
            if isinstance(suggestion.get("missing"), list):
                return {"missing": {EVERY_COLUMN: suggestion["missing"]}}
            return suggestion
    return {}


def _merge(old: Any, new: Any) -> Any:
    """Return the union of two lists or of two nested mappings. Otherwise the new value wins."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return new
