"""`dgflow compare` writes a config for one dataset, runs it, and prints the recommendation."""

import time
from collections.abc import Sequence
from pathlib import Path

from dgflow.api.arguments import BriefParser, CommandLine, join_options, split_arguments
from dgflow.api.comparison import Comparison
from dgflow.api.settings import COMPARISON_SETTINGS
from dgflow.api.snakemake_call import prepare_snakemake
from dgflow.cli.comparison_flags import add_comparison_flags, read_comparison_flags
from dgflow.cli.dataset_flags import (
    AS_FLAGS,
    FLAGS,
    add_dataset_flags,
    flag_name,
    read_dataset_flags,
)
from dgflow.core.errors import DgflowError
from dgflow.core.names import terminal_safe
from dgflow.studies.shared.jobs import WriteReport


def compare(arguments: Sequence[str]) -> int:
    """Compare methods on a dataset, and return Snakemake's exit status.

    The current folder becomes the project. If it has a config.yaml already, that file is never
    changed, and must compare methods on the same dataset with the same settings. Flags such as
    `--seeds` then apply to this run only.

    Parameters
    ----------
    arguments : sequence of str
        The dataset's path, the flags that say how to read it and what to compare, and any targets
        and options of `dgflow run`, in any order.
    """
    flag_parser = BriefParser(add_help=False)
    add_dataset_flags(flag_parser)
    add_comparison_flags(flag_parser)
    command_line = split_arguments(arguments, flag_parser)
    path = _take_dataset_path(command_line)
    _refuse_list_of_seeds(command_line)
    own_options = command_line.take([flag_name(name) for name in (*FLAGS, *COMPARISON_SETTINGS)])
    options = flag_parser.parse_args(join_options(own_options))
    settings = read_dataset_flags(options)
    choices = read_comparison_flags(options)
    snakemake = prepare_snakemake(command_line)

    comparison = Comparison(path, settings, choices, snakemake, AS_FLAGS)
    with comparison.ready_to_run(comparison.plan()):
        start_time = time.time()
        status = snakemake.execute()
    if status == 0 and not snakemake.settings.dryrun:
        _print_earlier_summary(start_time)
    return status


def _refuse_list_of_seeds(command_line: CommandLine) -> None:
    """Raise an error for `--seeds 1 2 3`, whose last numbers would be taken for targets."""
    if command_line.has("--seeds") and any(word.isdecimal() for word in command_line.positionals):
        raise DgflowError(
            "--seeds takes the number of seeds, not a list. For example, `--seeds 3` runs three "
            "seeds."
        )


def _take_dataset_path(command_line: CommandLine) -> Path:
    """Remove the dataset's path from the command line, and return it."""
    positionals = command_line.positionals
    for word in positionals:
        if Path(word).exists():
            positionals.remove(word)
            return Path(word)

    # An option that takes a list has swallowed the path in `--columns label=y data.csv`.
    for option in reversed(command_line.options):
        if option.can_spare_a_value() and Path(option.values[-1]).exists():
            return Path(option.values.pop())

    if not positionals:
        raise DgflowError(
            "none of the arguments is an existing folder, archive or table. Give the path of your "
            "dataset, as in `dgflow compare table.csv`."
        )
    return Path(positionals.pop(0))


def _print_earlier_summary(start_time: float) -> None:
    """Print the summary of the results if it was written before this run started.

    A run that makes the report prints the summary itself. Every run also removes an outdated
    summary, so one that is still there is correct.
    """
    report, summary = map(Path, WriteReport.OUTPUTS)
    if summary.exists() and summary.stat().st_mtime < start_time:
        lines = summary.read_text(encoding="utf-8").splitlines()
        print("", *map(terminal_safe, lines), f"Report: {report}", sep="\n")
