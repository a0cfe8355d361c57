"""The section on the same models under one other protocol."""

from collections.abc import Sequence

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.report.basis import Basis
from receval_nb.report.names import metric_name, name_of
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.scores import in_order_of_score, score_cells, verdict_cell
from receval_nb.report.tables import Cell, Table
from receval_nb.results import Results


def alternative_section(basis: Basis, other: Results, names: Sequence[str], text: str) -> Section:
    """The same models under two protocols. The test sets differ, so no test is made between them."""
    own, baseline = basis.results, basis.baseline
    failed = {failure.model for failure in other.failures}
    expected = [model for model in own.models if model in other.models or model not in failed]
    if other.models != expected or len(names) != 2:
        raise InputError("beside needs results for the same models, and two names: this protocol's and the other's.")
    others = (
        basis.ledger.compute("alternative_summary", "summary", of=other),
        basis.ledger.compute("alternative_comparisons", "compare", of=other, baseline=baseline, margin=basis.margin),
    )
    columns, frames = [], []
    for name, tables in zip(names, ((basis.summary, basis.comparisons), others), strict=True):
        summary, tests = (table[table["metric"] == own.primary] for table in tables)
        verdicts = {row.model: verdict_cell(row) for row in tests.itertuples()}
        columns += [score_cells(summary, own.primary), {baseline: Cell("baseline"), **verdicts}]
        frame = summary.merge(tests[["model", "difference", "p_adjusted", "verdict", "caution"]], how="left")
        frames.append(frame.assign(protocol=name))
    rows = [
        [Cell(name_of(own, model)), *(column.get(model, Cell("failed")) for column in columns)]
        for model in in_order_of_score(own)
    ]
    caption = (
        f"{metric_name(own, own.primary)} under each protocol, with 95% intervals and the verdict against "
        f"{name_of(own, baseline)}."
    )
    table = Table("alternative", caption, ["Model", names[0], "Verdict", names[1], "Verdict"], rows, pd.concat(frames))
    here, there = (name_of(own, in_order_of_score(each)[0]) for each in (own, other))
    found = f"{here} scores best under both."
    if here != there:
        found = f"The best score goes to {here} under {names[0]}, but to {there} under {names[1]}."
    alarms = [f"Under {names[1]}: {warning}" for warning in other.warnings if warning not in own.warnings]
    record = {
        "name": names[1],
        "own_name": names[0],
        "text": text,
        "protocol": dict(other.study.protocol),
        "fingerprint": other.study.fingerprint,
    }
    blocks: list[Block] = [f"{text} {found}".strip(), table, Text("warnings", alarms)]
    return Section(
        "alternative",
        "Under another protocol",
        blocks,
        answer=found,
        cautions=[found] if here != there else [],
        caveat=f"under {names[1]}, {there} scores best, not {here}" if here != there else "",
        record={"alternative": record},
    )
