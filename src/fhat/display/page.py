"""A report: sections of blocks and figures, as one HTML file that needs nothing outside itself."""

import base64
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TypeAlias

from fhat.core import parallel
from fhat.core.files import PathLike, replacing
from fhat.display.figures import Figure, svg
from fhat.display.summary import Block, Summary, block_html
from fhat.display.text import printable


class Picture:
    """A figure with its caption. It is drawn at once, so that a time budget can stop between one and the next."""

    def __init__(self, figure: Figure, caption: str) -> None:
        parallel.checkpoint()
        self.svg, self.width, self.caption = svg(figure), round(figure.get_figwidth() * 96), caption


@dataclass(frozen=True)
class Headline:
    """The few numbers that answer a section's question, each under its label."""

    numbers: dict[str, str]


@dataclass(frozen=True)
class Details:
    """Content that stays folded until the reader asks for it."""

    title: str
    content: list["Content"]


Content: TypeAlias = Block | Summary | Picture | Headline | Details


@dataclass(frozen=True)
class Section:
    """A part of a page. One without a title stands above the table of contents."""

    title: str
    content: list[Content]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: list[Section]

    def html(self) -> str:
        from jinja2 import Environment, FileSystemLoader

        templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
        templates.filters.update(content=_content_html, printable=printable)
        return templates.get_template("page.html").render(page=self)

    def save(self, path: PathLike) -> None:
        text = self.html().encode(errors="replace")
        with replacing(path) as stream:
            stream.write(text)


def _content_html(content: Content) -> str:
    match content:
        case Summary():
            return content._repr_html_()
        case Picture(caption=caption, width=width):
            source = base64.b64encode(content.svg).decode()
            image = f'<img width="{width}" alt="{_text(caption)}" src="data:image/svg+xml;base64,{source}">'
            return f"<figure>{image}<figcaption>{_text(caption)}</figcaption></figure>"
        case Headline(numbers):
            cards = (f"<div><dt>{_text(name)}</dt><dd>{_text(value)}</dd></div>" for name, value in numbers.items())
            return f'<dl class="headline">{"".join(cards)}</dl>'
        case Details(title, inner):
            return f"<details><summary>{_text(title)}</summary>{''.join(map(_content_html, inner))}</details>"
    return block_html(content)


def _text(text: str) -> str:
    return escape(printable(text))
