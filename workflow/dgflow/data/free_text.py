"""The one form in which dgflow keeps a free text, and how it is divided into words."""

import re

from dgflow.core.names import tidy

TEXT_ROLE = "text"
"""This is the role of a column of free text, and its name unless the dataset has another."""

# Thai, Lao, Burmese, Khmer, Japanese and Chinese are written without spaces between the words.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    r"\uff66-\uff9f\U00020000-\U0003ffff"
)
# Python's \w lacks the accents and vowel signs that Hebrew, Arabic and Indian scripts add.
_MARKS = r"\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_EMOJI = r"\u2600-\u27bf\U0001f300-\U0001faff"

WORD_PATTERN = rf"[{_UNSPACED}{_EMOJI}]|(?:[^\W{_UNSPACED}]|[{_MARKS}])+"
"""A word is a run of letters and digits, an emoji, or one character of a script without spaces."""

_WORD = re.compile(WORD_PATTERN)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
UNSPACED_CHARACTERS_PER_WORD = 2


def clean_text(text: str) -> str:
    """Return a text without surrounding spaces, and with one form of accents and line endings."""
    return tidy(text).replace("\r\n", "\n").replace("\r", "\n")


def split_words(text: str) -> list[str]:
    """Return the words of a text in lower case, without its punctuation."""
    return _WORD.findall(text.lower())


def count_words(text: str) -> int:
    """Return roughly how many words a reader would count in a text.

    Numbers are not counted, and a web address or a code such as "ab-12-cd" is one word.
    """
    spaced, n_unspaced = _UNSPACED_CHARACTER.subn(" ", text)
    n_spaced = sum(any(map(str.isalpha, word)) for word in spaced.split())
    return n_spaced + n_unspaced // UNSPACED_CHARACTERS_PER_WORD
