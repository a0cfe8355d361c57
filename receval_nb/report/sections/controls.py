"""The sections on other protocols and on placebos."""

from collections.abc import Mapping

import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.report.basis import Basis
from receval_nb.report.plotting import canvas, name_columns, name_lines, style
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.scores import metric_name, reconstructions, verdict_cell
from receval_nb.report.tables import Cell, Table, decimals, number, p_value, span
from receval_nb.results import REPEATS_ONLY, Placebos, Results, Robustness


def _summary(basis: Basis, name: str, controls: Robustness | Placebos) -> pd.DataFrame:
    basis.require_own(controls.own.study.fingerprint)
    return basis.ledger.compute(name, "summary", of=controls, margin=basis.margin)


def robustness_section(basis: Basis, protocols: Robustness) -> Section:
    table = _summary(basis, "robustness", protocols)
    models = list(table["model"].unique())
    rows = []
    own = table[table["protocol"] == table["protocol"].iloc[0]]
    first = own.loc[own["verdict"] == "leader", "model"].item()
    for protocol, part in table.groupby("protocol", sort=False):
        places = decimals(part)
        leader, usual = part[part["verdict"] == "leader"].iloc[0], part[part["model"] == first].iloc[0]
        behind = "" if usual["verdict"] == "leader" else usual["verdict"]
        rows.append(
            [
                Cell(protocol, metric_name(protocols.results[protocol], leader["metric"])),
                Cell(leader["model"]),
                Cell(number(leader["value"], places), span(leader["low"], leader["high"], places), "number"),
                Cell(number(usual["value"], places), f"place {usual['place']}", "number"),
                Cell(behind or "leads", REPEATS_ONLY if REPEATS_ONLY in usual["caution"] else "", behind),
            ]
        )
    caption = (
        f"The leader under each protocol, and how {first}, which leads as reported, stands against it. The correction "
        "covers all pairs of models under a protocol. Scores under different protocols cannot be compared."
    )
    header = ["Protocol", "Leader", "Its score", first, "Against the leader"]
    moved = int(sum(list(part["place"]) != list(own["place"]) for _, part in table.groupby("protocol")))
    said = f"The order of the models changes under {moved} of {count(len(rows) - 1, 'other protocol')}. "
    cautions = _robustness_cautions(table)
    said += " ".join(cautions) or f"{first} scores best under all of them."
    blocks: list[Block] = [
        _places(basis.results, table, models),
        Table("robustness", caption + reconstructions(protocols.own, models), header, rows, table),
    ]
    return Section(
        "robustness",
        "Does the winner survive the protocol?",
        [said, *blocks, untried(protocols.skipped)],
        cautions=cautions,
    )


def _robustness_cautions(table: pd.DataFrame) -> list[str]:
    first = table.loc[table["verdict"] == "leader", "model"].iloc[0]
    lost = table[(table["model"] == first) & (table["place"] > 1)]
    if lost.empty:
        return []
    sure = lost.loc[lost["verdict"] == "worse", "protocol"]
    if sure.empty:
        how = "though never significantly"
    elif len(sure) < len(lost):
        how = f"significantly so with {listing(sure)}"
    else:
        how = "each time significantly" if len(lost) > 1 else "and significantly so"
    models = count(table["model"].nunique(), "model")
    return [
        f"Among {models} tried under other protocols, {first} loses its lead with {listing(lost['protocol'])}, {how}."
    ]


def _places(results: Results, table: pd.DataFrame, models: list[str]) -> Figure:
    protocols = list(table["protocol"].unique())
    with canvas((5.6, 1.3 + 0.24 * len(models)), simulated=results.study.origin.simulated) as (figure, axes):
        lines = []
        known = list(dict.fromkeys([*results.models, *models]))
        for model in models:
            lines += axes.plot(
                table.loc[table["model"] == model, "place"].to_numpy(), linewidth=1.3, **style(known.index(model))
            )
        name_columns(axes, protocols, 9)
        axes.set(ylabel="Place", ylim=(len(models) + 0.5, 0.5), yticks=range(1, len(models) + 1))
        name_lines(figure, lines, models)
    caption = (
        "Each model's place under each protocol. Where lines cross, the protocol decides the order, or chance does."
    )
    return Figure("robustness", figure, caption)


def placebo_section(basis: Basis, placebos: Placebos) -> Section:
    table = _summary(basis, "placebos", placebos)
    own = placebos.own
    name = metric_name(own, own.primary)
    places = decimals(table)
    rows = [
        [
            Cell(row.model),
            Cell(row.placebo),
            Cell(number(row.placebo_value, places), f"from {number(row.value, places)}", "number"),
            Cell(number(row.drop, places, signed=True), span(row.low, row.high, places, signed=True), "number"),
            Cell(p_value(row.p_adjusted), kind="number"),
            Cell("no change") if not row.changed else verdict_cell(row),
        ]
        for row in table.itertuples()
    ]
    said = [
        f"With {placebo}, "
        + (
            f"a drop is shown for {listing(hurt)}."
            if (hurt := list(part.loc[part["verdict"] == "worse", "model"]))
            else "no drop is shown."
        )
        for placebo, part in table.groupby("placebo", sort=False)
    ]
    caption = (
        f"The drop in {name} under each placebo, with its 95% interval. Worse means that the model relied on that "
        "signal. Order and gaps are shuffled in the test histories of the trained model. Friends are rewired before "
        "training, and each user keeps their number of links." + reconstructions(own, own.models)
    )
    header = ["Model", "Placebo", name, "Drop", "Holm p", "Under the placebo"]
    blocks: list[Block] = [
        " ".join(said),
        Table("placebos", caption, header, rows, table),
        untried(placebos.skipped),
    ]
    return Section(
        "placebos",
        "Does the gain come from where it is claimed?",
        blocks,
        cautions=_placebo_cautions(table, basis.focus),
    )


def _placebo_cautions(table: pd.DataFrame, model: str) -> list[str]:
    """About the model that a report is on."""
    idle = table.loc[(table["model"] == model) & (table["verdict"] != "worse"), "placebo"]
    return [f"{model} shows no significant drop with {' or with '.join(idle)}."] if len(idle) else []


def untried(skipped: Mapping[str, str]) -> Text:
    return Text("list", [f"Not tried: {name}, since {why[0].lower()}{why[1:]}." for name, why in skipped.items()])
