"""The section on what the split's artefacts are worth."""

from receval_nb.common.words import count, listing
from receval_nb.report.basis import Basis
from receval_nb.report.names import metric_name
from receval_nb.report.section import Block, Section
from receval_nb.report.sections.controls import untried
from receval_nb.report.sections.scores import difference_cell
from receval_nb.report.tables import Cell, Table, decimals, number
from receval_nb.results import Shortcuts

_TITLE = "What is a shortcut worth?"


def shortcuts_section(basis: Basis, probes: Shortcuts) -> Section:
    if not probes.results:
        none = "None of the shortcuts applies to this split."
        return Section("shortcuts", _TITLE, [none, untried(probes.skipped)], answer=none)
    table = basis.ledger.compute("shortcuts", "summary", of=probes)
    name = metric_name(probes.own, probes.own.primary)
    places = decimals(table)
    rows = [
        [
            Cell(row.shortcut[0].upper() + row.shortcut[1:]),
            Cell(number(row.honest, places), kind="number"),
            Cell(number(row.exploiting, places), kind="number"),
            difference_cell(row, places),
        ]
        for row in table.assign(difference=table["gain"]).itertuples()
    ]
    working = table[table["verdict"] == "better"]
    gains = [f"{number(row.gain, places)} from {row.shortcut}" for row in working.itertuples()]
    said = f"In {name}, a model that only counts gains {listing(gains)}." if gains else "No shortcut is shown to help."
    users = count(len(probes.own.user_ids), "test user")
    sample = f"a sample of {users}" if len(probes.own.user_ids) < len(basis.results.user_ids) else f"all {users}"
    caption = (
        f"{name} of two counting models that differ only in exploiting one artefact of the data or the protocol, on "
        f"{sample}, with the gain's 95% interval. Their settings were chosen on validation data. ▲ marks a gain that "
        "is shown after Holm's correction. It does not show that any model of this study takes the shortcut."
    )
    blocks: list[Block] = [
        said,
        Table("shortcuts", caption, ["Shortcut", "Honest", "Exploiting", "Gain"], rows, table),
        untried(probes.skipped),
    ]
    comparable = probes.own.primary == basis.results.primary
    worth = dict(zip(working["shortcut"], working["gain"], strict=True)) if comparable else {}
    return Section(
        "shortcuts",
        _TITLE,
        blocks,
        answer=said,
        shortcuts=worth,
        cautions=[said] if gains and not comparable else [],
        record={"untried_shortcuts": probes.skipped},
    )
