"""`dgflow compare` writes a config for one dataset, runs it, and prints the recommendation."""

import time
from collections.abc import Sequence
from pathlib import Path

from snakemake.cli import parse_config

from dgflow.cli.arguments import BriefParser, CommandLine, join_options, split_arguments
from dgflow.cli.dataset_flags import (
    FLAGS,
    DatasetSettings,
    add_dataset_flags,
    flag_name,
    make_dataset_entry,
    read_dataset_flags,
)
from dgflow.cli.init import render_config, survey_dataset
from dgflow.cli.printing import print_section
from dgflow.cli.project import CONFIG_FILE
from dgflow.cli.run import SnakemakeCall, prepare_snakemake
from dgflow.cli.summary import print_summary
from dgflow.core.errors import DgflowError
from dgflow.core.files import require_writable, write_text
from dgflow.core.memo import stop_writing
from dgflow.inputs.settings import DatasetEntry
from dgflow.pipeline.config import Config, experiments_of, load_config
from dgflow.studies.shared.jobs import WriteReport

COMPARISON_TEMPLATE = """\
experiments:
  - {{study: compare, {inputs}}}

studies:
  compare:
    methods: [linear, ERM, CORAL] # or any other algorithm, or your own
    metric: accuracy # or balanced_accuracy, macro_f1, worst_class, auroc, log_loss
    splits: auto # or leave_one_out, single_source, {{folds: 5}}, or a list of your own
"""


def compare(arguments: Sequence[str]) -> int:
    """Compare methods on a dataset, and return Snakemake's exit status.

    The current folder becomes the project. If it has a config.yaml already, that file is run as it
    is, provided that it compares methods on the same dataset with the same settings.

    Parameters
    ----------
    arguments : sequence of str
        The dataset's path, the flags that say how to read it, and any targets and options of
        `dgflow run`, in any order.
    """
    flag_parser = BriefParser(add_help=False)
    add_dataset_flags(flag_parser)
    command_line = split_arguments(arguments, flag_parser)
    path = _take_dataset_path(command_line)
    flags = command_line.take([flag_name(setting) for setting in FLAGS])
    settings = read_dataset_flags(flag_parser.parse_args(join_options(flags)))
    snakemake = prepare_snakemake(command_line)

    if Path.cwd().is_relative_to(path.resolve()):
        raise DgflowError(f"results would be written among the data in {path}. Run this elsewhere.")
    if CONFIG_FILE.exists():
        if snakemake.settings.dryrun:
            stop_writing()
        survey = survey_dataset(_find_matching_entry(path, settings, snakemake), settings)
    else:
        require_writable(Path())
        survey = survey_dataset(make_dataset_entry(path, settings), settings)

    print_summary(survey)
    print_section("Warnings", survey.warnings)
    print_section("Notes", survey.notes)
    if not CONFIG_FILE.exists():
        write_text(CONFIG_FILE, render_config(path, settings, survey, COMPARISON_TEMPLATE))
        print(f"\nWrote {CONFIG_FILE}. To change the comparison, edit it and run this again.")
    print(flush=True)

    start_time = time.time()
    status = snakemake.execute()
    if status == 0 and not snakemake.settings.dryrun:
        _print_earlier_summary(start_time)
    return status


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
            "no argument is the path of a folder, archive or table. "
            "Name your dataset, as in `dgflow compare table.csv`."
        )
    return Path(positionals.pop(0))


def _find_matching_entry(
    path: Path, settings: DatasetSettings, snakemake: SnakemakeCall
) -> DatasetEntry:
    """Return the config's entry for this dataset with these settings, which must be compared."""
    overrides = parse_config(snakemake.settings.config)
    config = load_config(map(Path, snakemake.settings.configfile or []), overrides)
    entries = _find_compared_entries(path, config)
    if not entries:
        raise DgflowError(
            f"{CONFIG_FILE} has no `compare` experiment on {path}, and is left as it is. "
            "Add one there, or run this in another folder."
        )
    # The flags agree with an entry if applying them changes nothing.
    for entry in entries:
        if make_dataset_entry(path, settings, base=entry) == entry:
            return entry
    raise DgflowError(
        f"{CONFIG_FILE} reads {path} with other settings than these flags, "
        "and is left as it is. Change them there."
    )


def _find_compared_entries(path: Path, config: Config) -> list[DatasetEntry]:
    """Return the config's datasets that have this path and are in a `compare` experiment."""
    entries = []
    for experiment in experiments_of(config).values():
        if experiment.study != "compare":
            continue
        for name in experiment.datasets:  # type: ignore[attr-defined]
            entry = config.datasets[name]
            entry_path = entry.runtime().path
            if entry_path and entry_path.resolve() == path.resolve():
                entries.append(entry)
    return entries


def _print_earlier_summary(start_time: float) -> None:
    """Print the summary of the results if it was written before this run started.

    A run that makes the report prints the summary itself. Every run also removes an outdated
    summary, so one that is still there is correct.
    """
    report, summary = map(Path, WriteReport.OUTPUTS)
    if summary.exists() and summary.stat().st_mtime < start_time:
        print(f"\n{summary.read_text(encoding='utf-8')}Report: {report}")
