"""HTML from the templates. Everything is escaped except a `Part`, which is HTML already."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jinja2

#: The order of a report. Parts with other ids stand at "notes", in the order they were given.
ORDER = (
    "finding",
    "grid",
    "focus",
    "scores",
    "significance",
    "published",
    "audit",
    "robustness",
    "alternative",
    "placebos",
    "power",
    "slices",
    "tuning",
    "curves",
    "training",
    "explanation",
    "positions",
    "data",
    "notes",
    "departures",
    "methods",
    "provenance",
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("receval_nb.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Part:
    id: str
    title: str
    html: str


@cache
def stylesheet() -> str:
    return _TEMPLATES.get_template("section.css").render()


def render_part(blocks: Sequence[Any]) -> str:
    return _TEMPLATES.get_template("section.html").render(blocks=[(type(block).__name__, block) for block in blocks])


def render_page(title: str, parts: Iterable[Part], *, simulated: bool) -> str:
    ordered = sorted(dict.fromkeys(parts), key=lambda part: ORDER.index(part.id if part.id in ORDER else "notes"))
    ids = [part.id for part in ordered]
    unique = [part if ids.index(part.id) == i else replace(part, id=f"{part.id}-{i}") for i, part in enumerate(ordered)]
    return _TEMPLATES.get_template("report.html").render(title=title, parts=unique, simulated=simulated)


def render_index(title: str, entries: Sequence[Any]) -> str:
    return _TEMPLATES.get_template("index.html").render(title=title, entries=entries)
