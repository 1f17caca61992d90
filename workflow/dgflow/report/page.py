"""The report: one HTML page that needs no network."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from dgflow.report.table import Table


@dataclass(frozen=True)
class Item:
    name: str
    title: str
    caption: str
    folded: bool
    table: Table | None = None
    png: bytes = b""

    @property
    def image(self) -> str:
        return base64.b64encode(self.png).decode()

    @property
    def width(self) -> int:
        """Half of the picture's own is a sharp size to show it at."""
        return Image.open(io.BytesIO(self.png)).width // 2


def render_page(**content: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(content)
