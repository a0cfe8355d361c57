"""The sections on the same models under other protocols."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.words import count, listing
from receval_nb.metrics.definitions import label
from receval_nb.report.labels import metric_name, name_of, reconstructions, side_name
from receval_nb.report.plotting import canvas, look, name_columns, name_lines, style
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.scores import model_column, score_cells
from receval_nb.report.tables import (
    Cell,
    Column,
    Table,
    decimals,
    difference_cell,
    looked_up,
    number,
    numeric,
    score_cell,
    tabulate,
    verdict_cell,
)
from receval_nb.results import REPEATS_ONLY, Results
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.controls import Robustness

_MOST_LINES = 8


def leads_under_other_protocols(request: Request) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Yield the study's comparison under each other protocol that had its two sides, with that protocol's options."""
    for name, checked in _other_protocols(request).items():
        for row in _leads(request, name, checked).itertuples():
            if checked.results[row.condition] is not checked.own:
                yield row, checked.results[row.condition].study.protocol


def _other_protocols(request: Request) -> dict[str, Robustness]:
    checks = {"robustness": request.robustness} if request.robustness else {}
    if other := request.alternative:
        checks["alternative"] = Robustness({other.own_name: request.results, other.name: other.results}, {})
    return checks


def _leads(request: Request, name: str, checked: Robustness) -> pd.DataFrame:
    subject = request.subject or {"focus": in_order_of_score(request.results)[0]}
    return request.analyse(f"{name}_leads", "leads", of=checked, margin=request.margin, **subject)


def _on_the_subject(request: Request, name: str) -> tuple[str, list[Block]]:
    """Return a sentence and a table on what the study judges, under the other protocols."""
    results, lead = request.results, request.lead
    if lead is None:
        return "", []
    who = side_name(results, lead["model"])
    table = _leads(request, name, _other_protocols(request)[name])
    if len(table) < 2:
        return f"The comparison of {who} with its rivals was not repeated under them.", []
    tally = listing(f"{word} under {n}" for word, n in table["verdict"].iloc[1:].value_counts().items())
    caption = (
        f"{who} minus the rival that decides its verdict, among those that ran under each protocol, with 95% intervals."
    )
    shown = lead_table(results, f"{name}_leads", caption, table.rename(columns={"condition": "protocol"}), "protocol")
    return f"Of {count(len(table) - 1, 'other protocol')}, the verdict on {who} is {tally}.", [shown]


def lead_table(results: Results, name: str, caption: str, leads: pd.DataFrame, condition: str) -> Table:
    columns: list[Column] = [
        (condition.capitalize(), lambda row: Cell(getattr(row, condition), count(row.users, "user"))),
        ("Against", lambda row: side_name(results, row.rival)),
        ("Difference", lambda row: difference_cell(row, decimals(leads), marked=False)),
        ("Metric", lambda row: label(row.metric)),
        (f"Verdict on {side_name(results, leads['model'].iloc[0])}", verdict_cell),
    ]
    return tabulate(name, caption, columns, leads)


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
        f"The leader under each protocol, and how {who}, which leads these {len(models)} as reported, stands "
        "against it. The correction "
        "covers all pairs of models under a protocol. Scores under different protocols cannot be compared."
    )
    moved = sum(list(part["place"]) != list(own["place"]) for part in parts)
    said = (
        f"The order of the {count(len(models), 'model')} tried changes under {moved} of "
        f"{count(len(parts) - 1, 'other protocol')}."
    )
    answer, on_subject = _on_the_subject(request, "robustness")
    blocks: list[Block] = [
        *on_subject,
        said,
        _place_plot(request.results, table, models),
        tabulate("robustness", caption + reconstructions(protocols.own, models), columns, table, parts),
        untried(protocols.skipped),
        Text("list", repeats),
    ]
    return Section("robustness", "Under other protocols", blocks, answer=answer)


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
    answer, on_subject = _on_the_subject(request, "alternative")
    blocks: list[Block] = [f"{other.text} {found}".strip(), *on_subject, table, Text("warnings", alarms)]
    return Section("alternative", "Under another protocol", blocks, answer=answer if on_subject else found)


def untried(skipped: Mapping[str, str]) -> Text:
    return Text("list", [f"Not tried: {name}, since {why[0].lower()}{why[1:]}." for name, why in skipped.items()])
