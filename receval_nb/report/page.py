"""HTML from the templates. Everything is escaped except what is `Rendered`, which is HTML already."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jinja2

from receval_nb.common.cautions import Caution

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
    answer: str = ""
    folded: bool = True
    #: The id of the section that it stands in, if the page has that one.
    under: str = ""


@cache
def stylesheet() -> str:
    return _TEMPLATES.get_template("section.css").render()


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def render_blocks(
    blocks: Sequence[Any], shown: int = 0, more: str = "", glossary: Mapping[str, Any] | None = None
) -> str:
    """Render a section's blocks. With `more`, those after the first `shown` are folded under that heading."""
    typed = [(getattr(block, "template", "paragraph"), block) for block in blocks]
    fold = shown if shown and more else len(typed)
    return _TEMPLATES.get_template("section.html").render(
        blocks=typed[:fold],
        folded=typed[fold:],
        more=more,
        data_uri=data_uri,
        as_caution=Caution.of,
        glossary=glossary or {},
    )


def render_page(title: str, sections: Iterable[Rendered], *, simulated: bool | str, index: bool = False) -> str:
    """Render a whole page, with the open sections first. If no section is open, all are shown open.

    `simulated` is "some" if the page also has results on real data. `index` adds a link to the batch's page.
    """
    shown = list(dict.fromkeys(sections))
    ids = [each.id for each in shown]
    unique = [each if ids.index(each.id) == i else replace(each, id=f"{each.id}-{i}") for i, each in enumerate(shown)]
    if all(each.folded for each in unique):
        unique = [replace(each, folded=False) for each in unique]
    tops = sorted((each for each in unique if each.under not in ids), key=lambda each: each.folded)
    parts = [(top, [each for each in unique if each.under == top.id]) for top in tops]
    return _TEMPLATES.get_template("report.html").render(title=title, parts=parts, simulated=simulated, index=index)


def render_entries(entries: Sequence[Any]) -> Rendered:
    """A batch's reports, each with its finding."""
    html = _TEMPLATES.get_template("entries.html").render(entries=entries)
    return Rendered("reports", "The reports", html, folded=False)


def render_about(about: str, links: Mapping[str, str]) -> str:
    """Render a batch's `about`, with a paragraph for each line, and its links."""
    paragraphs = [line for line in about.splitlines() if line.strip()]
    if not paragraphs and not links:
        return ""
    return _TEMPLATES.get_template("about.html").render(paragraphs=paragraphs, links=links)
