"""The arguments of the commands that take a saved model: `predict`, `evaluate` and `export`.

As in `main.py`, a command is imported only when it is run.
"""

import argparse
from pathlib import Path

from dgflow.core.assumptions import ASSUMPTIONS


def set_up_predict(command: argparse.ArgumentParser) -> None:
    """Add the arguments of `dgflow predict` to its parser."""
    _add_model(command)
    command.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="an image or a .txt file, a folder of them, a table or an array",
    )
    command.add_argument(
        "--probabilities", action="store_true", help="add a column p_<class> for each class"
    )
    command.add_argument(
        "--target-accuracy",
        type=float,
        metavar="FRACTION",
        help="add the column `review`, which marks what to check so that the rest reach this",
    )
    command.add_argument(
        "--unusual",
        action="store_true",
        help="add the column `unusual`, which marks examples unlike anything in training",
    )
    _add_scoring_flags(command)
    command.set_defaults(handler=_predict)


def set_up_evaluate(command: argparse.ArgumentParser) -> None:
    """Add the arguments of `dgflow evaluate` to its parser."""
    _add_model(command)
    command.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="a table, an array, or a folder such as class/image",
    )
    command.add_argument("--json", action="store_true", help="print the result as JSON")
    for role in ("label", "domain", "group"):
        command.add_argument(
            f"--{role}", metavar="COLUMN", help=f"the {role}'s column, if it has another name now"
        )
    page = command.add_mutually_exclusive_group()
    page.add_argument("--page", type=Path, metavar="FILE", help="by default evaluation.html")
    page.add_argument("--no-page", action="store_true", help="write no page")
    _add_scoring_flags(command)
    command.set_defaults(handler=_evaluate)


def set_up_export(command: argparse.ArgumentParser) -> None:
    """Add the arguments of `dgflow export` to its parser."""
    _add_model(command)
    command.add_argument("output", type=Path, metavar="OUT.onnx", help="the file to write")
    command.add_argument(
        "--accept",
        action="append",
        default=[],
        choices=["other_version"],
        help="load an estimator that another release of scikit-learn fitted",
    )
    command.set_defaults(handler=_export)


def _add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=Path, metavar="MODEL", help="a file in results/models")
    command.add_argument(
        "--weights", type=Path, help="for the linear study: the backbone's file, if it has moved"
    )


def _add_scoring_flags(command: argparse.ArgumentParser) -> None:
    """Add the flags of a command that runs a saved model."""
    command.add_argument(
        "--accept",
        nargs="+",
        action="extend",
        default=[],
        choices=ASSUMPTIONS,
        metavar="NAME",
        help=f"go on in spite of what a message names: {', '.join(ASSUMPTIONS)}",
    )
    command.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")


def _predict(options: argparse.Namespace) -> int:
    from dgflow.cli.predict import predict

    return predict(
        options.model,
        options.input,
        options.weights,
        options.device,
        options.probabilities,
        options.accept,
        options.unusual,
        options.target_accuracy,
    )


def _evaluate(options: argparse.Namespace) -> int:
    from dgflow.cli.evaluate import evaluate

    return evaluate(
        options.model,
        options.input,
        columns={"label": options.label, "domain": options.domain, "group": options.group},
        page=False if options.no_page else options.page or True,
        as_json=options.json,
        weights=options.weights,
        device=options.device,
        accept=options.accept,
    )


def _export(options: argparse.Namespace) -> int:
    from dgflow.cli.export import export

    return export(options.model, options.output, options.weights, options.accept)
