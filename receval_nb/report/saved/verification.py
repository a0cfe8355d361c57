"""Rechecking a saved report, without the data, the models or torch."""

import io
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, raise_all
from receval_nb.common.words import count
from receval_nb.io.files import FAULTS, PathLike, content_hash, file_hash, inside, located, plain
from receval_nb.report.checklist.questions import checklist_of
from receval_nb.report.contents import all_sections
from receval_nb.report.page import data_uri, render_blocks
from receval_nb.report.saved.folder import PAGE, RESULTS, reports_in, stored_results
from receval_nb.report.saved.results_file import SavedReport, study_record
from receval_nb.report.section import Block, Text
from receval_nb.report.tables import Table
from receval_nb.results.outcome_files import FORMAT, OF_REPORT
from receval_nb.stats.intervals import VERSION

_MOST_NAMED = 5
_DAMAGE = (*FAULTS, AttributeError, IndexError)
#: Tables that do not follow from the outcomes, or that hide the names of the machine that drew them.
_BY_HASH = r"own_.*|tuning|hashes|models"
_LINKS = r'<span class="files">(?:<a download="[\w.]+" href="data:[\w/;,+=]+">\w+</a> ?)+</span>'
#: Columns of an analysis that hold a remark and no result.
_REMARKS = ("leaves_out",)
_OTHER_WORDING = (
    " Another release worded the report, so its page and tables were checked by hash alone. `receval redraw` draws "
    "them again from the outcomes."
)
_EARLIER_TEST = (
    " Its verdicts were checked by the earlier test that it was written with. rv.Results.load gives today's."
)


def verify(folder: PathLike) -> str:
    """Recompute each number, table and the finding from the stored outcomes, and check all else against its hash.

    The folder is a report's, or a batch's. Returns what was checked, or raises an `InputError` that names each
    difference. It shows that a folder is as it was written and agrees with itself; only running its command again
    shows that the outcomes are real. A report of an earlier release is recomputed by the test that it was written
    with, and its page and tables are checked by hash.
    """
    path = located(folder)
    if not stored_results(path) and (entries := reports_in(path)):
        return _verify_all(entries)
    saved = SavedReport(path, stored_results(path).get("test", 1))
    stored = saved.stored
    if stored["format"] not in range(1, FORMAT + 1) or saved.test not in range(1, VERSION + 1):
        raise InputError(f"{path} has a format or a test that this receval does not know. Upgrade it.")
    try:
        faults = list(_changed_since_written(path, stored))
        analyses = [] if "across" in stored else _analyses(stored)
    except _DAMAGE as error:
        raise InputError(f"{path / RESULTS} is damaged ({error!r}). Run the report's command again.") from None
    if "across" in stored:
        raise_all(faults)
        return "Verified by hash alone. For the numbers, verify each dataset's own report."

    for name, record in analyses:
        faults += _faults_of(_wrong_rows(saved, name, record), f"{name} cannot be recomputed")
    faults += _faults_of(_wrong_facts(saved), "The study cannot be read")
    is_redrawn = False
    if is_redrawn and not faults:
        faults += _faults_of(_wrong_words(saved), "The tables cannot be redrawn")
    raise_all(list(dict.fromkeys(faults)))
    rows = count(sum(len(record["rows"]) for _, record in analyses), "row")
    return (
        f"Verified: {rows} of scores and comparisons{', the tables and the finding' if is_redrawn else ''} agree with "
        f"the stored outcomes, and {count(len(stored['files']), 'file')} and the rest of {RESULTS} with their hashes."
        f"{'' if is_redrawn else _OTHER_WORDING}{'' if saved.test == VERSION else _EARLIER_TEST}"
    )


def _verify_all(entries: list[Path]) -> str:
    said, faults = [], []
    for entry in entries:
        try:
            said.append(f"{entry.name}: {verify(entry)}")
        except InputError as error:
            faults += [f"{entry.name}: {fault}" for fault in error.faults]
    raise_all(faults)
    return "\n".join(said)


def _faults_of(check: Iterator[str], if_it_fails: str) -> list[str]:
    try:
        faults = list(check)
    except _DAMAGE as error:
        return [str(error) if isinstance(error, InputError) else f"{if_it_fails} ({error!r})."]
    more = len(faults) - _MOST_NAMED
    return faults if more <= 0 else [*faults[:_MOST_NAMED], f"The same check fails in {count(more, 'more place')}."]


def _analyses(stored: Mapping[str, Any]) -> list[tuple[str, Any]]:
    own = {"of": {"outcomes": OF_REPORT}, "only": None}
    asked = {"baseline": stored["baseline"], "margin": stored["margin"]}
    return [
        ("summary", own | {"method": "summary", "arguments": {}, "rows": stored["summary"]}),
        ("comparisons", own | {"method": "compare", "arguments": asked, "rows": stored["comparisons"]}),
        *stored["analyses"].items(),
    ]


