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
        help="the examples: an image, a .txt file, a folder of either, a table or an array file",
    )
    command.add_argument(
        "--probabilities",
        action="store_true",
        help="add a column p_<class> with the probability of each class",
    )
    command.add_argument(
        "--target-accuracy",
        type=float,
        metavar="FRACTION",
        help="add a column `review` that marks the least confident predictions, so that the rest "
        "are expected to reach this accuracy, such as 0.95",
    )
    command.add_argument(
        "--unusual",
        action="store_true",
        help="add a column `unusual` that marks examples unlike the training data",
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
        help="the examples: a table, an array file, or a folder with a subfolder for each class",
    )
    command.add_argument("--json", action="store_true", help="print the result as JSON")
    for role in ("label", "domain", "group"):
        command.add_argument(
            f"--{role}",
            metavar="COLUMN",
            help=f"the {role} column, if its name differs from that in training",
        )
    page = command.add_mutually_exclusive_group()
    page.add_argument(
        "--page",
        type=Path,
        metavar="FILE",
        help="where to write the HTML page of results (default: evaluation.html)",
    )
    page.add_argument("--no-page", action="store_true", help="do not write the HTML page")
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
        help="load an estimator that was fitted with another version of scikit-learn",
    )
    command.set_defaults(handler=_export)


def _add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "model", type=Path, metavar="MODEL", help="a saved model: an .npz file from results/models"
    )
    command.add_argument(
        "--weights",
        type=Path,
        help="the backbone's weights, if they have moved (only for models of the `linear` study)",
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
        help="continue despite a failed check; its error message gives the name to use: "
        f"{', '.join(ASSUMPTIONS)}",
    )
    command.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="where to run the backbone (default: auto, which uses a GPU if there is one)",
    )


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
