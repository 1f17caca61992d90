"""The settings that a caller gives beside the config, as flags or as keyword arguments.

Every command imports this module, even `dgflow check-gpu`, so it must not need pydantic.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

DatasetSettings = dict[str, Any]
"""How to read a dataset, keyed by the names that its entry in config.yaml has."""

ComparisonSettings = dict[str, Any]
"""What to compare, keyed by the names in `COMPARISON_SETTINGS`. `seeds` is a count."""

COMPARISON_SETTINGS = ("backbones", "methods", "seeds", "metric", "splits")


class Wording(NamedTuple):
    """How messages refer to settings, so that they show what this caller would type.

    Attributes
    ----------
    noun : str
        What the caller gives a setting as: "flag" or "argument".
    name : callable
        Returns a setting's name, such as `--bad-images` or `bad_images`.
    write : callable
        Returns settings with their values, such as `--seeds 1` or `seeds=1`.
    restart : str
        How to stop a run and start another, as the start of a sentence.
    elsewhere : str
        How to use another folder for the project, as a phrase.
    """

    noun: str
    name: Callable[[str], str]
    write: Callable[[dict[str, Any]], str]
    restart: str
    elsewhere: str
