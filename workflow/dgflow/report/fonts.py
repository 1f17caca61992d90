"""Finds fonts for the characters in a figure, such as a domain's name in Japanese."""

from collections.abc import Sequence

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

BASE_FONT = "DejaVu Sans"
NO_FONT_NOTE = (
    "No installed font has some of this figure's characters, so they are shown as code points. "
    "Install a font such as Noto Sans CJK, or set `display_names`."
)


def find_fonts(texts: Sequence[str]) -> tuple[list[str], set[str]]:
    """Find installed fonts that together can draw the texts, and register them with matplotlib.

    Parameters
    ----------
    texts : sequence of str
        All the text in a figure.

    Returns
    -------
    families : list of str
        The font families for matplotlib to try in order, starting with `BASE_FONT`.
    missing : set of str
        The characters that no installed font can draw.
    """
    families = [BASE_FONT]
    characters = set("".join(texts)) - {"\n"}
    missing = _missing_characters(font_manager.findfont(BASE_FONT), characters)
    if not missing:
        return families, missing

    # Search the disk, because matplotlib's cached list lacks fonts that were installed later.
    for font_file in sorted(font_manager.findSystemFonts(), key=_preference):
        try:
            still_missing = _missing_characters(font_file, missing)
            if still_missing != missing:
                font_manager.fontManager.addfont(font_file)
                families.append(FT2Font(font_file).family_name)
                missing = still_missing
        except (OSError, RuntimeError, NotImplementedError):
            continue  # The file is damaged, or is a bitmap font.
        if not missing:
            break
    return families, missing


def is_in_base_font(text: str) -> bool:
    """Return whether `BASE_FONT` can draw every character of the text."""
    return not _missing_characters(font_manager.findfont(BASE_FONT), set(text) - {"\n"})


def replace_with_code_points(text: str, characters: set[str]) -> str:
    """Replace these characters in the text with their code points, such as [U+5199]."""
    return "".join(
        f"[U+{ord(character):04X}]" if character in characters else character for character in text
    )


def _preference(font_file: str) -> tuple[bool, bool, str]:
    """Return a sort key that puts sans-serif fonts first, and then those of regular weight."""
    return "Sans" not in font_file, "Regular" not in font_file, font_file


def _missing_characters(font_file: str, characters: set[str]) -> set[str]:
    font = FT2Font(font_file)
    return {character for character in characters if not font.get_char_index(ord(character))}
