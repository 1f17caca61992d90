r"""Reads the maths in display names, such as `IRM ($\lambda=10^2$)`.

Only a small part of TeX is accepted, which LaTeX and matplotlib both typeset without a package.
The TeX that is written out is rebuilt from what was parsed, so a name cannot run other commands.
Planning checks names with this module, which therefore imports no plotting library.
"""

import re
import string
import unicodedata
from collections import deque
from itertools import accumulate
from typing import NamedTuple

from dgflow.core.errors import suggest
from dgflow.report.symbols import MINUS, SUBSCRIPTS, SUPERSCRIPTS, SYMBOLS, TEX_OF_SYMBOL

FUNCTIONS = (r"\log", r"\ln", r"\exp", r"\min", r"\max")
FONTS = (r"\mathrm", r"\mathbf", r"\mathit", r"\mathsf", r"\mathcal")
ACCENTS = {r"\hat": "\u0302", r"\tilde": "\u0303", r"\bar": "\u0304"}
SPACES_AND_ESCAPES = {r"\,": " ", r"\;": " ", "\\ ": " ", r"\%": "%", r"\{": "{", r"\}": "}"}
COMMANDS = (*SYMBOLS, *FUNCTIONS, *FONTS, *ACCENTS, r"\text", r"\frac", r"\sqrt")
# matplotlib knows only the longer spellings.
ALIASES = {r"\le": r"\leq", r"\ge": r"\geq", r"\ne": r"\neq"}
ORDINARY_CHARACTERS = frozenset(string.ascii_letters + string.digits + "+=<>()[]/|,.:;!*")
# matplotlib's parser fails on groups that are nested much deeper.
MAX_NESTING = 4

_TOO_DEEP = f"nests more than {MAX_NESTING} groups in each other"
_DEPTH_CHANGES = {"{": 1, "}": -1}
_UNESCAPED_DOLLAR = re.compile(r"(?<!\\)\$")
_TOKEN = re.compile(r"\\text\s*\{[A-Za-z0-9 .,-]+\}|\\[A-Za-z]+|\\.|\S")


class Piece(NamedTuple):
    """A stretch of text or of maths."""

    plain: str
    """The piece in Unicode, such as `λ=10²`."""
    tex: str = ""
    """The TeX that goes between dollar signs. It is empty if the piece is text."""


def parse_name(name: str) -> list[Piece]:
    r"""Split a display name into pieces of text and of maths.

    Raises
    ------
    ValueError
        If the maths is broken, or uses a command that is not allowed.

    Examples
    --------
    >>> [piece.plain for piece in parse_name(r"IRM ($\lambda=10^2$)")]
    ['IRM (', 'λ=10²', ')']
    """
    parts = _UNESCAPED_DOLLAR.split(name)
    if len(parts) > 1 and any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError(
            r"has a control character. Between double quotes, YAML turns \a, \b or \t into one. "
            "Put the name in single quotes"
        )
    if _has_only_prices(parts):
        parts = [name]
    if len(parts) % 2 == 0:
        raise ValueError(r"has a $ that is never closed. For a dollar sign, write \$")

    pieces = []
    for index, part in enumerate(parts):
        if index % 2 == 1:
            pieces.append(_parse_formula(part))
        elif part:
            pieces.append(Piece(part.replace(r"\$", "$")))
    return pieces


def plain_name(name: str) -> str:
    """Return a display name with its maths in Unicode, for wherever maths cannot be typeset."""
    return "".join(piece.plain for piece in parse_name(name))


def _has_only_prices(parts: list[str]) -> bool:
    """Return whether the dollar signs between these parts are money, as in `$5 to $10`."""
    after_dollars = parts[1:]
    if any(re.search(r"[\\^_]", part) for part in after_dollars):
        return False
    return len(after_dollars) == 1 or all(part[:1].isdigit() for part in after_dollars)


def _parse_formula(source: str) -> Piece:
    # To TeX, a prime is a superscript.
    tokens = deque(_TOKEN.findall(source.replace("'", r"^{\prime}")))
    try:
        formula = _parse_sequence(tokens)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if tokens:
        raise ValueError("has a } that closes nothing")
    if not formula.plain.strip():
        raise ValueError(r"has nothing between two $. For a dollar sign, write \$")
    depth_changes = [_DEPTH_CHANGES.get(token, 0) for token in _TOKEN.findall(formula.tex)]
    if max(accumulate(depth_changes)) > MAX_NESTING:
        raise ValueError(_TOO_DEEP)
    return Piece(" ".join(formula.plain.split()), formula.tex)


