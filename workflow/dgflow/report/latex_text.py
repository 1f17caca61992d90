"""Turns text into LaTeX source that pdflatex typesets without any package."""

import re

from dgflow.report.names import DisplayNames
from dgflow.report.symbols import MINUS, SUBSCRIPTS, SUPERSCRIPTS, TEX_OF_SYMBOL
from dgflow.report.typography import with_minus_signs

_ESCAPES = {
    "&": r"\&",
    "%": r"\%",
    "$": r"\$",
    "#": r"\#",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the \\ before them.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\r": " ",
    "–": "--",
    "√": r"$\surd$",
    "°": r"$^\circ$",
    MINUS: "$-$",
    **{symbol: f"${command}$" for symbol, command in TEX_OF_SYMBOL.items()},
    "′": "$'$",
    "‘": "`",
    "“": "``",
}
_OPENING_QUOTE = re.compile(r"""(?<![^\s(])['"](?=\S)""")
_LOWERED = {small: normal.replace(MINUS, "-") for normal, small in SUBSCRIPTS.items()}
_RAISED = {
    small: normal.replace(MINUS, "-")
    for normal, small in SUPERSCRIPTS.items()
    if small not in _ESCAPES
}
_TOKEN = re.compile(
    rf"""
    (?P<lowered>[{"".join(_LOWERED)}]+)
    | (?P<raised>[{"".join(_RAISED)}]+)
    | .
    """,
    re.VERBOSE | re.DOTALL,
)


def latex_lines(text: str, names: DisplayNames) -> list[str]:
    """Return the source of each line of a text, with the maths of its display names typeset."""
    text = _OPENING_QUOTE.sub(lambda quote: "‘" if quote[0] == "'" else "“", text)
    source = "".join(
        f"${piece.tex}$" if piece.tex else _TOKEN.sub(_escape, piece.plain)
        for piece in names.find_maths(with_minus_signs(text))
    )
    return source.split("\n")


def latex_text(text: str, names: DisplayNames) -> str:
    """Return the source of a text as one line, with the maths of its display names typeset."""
    return " ".join(latex_lines(text, names))


def latex_caption(title: str, caption: str, label: str, names: DisplayNames) -> str:
    """Return the commands that give a float its caption and its label."""
    text = latex_text(f"{title}. {caption}".strip(), names)
    return rf"\caption{{{text}}}\label{{{label}}}"


def _escape(match: re.Match[str]) -> str:
    token = match[0]
    if match["lowered"]:
        return f"$_{{{''.join(_LOWERED[character] for character in token)}}}$"
    if match["raised"]:
        return f"$^{{{''.join(_RAISED[character] for character in token)}}}$"
    return _ESCAPES.get(token, token)
