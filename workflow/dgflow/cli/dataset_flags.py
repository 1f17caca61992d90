"""The flags with which `check`, `init` and `compare` are told how to read a dataset.

Each flag stands for the setting of the same name in the dataset's entry in config.yaml.
"""

import argparse
import shlex
from typing import Any, NamedTuple

from dgflow.api.settings import DatasetSettings, Wording
from dgflow.core.errors import DgflowError


class Flag(NamedTuple):
    """How argparse reads and describes one flag."""

    metavar: str | tuple[str, ...]
    help: str
    nargs: Any = None


FLAGS = {
    "layout": Flag(
        "PATTERN",
        "where the domain and label are in each file's path, such as '{domain}/images/{label}/*'",
    ),
    "columns": Flag(
        "ROLE=NAME",
        "which column has which role, such as domain=site label=diagnosis text=notes",
        nargs="+",
    ),
    "task": Flag(
        "classification|regression",
        "whether to predict a class or a number (default: detected from the labels)",
    ),
    "period": Flag(
        "year|quarter|month",
        "if the domain column holds dates, make each year, quarter or month a domain",
    ),
    "ignore_columns": Flag("NAME", "columns to leave out", nargs="+"),
    "keep_columns": Flag(
        "NAME", "columns to use as features, even if they look like identifiers or codes", nargs="+"
    ),
    "categorical": Flag("NAME", "numeric columns to treat as categorical", nargs="+"),
    "missing": Flag(
        "[NAME=]VALUE",
        "codes for a missing value, such as -9999 for all columns, or chol=0 for one",
        nargs="+",
    ),
    "day_first": Flag(
        "true|false",
        "true if a date such as 01/02/2024 means 1 February, false if it means 2 January",
    ),
    "ignore_files": Flag("NAME", "files or folders to leave out, such as '*_mask.png'", nargs="+"),
    "ignore_classes": Flag("NAME", "classes to leave out", nargs="+"),
    "ignore_domains": Flag("NAME", "domains to leave out", nargs="+"),
    "rename": Flag("OLD=NEW", "merge or rename classes and domains", nargs="+"),
    "decimal": Flag("MARK", "the decimal mark of a table's numbers: '.' or ','"),
    "encoding": Flag("NAME", "the text encoding of the files, such as gbk"),
    "pixel_range": Flag(
        ("BLACK", "WHITE"),
        "the pixel values of black and white in images of more than 8 bits, such as 0 4095",
        nargs=2,
    ),
    "duplicates": Flag(
        "keep|drop|allow",
        "what to do with copies of an example: keep them on one side of each split (default), "
        "drop them, or allow them to leak",
    ),
    "bad_images": Flag(
        "stop|skip|salvage",
        "what to do with unreadable images: stop (default), skip them, or salvage the part that "
        "can be decoded",
    ),
    "accept": Flag(
        "CHECK",
        "turn a failed data check into a warning; its error message gives the name to use",
        nargs="+",
    ),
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


def write_flags(settings: dict[str, Any]) -> str:
    """Return the part of a command line that gives these settings."""
    words = []
    for setting, value in settings.items():
        flag = flag_name(setting)
        arguments = _flag_arguments(value)
        takes_pair = setting in FLAGS and FLAGS[setting].nargs == 2
        if not takes_pair and any(text.startswith("-") for text in arguments):
            # Only the form with "=" keeps such a value from being taken for another flag.
            words += [f"{flag}={text}" for text in arguments]
        else:
            words += [flag, *arguments]
    return shlex.join(words)


AS_FLAGS = Wording(
    noun="flag",
    name=flag_name,
    write=write_flags,
    restart="press Ctrl-C and repeat the command",
    elsewhere="run this in another folder",
)


def _flag_arguments(value: Any) -> list[str]:
    """Return a setting's value as the arguments of its flag."""
    if isinstance(value, dict):
        return [f"{key}={text}" for key, item in value.items() for text in _flag_arguments(item)]
    return value if isinstance(value, list) else [str(value)]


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
