"""Parses the command line. Each command imports what it needs only when it is run."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from dgflow import __version__
from dgflow.cli.dataset_flags import add_flags, settings_in
from dgflow.core.errors import DgflowError
from dgflow.core.layout import PRESETS
from dgflow.core.threads import ONE_THREAD

EXAMPLES = {
    "compare": """\
  dgflow compare photos/birds       which method holds on a new domain of your data
  dgflow compare table.csv --cores 4""",
    "init": """\
  dgflow init                       a small run on digits, with no download
  dgflow init --data photos/birds   your folder of domain/class/image, archive or table
  dgflow init --preset paper --slurm""",
    "estimate": """\
  dgflow estimate
  dgflow estimate --cores 8 --configfile larger.yaml""",
    "run": """\
  dgflow run                        everything, on all cores
  dgflow run -n                     show what would run
  dgflow run linear_selection       one table, and only what it needs
  dgflow run partial                report on whatever has finished
  dgflow run --profile slurm        submit to a cluster""",
    "check": """\
  dgflow check photos/birds
  dgflow check digits --layout '{domain}/*/*_{label}.jpg'
  dgflow check scans.csv --columns domain=site label=tumor
  dgflow check birds                a dataset of ./config.yaml, with its settings
  dgflow check my_algorithm.py      its hooks, and whether it trains and resumes""",
    "check-gpu": """\
  dgflow check-gpu
  srun --gres=gpu:1 --cpus-per-task=4 --mem=16G dgflow check-gpu""",
    "predict": """\
  dgflow predict results/models/compare/birds/recommended.npz new_photos > labels.csv
  dgflow predict recommended.npz table.csv --probabilities""",
}
PURPOSES = {
    "compare": "compare methods on a dataset, from its files to a recommendation",
    "init": "write a commented config.yaml in this folder",
    "estimate": "show the jobs, time and disk that `run` still needs",
    "run": "run ./config.yaml; other arguments go to Snakemake",
    "check": "show what is wrong with a dataset, or with an algorithm's file",
    "check-gpu": "test this machine's GPU, and time it beside plain PyTorch",
    "predict": "label images or features with a saved model, as CSV of id, label, score",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Names can be in any script, whatever the locale.
    asks_for_help = bool({"-h", "--help"} & set(words))
    try:
        # Before parsing, so that every argument reaches Snakemake as it was typed.
        if words[:1] == ["run"] and not asks_for_help:
            from dgflow.cli.run import run

            run(words[1:])
        if words[:1] == ["compare"] and not asks_for_help:
            from dgflow.cli.compare import compare

            # The dataset's flags are ours, and all others go on to Snakemake.
            own = argparse.ArgumentParser("dgflow compare", add_help=False, allow_abbrev=False)
            add_flags(own)
            flags, others = own.parse_known_args(words[1:])
            path = _parser().parse_args(["compare", *others[:1]]).path
            return compare(path, settings_in(flags), others[1:])
        return _dispatch(_parser().parse_args(words))
    except DgflowError as error:
        print(f"dgflow: {error}", file=sys.stderr)
    except BrokenPipeError:
        sys.stderr.close()  # The reader, such as `head`, has had enough.
    except OSError as error:
        print(f"dgflow: {error.filename or 'output'}: {error.strerror or error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 2


def _dispatch(arguments: argparse.Namespace) -> int:
    if arguments.command == "init":
        from dgflow.cli.init import init

        return init(arguments.preset, arguments.data, arguments.slurm, settings_in(arguments))
    if arguments.command == "check" and _is_python(Path(arguments.path)):
        from dgflow.cli.check_algorithm import check_algorithm

        return check_algorithm(Path(arguments.path))
    if arguments.command == "check":
        from dgflow.cli.check import check

        return check(arguments.path, settings_in(arguments))
    if arguments.command == "estimate":
        # As in a job. The libraries read these as they load.
        os.environ.update(ONE_THREAD)
        from dgflow.cli.estimate import estimate

        return estimate(arguments.configfile, arguments.cores)
    if arguments.command == "check-gpu":
        from dgflow.cli.check_gpu import check_gpu

        return check_gpu()
    from dgflow.cli.predict import predict

    options = arguments.weights, arguments.device, arguments.probabilities
    return predict(arguments.model, arguments.input, *options)


def _is_python(path: Path) -> bool:
    return path.suffix == ".py" and not path.is_dir()


def _count(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"should be a number from 1, or all, not '{text}'")
    return None if text == "all" else int(text)


def _parser() -> argparse.ArgumentParser:
    plain = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="dgflow",
        description="Domain generalization experiments, from images to a recommendation.",
        epilog="examples:\n" + "\n".join(lines.splitlines()[0] for lines in EXAMPLES.values()),
        formatter_class=plain,
    )
    parser.add_argument("--version", action="version", version=f"dgflow {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    compare, init, estimate, run, check, _, predict = (
        commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=f"examples:\n{EXAMPLES[name]}",
            formatter_class=plain,
        )
        for name, purpose in PURPOSES.items()
    )
    compare.add_argument("path", type=Path, metavar="PATH", help="a folder, archive or table")
    compare.add_argument("arguments", nargs="*", help="options, as for dgflow run")
    start = init.add_mutually_exclusive_group()
    start.add_argument("--preset", choices=sorted(file.stem for file in PRESETS.glob("*.yaml")))
    start.add_argument(
        "--data", type=Path, metavar="PATH", help="write experiments for this dataset"
    )
    init.add_argument("--slurm", action="store_true", help="also write a SLURM profile to edit")
    estimate.add_argument("--cores", "-c", type=_count, metavar="N", help="by default all")
    estimate.add_argument(
        "--configfile", type=Path, nargs="+", default=[], metavar="FILE", help="as for dgflow run"
    )
    run.add_argument("arguments", nargs="*", help="targets and options; see snakemake --help")
    check.add_argument(
        "path", metavar="PATH", help="a folder, archive, table or dataset's name; or a .py file"
    )
    for command in (compare, init, check):
        add_flags(command)
    predict.add_argument("model", type=Path, metavar="MODEL", help="a file in results/models")
    predict.add_argument(
        "input", type=Path, metavar="INPUT", help="an image, a folder of them, a table or an array"
    )
    predict.add_argument(
        "--probabilities", action="store_true", help="add a column p_<class> for each class"
    )
    predict.add_argument(
        "--weights", type=Path, help="for the linear study: the backbone's file, if it has moved"
    )
    predict.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    return parser
