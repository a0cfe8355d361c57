"""Writing a report's files. docs/formats.md describes them."""

import html
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from IPython import get_ipython
from IPython.display import display

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.io.files import PathLike, content_hash, file_hash, located, plain, write_json
from receval_nb.plot.style import undrawable
from receval_nb.report.latex import unprintable
from receval_nb.report.page import render_page
from receval_nb.report.saved import folder
from receval_nb.report.section import Figure, Kept, Section
from receval_nb.report.tables import Table
from receval_nb.results.outcome_files import FORMAT


def save(
    out_dir: PathLike,
    title: str,
    sections: Sequence[Section],
    record: Mapping[str, Any],
    texts: Mapping[str, str],
    write_outcomes: Callable[[Path], list[str]],
) -> None:
    """Write a report's folder.

    `record` goes into `results.json`, and `texts` are further files by their names. `write_outcomes` writes the
    outcomes into a folder, and returns the files' names.
    """
    if not out_dir:
        raise InputError("out_dir is empty. Name a folder for the report, such as reports/mine.")
    target = located(out_dir)
    simulated = "some" if record["dataset"].get("partly_real") else record["dataset"]["simulated"]
    in_batch = folder.is_page(target.parent / folder.INDEX)
    page = render_page(title, [section.rendered for section in sections], simulated=simulated, index=in_batch)
    files = {name: text.encode() for name, text in {folder.PAGE: page, **texts}.items()} | _files(sections, target)
    with folder.staged(target) as stage:
        for name, content in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_bytes(content)
        written = [*files, *write_outcomes(stage)]
        stored = plain({"format": FORMAT, "title": title, **record, "files": written})
        hashes = {
            "keys": {key: content_hash(value) for key, value in stored.items()},
            "files": {name: file_hash(stage / name) for name in written},
        }
        write_json(stage / folder.RESULTS, stored | {"hashes": hashes})
    _warn_of_characters(sections)
    if hasattr(get_ipython(), "kernel"):
        _announce(target / folder.PAGE, title, sections, simulated=simulated, ids=record.get("ids", False))


def _files(sections: Sequence[Section], target: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Kept):
            files |= block.files
        elif isinstance(block, Table):
            files[f"tables/{block.name}.csv"] = block.csv().encode()
            files[f"tables/{block.name}.tex"] = block.latex().encode()
        elif isinstance(block, Figure):
            files[f"figures/{block.name}.png"] = block.png
            files[f"figures/{block.name}.pdf"] = _earlier_pdf(block, target) or block.pdf()
    return files


def _earlier_pdf(figure: Figure, target: Path) -> bytes | None:
    """Return the PDF that the folder's report has of the very same picture. Drawing it again is slow."""
    hashes = folder.stored_results(target).get("hashes", {}).get("files", {})
    png, pdf = (f"figures/{figure.name}.{kind}" for kind in ("png", "pdf"))
    is_intact = all((target / name).is_file() and file_hash(target / name) == hashes.get(name) for name in (png, pdf))
    return (target / pdf).read_bytes() if is_intact and (target / png).read_bytes() == figure.png else None


def _warn_of_characters(sections: Sequence[Section]) -> None:
    blocks = [block for section in sections for block in section.blocks]
    table_text = "".join(block.words for block in blocks if isinstance(block, Table))
    figure_text = "".join(block.words for block in blocks if isinstance(block, Figure))
    if examples := " ".join(sorted(unprintable(table_text))[:8]):
        message = f"pdflatex cannot set {examples}, so the .tex files have code points. Edit them there."
        warnings.warn(message, DataWarning, stacklevel=4)
    if examples := " ".join(sorted(undrawable(figure_text))[:8]):
        message = f"The figures' fonts lack {examples}. Install Noto Sans CJK, or choose other names."
        warnings.warn(message, DataWarning, stacklevel=4)


def _announce(page: Path, title: str, sections: Sequence[Section], *, simulated: bool | str, ids: bool) -> None:
    """Show a link to the saved page in a notebook. Its metadata holds the whole page, for `receval render`."""
    address = quote(Path(os.path.relpath(page, get_ipython().starting_dir)).as_posix())
    # JupyterLab would take the click for its own viewer, which goes on showing an earlier report of the same name.
    in_new_tab = 'target="_blank" onclick="event.stopImmediatePropagation()"'
    link = f'<a href="{address}" {in_new_tab}>{html.escape(str(page))}</a>'
    message = "Saved {}, with its tables, figures and results.json."
    metadata = {
        "title": title,
        "simulated": simulated,
        "ids": ids,
        "report": sections[0].report,
        "parts": [asdict(section.rendered) for section in sections],
    }
    shown = {"text/html": f'<p class="mathjax_ignore">{message.format(link)}</p>', "text/plain": message.format(page)}
    display(shown, raw=True, metadata={"receval": metadata})
