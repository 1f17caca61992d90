"""Writes the text file that goes beside a table or a figure."""

from collections.abc import Sequence


def notes_text(
    title: str,
    caption: str,
    notes: Sequence[str],
    findings: Sequence[str] = (),
    latex_caption: str = "",
) -> str:
    """Return an item's title, its notes and its caption as plain text.

    Paragraphs are not wrapped, so that they can be pasted. An empty section is left out.
    """
    sections = {
        "Notes": notes,
        "What it shows": findings,
        "Caption": [caption],
        "Caption for LaTeX": [latex_caption],
    }
    blocks = [title]
    for heading, paragraphs in sections.items():
        if any(paragraphs):
            blocks.append("\n".join([f"{heading}:", *paragraphs]))
    return "\n\n".join(blocks) + "\n"
