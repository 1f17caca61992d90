"""Renders the report or an evaluation as one HTML page, which needs no other file or network."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from dgflow.report.table import Table
from dgflow.report.typography import html_with_minus_signs

LONG_TABLE_ROWS = 40
LONG_FIGURE_ASPECT = 1.5
"""A figure is long if its height is more than this many times its width."""


@dataclass(frozen=True)
class PageItem:
    """One table or figure on the page.

    Parameters
    ----------
    name : str
        The item's HTML id, which links can point to.
    title, caption : str
        The text above and below the item.
    folded : bool
        Whether only the title is shown until the reader clicks it.
    table : Table, optional
        The table, if the item is one.
    png : bytes
        The contents of the PNG file, if the item is a figure.
    origin : str
        A sentence that says what the item reproduces of which paper.
    """

    name: str
    title: str
    caption: str
    folded: bool
    table: Table | None = None
    png: bytes = b""
    origin: str = ""

    @property
    def png_base64(self) -> str:
        """The figure, encoded for a data URL."""
        return base64.b64encode(self.png).decode()

    @property
    def display_width(self) -> int:
        """The width to show the figure at: half of its pixels, so that it looks sharp."""
        return Image.open(io.BytesIO(self.png)).width // 2

    @property
    def is_long(self) -> bool:
        """Whether the item takes a lot of scrolling to get past."""
        if self.table:
            return len(self.table.rows) > LONG_TABLE_ROWS
        image = Image.open(io.BytesIO(self.png))
        return image.height > LONG_FIGURE_ASPECT * image.width


@dataclass(frozen=True)
class PageSection:
    """The tables and figures under one heading.

    Parameters
    ----------
    title : str
    items : list of PageItem
    items_by_dataset : dict of str to list of PageItem
        Further items, which are folded under the name of their dataset.
    is_on_papers : bool
        Whether the section shows a paper's study, and so comes after the papers' introduction.
    """

    title: str
    items: list[PageItem]
    items_by_dataset: dict[str, list[PageItem]]
    is_on_papers: bool


def render_page(template: str = "report.html.jinja", /, **variables: object) -> str:
    """Fill one of this folder's templates with these variables, and return the HTML.

    Text is escaped. A variable that the template uses and that is not passed raises an error.
    """
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return html_with_minus_signs(environment.get_template(template).render(variables))
