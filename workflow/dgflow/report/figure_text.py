"""Gives a figure's text its minus signs, its maths and its fonts."""

from collections.abc import Callable
from functools import partial

from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import Formatter, FuncFormatter

from dgflow.report.fonts import find_fonts, is_in_base_font, replace_with_code_points
from dgflow.report.names import DisplayNames
from dgflow.report.typography import with_minus_signs


def typeset(figure: Figure, names: DisplayNames) -> tuple[list[str], set[str]]:
    """Rewrite all of a figure's text in place.

    Returns
    -------
    families : list of str
        The font families that the figure needs.
    missing : set of str
        The characters that no installed font can draw. They are now shown as code points.
    """
    # Asking for the tick labels makes matplotlib fill them in. Shared axes have one formatter.
    tick_labels = {axis.major: (axis, axis.get_majorticklabels()) for axis in figure.findobj(Axis)}
    texts = figure.findobj(Text)
    families, missing = find_fonts([text.get_text() for text in texts])

    def rewrite(text: str) -> str:
        plain_text = replace_with_code_points(with_minus_signs(text), missing)
        return _as_mathtext(text, names) or plain_text

    # matplotlib sets tick labels again whenever it draws, so their formatter has to change.
    for axis, labels in tick_labels.values():
        if any(rewrite(label.get_text()) != label.get_text() for label in labels):
            rewritten = partial(_format_tick, axis.get_major_formatter(), rewrite)
            axis.set_major_formatter(FuncFormatter(rewritten))
    for text in texts:
        if _as_mathtext(text.get_text(), names):
            text.set_parse_math(True)
        text.set_text(rewrite(text.get_text()))
        text.set_fontfamily(families)
    return families, missing


def _format_tick(
    formatter: Formatter, rewrite: Callable[[str], str], value: float, position: int | None
) -> str:
    return rewrite(formatter(value, position))


def _as_mathtext(text: str, names: DisplayNames) -> str | None:
    """Return the text in matplotlib's notation for maths, or None if it is to stay plain."""
    pieces = list(names.find_maths(with_minus_signs(text)))
    if not any(piece.tex for piece in pieces):
        return None
    source = "".join(
        f"${piece.tex}$" if piece.tex else piece.plain.replace("$", r"\$") for piece in pieces
    )
    # In a text with maths, matplotlib cannot take missing characters from other fonts.
    return source if is_in_base_font(source) else None
