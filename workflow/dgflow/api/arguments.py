"""Split a command line into options and other words, by the options that Snakemake really has.

Snakemake's own parser knows every abbreviation and spelling. But it wants all targets in one place,
and answers a mistake with its whole usage. So its options are copied to a more lenient parser here.
"""

import argparse
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from snakemake.cli import get_argument_parser

from dgflow.core.errors import DgflowError, suggest


class Option(NamedTuple):
    """One option of a command line, with its full name however it was typed."""

    name: str
    values: list[str]
    nargs: int | str | None = None
    """This is the number of values that the option takes, in argparse's notation."""

    def to_words(self) -> list[str]:
        """Return the option as it would be typed."""
        if len(self.values) == 1 and self.values[0].startswith("-"):
            return [f"{self.name}={self.values[0]}"]
        return [self.name, *self.values]

    def can_spare_a_value(self) -> bool:
        """Return whether the option would still be complete without its last value."""
        if self.nargs == argparse.ONE_OR_MORE:
            return len(self.values) > 1
        return self.nargs in (argparse.OPTIONAL, argparse.ZERO_OR_MORE) and bool(self.values)


@dataclass
class CommandLine:
    """A command line's options, and the words that belong to none of them."""

    positionals: list[str]
    options: list[Option]

    def has(self, *names: str) -> bool:
        """Return whether any of these options is given."""
        return any(option.name in names for option in self.options)

    def take(self, names: Collection[str]) -> list[Option]:
        """Remove the options of these names, and return them."""
        taken = [option for option in self.options if option.name in names]
        self.options = [option for option in self.options if option.name not in names]
        return taken


class BriefParser(argparse.ArgumentParser):
    """A parser that raises a `DgflowError` in place of printing its usage."""

    def error(self, message: str) -> NoReturn:
        """Raise the message as an error."""
        raise DgflowError(message)


class _RecordOption(argparse.Action):
    """An action that adds its option to the list `options`, and leaves the values as text."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, typed_name: object = None
    ) -> None:
        if not isinstance(values, list):
            values = [] if values is None else [values]
        namespace.options.append(Option(self.dest, values, self.nargs))


def split_arguments(
    arguments: Sequence[str], own_parser: argparse.ArgumentParser | None = None
) -> CommandLine:
    """Split arguments that may come in any order, and refuse an unknown option.

    Parameters
    ----------
    arguments : sequence of str
        The words after the subcommand.
    own_parser : ArgumentParser, optional
        A parser with further options, which the subcommand has besides Snakemake's.

    Examples
    --------
    >>> split_arguments(["-kc4", "report"]).has("--cores")
    True
    """
    actions = list(get_argument_parser()._actions)
    if own_parser:
        actions += own_parser._actions

    parser = BriefParser(add_help=False)
    for action in actions:
        if action.option_strings:
            spellings = action.option_strings
            name = _long_names(spellings)[0]
            parser.add_argument(*spellings, dest=name, nargs=action.nargs, action=_RecordOption)
    parsed, others = parser.parse_known_args(arguments, argparse.Namespace(options=[]))

    positionals = [word for word in others if word != "--"]
    for word in positionals:
        if word.startswith("-"):
            name, _, _ = word.partition("=")
            raise DgflowError(_describe_unknown(name, _long_names(parser._option_string_actions)))
    return CommandLine(positionals, parsed.options)


def join_options(options: Iterable[Option]) -> list[str]:
    """Return the words of a command line with these options."""
    return [word for option in options for word in option.to_words()]


def _long_names(spellings: Iterable[str]) -> list[str]:
    return [spelling for spelling in spellings if spelling.startswith("--")]


def _describe_unknown(name: str, known_names: list[str]) -> str:
    suggestion = suggest(name, known_names)
    if not suggestion.startswith("Did you mean"):
        # There are too many options to list.
        suggestion = "See --help, and `snakemake --help`."
    return f"unknown option {name}. {suggestion}"
