"""The parts of a saved page that cannot be drawn from its outcomes: the data's figures, and a notebook's sections."""

import io
import re
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import BeautifulSoup

from receval_nb.io.files import inside
from receval_nb.report.inert_html import inert
from receval_nb.report.page import data_uri, render_about
from receval_nb.report.saved.folder import INDEX, PAGE, is_page, stored_results
from receval_nb.report.section import Block, Kept, Section
from receval_nb.upgrade.reports import REDRAWN_SECTIONS, SECTIONS_WITHOUT_IDS, has_ids

_LEFT_OUT = "A part of this section is left out here, since it may show ids."


def kept_parts(folder: Path, ours: Container[str]) -> tuple[list[Kept], list[Section]]:
    """Return the data's figures, and the sections whose ids are not among `ours`."""
    stored = stored_results(folder)
    if not is_page(folder / PAGE):
        return [], []
    soup = BeautifulSoup((folder / PAGE).read_text(encoding="utf-8"), "html.parser")
    present = [
        name for name in stored["files"] if name.startswith(("figures/", "tables/")) and inside(folder, name).is_file()
    ]
    files = {name: (folder / name).read_bytes() for name in present}
    figures = [_kept(figure, files) for figure in soup.select("#data figure:not(.table)")]
    sections = []
    for element in soup.select("section[id]"):
        name = str(element["id"])
        if (name not in ours or name == "notes") and name not in REDRAWN_SECTIONS:
            heading = element.find(["h2", "h3"], recursive=False) or element.find_previous(["h2", "h3"])
            title = heading.extract().get_text() if heading else name
            whole = _kept(element, files)
            section = Section(name, title, [whole])
            if has_ids(stored) and name not in SECTIONS_WITHOUT_IDS:
                parts = element.select(".rv > *") if re.fullmatch(r"own_\d+(?!_case$).*", name) else [None]
                blocks = [_without_ids(part, files) for part in parts]
                section = replace(
                    section,
                    own_content=[title, *(_content_of(block) for block in blocks if isinstance(block, Kept))],
                    blocks_without_ids=blocks,
                    loses_content_without_ids=_LEFT_OUT in blocks,
                )
            sections.append(section)
    return figures, sections


def batch_about(batch: Path) -> str:
    """Return the HTML that opens a batch's index, if it has any."""
    about = BeautifulSoup((batch / INDEX).read_text(encoding="utf-8"), "html.parser").select_one("section#about")
    if about is None:
        return ""
    links = {link.get_text(): str(link["href"]) for link in about.select("a[href]")}
    safe = {text: address for text, address in links.items() if re.fullmatch(r"https?://.*|[\w%./~-]+", address)}
    return render_about("\n".join(paragraph.get_text() for paragraph in about.select("p")), safe)


def _without_ids(part: Any, files: Mapping[str, bytes]) -> Block:
    """Keep a paragraph or a table, which can be searched for ids. Leave out a picture, which cannot."""
    if part is None or part.find("img"):
        return _LEFT_OUT
    return Kept(inert(str(part)), _kept(part, files).files)


def _content_of(kept: Kept) -> list[Any]:
    """Return the text of a kept part, and its tables as frames."""
    tables = [content for name, content in kept.files.items() if name.endswith(".csv")]
    frames = [pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False) for content in tables]
    return [BeautifulSoup(kept.html, "html.parser").get_text(" "), *frames]


def _kept(element: Any, files: Mapping[str, bytes]) -> Kept:
    """Return an element's HTML with its files. A figure's are found by its picture, and a table's by its link."""
    pictures = {image.get("src") for image in element.find_all("img")}
    stems = {
        Path(name).stem
        for name, content in files.items()
        if name.endswith(".png") and data_uri(content, "image/png") in pictures
    }
    stems |= {Path(link["download"]).stem for link in element.select("a[download]")}
    html = inert(str(element) if element.name == "figure" else element.decode_contents())
    return Kept(html, {name: content for name, content in files.items() if Path(name).stem in stems})
