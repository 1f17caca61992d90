"""Replaces the hyphens that stand for minus signs in text that people read.

Studies format numbers with Python's hyphen, which CSV files and the terminal keep.
"""

import re

from dgflow.report.symbols import MINUS

_CODE_OR_NUMBER = re.compile(
    r"""
    `[^`]*`                     # Code keeps its hyphens, so that it can be copied.
    | (?<![^\s(\[=<>≤≥≈,;:'"])  # A number starts a word, unlike the 50 of ResNet-50,
      (?P<number> [-+]? (?: \d*\.?\d+ (?:e[-+]?\d+)? | inf ) )
      (?![\w-])                 # and ends it.
    """,
    re.VERBOSE,
)
_HTML_MARKUP_OR_TEXT = re.compile(
    r"<(style|pre|code|dd|blockquote)\b.*?</\1>|<[^>]*>|(?P<text>[^<]+)", re.DOTALL
)


def with_minus_signs(text: str) -> str:
    """Return the text with a real minus sign in each negative number and exponent.

    Examples
    --------
    >>> with_minus_signs("ResNet-50: -1.5 (-2.0 to -1.0)")
    'ResNet-50: −1.5 (−2.0 to −1.0)'
    """

    def replace(match: re.Match[str]) -> str:
        return match[0].replace("-", MINUS) if match["number"] else match[0]

    return _CODE_OR_NUMBER.sub(replace, text)


def html_with_minus_signs(page: str) -> str:
    """Return a page with real minus signs in its prose, but not in code, settings or quotations."""

    def replace(match: re.Match[str]) -> str:
        return with_minus_signs(match[0]) if match["text"] else match[0]

    return _HTML_MARKUP_OR_TEXT.sub(replace, page)
