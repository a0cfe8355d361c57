"""The verdict on the focus: against every rival, and against its ablations."""

from typing import Any

import pandas as pd

from receval_nb.metrics.definitions import direction
from receval_nb.report.labels import metric_name, name_of, titled
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Claim, Section
from receval_nb.report.sections.finding import difference_in_words, standing
from receval_nb.report.sections.scores import HOLM, difference_table, score_cells
from receval_nb.report.tables import decimals
from receval_nb.results import REPEATS_ONLY, Results


def focus_section(request: Request) -> Section | None:
    results = request.results
    model, variants, rivals = request.focus
    if not model or len(results.models) < 2:
        return None
    who = name_of(results, model)
    name = metric_name(results, results.primary)
    blocks: list[Block] = []
    claim = None
    asked: dict[str, Any] = {"baseline": model, "metrics": results.primary, "margin": request.margin}
    if rivals:
        rows = request.analyse("rivals", "compare", only=[model, *rivals], **asked)
        row = request.analyse("claim", "claim", focus=model, rivals=rivals, margin=request.margin).iloc[0]
        said = f"On {results.study.title}, {_claim_in_words(results, row, decimals(rows))}"
        claim = Claim(said, row["difference"], row["verdict"])
        caption = (
            f"The {name} of {who} minus that of each rival, with its 95% interval. {HOLM} The claim to beat every "
            "rival needs no correction, since each single test must agree."
        )
        blocks.append(difference_table(results, "rivals", caption, rows, model))
    if variants:
        rows = request.analyse("ablations", "compare", only=[model, *variants], **asked)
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
