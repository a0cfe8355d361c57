"""Sections that check a paper's claims: its model against every rival, its ablations, its scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from receval_nb.metrics.records import direction
from receval_nb.report.basis import Basis
from receval_nb.report.names import metric_name, name_of, reconstructions, titled
from receval_nb.report.section import Block, Claim, Section, Text
from receval_nb.report.sections.finding import difference_in_words, standing
from receval_nb.report.sections.scores import HOLM, difference_table, score_cells
from receval_nb.report.tables import Cell, Table, decimals
from receval_nb.results import REPEATS_ONLY, Results


def focus_section(basis: Basis) -> Section | None:
    results, ledger, model = basis.results, basis.ledger, basis.focus
    if not model or len(results.models) < 2:
        return None
    who = name_of(results, model)
    name = metric_name(results, results.primary)
    blocks: list[Block] = []
    claim = None
    asked: dict[str, Any] = {"baseline": model, "metrics": results.primary, "margin": basis.margin}
    if rivals := basis.rivals:
        rows = ledger.compute("rivals", "compare", only=[model, *rivals], **asked)
        row = ledger.compute("claim", "claim", focus=model, rivals=rivals, margin=basis.margin).iloc[0]
        said = f"On {results.study.title}, {_claim_in_words(results, row, decimals(rows))}"
        claim = Claim(said, row["difference"], row["verdict"])
        caption = (
            f"The {name} of {who} minus that of each rival, with its 95% interval. {HOLM} The claim to beat every "
            "rival needs no correction, since each single test must agree."
        )
        blocks.append(difference_table(results, "rivals", caption, rows, model))
    if variants := basis.variants:
        rows = ledger.compute("ablations", "compare", only=[model, *variants], **asked)
        caption = f"The {name} of {who} minus that of each variant. If a part helps, {who} is better."
        if all(results.share_seeds(model, variant) for variant in variants):
            caption += " Seeds are paired."
        blocks.append(difference_table(results, "ablations", caption, rows, model))
    return Section("focus", f"The verdict on {who}", blocks, claim=claim, shown=len(blocks))


def _claim_in_words(results: Results, claim: pd.Series, places: int) -> str:
    cells = score_cells(results.summary(results.primary), results.primary)
    scores = [cells[claim[side]].text for side in ("model", "rival")]
    figures = f"{metric_name(results, results.primary)} {scores[0]} against {scores[1]}"
    leads = claim["difference"] * direction(results.primary) > 0
    gap = difference_in_words(claim, places, holm=not leads and claim["rivals"] > 1)
    who, rival = titled(results, claim["model"]), name_of(results, claim["rival"])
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
        [Cell(name_of(results, model)), *(column.get(model, Cell("–", kind="number")) for column in columns)]
        for model in frame["model"].unique()
    ]
    caption = "Our scores, with 95% intervals, beside published ones." + reconstructions(results, frame["model"])
    blocks: list[Block] = [text, Table("published", caption, header, cells, frame)]
    return Section(
        "published", "Beside published scores", blocks, record={"published": figures, "published_text": text}
    )


def departures_section(statements: Sequence[str]) -> Section | None:
    if not (said := [statement for statement in statements if statement]):
        return None
    return Section(
        "departures",
        "Differences from the paper",
        [Text("list", said)],
        answer=f"There {'is' if len(said) == 1 else 'are'} {len(said)}.",
        record={"departures": said},
    )
