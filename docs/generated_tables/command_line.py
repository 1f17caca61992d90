"""Prints the tables of reference/command-line.md from the parsers behind `dgflow --help`."""

import argparse
import re

from dgflow.cli.dataset_flags import FLAGS
from dgflow.cli.main import _build_parser
from generated_tables.markdown import print_table

# A terminal has no font for code, so the help texts leave it plain or put it in quotes. This finds
# text that is marked as code already, a quoted pattern, or a word that only code would contain.
CODE = re.compile(
    r"`(?P<marked>[^`]+)`"
    r"|(?P<quoted>'\S*[{*]\S*')"
    r"|(?P<word>(?<!\S)-[-\w]+|[\w/]+[_=<][\w<>=]+(?:\.\w+)?)"
)


def commands() -> None:
    """Print each command with its summary."""
    rows = []
    for name, parser in _parser_by_command().items():
        summary = (parser.description or "").split("\n\n")[0]
        rows.append([f"[`dgflow {name}`](#dgflow-{name})", _to_markdown(summary)])
    print_table(["Command", "Purpose"], rows)


def arguments(command: str) -> None:
    """Print a command's arguments, apart from the flags for reading a dataset."""
    actions = _parser_by_command()[command]._actions
    # `arguments` stands for Snakemake's options, which the page describes itself.
    left_out = {"help", "arguments"}
    if command in ("check", "compare", "init"):
        left_out.update(FLAGS)
    _print_actions([action for action in actions if action.dest not in left_out])


def dataset_flags() -> None:
    """Print the flags that say how to read a dataset."""
    actions = _parser_by_command()["check"]._actions
    _print_actions([action for action in actions if action.dest in FLAGS])


def _parser_by_command() -> dict[str, argparse.ArgumentParser]:
    actions = _build_parser()._actions
    (subparsers,) = [action for action in actions if isinstance(action, argparse._SubParsersAction)]
    return dict(subparsers.choices)


def _print_actions(actions: list[argparse.Action]) -> None:
    rows = [[_usage(action), _meaning(action)] for action in actions]
    print_table(["Argument", "Meaning"], rows)


def _usage(action: argparse.Action) -> str:
    """Return an argument as it is typed, such as "`--cores N`, `-c N`"."""
    if not action.option_strings:
        return f"`{action.metavar}`"

    if action.nargs == 0:
        values = []
    elif isinstance(action.metavar, tuple):
        values = list(action.metavar)
    elif _choices(action):
        values = ["CHOICE"]
    else:
        values = [action.metavar or action.dest.upper()]
    if action.nargs == argparse.ONE_OR_MORE:
        values.append("...")
    return ", ".join(f"`{' '.join([flag, *values])}`" for flag in action.option_strings)


def _meaning(action: argparse.Action) -> str:
    """Return an argument's help text, followed by any choices that it does not mention."""
    help_text = action.help or ""
    sentences = [_to_markdown(help_text)] if help_text else []
    choices = _choices(action)
    if not all(choice in help_text for choice in choices):
        sentences.append(f"Choices: {', '.join(f'`{choice}`' for choice in choices)}.")
    return " ".join(sentences)


def _choices(action: argparse.Action) -> list[str]:
    """Return the values that a flag allows. Some flags list them as "a|b" in their metavar."""
    if isinstance(action.metavar, str) and "|" in action.metavar:
        return action.metavar.split("|")
    return list(action.choices or [])


def _to_markdown(help_text: str) -> str:
    """Return a help text as a sentence on one line, with its code in backticks."""
    text = " ".join(help_text.split()).removesuffix(".")
    text = CODE.sub(lambda match: f"`{match['marked'] or match[0]}`", text)
    return f"{text[0].upper()}{text[1:]}."
