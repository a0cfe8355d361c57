"""The verdict on the focus against every rival; and what its ablations and placebos say of its parts."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from receval_nb.common.words import count
from receval_nb.metrics.definitions import direction
from receval_nb.report.labels import metric_name, name_of, names_of, titled
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.placebos import placebo_findings
from receval_nb.report.sections.scores import (
    HOLM,
    difference_in_words,
    difference_table,
    score_cells,
    standing,
    turned,
    with_earlier_file,
)
from receval_nb.report.tables import decimals, number
from receval_nb.results.comparisons import REPEATS_ONLY
from receval_nb.results.results import Results


def focus_section(request: Request) -> Section | None:
    results = request.results
    model, _, rivals = request.focus
    if not rivals:
        return parts_section(request) and Section(
            "focus", f"The verdict on {name_of(results, model)}", ["It has no rival."]
        )
    who = name_of(results, model)
    rows = _against_the_focus(request, "rivals", rivals)
    claim = request.analyse("claim", "claim", focus=model, rivals=rivals, margin=request.margin).iloc[0]
    said = f"On {results.study.title}, {_claim_in_words(results, claim, decimals(pd.DataFrame([claim])))}"
    caption = (
        f"The {metric_name(results, results.primary)} of {who} minus that of each rival, with its 95% interval. {HOLM} "
        "The claim to beat every rival needs no correction, since each single test must agree."
    )
    table = difference_table(results, "lead_over_rivals", caption, turned(rows), f"Verdict on {who}")
    blocks = with_earlier_file(table, "rivals", _with_leads(results, rows))
    return Section("focus", f"The verdict on {who}", blocks, claim=said, shown=len(blocks))


def parts_section(request: Request) -> Section | None:
    results = request.results
    model, variants, _ = request.focus
    if not variants:
        return None
    who, metric = name_of(results, model), metric_name(results, results.primary)
    rows = _against_the_focus(request, "ablations", variants)
    leads = turned(rows)
    caption = f"The {metric} of {who} minus that of each variant. If a part helps, {who} is better."
    if all(results.share_seeds(model, variant) for variant in variants):
        caption += " Seeds are paired."
    table = difference_table(results, "lead_over_variants", caption, leads, f"Verdict on {who}")
    sentences = [_effect_in_words(results, row, decimals(rows)) for row in leads.itertuples()]
    matter = list(leads.loc[leads["verdict"] == "better", "rival"])
    answer = f"No variant is clearly worse than the whole, of {len(variants)} tried."
    if matter:
        answer = (
            f"Of {count(len(variants), 'variant')}, {names_of(results, matter)} scored clearly worse than the whole."
        )
    blocks: list[Block] = [Text("list", [*sentences, *placebo_findings(request, [model])])]
    blocks += with_earlier_file(table, "ablations", _with_leads(results, rows))
    return Section("parts", f"Which parts of {who} matter?", blocks, answer=answer)


def _against_the_focus(request: Request, name: str, others: Sequence[str]) -> pd.DataFrame:
    model = request.focus.model
    asked: dict[str, Any] = {"baseline": model, "metrics": request.results.primary, "margin": request.margin}
    return request.analyse(name, "compare", only=[model, *others], **asked)


def _with_leads(results: Results, tests: pd.DataFrame) -> pd.DataFrame:
    ordered = tests.sort_values("difference", ascending=direction(results.primary) < 0, kind="stable")
    return ordered.assign(lead=0 - ordered["difference"], lead_low=0 - ordered["high"], lead_high=0 - ordered["low"])


def _effect_in_words(results: Results, row: Any, places: int) -> str:
    whole, variant = results.of(row.model)[0], results.of(row.rival)[0]
    changed = [option for option, value in variant.settings.items() if whole.settings.get(option) != value]
    parts = {"content": "the items' attributes and features", **whole.info.parts}
    change = f"The variant {name_of(results, row.rival)}"
    if len(changed) == 1 and changed[0] in parts and variant.settings[changed[0]] is False:
        part = parts[changed[0]]
        change = f"Removing {part}{',' * (',' in part)}"
    metric = metric_name(results, results.primary)
    if row.verdict in ("better", "worse"):
        return (
            f"{change} {'lowers' if row.difference > 0 else 'raises'} {metric} by "
            f"{number(abs(row.difference), places)}."
        )
    if row.verdict == "equivalent":
        return f"{change} changes {metric} by less than {row.margin:.2g}."
    reach = number(max(abs(row.low), abs(row.high)), places)
    return f"{change} has no clear effect on {metric}; one of up to {reach} is not ruled out."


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
