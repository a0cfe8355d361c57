"""The section on placebos: what each model loses when one signal in its input is destroyed."""

from receval_nb.common.cautions import Caution
from receval_nb.report.labels import metric_name, name_of, names_of, reconstructions
from receval_nb.report.request import Request
from receval_nb.report.section import Section
from receval_nb.report.sections.other_protocols import untried
from receval_nb.report.sections.scores import model_column
from receval_nb.report.tables import (
    HOLM_P,
    Column,
    decimals,
    difference_cell,
    number,
    numeric,
    tabulate,
    verdict_cell,
)


def placebo_section(request: Request) -> Section | None:
    if not (placebos := request.placebos):
        return None
    own, focus = placebos.own, request.focus.model
    request.require_same_split(own.study.fingerprint)
    table = request.analyse("placebos", "summary", of=placebos, margin=request.margin)
    name = metric_name(own, own.primary)
    places = decimals(table)
    columns: list[Column] = [
        model_column(own),
        ("Placebo", lambda row: row.placebo),
        (name, lambda row: numeric(number(row.placebo_value, places), f"from {number(row.value, places)}")),
        ("Drop", lambda row: difference_cell(row, places, marked=False)),
        HOLM_P,
        ("Under the placebo", lambda row: verdict_cell(row) if row.changed else "no change"),
    ]
    sentences = []
    for placebo, part in table.groupby("placebo", sort=False):
        hurt = list(part.loc[part["verdict"] == "worse", "model"])
        drop = f"a drop is shown for {names_of(own, hurt)}" if hurt else "no drop is shown"
        sentences.append(f"With {placebo}, {drop}.")
    caption = (
        f"The drop in {name} under each placebo, with its 95% interval. Worse means that the model relied on that "
        "signal. Order and gaps are shuffled in the test histories of the trained model. Friends are rewired before "
        "training, and each user keeps their number of links." + reconstructions(own, own.models)
    )
    shown = tabulate("placebos", caption, columns, table, table.assign(difference=table["drop"]))
    idle = " or with ".join(table.loc[(table["model"] == focus) & (table["verdict"] != "worse"), "placebo"])
    return Section(
        "placebos",
        "Does the gain come from where it is claimed?",
        [" ".join(sentences), shown, untried(placebos.skipped)],
        answer=" ".join(sentences),
        cautions=[Caution(f"{name_of(own, focus)} shows no significant drop with {idle}.")] if idle else [],
    )
