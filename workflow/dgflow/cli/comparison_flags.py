"""The flags with which `dgflow compare` is told what to compare.

Each flag stands for the setting of the same name in a `compare` experiment in config.yaml.
"""

import argparse
from typing import Any

import yaml

from dgflow.api.settings import COMPARISON_SETTINGS, ComparisonSettings


def add_comparison_flags(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each of `COMPARISON_SETTINGS` to a parser, as one group."""
    group = parser.add_argument_group(
        "what to compare",
        "The defaults depend on the data. A new project saves these flags in config.yaml.\n"
        "If config.yaml already exists, they apply to this run only.",
    )
    group.add_argument(
        "--backbones",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="pretrained networks that extract features, such as resnet18_a1 or dinov2_small for "
        "images, and e5_small for text",
    )
    group.add_argument(
        "--methods",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="methods to compare, such as linear, boosting, forest, ensemble or ERM",
    )
    group.add_argument(
        "--seeds", type=_parse_seed_count, metavar="N", help="how many random seeds to run with"
    )
    group.add_argument(
        "--metric",
        metavar="NAME",
        help="the metric to select and rank models by, such as accuracy, balanced_accuracy, "
        "log_loss or mae",
    )
    group.add_argument(
        "--splits",
        metavar="NAME",
        type=_parse_splits,
        help="how to choose the held-out domains: auto, leave_one_out (hold out each in turn), "
        "single_source (train on each in turn) or forward (train on earlier domains, test on "
        "the next)",
    )


def read_comparison_flags(options: argparse.Namespace) -> ComparisonSettings:
    """Return the comparison's settings that the user gave as flags."""
    values = {setting: getattr(options, setting) for setting in COMPARISON_SETTINGS}
    return {setting: value for setting, value in values.items() if value is not None}


def _parse_splits(text: str) -> Any:
    """Return a word as it is, and read a mapping such as "{forward: [spring, summer]}" as YAML."""
    if not text.startswith("{"):
        return text
    try:
        # As in a config, every scalar stays text.
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        message = (
            "should be a name such as leave_one_out, or a mapping such as "
            "'{forward: [spring, summer]}'"
        )
        raise argparse.ArgumentTypeError(message) from error


def _parse_seed_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"should be a number of seeds, such as 3, not '{text}'")
    return int(text)
