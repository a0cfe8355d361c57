"""The section on the split's audit."""

import pandas as pd

from receval_nb.common.words import count
from receval_nb.report.request import Request
from receval_nb.report.section import Section, Text
from receval_nb.report.sections.scores import score_cells
from receval_nb.report.tables import Cell, Column, tabulate
from receval_nb.results.labels import metric_name, name_of
from receval_nb.results.results import Results


def audit_section(request: Request) -> Section | None:
    if not (audit := request.results.study.audit):
        return None
    columns: list[Column] = [
        ("Check", lambda row: row.check.capitalize()),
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


def scores_without_repeats(results: Results) -> str:
    """Give the primary metric without the repeated targets, if they were kept and are 1% of all or more."""
    rest, facts = results.without_repeats, results.study.facts
    if rest is None or facts["repeated_targets"] < 0.01 * facts["targets"]:
        return ""
    cells = score_cells(rest.summary(rest.primary), rest.primary)
    scores = ", ".join(f"{name_of(rest, model)} {cell.text}" for model, cell in cells.items())
    repeats = count(int(facts["repeated_targets"]), "repeated target")
    return f"Without the {repeats}, {metric_name(rest, rest.primary)} is: {scores}."
