"""Sections that check a paper's claims: its model against every rival, its ablations, its scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from receval_nb.report.basis import Basis
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.finding import difference_in_words, standing
from receval_nb.report.sections.scores import difference_table, metric_name, reconstructions, score_cells, titled
from receval_nb.report.tables import Cell, Table, decimals
from receval_nb.results import REPEATS_ONLY, Results


def focus_section(basis: Basis) -> Section | None:
    results, ledger, model = basis.results, basis.ledger, basis.focus
    if not model or len(results.models) < 2:
        return None
    name = metric_name(results, results.primary)
    blocks: list[Block] = []
    said = ""
    difference = None
    asked: dict[str, Any] = {"baseline": model, "metrics": results.primary, "margin": basis.margin}
    if rivals := basis.rivals:
        rows = ledger.compute("rivals", "compare", only=[model, *rivals], **asked)
        claim = ledger.compute("claim", "claim", focus=model, rivals=rivals, margin=basis.margin).iloc[0]
        said = _claim_in_words(results, claim, decimals(rows))
        difference = claim["difference"]
        caption = (
            f"Each rival's {name} minus that of {model}. The claim to beat them all needs each p under 0.05. Verdicts "
            "on single rivals use Holm's p."
        )
        blocks += [said, difference_table(results, "rivals", caption, rows)]
    if variants := basis.variants:
        rows = ledger.compute("ablations", "compare", only=[model, *variants], **asked)
        caption = f"Each variant's {name} minus that of {model}. If a part helps, the variant without it is worse."
        if all(results.share_seeds(model, variant) for variant in variants):
            caption += " Seeds are paired."
        blocks.append(difference_table(results, "ablations", caption, rows))
    opening = said and f"On {results.study.title}, {said}"
    return Section("focus", f"The verdict on {model}", blocks, claim=opening, difference=difference)


def _claim_in_words(results: Results, claim: pd.Series, places: int) -> str:
    model, rival = claim["model"], claim["rival"]
    cells = score_cells(results.summary(results.primary), results.primary)
    figures = f"{metric_name(results, results.primary)} {cells[model].text} against {cells[rival].text}"
    gap = difference_in_words(claim, places, holm=False)
    who = titled(results, model)
    if claim["verdict"] == "better" and claim["rivals"] > 1:
        which = "the best" if claim["is_best"] else "the least clearly beaten"
        said = f"{who} is better than all {claim['rivals']} rivals, with {figures} for {which}, {rival} ({gap})."
    else:
        which = "its best rival" if claim["is_best"] else "one rival"
        said = f"{who} is {standing(claim['verdict'])} {which}, {rival}, with {figures} ({gap})."
    return said + (" That verdict rests on repeated targets." if REPEATS_ONLY in claim["caution"] else "")


def published_section(results: Results, figures: Mapping[str, Mapping[str, float]], text: str) -> Section | None:
    """`figures` has, for each metric, the published score of each model."""
    pairs = [
        (model, metric, scores[model])
        for metric, scores in figures.items()
        for model in results.models
        if model in scores
    ]
    if not pairs:
        return None
    published = pd.DataFrame(pairs, columns=["model", "metric", "published"])
    frame = published.merge(results.summary(published["metric"].unique()))
    header = ["Model"]
    columns = []
    for metric, rows in frame.groupby("metric", sort=False):
        header += [f"{metric_name(results, metric)} here", "Published"]
        columns += [
            score_cells(frame, metric),
            {row.model: Cell(f"{row.published:.4f}", kind="number") for row in rows.itertuples()},
        ]
    cells = [
        [Cell(model), *(column.get(model, Cell("–", kind="number")) for column in columns)]
        for model in frame["model"].unique()
    ]
    caption = "Our scores, with 95% intervals, beside published ones." + reconstructions(results, frame["model"])
    blocks: list[Block] = [text, Table("published", caption, header, cells, frame)]
    return Section("published", "Beside published scores", blocks, record={"published": figures})


def departures_section(statements: Sequence[str]) -> Section | None:
    if not (said := [statement for statement in statements if statement]):
        return None
    return Section("departures", "Differences from the paper", [Text("list", said)], record={"departures": said})
