"""The sections on leaks: the split's audit, and what its artefacts are worth."""

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.words import count, listing
from receval_nb.report.labels import metric_name
from receval_nb.report.request import Request
from receval_nb.report.section import Section
from receval_nb.report.sections.other_protocols import untried
from receval_nb.report.tables import Cell, Column, decimals, difference_cell, number, numeric, tabulate

_TITLE = "What is a shortcut worth?"


def audit_section(request: Request) -> Section | None:
    if not (audit := request.results.study.audit):
        return None
    columns: list[Column] = [
        ("Check", lambda row: _capitalised(row.check)),
        ("Status", lambda row: Cell(row.status, kind=row.status.replace(" ", "-"))),
        ("What was found", lambda row: row.found),
    ]
    caption = "The audit of the split. A warning can change a verdict; a caution limits what the scores mean."
    table = tabulate("audit", caption, columns, pd.DataFrame(audit))
    statuses = [row["status"] for row in audit]
    found = [count(statuses.count(status), status) for status in ("warning", "caution") if status in statuses]
    answer = f"The audit has {listing(found)}." if found else "The audit finds nothing."
    # The audit's warnings stand in the opening in full already.
    flagged = [f"{row['check']} ({row['share']:.1%})" for row in audit if row["status"] == "caution"]
    cautions = [Caution(f"The audit cautions about {listing(flagged)}.", question="leaks")] if flagged else []
    return Section("audit", "Is it a leak?", [table], answer=answer, cautions=cautions)


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def shortcuts_section(request: Request) -> Section | None:
    if not (probes := request.shortcuts):
        return None
    if not probes.results:
        none = "None of the shortcuts applies to this split."
        return Section("shortcuts", _TITLE, [none, untried(probes.skipped)], answer=none)
    table = request.analyse("shortcuts", "summary", of=probes)
    name = metric_name(probes.own, probes.own.primary)
    places = decimals(table)
    columns: list[Column] = [
        ("Shortcut", lambda row: _capitalised(row.shortcut)),
        ("Honest", lambda row: numeric(number(row.honest, places))),
        ("Exploiting", lambda row: numeric(number(row.exploiting, places))),
        ("Gain", lambda row: difference_cell(row, places)),
    ]
    working = table[table["verdict"] == "better"]
    gains = [f"{number(row.gain, places)} from {row.shortcut}" for row in working.itertuples()]
    said = f"In {name}, a model that only counts gains {listing(gains)}." if gains else "No shortcut is shown to help."
    users = count(len(probes.own.user_ids), "test user")
    sample = f"a sample of {users}" if len(probes.own.user_ids) < len(request.results.user_ids) else f"all {users}"
    caption = (
        f"{name} of two counting models that differ only in exploiting one artefact of the data or the protocol, on "
        f"{sample}, with the gain's 95% interval. Their settings were chosen on validation data. ▲ marks a gain that "
        "is shown after Holm's correction. It does not show that any model of this study takes the shortcut."
    )
    shown = tabulate("shortcuts", caption, columns, table, table.assign(difference=table["gain"]))
    comparable = probes.own.primary == request.results.primary
    worth = dict(zip(working["shortcut"], working["gain"], strict=True)) if comparable else {}
    return Section(
        "shortcuts",
        _TITLE,
        [said, shown, untried(probes.skipped)],
        answer=said,
        shortcuts=worth,
        cautions=[Caution(said, question="leaks")] if gains and not comparable else [],
    )
