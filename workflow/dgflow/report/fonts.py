"""Makes sure that every character of a figure can be drawn."""

from collections.abc import Sequence
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

BASE_FONT = "DejaVu Sans"
NO_FONT = (
    "Characters that no installed font has stand as code points: install one, such as Noto Sans "
    "CJK, or set display_names."
)


def families_for(texts: Sequence[str]) -> tuple[list[str], set[str]]:
    """The font families to try in turn, and the characters that none of them has."""
    families, missing = [BASE_FONT], _lacking(font_manager.findfont(BASE_FONT), {*"".join(texts)})
    # Not matplotlib's own list of fonts, which knows of none installed since it was first made.
    files = font_manager.findSystemFonts() if missing else []
    for file in sorted(files, key=lambda f: ("Sans" not in f, "Regular" not in f, f)):
        with suppress(OSError, RuntimeError, NotImplementedError):  # It is damaged, or a bitmap.
            if missing and (rest := _lacking(file, missing)) != missing:
                font_manager.fontManager.addfont(file)
                families, missing = [*families, FT2Font(file).family_name], rest
    return families, missing


def spelled_out(text: str, missing: set[str]) -> str:
    return "".join(f"[U+{ord(each):04X}]" if each in missing else each for each in text)


def _lacking(file: str, characters: set[str]) -> set[str]:
    font = FT2Font(file)
    return {each for each in characters if each != "\n" and not font.get_char_index(ord(each))}
