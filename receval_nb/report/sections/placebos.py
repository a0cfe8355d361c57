"""The section on placebos: what each model loses when one signal in its input is destroyed."""

from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section
from receval_nb.report.sections.other_protocols import skipped_conditions
from receval_nb.report.sections.scores import model_column, note_on_intervals
from receval_nb.report.tables import (
    HOLM_P,
    Column,
    decimals,
    difference_cell,
    number,
    numeric,
    span,
    tabulate,
    verdict_cell,
)
from receval_nb.results.labels import metric_name, name_of, reconstructions


def _findings(request: Request, model: str) -> list[str]:
    """Return a sentence on each placebo that this model ran under."""
    results, table = request.results, request.placebos
    if table.empty:
        return []
    metric, places = metric_name(results, results.primary), decimals(table)
    sentences = []
    for row in table[(table["model"] == model) & (table["verdict"] != "undefined")].itertuples():
        if not row.changed:
            effect = "scores the same, so it does not use that"
        elif row.verdict in ("better", "worse"):
            effect = f"{'loses' if row.verdict == 'worse' else 'gains'} {number(abs(row.drop), places)} in {metric}"
        else:
            drop = span(row.low, row.high, places, signed=True)
            if not row.low <= 0 <= row.high:
                drop += ", before correction"
            effect = f"shows no clear change in {metric} (a drop of {drop})"
        sentences.append(f"With {row.placebo}, {name_of(request.results, row.model)} {effect}.")
    return sentences


def placebo_section(request: Request) -> Section | None:
    own, table = request.results, request.placebos
    if (check := own.checks.get("placebos")) is None:
        return None
    title = "Which inputs do the models use?"
    if table.empty:
        return Section("placebos", title, [skipped_conditions(check.skipped)])
    name = metric_name(own, own.primary)
    places = decimals(table)
    columns: list[Column] = [
        model_column(own),
        ("What was destroyed", lambda row: row.placebo),
        (name, lambda row: numeric(number(row.placebo_value, places), f"from {number(row.value, places)}")),
        ("Drop", lambda row: difference_cell(row, places, marked=False)),
        HOLM_P,
        ("The model is then", lambda row: verdict_cell(row) if row.changed else "no change"),
    ]
    caption = (
        f"The drop in {name} when one signal in a model's input is destroyed, with its 95% interval. Worse means that "
        "the model relied on it. Order and gaps are shuffled in the test "
        "histories of the trained model. Content is swapped, columns are shuffled and friends are rewired before "
        "training, and each user keeps their number of links." + reconstructions(own, table["model"])
    )
    shown = tabulate(
        "placebos", caption + note_on_intervals(table), columns, table, table.assign(difference=table["drop"])
    )
    blocks: list[Block] = [shown, skipped_conditions(check.skipped)]
    return Section("placebos", title, blocks, answer=" ".join(_findings(request, request.focus)))
