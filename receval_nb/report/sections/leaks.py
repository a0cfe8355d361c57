"""The sections on leaks: the split's audit, and what its artefacts are worth."""

from typing import NamedTuple

import pandas as pd

from receval_nb.common.words import count
from receval_nb.report.labels import metric_name, name_of
from receval_nb.report.request import Request
from receval_nb.report.section import Section, Text
from receval_nb.report.sections.other_protocols import untried
from receval_nb.report.sections.scores import score_cells
from receval_nb.report.tables import Cell, Column, decimals, difference_cell, number, numeric, tabulate
from receval_nb.results.controls import Shortcuts
from receval_nb.results.results import Results

_TITLE = "What each leak is worth"


class Leak(NamedTuple):
    #: What it is, as a clause.
    fact: str
    #: Whether the built-in models can use it, and whether a time split ends it.
    is_read_by_built_ins: bool
    is_closed_by_time: bool


#: By the names that `Experiment.shortcuts` gives them.
LEAKS = {
    "other users' future": Leak("Other users' later events are in training, and show what was popular", True, True),
    "other users' future, with sequential rules": Leak(
        "Other users' later events are in training, and show which of a user's likely items were in fashion", True, True
    ),
    "the next unused item id": Leak(
        "Items are numbered as they first appear, so a new one's id can be guessed", False, True
    ),
    "the filter's deficit": Leak(
        "The filter counted the test events, so an item that is rare in training must come again", False, True
    ),
    "the negatives' distribution": Leak(
        "The sampled negatives can be told from real choices by their popularity", True, False
    ),
    "spared repeats": Leak("A seen item is only ever offered when it is the right answer", True, False),
}


def leak_gains(request: Request) -> pd.DataFrame:
    """Return what each leak is worth; it has no rows if none was measured."""
    probes = request.shortcuts or Shortcuts({}, {})
    return request.analyse("shortcuts", "summary", of=probes) if probes.results else probes.summary()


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
    flagged = statuses.count("warning") + statuses.count("caution")
    answer = (
        f"Of {count(len(audit), 'check')}, {flagged} found something and {statuses.count('not applicable')} did "
        "not apply."
    )
    return Section(
        "audit",
        "Checks on the split",
        [table, Text("list", list(filter(None, [scores_without_repeats(request.results)])))],
        answer=answer,
    )


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def shortcuts_section(request: Request) -> Section | None:
    if not (probes := request.shortcuts):
        return None
    skipped = untried({f"the leak “{LEAKS[name].fact}”": why for name, why in probes.skipped.items()})
    if not probes.results:
        return Section("shortcuts", _TITLE, [skipped], answer="None of the leaks that the kit measures applies.")
    table = leak_gains(request)
    places = decimals(table)
    columns: list[Column] = [
        ("Leak", lambda row: Cell(LEAKS[row.shortcut].fact, count(row.users, "test user"))),
        ("Without it", lambda row: numeric(number(row.honest, places))),
        ("With it", lambda row: numeric(number(row.exploiting, places))),
        ("Gain", lambda row: difference_cell(row, places)),
    ]
    working = table[table["verdict"] == "better"]
    name = metric_name(probes.own, probes.own.primary)
    said = f"Of {count(len(table), 'leak')}, {len(working) or 'none'} gave a clear gain"
    said += f", of up to {number(working['gain'].max(), places)} in {name}." if len(working) else "."
    caption = (
        f"{name} of two simple counting models that differ only in using one leak, with the gain's 95% interval. A "
        "large test set is sampled. Settings were chosen on validation data. ▲ marks a gain that is shown after Holm's "
        "correction. It does not show that any model of this study uses the leak."
    )
    shown = tabulate("shortcuts", caption, columns, table, table.assign(difference=table["gain"]))
    return Section("shortcuts", _TITLE, [shown, skipped], answer=said)


def scores_without_repeats(results: Results) -> str:
    """Give the primary metric without the spared repeats, if they are 1% of the targets or more."""
    rest, facts = results.without_repeats, results.study.facts
    if rest is None or facts["repeated_targets"] < 0.01 * facts["targets"]:
        return ""
    cells = score_cells(rest.summary(rest.primary), rest.primary)
    scores = ", ".join(f"{name_of(rest, model)} {cell.text}" for model, cell in cells.items())
    repeats = count(int(facts["repeated_targets"]), "repeated target")
    return f"Without the {repeats}, {metric_name(rest, rest.primary)} is: {scores}."
