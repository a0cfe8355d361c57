"""The first screen: the verdict, what was studied, the checklist with its concerns first, and one figure."""

from functools import partial

import pandas as pd

from receval_nb import plot
from receval_nb.common.words import count, listing
from receval_nb.metrics import definitions
from receval_nb.report.checklist.questions import checklist_of
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.audit import scores_without_repeats
from receval_nb.report.sections.grid import TERMS
from receval_nb.report.sections.scores import score_cells, scores_figure, standing
from receval_nb.report.studied import what_was_studied
from receval_nb.report.tables import decimals, number, p_value, span
from receval_nb.results import cautions
from receval_nb.results.claims import RIVAL_FAILED, failed_rivals
from receval_nb.results.comparisons import REPEATS_ONLY, in_order_of_score
from receval_nb.results.labels import (
    column_name,
    is_of_encodings,
    metric_name,
    name_of,
    names_of,
    reconstructions,
    row_name,
    row_word,
    side_name,
    titled,
)
from receval_nb.results.outcomes import ONE_SEED


def finding_section(request: Request) -> Section:
    results = request.results
    checklist = checklist_of(request)
    claim, details = _claim_in_words(request)
    verdict = f"On {results.study.title}, {claim}"
    if (ceiling := results.study.facts.get("retriever_recall")) is not None:
        details += f" The retriever's lists have a recall of {ceiling:.4f}, which is the ceiling for every model."
    details = (details + _on_known_users(request)).strip()
    failed = cautions.failed(results.all_failures, results.models)
    beside_checklist = [caution for caution in request.cautions if not caution.question]
    blocks: list[Block] = [Text("failures", failed)] if failed else []
    blocks += [Text("lead", [verdict]), *filter(None, [details]), Text("warnings", beside_checklist)]
    blocks += [
        what_was_studied(request),
        checklist,
        _differences(request) if request.has_verdict else scores_figure(request),
    ]
    record = {
        "finding": f"{verdict} {details}".strip(),
        "checklist": checklist.rows,
        "caveats": list(checklist.concerns.values()),
        "warnings": list(dict.fromkeys([*failed, *request.cautions, *filter(None, [scores_without_repeats(results)])])),
        "own_warnings": [*failed, *beside_checklist],
        "failures": [failure.record for failure in results.all_failures],
    }
    return Section("finding", "Finding", blocks, shown=len(blocks), record=record)


def _claim_in_words(request: Request) -> tuple[str, str]:
    """Return the end of the verdict's sentence, and the sentences that follow it."""
    results, claim = request.results, request.deciding
    if claim is None or not request.has_verdict:
        model = request.focus or in_order_of_score(results)[0]
        cells = score_cells(request.summary, results.primary)
        cell = cells[model]
        interval = f" (95% interval {cell.detail})" if cell.detail else ""
        score = f"{name_of(results, model)} has {metric_name(results, results.primary)} {cell.text}{interval}."
        if claim is None:
            return score, ""
        last = cells[in_order_of_score(results)[-1]]
        best = f"That is the best of {count(len(results.models), 'model')}, and the worst has {last.text}. "
        return score, f"{best * (not request.focus)}There is no claim, since {_obstacle(request, claim)}."
    is_on_column = request.column and not request.focus
    details = _difference(request) + (_on_other_cells(request, claim) if is_on_column else "")
    if request.is_focus_late:
        details += " The focus was chosen after the run."
    if REPEATS_ONLY in claim["caution"]:
        details += " That verdict rests on repeated targets."
    return _on_column(request, claim) if is_on_column else _on_model(request, claim), details


def _difference(request: Request) -> str:
    lead, places = request.lead, decimals(request.claim)
    level = f"{100 * lead['level']:.{1 if lead['level'] < 0.9995 else 2}f}".removesuffix(".0")
    interval = f"{level}% interval {span(lead['low'], lead['high'], places, signed=True)}"
    p = _p_in_words(lead["p"])
    corrected = "; both are corrected for multiple tests" * (level != "95")
    return f"The difference is {number(lead['difference'], places, signed=True)} ({interval}, {p}{corrected})."


def _p_in_words(p: float) -> str:
    written = p_value(p)
    return f"p {written.replace('<', '< ')}" if "<" in written else f"p = {written}"


