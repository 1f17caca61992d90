"""A dataset's settings as flags of `check`, `init` and `compare`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgflow.core.errors import DgflowError

if TYPE_CHECKING:
    from dgflow.inputs.settings import DatasetEntry

Settings = dict[str, Any]

# Each with its number of values, what stands for them in the help, and what it does.
FLAGS: dict[str, tuple[Any, Any, str]] = {
    "layout": (None, "PATTERN", "where things are, as '{domain}/images/{label}/*'"),
    "columns": ("+", "ROLE=NAME", "the column for a role, as domain=site label=diagnosis"),
    "ignore_columns": ("+", "NAME", "columns that are not to be used"),
    "ignore_classes": ("+", "NAME", "classes to leave out"),
    "ignore_domains": ("+", "NAME", "domains to leave out"),
    "rename": ("+", "OLD=NEW", "merge or rename classes and domains"),
    "decimal": (None, "MARK", "a table's decimal mark"),
    "encoding": (None, "NAME", "a table's encoding, as gbk"),
    "pixel_range": (2, ("BLACK", "WHITE"), "for images of more than 8 bits"),
    "duplicates": (None, "keep|drop", "what to do with identical examples"),
    "bad_images": (None, "stop|skip|salvage", "what to do with unreadable images"),
    "accept": ("+", "DOUBT", "go on in spite of what a message names"),
}
AS_FLAGS = "Settings go in the dataset's entry in config.yaml, or are flags: see --help."


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to read the dataset")
    for name, (count, shown, purpose) in FLAGS.items():
        action = "extend" if count == "+" else "store"
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, nargs=count, action=action, metavar=shown, help=purpose)


def settings_in(arguments: argparse.Namespace) -> Settings:
    given = {name: value for name in FLAGS if (value := getattr(arguments, name)) is not None}
    for name in given.keys() & {"columns", "rename"}:
        # Also a=b,c=d in one word.
        words = (
            p for word in given[name] for p in (word.split(",") if word.count("=") > 1 else [word])
        )
        pairs = [word.split("=", 1) for word in words]
        if odd := [pair[0] for pair in pairs if len(pair) < 2]:
            raise DgflowError(f"--{name} takes {FLAGS[name][1]}, not '{odd[0]}'.")
        given[name] = dict(pairs)
    return given


def entry_for(path: Path, settings: Settings, base: "DatasetEntry | None" = None) -> "DatasetEntry":
    """The config's entry that these flags stand for, over any that is there already."""
    from dgflow.inputs.settings import DatasetEntry
    from dgflow.pipeline.config import validated

    below = base.model_dump() if base else {"path": str(path)}
    try:
        return validated(DatasetEntry, below | settings, "")
    except DgflowError as error:
        key, _, fault = str(error).removeprefix("config: ").partition(": ")
        raise DgflowError(f"--{key.replace('_', '-')}: {fault}") from error
