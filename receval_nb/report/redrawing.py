"""A saved report's tables and finding, drawn again from its outcomes and compared with those in its folder."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.io.files import plain
from receval_nb.report.folder import PAGE, RESULTS
from receval_nb.report.ledger import StoredLedger, inside
from receval_nb.report.page import data_uri, render_blocks
from receval_nb.report.reopening import reopened
from receval_nb.report.saving import record_of
from receval_nb.report.section import Text
from receval_nb.report.tables import Table

#: Tables that do not follow from the outcomes, or that hide the names of the machine that drew them.
_BY_HASH = r"own_.*|tuning|hashes|models"
_LINKS = r'<span class="files">(?:<a download="[\w.]+" href="data:[\w/;,+=]+">\w+</a> ?)+</span>'
_KEYS = ("finding", "caveats", "dataset", "protocol", "metrics", "primary", "audit", "failures")


def differences(folder: Path, stored: Mapping[str, Any], ledger: StoredLedger) -> Iterator[str]:
    report = reopened(folder, stored, ledger)
    sections = report.sections
    record = plain(record_of(report._basis, sections))
    for key in _KEYS:
        if stored[key] != record[key]:
            yield f"{RESULTS}: {key} is not what the outcomes give" + (f": {record[key]}" if key == "finding" else ".")
    whole_page = (folder / PAGE).read_text(encoding="utf-8")
    page = re.sub(_LINKS, "", whole_page)
    if _markup(Text("lead", [record["finding"]])) not in page:
        yield f"{PAGE} does not open with the finding that the outcomes give."
    for warning in record["warnings"]:
        lines = (_markup(Text(kind, [warning])).splitlines()[1] for kind in ("warnings", "failures"))
        if warning not in stored["warnings"] or not any(line in page for line in lines):
            yield f"The report lacks a warning that the outcomes give: {warning}"
    tables = {block.name: block for section in sections for block in section.blocks if isinstance(block, Table)}
    for name, table in tables.items():
        if not re.fullmatch(_BY_HASH, name) and _markup(table) not in page:
            yield f"{PAGE} does not show the table {name} as the outcomes give it."
    for file in stored["files"]:
        found = re.fullmatch(r"tables/(\w+)(?:\.receval\d*)?\.(csv|tex)", file)
        if found and not re.fullmatch(_BY_HASH, found[1]):
            text = inside(folder, file).read_bytes().decode()
            drawn = tables.get(found[1])
            if not drawn or not (_same_cells(text, drawn.csv()) if found[2] == "csv" else text == drawn.latex()):
                yield f"{file} is not what the outcomes give."
            elif f'{data_uri(text.encode(), "text/csv" if found[2] == "csv" else "text/plain")}"' not in whole_page:
                yield f"The copy of {file} inside {PAGE} differs from it."


def _markup(block: Table | Text) -> str:
    """A block as the page holds it, without its links to files."""
    return re.sub(_LINKS, "", render_blocks([block])).strip().partition("\n")[2].rpartition("\n")[0].strip()


def _same_cells(first: str, second: str) -> bool:
    """Unrounded numbers may differ in their last digits between machines."""
    try:
        frames = (pd.read_csv(io.StringIO(text)) for text in (first, second))
        pd.testing.assert_frame_equal(*frames, rtol=1e-7, atol=1e-12)
    except (AssertionError, ValueError):
        return False
    return True
