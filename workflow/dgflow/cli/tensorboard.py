"""`dgflow tensorboard` writes the learning curves of finished runs as TensorBoard's event files."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import format_count

DEFAULT_TABLE = Path("results/tables/learning_curves.csv")
EVENTS_FOLDER = Path("results/tensorboard")


def set_up_tensorboard(parser: argparse.ArgumentParser) -> None:
    """Add the subcommand's argument and its handler to its parser."""
    parser.add_argument(
        "table",
        type=Path,
        nargs="?",
        default=DEFAULT_TABLE,
        metavar="TABLE",
        help=f"the table of learning curves (default: {DEFAULT_TABLE})",
    )
    parser.set_defaults(handler=lambda options: tensorboard(options.table))


def tensorboard(table: Path) -> int:
    """Write the event files, print how to view them, and return the exit status."""
    if find_spec("tensorboard") is None:
        raise DgflowError(
            "this command needs the package tensorboard. Install it with "
            "`pip install '.[tensorboard]'` in dgflow's source folder."
        )
    if not table.is_file():
        raise DgflowError(
            f"{table} does not exist. In a project that trains networks, "
            "`dgflow run learning_curves` makes the table."
        )
    from dgflow.studies.networks.event_files import write_event_files

    n_trials = write_event_files(table, EVENTS_FOLDER)
    print(f"Wrote the curves of {format_count(n_trials, 'trial')}. To view them, run:")
    print(f"  tensorboard --logdir {EVENTS_FOLDER}")
    return 0
