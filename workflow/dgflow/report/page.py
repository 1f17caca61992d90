"""The report: one HTML page that needs no network."""

import base64
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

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
        """A PNG's header gives its width; half of it is a sharp size to show it at."""
        return int.from_bytes(self.png[16:20]) // 2


def render_page(**content: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(content)
