"""A page as plain records, and its rendering. Every string is escaped, so users' text stays text."""

import base64
import functools
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from phylocause.files import FilePath, replacing
from phylocause.wording import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Sentences mark a keyword or column with backticks. Users' names stand in quotes, and stay as they are.
_CODE = re.compile(r"(?<![^\s(])`([\w.]+(?:\(\))?)`(?![\w'`])")


@dataclass(frozen=True)
class Callout:
    tone: str
    headline: str
    detail: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    entries: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Floats are shown to three significant digits. The index is left out."""

    frame: pd.DataFrame
    caption: str = ""

    @property
    def rows(self) -> list[list[str]]:
        return [[number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in self.frame.values]


@dataclass(frozen=True)
class Picture:
    figure: "Figure"
    caption: str

    @property
    def source(self) -> str:
        import matplotlib

        buffer = io.BytesIO()
        # Text stays text, so the browser's fonts draw any script that matplotlib's lack.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "phylocause"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(
                buffer, format="svg", dpi=170, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
            )
        return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


type Block = Callout | Paragraph | Bullets | Table | Picture


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[tuple[str, Sequence[Block]]]


@functools.cache
def _template() -> Any:
    import jinja2
    from markupsafe import Markup

    def prose(text: str) -> Markup:
        return Markup().join(
            Markup("<code>{}</code>").format(part) if place % 2 else part
            for place, part in enumerate(_CODE.split(text))
        )

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["prose"] = prose
    return environment.get_template("page.html")


def render(page: Page, alarm: str, *, fragment: bool = False) -> str:
    """A whole document, or a fragment for a notebook."""
    return _template().render(page=page, alarm=alarm, fragment=fragment)


def write_report(page: Page, path: FilePath, alarm: str = "") -> Path:
    html = render(page, alarm)
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")
    return Path(path).expanduser()