def _on_known_users(request: Request) -> str:
    if request.claim_on_known_users.empty:
        return ""
    results, row = request.results, request.claim_on_known_users.iloc[0]
    helped = names_of(results, [model for model in request.compared if results.of(model)[0].needs_known_user])
    places = decimals(request.claim)
    gap = f"difference {number(row['difference'], places, signed=True)}"
    if interval := span(row["low"], row["high"], places, signed=True):
        gap += f", 95% interval {interval}, {_p_in_words(row['p'])}"
    who, rival = (side_name(results, row[side]) for side in ("model", "rival"))
    outcome = (
        f"{who} against {rival} has no verdict"
        if row["verdict"] == "undefined"
        else f"{who} is {standing(row['verdict'])} {rival}"
    )
    return (
        f" Popularity answers new users for {helped}. Among the {count(row['users'], 'user')} with training events, "
        f"{outcome} ({gap})."
    )


def _obstacle(request: Request, claim: pd.Series) -> str:
    results = request.results
    if results.study.is_validation:
        return "these are validation scores, on which settings and epochs were also chosen"
    if claim["caution"] == RIVAL_FAILED:
        return f"{listing(failed_rivals(results, request.focus))} failed"
    if single := [model for model in request.compared if results.caution(model) == ONE_SEED]:
        return f"{names_of(results, single)} ran with one seed"
    return "the comparison cannot be tested on these users"


def _on_model(request: Request, claim: pd.Series) -> str:
    results = request.results
    cells = score_cells(request.summary, results.primary)
    scores = (
        f"{metric_name(results, results.primary)} {cells[claim['model']].text} against {cells[claim['rival']].text}"
    )
    who, rival = titled(results, claim["model"]), name_of(results, claim["rival"])
    has_many = claim["rivals"] > 1
    slight = ", though by a negligible amount" if claim["negligible"] else ""
    if not request.focus:
        rival = "the runner-up, " * has_many + rival
        if claim["verdict"] == "better":
            return f"{who} beats {rival}{slight}, with {scores}."
        return f"{who} scores best, but is {standing(claim['verdict'])} {rival}, with {scores}."
    if claim["verdict"] == "better" and has_many:
        which = "the best" if claim["is_best"] else "the least clearly beaten"
        return f"{who} is better than all {claim['rivals']} rivals{slight}, with {scores} for {which}, {rival}."
    which = "its best rival" if claim["is_best"] else "one rival"
    return f"{who} is {standing(claim['verdict'])} {which}, {rival}{slight}, with {scores}."


def _on_column(request: Request, claim: pd.Series) -> str:
    results, rows = request.results, len(request.results.grid.rows)
    who = "the position encoding " * is_of_encodings(results) + column_name(results, request.column)
    averaged = f", averaged over {count(rows, row_word(results))}" if rows > 1 else ""
    reference, metric = column_name(results, request.reference), metric_name(results, results.primary)
    return f"{who} is {standing(claim['verdict'])} {reference} in {metric}{averaged}."


def _on_other_cells(request: Request, claim: pd.Series) -> str:
    """Say how the column stands against the other columns, and name the rows that show a difference by themselves."""
    results, leads = request.results, request.grid_leads
    has_rows = len(results.grid.rows) > 1

    def rows_that_agree(column: str, verdict: str) -> str:
        if not has_rows or verdict not in ("better", "worse"):
            return ""
        rows = leads.loc[(leads["column"] == column) & (leads["verdict"] == verdict), "row"]
        return f"significant for {listing(row_name(results, row) for row in rows) or f'no single {row_word(results)}'}"

    said = f" Taken one by one, it is {how}." if (how := rows_that_agree(request.reference, claim["verdict"])) else ""
    parts = []
    for verdict, own in request.grid_mean_leads[1:].query("verdict != 'undefined'").groupby("verdict")["column"]:
        names = (
            column_name(results, each) + (f" ({how})" if (how := rows_that_agree(each, str(verdict))) else "")
            for each in own
        )
        parts.append(f"{standing(str(verdict))} {listing(names)}")
    who = column_name(results, request.column)
    return said + (f" {'On the mean, ' * has_rows}{who} is {', and '.join(parts)}." if parts else "")


def _differences(request: Request) -> Figure:
    results = request.results
    reference = "" if request.focus else request.reference
    draw = partial(plot.differences, results, request.subject, reference=reference, margin=request.margin)
    rows = len(results.grid.rows) if reference else 1
    averaged = f", averaged over {count(rows, row_word(results))}" if rows > 1 else ""
    meaning = definitions.meaning(results.primary)
    caption = (
        f"{f'{TERMS} ' * bool(reference and is_of_encodings(results))}Each mark is the lead of "
        f"{side_name(results, request.lead['model'])} over one rival{averaged}. Lines are intervals over users and "
        "seeds, widened from 95% where a test is corrected. Filled marks are significant."
    )
    caption += f" {metric_name(results, results.primary)} is {meaning}." if meaning else ""
    return Figure.drawn("differences", draw, caption + reconstructions(results, results.models))
