"""HTML from the templates. Everything is escaped except what is `Rendered`, which is HTML already."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("receval_nb.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Rendered:
    """A section as HTML."""

    id: str
    title: str
    html: str


@cache
def stylesheet() -> str:
    return _TEMPLATES.get_template("section.css").render()


def render_blocks(blocks: Sequence[Any]) -> str:
    return _TEMPLATES.get_template("section.html").render(
        blocks=[(getattr(block, "template", "paragraph"), block) for block in blocks]
    )


def render_page(title: str, sections: Iterable[Rendered], *, simulated: bool) -> str:
    shown = list(dict.fromkeys(sections))
    ids = [each.id for each in shown]
    unique = [each if ids.index(each.id) == i else replace(each, id=f"{each.id}-{i}") for i, each in enumerate(shown)]
    return _TEMPLATES.get_template("report.html").render(title=title, parts=unique, simulated=simulated)


def render_index(title: str, entries: Sequence[Any]) -> str:
    return _TEMPLATES.get_template("index.html").render(title=title, entries=entries)
