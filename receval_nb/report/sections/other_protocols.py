"""The sections on the same models under other protocols."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.words import count, listing
from receval_nb.report.labels import metric_name, name_of, reconstructions
from receval_nb.report.plotting import canvas, look, name_columns, name_lines, style
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.scores import model_column, score_cells
from receval_nb.report.tables import (
    Cell,
    Column,
    decimals,
    looked_up,
    number,
    numeric,
    score_cell,
    tabulate,
    verdict_cell,
)
from receval_nb.results import REPEATS_ONLY, Results
from receval_nb.results.comparisons import in_order_of_score

_MOST_LINES = 8


def robustness_section(request: Request) -> Section | None:
    if not (protocols := request.robustness):
        return None
    request.require_same_split(protocols.own.study.fingerprint)
    results, focus = request.results, request.focus.model
    table, repeats = _without_repeated_scores(
        request.analyse("robustness", "summary", of=protocols, margin=request.margin)
    )
    models = list(table["model"].unique())
    parts = [part.set_index("model", drop=False) for _, part in table.groupby("protocol", sort=False)]
    own = parts[0]
    first = _leader(own)["model"]
    who = name_of(results, first)

    def protocol(part: pd.DataFrame) -> Cell:
        name = _leader(part)["protocol"]
        return Cell(name, metric_name(protocols.results[name], _leader(part)["metric"]))

    def place_of(model: str) -> Column:
        return name_of(results, model), lambda part: numeric(
            number(part.at[model, "value"], decimals(part)), f"place {part.at[model, 'place']}"
        )

    def against_leader(part: pd.DataFrame) -> Cell:
        if (verdict := part.at[first, "verdict"]) == "leader":
            return Cell("leads")
        return Cell(verdict, REPEATS_ONLY if REPEATS_ONLY in part.at[first, "caution"] else "", verdict)

    columns: list[Column] = [
        ("Protocol", protocol),
        ("Leader", lambda part: name_of(results, _leader(part)["model"])),
        ("Its score", lambda part: score_cell(_leader(part), decimals(part))),
        place_of(first),
        ("Against the leader", against_leader),
        *([place_of(focus)] if focus in models and focus != first else []),
    ]
    caption = (
        f"The leader under each protocol, and how {who}, which leads as reported, stands against it. The correction "
        "covers all pairs of models under a protocol. Scores under different protocols cannot be compared."
    )
    moved = sum(list(part["place"]) != list(own["place"]) for part in parts)
    said = f"The order of the models changes under {moved} of {count(len(parts) - 1, 'other protocol')}. "
    lost = table[(table["model"] == first) & (table["place"] > 1)]
    sure = list(lost.loc[lost["verdict"] == "worse", "protocol"])
    cautions = _robustness_cautions(request, models, who, lost)
    said += " ".join(cautions) or f"{who} scores best under all of them."
    is_winner = first == in_order_of_score(results)[0]
    blocks: list[Block] = [
        _place_plot(request.results, table, models),
        tabulate("robustness", caption + reconstructions(protocols.own, models), columns, table, parts),
    ]
    return Section(
        "robustness",
        "Does the winner survive the protocol?",
        [said, *blocks, untried(protocols.skipped), Text("list", repeats)],
        answer=f"{who} {'loses' if len(lost) else 'keeps'} the lead among the {count(len(models), 'model')} tried.",
        cautions=cautions,
        caveat=f"{who} loses its lead with {listing(sure)}" if sure and is_winner else "",
    )


def _leader(part: pd.DataFrame) -> pd.Series:
    return part[part["verdict"] == "leader"].iloc[0]


def _without_repeated_scores(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the table without the protocols that repeat another's scores, and a sentence on each of those."""
    firsts: dict[tuple[float, ...], str] = {}
    repeats = []
    for protocol, part in table.groupby("protocol", sort=False):
        first = firsts.setdefault(tuple(part["value"].round(12)), str(protocol))
        if first != protocol:
            repeats.append(f"Not shown: {protocol}, which gives the same scores as {first}.")
    return table[table["protocol"].isin(firsts.values())], repeats


def _robustness_cautions(request: Request, tried: list[str], leader: str, lost: pd.DataFrame) -> list[str]:
    results = request.results
    subject = request.focus.model or in_order_of_score(results)[0]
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
    return [Caution(" ".join(said), question="leaks")] if said else []


def _place_plot(results: Results, table: pd.DataFrame, models: list[str]) -> Figure:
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


def alternative_section(request: Request) -> Section | None:
    """Show the scores under two protocols. The test sets differ, so no test is made between them."""
    if not (other := request.alternative):
        return None
    own, baseline = request.results, request.baseline
    analyse = partial(request.analyse, of=other.results)
    summaries = request.summary, analyse("alternative_summary", "summary")
    comparisons = (
        request.comparisons,
        analyse("alternative_comparisons", "compare", baseline=baseline, margin=request.margin),
    )
    columns, frames = [model_column(own)], []
    for name, *tables in zip((other.own_name, other.name), summaries, comparisons, strict=True):
        summary, tests = (table[table["metric"] == own.primary] for table in tables)
        verdicts = {baseline: Cell("baseline")} | {row.model: verdict_cell(row) for row in tests.itertuples()}
        columns.append((name, looked_up(score_cells(summary, own.primary), Cell("failed"))))
        columns.append(("Verdict", looked_up(verdicts, Cell("failed"))))
        frame = summary.merge(tests[["model", "difference", "p_adjusted", "verdict", "caution"]], how="left")
        frames.append(frame.assign(protocol=name))
    caption = (
        f"{metric_name(own, own.primary)} under each protocol, with 95% intervals and the verdict against "
        f"{name_of(own, baseline)}."
    )
    table = tabulate("alternative", caption, columns, pd.concat(frames), in_order_of_score(own))
    here, there = (name_of(own, in_order_of_score(each)[0]) for each in (own, other.results))
    found = f"{here} scores best under both."
    if here != there:
        found = f"The best score goes to {here} under {other.own_name}, but to {there} under {other.name}."
    alarms = [
        Caution.of(each).about(f"Under {other.name}") for each in other.results.warnings if each not in own.warnings
    ]
    return Section(
        "alternative",
        "Under another protocol",
        [f"{other.text} {found}".strip(), table, Text("warnings", alarms)],
        answer=found,
        cautions=[Caution(found, question="leaks")] if here != there else [],
        caveat=f"under {other.name}, {there} scores best, not {here}" if here != there else "",
    )


def untried(skipped: Mapping[str, str]) -> Text:
    return Text("list", [f"Not tried: {name}, since {why[0].lower()}{why[1:]}." for name, why in skipped.items()])
