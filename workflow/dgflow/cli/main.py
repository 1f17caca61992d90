"""Parse the command line and call the chosen subcommand.

Each subcommand is imported only when it is run. That keeps `dgflow --help` fast, and lets
`dgflow check-gpu` work where Snakemake and pydantic are not installed.
"""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from dgflow import __version__
from dgflow.cli.comparison_flags import add_comparison_flags
from dgflow.cli.dataset_flags import add_dataset_flags, read_dataset_flags
from dgflow.cli.help_texts import HELP
from dgflow.cli.model_flags import set_up_evaluate, set_up_export, set_up_predict
from dgflow.cli.tensorboard import set_up_tensorboard
from dgflow.core.errors import DgflowError, describe_os_error
from dgflow.core.layout import PRESETS
from dgflow.core.threads import ONE_THREAD

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run the dgflow command, and return its exit status.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program's name. By default they are read from `sys.argv`.

    Returns
    -------
    int
        The subcommand's own status, or 2 after an error, or 130 after Ctrl-C. A run that is stopped
        by another signal exits with 128 plus its number.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names of classes and domains can be in any script, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        return _dispatch(arguments)
    except DgflowError as error:
        print(f"dgflow: {error}", file=sys.stderr)
    except BrokenPipeError:
        # The program that reads our output, such as `head`, has stopped reading.
        sys.stderr.close()
    except OSError as error:
        print(f"dgflow: {describe_os_error(error)}", file=sys.stderr)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return EXIT_ERROR


def _dispatch(arguments: list[str]) -> int:
    """Call the subcommand that the first argument names."""
    asks_for_help = "-h" in arguments or "--help" in arguments
    if arguments and arguments[0] in ("run", "compare") and not asks_for_help:
        # These two bypass the parser, because they take Snakemake's options too.
        return _start_run(arguments[0], arguments[1:])
    options = _build_parser().parse_args(arguments)
    return options.handler(options)


def _start_run(command: str, arguments: list[str]) -> int:
    """Call `dgflow run` or `dgflow compare`, which a signal can stop even while they import."""
    from dgflow.pipeline.stopping import stop_on_signals

    stop_on_signals()
    # Imports and planning create many objects and little garbage. At Python's own settings, the
    # search for that garbage takes a quarter of a small run's start and end.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)

    if command == "compare":
        from dgflow.cli.compare import compare

        return compare(arguments)

    from dgflow.cli.run import run

    return run(arguments)


def _init(options: argparse.Namespace) -> int:
    from dgflow.cli.init import init

    return init(options.preset, options.data, options.slurm, read_dataset_flags(options))


def _estimate(options: argparse.Namespace) -> int:
    # Time the work on one thread, as in a job. The libraries read these variables on import.
    os.environ.update(ONE_THREAD)
    from dgflow.cli.estimate import estimate

    return estimate(options.configfile, options.cores)


def _check(options: argparse.Namespace) -> int:
    """Check an algorithm if the path is a Python file, and a dataset otherwise."""
    path = Path(options.path)
    if path.suffix == ".py" and not path.is_dir():
        from dgflow.cli.check_algorithm import check_algorithm

        return check_algorithm(path)

    from dgflow.cli.check import check

    return check(options.path, read_dataset_flags(options))


def _check_gpu(options: argparse.Namespace) -> int:
    from dgflow.cli.check_gpu import check_gpu

    return check_gpu()


def _build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = argparse.ArgumentParser(
        prog="dgflow",
        description="Run domain generalization experiments on images, tables and text.",
        epilog=_format_examples([command.examples[0] for command in HELP.values()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"dgflow {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(
            name,
            help=HELP[name].summary,
            description=HELP[name].summary,
            epilog=_format_examples(HELP[name].examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    compare = add_command("compare")
    compare.add_argument(
        "path", type=Path, metavar="PATH", help="the dataset: a folder, archive or table"
    )
    compare.add_argument("arguments", nargs="*", help="targets and options, as for `dgflow run`")
    add_comparison_flags(compare)
    add_dataset_flags(compare)

    init = add_command("init")
    source = init.add_mutually_exclusive_group()
    source.add_argument(
        "--preset",
        choices=sorted(file.stem for file in PRESETS.glob("*.yaml")),
        help="write a built-in config that reproduces the papers: reduced for a laptop, or in full",
    )
    source.add_argument(
        "--data",
        type=Path,
        metavar="PATH",
        help="write a config that runs every study on this dataset",
    )
    init.add_argument("--slurm", action="store_true", help="also write a SLURM profile to edit")
    add_dataset_flags(init)
    init.set_defaults(handler=_init)

    estimate = add_command("estimate")
    estimate.add_argument(
        "--cores",
        "-c",
        type=_parse_cores,
        metavar="N",
        help="the number of cores to estimate for (default: all)",
    )
    estimate.add_argument(
        "--configfile",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="config files that override config.yaml, as for `dgflow run`",
    )
    estimate.set_defaults(handler=_estimate)

    run = add_command("run")
    run.add_argument(
        "arguments",
        nargs="*",
        help="targets to make, and Snakemake's options (see `snakemake --help`)",
    )

    check = add_command("check")
    check.add_argument(
        "path",
        metavar="PATH",
        help="a folder, archive or table; a dataset's name in config.yaml; or an algorithm's file",
    )
    add_dataset_flags(check)
    check.set_defaults(handler=_check)

    check_gpu = add_command("check-gpu")
    check_gpu.set_defaults(handler=_check_gpu)

    set_up_predict(add_command("predict"))
    set_up_evaluate(add_command("evaluate"))
    set_up_export(add_command("export"))
    set_up_tensorboard(add_command("tensorboard"))
    return parser


def _format_examples(examples: list[str]) -> str:
    return "\n  ".join(["examples:", *examples])


def _parse_cores(text: str) -> int | None:
    """Return the number of cores, or None for "all"."""
    if text == "all":
        return None
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(
            f"should be a positive whole number or 'all', not '{text}'"
        )
    return int(text)
