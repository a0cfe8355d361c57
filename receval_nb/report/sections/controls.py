"""The sections on other protocols and on placebos."""

from collections.abc import Mapping

import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.report.basis import Basis
from receval_nb.report.names import metric_name, name_of, names_of, reconstructions
from receval_nb.report.plotting import canvas, look, name_columns, name_lines, style
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.scores import in_order_of_score, verdict_cell
from receval_nb.report.tables import Cell, Table, decimals, number, p_value, span
from receval_nb.results import REPEATS_ONLY, Placebos, Results, Robustness

_MOST_LINES = 8


def _summary(basis: Basis, name: str, controls: Robustness | Placebos) -> pd.DataFrame:
    basis.require_own(controls.own.study.fingerprint)
    return basis.ledger.compute(name, "summary", of=controls, margin=basis.margin)


def robustness_section(basis: Basis, protocols: Robustness) -> Section:
    results = basis.results
    table, repeats = _distinct(_summary(basis, "robustness", protocols))
    models = list(table["model"].unique())
    rows = []
    own = table[table["protocol"] == table["protocol"].iloc[0]]
    first = own.loc[own["verdict"] == "leader", "model"].item()
    focus = [basis.focus] if basis.focus in models and basis.focus != first else []
    for protocol, part in table.groupby("protocol", sort=False):
        places = decimals(part)
        by_model = part.set_index("model")
        leader = part[part["verdict"] == "leader"].iloc[0]
        usual = by_model.loc[first]
        behind = "" if usual["verdict"] == "leader" else usual["verdict"]
        rows.append(
            [
                Cell(protocol, metric_name(protocols.results[protocol], leader["metric"])),
                Cell(name_of(results, leader["model"])),
                Cell(number(leader["value"], places), span(leader["low"], leader["high"], places), "number"),
                _placed(usual, places),
                Cell(behind or "leads", REPEATS_ONLY if REPEATS_ONLY in usual["caution"] else "", behind),
                *(_placed(by_model.loc[model], places) for model in focus),
            ]
        )
    who = name_of(results, first)
    caption = (
        f"The leader under each protocol, and how {who}, which leads as reported, stands against it. The correction "
        "covers all pairs of models under a protocol. Scores under different protocols cannot be compared."
    )
    header = ["Protocol", "Leader", "Its score", who, "Against the leader", *(name_of(results, each) for each in focus)]
    moved = int(sum(list(part["place"]) != list(own["place"]) for _, part in table.groupby("protocol")))
    said = f"The order of the models changes under {moved} of {count(len(rows) - 1, 'other protocol')}. "
    lost = table[(table["model"] == first) & (table["place"] > 1)]
    sure = list(lost.loc[lost["verdict"] == "worse", "protocol"])
    cautions = _robustness_cautions(basis, models, who, lost)
    said += " ".join(cautions) or f"{who} scores best under all of them."
    is_winner = first == in_order_of_score(results)[0]
    blocks: list[Block] = [
        _places(basis.results, table, models),
        Table("robustness", caption + reconstructions(protocols.own, models), header, rows, table),
    ]
    return Section(
        "robustness",
        "Does the winner survive the protocol?",
        [said, *blocks, untried(protocols.skipped), Text("list", repeats)],
        answer=f"{who} {'loses' if len(lost) else 'keeps'} the lead among the {count(len(models), 'model')} tried.",
        cautions=cautions,
        caveat=f"{who} loses its lead with {listing(sure)}" if sure and is_winner else "",
        record={"untried_robustness": protocols.skipped},
    )


def _placed(row: pd.Series, places: int) -> Cell:
    return Cell(number(row["value"], places), f"place {row['place']}", "number")


def _distinct(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Without the protocols that repeat another's scores, and a sentence on each of those."""
    firsts: dict[tuple[float, ...], str] = {}
    repeats = []
    for protocol, part in table.groupby("protocol", sort=False):
        first = firsts.setdefault(tuple(part["value"].round(12)), str(protocol))
        if first != protocol:
            repeats.append(f"Not shown: {protocol}, which gives the same scores as {first}.")
    return table[table["protocol"].isin(firsts.values())], repeats


def _robustness_cautions(basis: Basis, tried: list[str], leader: str, lost: pd.DataFrame) -> list[str]:
    results = basis.results
    subject = basis.focus or in_order_of_score(results)[0]
    said = []
    if subject not in tried:
        share = f"{len(tried)} of the {len(results.models)} models"
        said.append(f"Other protocols were tried for only {share}, and not for {name_of(results, subject)}.")
    if len(lost):
        sure = lost.loc[lost["verdict"] == "worse", "protocol"]
        how = f"significantly so with {listing(sure)}" if len(sure) else "though never significantly"
        if len(sure) == len(lost):
            how = "each time significantly" if len(lost) > 1 else "and significantly so"
        among = "those" if said else f"the {count(len(tried), 'model')} tried under other protocols"
        said.append(f"{leader}, the best of {among}, loses that place with {listing(lost['protocol'])}, {how}.")
    return [" ".join(said)] if said else []


def _places(results: Results, table: pd.DataFrame, models: list[str]) -> Figure:
    protocols = list(table["protocol"].unique())
    best = table.groupby("model", sort=False)["place"].min().sort_values(kind="stable").index[:_MOST_LINES]
    with canvas((5.6, 1.3 + 0.24 * min(len(models), 12)), simulated=results.study.origin.simulated) as (figure, axes):
        lines = []
        for extra, model in enumerate(best):
            own = look(results, model) if model in results.models else style(len(results.models) + extra)
            lines += axes.plot(table.loc[table["model"] == model, "place"].to_numpy(), linewidth=1.3, **own)
        name_columns(axes, protocols, 9)
        axes.set(ylabel="Place", ylim=(len(models) + 0.5, 0.5))
        axes.locator_params(axis="y", integer=True)
        name_lines(figure, lines, [name_of(results, model) for model in best])
    whose = "Each model's place" if len(best) == len(models) else f"The places of the {len(best)} best models"
    caption = f"{whose} under each protocol. Where lines cross, the protocol decides the order, or chance does."
    return Figure("robustness", figure, caption)


def placebo_section(basis: Basis, placebos: Placebos) -> Section:
    table = _summary(basis, "placebos", placebos)
    own = placebos.own
    name = metric_name(own, own.primary)
    places = decimals(table)
    rows = [
        [
            Cell(name_of(own, row.model)),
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
            f"a drop is shown for {names_of(own, hurt)}."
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
        answer=" ".join(said),
        cautions=_placebo_cautions(table, basis),
        record={"untried_placebos": placebos.skipped},
    )


def _placebo_cautions(table: pd.DataFrame, basis: Basis) -> list[str]:
    """About the model that a report is on."""
    idle = table.loc[(table["model"] == basis.focus) & (table["verdict"] != "worse"), "placebo"]
    return (
        [f"{name_of(basis.results, basis.focus)} shows no significant drop with {' or with '.join(idle)}."]
        if len(idle)
        else []
    )


def untried(skipped: Mapping[str, str]) -> Text:
    return Text("list", [f"Not tried: {name}, since {why[0].lower()}{why[1:]}." for name, why in skipped.items()])