def _parse_sequence(tokens: deque[str]) -> Piece:
    """Consume tokens up to the next unmatched closing brace, or to the end."""
    pieces: list[Piece] = []
    scripts_of_last_atom: set[str] = set()
    while tokens and tokens[0] != "}":
        if tokens[0] not in ("^", "_"):
            if pieces and pieces[-1].tex.strip() in FUNCTIONS and tokens[0] != "(":
                pieces.append(Piece(" "))
            pieces.append(_parse_atom(tokens))
            scripts_of_last_atom.clear()
            continue
        sign = tokens.popleft()
        if sign in scripts_of_last_atom:
            raise ValueError(f"has two {sign} in a row. Group them with braces")
        scripts_of_last_atom.add(sign)
        script = _parse_argument(tokens, sign)
        pieces.append(Piece(_plain_script(sign, script.plain), f"{sign}{{{script.tex}}}"))
    return Piece("".join(piece.plain for piece in pieces), "".join(piece.tex for piece in pieces))


def _parse_argument(tokens: deque[str], command: str) -> Piece:
    """Consume one symbol or one group in braces, and return it without the braces."""
    if not tokens or tokens[0] in ("}", "^", "_"):
        raise ValueError(f"has nothing after {command}")
    if tokens[0] != "{":
        return _parse_atom(tokens)
    tokens.popleft()
    group = _parse_sequence(tokens)
    if not tokens:
        raise ValueError("has a { that is never closed")
    tokens.popleft()
    if not group.tex:
        raise ValueError("has empty braces")
    return group


def _parse_atom(tokens: deque[str]) -> Piece:
    """Consume one character, one group in braces, or one command with its arguments."""
    if tokens[0] == "{":
        group = _parse_argument(tokens, "{")
        return Piece(group.plain, f"{{{group.tex}}}")
    token = tokens.popleft()
    if token in FONTS or token in ACCENTS:
        argument = _parse_argument(tokens, token)
        plain = unicodedata.normalize("NFC", argument.plain + ACCENTS.get(token, ""))
        return Piece(plain, f"{token}{{{argument.tex}}}")
    if token == r"\sqrt":
        if tokens and tokens[0] == "[":
            raise ValueError(r"has a root with an index. Write a power, such as x^{1/3}")
        argument = _parse_argument(tokens, token)
        return Piece(f"√{_bracketed(argument.plain)}", rf"\sqrt{{{argument.tex}}}")
    if token == r"\frac":
        numerator = _parse_argument(tokens, token)
        denominator = _parse_argument(tokens, token)
        plain = f"{_bracketed(numerator.plain)}/{_bracketed(denominator.plain)}"
        return Piece(plain, rf"\frac{{{numerator.tex}}}{{{denominator.tex}}}")
    return _parse_token(token)


def _parse_token(token: str) -> Piece:
    """Return the piece for a token that takes no argument."""
    token = ALIASES.get(token) or TEX_OF_SYMBOL.get(token, token)
    if token in ("-", MINUS):
        return Piece(MINUS, "-")
    if token in ORDINARY_CHARACTERS:
        return Piece(token, token)
    if token in SPACES_AND_ESCAPES:
        return Piece(SPACES_AND_ESCAPES[token], token)
    # The space ends a command's name, in case a letter follows.
    if token in SYMBOLS:
        return Piece(SYMBOLS[token], f"{token} ")
    if token in FUNCTIONS:
        return Piece(token[1:], f"{token} ")
    if token.startswith(r"\text") and token.endswith("}"):
        # LaTeX has \text only with amsmath.
        words = token[token.index("{") + 1 : -1]
        spaced_words = words.replace(" ", "\\ ")
        return Piece(words, rf"\mathrm{{{spaced_words}}}")
    if token == r"\text":
        raise ValueError(r"needs only letters, digits and spaces in the braces of \text")
    if token.startswith("\\"):
        # `suggest` ignores case, and offers the later of two such commands as \Lambda and \lambda.
        advice = suggest(token, sorted(COMMANDS))
        raise ValueError(f"uses {token}, which dgflow does not typeset. {advice}")
    raise ValueError(f"has '{token}' in its maths. Put it outside the dollar signs")


def _plain_script(sign: str, text: str) -> str:
    """Return a superscript or subscript in Unicode's small characters, if it has them all."""
    small_characters = SUPERSCRIPTS if sign == "^" else SUBSCRIPTS
    if all(character in small_characters for character in text):
        return "".join(small_characters[character] for character in text)
    return sign + _bracketed(text)


def _bracketed(text: str) -> str:
    return text if text.isalnum() else f"({text})"
