"""The flags with which `check`, `init` and `compare` are told how to read a dataset.

Each flag stands for the setting of the same name in the dataset's entry in config.yaml.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dgflow.core.errors import DgflowError

if TYPE_CHECKING:
    from dgflow.inputs.settings import DatasetEntry

DatasetSettings = dict[str, Any]
"""The values of the flags that the user gave, keyed by the setting's name."""


class Flag(NamedTuple):
    """How argparse reads and describes one flag."""

    metavar: str | tuple[str, ...]
    help: str
    nargs: Any = None


FLAGS = {
    "layout": Flag("PATTERN", "where things are, as '{domain}/images/{label}/*'"),
    "columns": Flag(
        "ROLE=NAME", "the column for a role, as domain=site label=diagnosis text=notes", nargs="+"
    ),
    "task": Flag("classification|regression", "whether the labels are classes or amounts"),
    "period": Flag("year|quarter|month", "cut the domain's column of dates into these periods"),
    "ignore_columns": Flag("NAME", "columns that are not to be used", nargs="+"),
    "keep_columns": Flag("NAME", "columns that are features, whatever they look like", nargs="+"),
    "categorical": Flag("NAME", "columns whose numbers are codes for categories", nargs="+"),
    "missing": Flag(
        "[NAME=]VALUE", "values that mean 'missing', as -9999, or chol=0 for one column", nargs="+"
    ),
    "day_first": Flag("true|false", "whether a date such as 01/02/2024 is the first of February"),
    "ignore_files": Flag("NAME", "files or folders to leave out, as '*_mask.png'", nargs="+"),
    "ignore_classes": Flag("NAME", "classes to leave out", nargs="+"),
    "ignore_domains": Flag("NAME", "domains to leave out", nargs="+"),
    "rename": Flag("OLD=NEW", "merge or rename classes and domains", nargs="+"),
    "decimal": Flag("MARK", "a table's decimal mark"),
    "encoding": Flag("NAME", "the encoding of a table or of texts, as gbk"),
    "pixel_range": Flag(("BLACK", "WHITE"), "for images of more than 8 bits", nargs=2),
    "duplicates": Flag("keep|drop|allow", "what to do with copies of an example"),
    "bad_images": Flag("stop|skip|salvage", "what to do with unreadable images"),
    "accept": Flag("DOUBT", "go on in spite of what a message names", nargs="+"),
}
# These settings are mappings, whose items are typed as KEY=VALUE.
MAPPING_SETTINGS = ("columns", "rename")


def flag_name(setting: str) -> str:
    """Return the flag for a setting, such as `--bad-images` for `bad_images`."""
    return "--" + setting.replace("_", "-")


def add_dataset_flags(parser: argparse.ArgumentParser) -> None:
    """Add all of `FLAGS` to a parser, as one group."""
    group = parser.add_argument_group("how to read the dataset")
    for setting, flag in FLAGS.items():
        group.add_argument(
            flag_name(setting),
            nargs=flag.nargs,
            action="extend" if flag.nargs == "+" else "store",
            metavar=flag.metavar,
            help=flag.help,
        )


def read_dataset_flags(options: argparse.Namespace) -> DatasetSettings:
    """Return the settings that the user gave as flags, in the form that the config has."""
    settings = {}
    for setting in FLAGS:
        value = getattr(options, setting)
        if value is None:
            continue
        if setting in MAPPING_SETTINGS:
            value = _parse_mapping(setting, value)
        elif setting == "missing":
            value = _parse_missing_values(value)
        settings[setting] = value
    return settings


def write_dataset_flags(settings: DatasetSettings) -> list[str]:
    """Return the words of a command line that `read_dataset_flags` reads as these settings."""
    words = []
    for setting, value in settings.items():
        flag = flag_name(setting)
        arguments = _flag_arguments(value)
        if FLAGS[setting].nargs != 2 and any(text.startswith("-") for text in arguments):
            # Only the form with "=" keeps such a value from being taken for another flag.
            words += [f"{flag}={text}" for text in arguments]
        else:
            words += [flag, *arguments]
    return words


def _flag_arguments(value: Any) -> list[str]:
    """Return a setting's value as the arguments of its flag."""
    if isinstance(value, dict):
        return [f"{key}={text}" for key, item in value.items() for text in _flag_arguments(item)]
    return value if isinstance(value, list) else [value]


def _parse_mapping(setting: str, arguments: list[str]) -> dict[str, str]:
    """Parse arguments such as `a=b c=d`, which may also be written `a=b,c=d`."""
    items = []
    for argument in arguments:
        if argument.count("=") > 1:
            items.extend(argument.split(","))
        else:
            items.append(argument)

    mapping = {}
    for item in items:
        if "=" not in item:
            raise DgflowError(f"--{setting} takes {FLAGS[setting].metavar}, not '{item}'.")
        key, value = item.split("=", 1)
        mapping[key] = value
    return mapping


def _parse_missing_values(arguments: list[str]) -> dict[str, list[str]]:
    """Parse arguments such as `-9999 chol=0`, in which a value alone is for every column."""
    values_by_column: dict[str, list[str]] = {}
    for argument in arguments:
        column, _, value = argument.rpartition("=")
        if not value:
            raise DgflowError(f"--missing takes {FLAGS['missing'].metavar}, not '{argument}'.")
        values_by_column.setdefault(column or "*", []).append(value)
    return values_by_column


def make_dataset_entry(
    path: Path, settings: DatasetSettings, base: "DatasetEntry | None" = None
) -> "DatasetEntry":
    """Return the validated config entry that the flags stand for.

    Parameters
    ----------
    path : Path
        The dataset's folder or file. It is used only if there is no `base`.
    settings : dict
        The settings from `read_dataset_flags`.
    base : DatasetEntry, optional
        The dataset's entry in an existing config, which the settings override.
    """
    # These need pydantic, and this module is imported by every command, even `check-gpu`.
    from dgflow.inputs.settings import DatasetEntry
    from dgflow.pipeline.config import validated

    defaults = base.model_dump() if base else {"path": str(path)}
    try:
        return validated(DatasetEntry, defaults | settings, "")
    except DgflowError as error:
        # The message names a key of the config, but what the user typed was a flag.
        setting, _, problem = str(error).removeprefix("config: ").partition(": ")
        raise DgflowError(f"{flag_name(setting)}: {problem}") from error