def _changed_since_written(folder: Path, stored: Mapping[str, Any]) -> Iterator[str]:
    hashes = stored["hashes"]
    for key in dict.fromkeys([*stored, *hashes["keys"]]):
        if key != "hashes" and (key not in stored or hashes["keys"].get(key) != content_hash(stored[key])):
            yield f"{RESULTS}: {key} was changed after it was written."
    missing = [name for name in stored["files"] if not inside(folder, name).is_file()]
    if missing:
        yield f"{count(len(missing), 'file')} of the report cannot be found, such as {missing[0]}."
    for name in stored["files"]:
        if name not in missing and file_hash(folder / name) != hashes["files"].get(name):
            yield f"{name} was changed after it was written."


def _wrong_rows(saved: SavedReport, name: str, record: Mapping[str, Any]) -> Iterator[str]:
    computed = plain(saved.analysis(record).compute().to_dict("records"))
    if len(record["rows"]) != len(computed):
        yield f"{name}, there are {count(len(record['rows']), 'row')}, but the outcomes give {len(computed):,}."
        return
    for theirs, ours in zip(record["rows"], computed, strict=True):
        labels = (
            str(ours[key]) for key in ("protocol", "group", "model", "column", "placebo", "metric") if key in ours
        )
        row = f"{name}, row {', '.join(labels)}"
        if missing := [key for key in ("value", "difference", "p", "verdict") if key in ours and key not in theirs]:
            yield f"{row}: {missing[0]} is missing."
        for key, value in theirs.items():
            if key not in _REMARKS and not _agree(value, ours[key]):
                yield f"{row}: {key} is {value!r}, but the outcomes give {ours[key]!r}."


def _agree(first: object, second: object) -> bool:
    """Unrounded numbers may differ in their last digits between machines."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-7, abs_tol=1e-12)
    return first == second


def _wrong_facts(saved: SavedReport) -> Iterator[str]:
    for key, value in plain(study_record(saved.results())).items():
        if saved.stored.get(key, value) != value:
            yield f"{RESULTS}: {key} is not what the outcomes give."


def _wrong_words(saved: SavedReport) -> Iterator[str]:
    """Draw the finding and the tables again, and compare them with those in the folder."""
    stored = saved.stored
    sections = all_sections(saved.request)
    opening = plain(sections[0].record)
    for key in ("finding", "checklist", "caveats", "failures"):
        if stored[key] != opening[key]:
            yield f"{RESULTS}: {key} is not what the outcomes give: {opening[key]}"
    whole_page = (saved.folder / PAGE).read_text(encoding="utf-8")
    page = re.sub(_LINKS, "", whole_page)
    if _markup(Text("lead", [opening["finding"]])) not in page:
        yield f"{PAGE} does not open with the finding that the outcomes give."
    if _markup(checklist_of(saved.request)) not in page:
        yield f"{PAGE} does not show the checklist that the outcomes give."
    for warning in sections[0].record["warnings"]:
        if warning not in stored["warnings"] or (
            warning in opening["own_warnings"] and _markup(Text("warnings", [warning])).splitlines()[1] not in page
        ):
            yield f"The report lacks a warning that the outcomes give: {warning}"
    tables = {block.name: block for section in sections for block in section.blocks if isinstance(block, Table)}
    for name, table in tables.items():
        if not re.fullmatch(_BY_HASH, name) and table.is_shown and _markup(table, sections[0].glossary) not in page:
            yield f"{PAGE} does not show the table {name} as the outcomes give it."
    for file in stored["files"]:
        found = re.fullmatch(r"tables/(\w+)(?:\.receval\d*)?\.(csv|tex)", file)
        if found and not re.fullmatch(_BY_HASH, found[1]):
            text = inside(saved.folder, file).read_bytes().decode()
            drawn = tables.get(found[1])
            if not drawn or not (_same_cells(text, drawn.csv()) if found[2] == "csv" else text == drawn.latex()):
                yield f"{file} is not what the outcomes give."
            elif (
                drawn.is_shown
                and f'{data_uri(text.encode(), "text/csv" if found[2] == "csv" else "text/plain")}"' not in whole_page
            ):
                yield f"The copy of {file} inside {PAGE} differs from it."


def _markup(block: Block, glossary: Mapping[str, Any] | None = None) -> str:
    """Return a block as the page holds it, without its links to files."""
    return (
        re.sub(_LINKS, "", render_blocks([block], glossary=glossary))
        .strip()
        .partition("\n")[2]
        .rpartition("\n")[0]
        .strip()
    )


def _same_cells(first: str, second: str) -> bool:
    try:
        frames = (pd.read_csv(io.StringIO(text)) for text in (first, second))
        pd.testing.assert_frame_equal(*frames, rtol=1e-7, atol=1e-12)
    except (AssertionError, ValueError):
        return False
    return True
