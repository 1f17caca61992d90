"""How tables and figures show names: under which display name, with what maths, in what order.

Studies only ever handle a display name in its plain form, such as `IRM (λ=10²)`, which suits HTML,
Markdown, CSV and the terminal. The writers of LaTeX and of figures find those plain forms again in
their finished text, and typeset them. No other text is read as maths, whatever dollar signs it has.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from dgflow.core.names import displayed
from dgflow.report.maths import Piece, parse_name, plain_name

# A label can join several names, as in "ERM, balanced" or "fine-tuned ERM on resnet50 *".
_BEFORE_A_NAME = r"(?:^|(?<=, )|(?<= on )|(?<=^fine-tuned ))"
_AFTER_A_NAME = r"(?=$|, | on | \(| \*$)"

# Wrapping and typesetting may have replaced these characters of a name, so each has a pattern.
_VARIANTS = {" ": r"\s", "-": "[-−]", "'": "['‘]", '"': '["“]'}


class DisplayNames:
    r"""The config's `display_names` and `display_order`.

    Parameters
    ----------
    names : mapping of str to str
        The display name of each name, which may have maths between dollar signs.
    order : sequence of str
        The names to put first, as they are called in the config and the data.

    Attributes
    ----------
    plain : dict of str to str
        The display name of each name, with its maths in Unicode.

    Examples
    --------
    >>> names = DisplayNames({"IRM": r"IRM ($\lambda=10^2$)"}, order=["IRM"])
    >>> sorted(["ERM", names.show("IRM")], key=names.sort_key)
    ['IRM (λ=10²)', 'ERM']
    """

    def __init__(self, names: Mapping[str, str] | None = None, order: Sequence[str] = ()) -> None:
        names = names or {}
        self.plain = {name: plain_name(display_name) for name, display_name in names.items()}

        self._places = {self.show(name): place for place, name in enumerate(order)}
        self._last_place = len(order)
        # Of two names that start alike, the longer must be tried first.
        shown_names = sorted({*self._places, *self.plain.values()}, key=len, reverse=True)
        alternatives = "|".join(re.escape(name) for name in shown_names)
        self._any_name = re.compile(f"{_BEFORE_A_NAME}(?:{alternatives}){_AFTER_A_NAME}")

        longest_first = sorted(names, key=lambda name: len(self.plain[name]), reverse=True)
        parsed_names = [parse_name(names[name]) for name in longest_first]
        self._maths_names = [
            (_pattern_of(pieces), pieces)
            for pieces in parsed_names
            if any(piece.tex for piece in pieces)
        ]

    def show(self, text: str) -> str:
        """Replace a name, or each of several comma-separated names, with its plain display name."""
        return displayed(text, self.plain)

    def sort_key(self, *labels: str) -> list[int]:
        """Return the key by which to sort a row or a legend's entry that has these labels.

        The labels are in display names. Of the names in them, the one that is earliest in the order
        counts most. Rows with no listed name have equal keys, which sort last.
        """
        names = [name for label in labels for name in self._any_name.findall(label)]
        places = sorted(self._places[name] for name in names if name in self._places)
        return [*places, self._last_place]

    def find_maths(self, text: str) -> Iterator[Piece]:
        """Split a text into pieces, of which only those from display names can be maths."""
        for pattern, pieces in self._maths_names:
            if match := pattern.search(text):
                yield from self.find_maths(text[: match.start()])
                for piece, matched_text in zip(pieces, match.groups(), strict=True):
                    yield piece if piece.tex else Piece(matched_text)
                yield from self.find_maths(text[match.end() :])
                return
        if text:
            yield Piece(text)


NO_DISPLAY_NAMES = DisplayNames()


def _pattern_of(pieces: Sequence[Piece]) -> re.Pattern[str]:
    """Return a pattern that finds a name's plain form, even if it was wrapped onto several lines.

    It has a group for each piece.
    """
    groups = ""
    for piece in pieces:
        characters = [_VARIANTS.get(char, re.escape(char)) for char in piece.plain]
        groups += "(" + "".join(rf"{character}\n??" for character in characters) + ")"
    if re.fullmatch(r"[A-Za-z0-9.]+", "".join(piece.plain for piece in pieces)):
        # A name such as `$A$` could be an ordinary word or number, unless it stands alone.
        return re.compile(rf"(?:^|(?<=, )){groups}(?=$|, | on | \*$)")
    return re.compile(rf"(?<!\w){groups}(?!\w|\.\d)")
