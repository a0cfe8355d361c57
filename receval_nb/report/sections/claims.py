"""Sections that check a paper's claims: its model against the best rival, its ablations, its scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from receval_nb.metrics.records import direction
from receval_nb.report.basis import Basis
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.finding import difference_in_words, standing
from receval_nb.report.sections.scores import difference_table, metric_name, reconstructions, score_cells, titled
from receval_nb.report.tables import Cell, Table, decimals
from receval_nb.results import REPEATS_ONLY, Results


def focus_section(basis: Basis) -> Section | None:
    """The best rival is picked on test scores, so p is corrected over all rivals."""
    results, ledger, model = basis.results, basis.ledger, basis.focus
    if not model or len(results.models) < 2:
        return None
    name = metric_name(results, results.primary)
    blocks: list[Block] = []
    verdict = ""
    asked: dict[str, Any] = {"baseline": model, "metrics": results.primary, "margin": basis.margin}
    if rivals := basis.rivals:
        rows = ledger.compute("rivals", "compare", only=[model, *rivals], **asked)
        best = rows.sort_values("difference", ascending=direction(results.primary) < 0).iloc[0].copy()
        best[["difference", "low", "high"]] = -best["difference"], -best["high"], -best["low"]
        best["verdict"] = {"better": "worse", "worse": "better"}.get(best["verdict"], best["verdict"])
        cells = score_cells(results.summary(results.primary), results.primary)
        verdict = (
            f"{titled(results, model)} is {standing(best['verdict'])} its best "
            f"rival, {best['model']}, with {name} {cells[model].text} against {cells[best['model']].text} "
            f"({difference_in_words(best, decimals(rows))})."
        )
        if REPEATS_ONLY in best["caution"]:
            verdict += " That verdict rests on repeated targets."
        caption = (
            f"Each rival's {name} minus that of {model}. Holm's correction over all rivals allows for picking the best."
        )
        blocks += [verdict, difference_table(results, "rivals", caption, rows)]
    if variants := basis.variants:
        rows = ledger.compute("ablations", "compare", only=[model, *variants], **asked)
        caption = f"Each variant's {name} minus that of {model}. If a part helps, the variant without it is worse."
        blocks.append(difference_table(results, "ablations", caption, rows))
    return Section("focus", f"The verdict on {model}", blocks, claim=verdict and f"On {results.study.title}, {verdict}")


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
    return Section("published", "Beside published scores", [text, Table("published", caption, header, cells, frame)])


def departures_section(statements: Sequence[str]) -> Section | None:
    if not (said := [statement for statement in statements if statement]):
        return None
    return Section("departures", "Differences from the paper", [Text("list", said)], record={"departures": said})
