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
from receval_nb.report.sections.scores import score_cells, scores_figure, verdict_in_words
from receval_nb.report.studied import what_was_studied
from receval_nb.report.tables import decimals, interval_in_words, level_in_words, number, p_value
from receval_nb.results import cautions
from receval_nb.results.claims import RIVAL_FAILED, failed_rivals
from receval_nb.results.comparisons import REPEATS_ONLY, in_order_of_score
from receval_nb.results.labels import (
    column_name,
    is_of_encodings,
    metric_name,
    name_of,
    name_with_status,
    names_of,
    reconstructions,
    row_name,
    row_word,
    side_name,
)
from receval_nb.results.outcomes import ONE_SEED


def finding_section(request: Request) -> Section:
    results = request.results
    checklist = checklist_of(request)
    claim, sentences = _claim_in_words(request)
    verdict = f"On {results.study.title}, {claim}"
    if (ceiling := results.study.facts.get("retriever_recall")) is not None:
        sentences.append(f"The retriever's lists have a recall of {ceiling:.4f}, which is the ceiling for every model.")
    details = " ".join([*sentences, *_on_known_users(request)])
    failures = cautions.failed(results.all_failures, results.models)
    other_warnings = request.cautions_on("")  # those that belong to none of the checklist's questions

    blocks: list[Block] = [Text("failures", failures)] if failures else []
    blocks.append(Text("lead", [verdict]))
    if details:
        blocks.append(details)
    figure = _differences(request) if request.has_verdict else scores_figure(request)
    blocks += [Text("warnings", other_warnings), what_was_studied(request), checklist, figure]
    all_warnings = filter(None, [*failures, *request.cautions, scores_without_repeats(results)])
    record = {
        "finding": f"{verdict} {details}".strip(),
        "checklist": checklist.rows,
        "caveats": list(checklist.concerns.values()),
        "warnings": list(dict.fromkeys(all_warnings)),
        "own_warnings": [*failures, *other_warnings],
        "failures": [failure.record for failure in results.all_failures],
    }
    return Section("finding", "Finding", blocks, shown=len(blocks), record=record)


def _claim_in_words(request: Request) -> tuple[str, list[str]]:
    """Return the end of the verdict's sentence, and the sentences that follow it."""
    claim = request.deciding
    if claim is None or not request.has_verdict:
        return _score_in_words(request)
    sentences = [_difference(request)]
    if request.is_on_column:
        sentences += _on_other_cells(request, claim)
    if request.is_focus_late:
        sentences.append("The focus was chosen after the run.")
    if REPEATS_ONLY in claim["caution"]:
        sentences.append("That verdict rests on repeated targets.")
    return _on_column(request, claim) if request.is_on_column else _on_model(request, claim), sentences


def _score_in_words(request: Request) -> tuple[str, list[str]]:
    """For a study without a verdict, give the score of the focus or of the best model, and say why there is none."""
    results = request.results
    ranking, cells = in_order_of_score(results), score_cells(request.summary, results.primary)
    model = request.focus or ranking[0]
    score = f"{metric_name(results, results.primary)} {cells[model].text}"
    if cells[model].detail:
        score += f" (95% interval {cells[model].detail})"
    if request.deciding is None:
        return f"{name_of(results, model)} has {score}.", []
    no_claim = f"There is no claim, since {_obstacle(request, request.deciding)}."
    if request.is_on_column:
        column, reference = (column_name(results, each) for each in (request.column, request.reference))
        no_claim += f" The questions below compare {column} with {reference}."
    if model != ranking[0]:
        best = f"The best score is that of {name_of(results, ranking[0])}, {cells[ranking[0]].text}."
        return f"{name_of(results, model)} has {score}.", [best, no_claim]
    second = f"The next best is {name_of(results, ranking[1])}, with {cells[ranking[1]].text}."
    return f"{name_of(results, model)} scores best, with {score}.", [second, no_claim]


def _difference(request: Request) -> str:
    lead, places = request.lead, decimals(request.claim)
    test = f"{interval_in_words(lead, places)}, {_p_in_words(lead['p'])}"
    if level_in_words(lead["level"]) != "95%":
        test += "; both are corrected for multiple tests"
    return f"The difference is {number(lead['difference'], places, signed=True)} ({test})."


def _p_in_words(p: float) -> str:
    written = p_value(p)
    return f"p {written.replace('<', '< ')}" if "<" in written else f"p = {written}"


def _on_known_users(request: Request) -> list[str]:
    """Where popularity ranks for a model's new users, give the deciding comparison without those users."""
    results, lead = request.results, request.lead_on_known_users
    if lead is None:
        return []
    helped = names_of(results, [model for model in request.compared if results.of(model)[0].needs_known_user])
    who, rival = (side_name(results, lead[side]) for side in ("model", "rival"))
    places = decimals(request.claim)
    test = f"difference {number(lead['difference'], places, signed=True)}"
    outcome = f"{who} against {rival} has no verdict"
    if lead["verdict"] != "undefined":
        outcome = f"{who} is {verdict_in_words(lead['verdict'])} {rival}"
        test += f", {interval_in_words(lead, places)}, {_p_in_words(lead['p'])}"
    return [
        f"Popularity answers new users for {helped}.",
        f"Among the {count(lead['users'], 'user')} with training events, {outcome} ({test}).",
    ]


def _obstacle(request: Request, claim: pd.Series) -> str:
    """Say why the claim has no verdict."""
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
    who, rival = name_with_status(results, claim["model"]), name_of(results, claim["rival"])
    has_many = claim["rivals"] > 1
    slight = ", though by a negligible amount" if claim["negligible"] else ""
    if not request.focus:
        if has_many:
            rival = f"the runner-up, {rival}"
        if claim["verdict"] == "better":
            return f"{who} beats {rival}{slight}, with {scores}."
        return f"{who} scores best, but is {verdict_in_words(claim['verdict'])} {rival}, with {scores}."
    if claim["verdict"] == "better" and has_many:
        which = "the best" if claim["is_best"] else "the least clearly beaten"
        return f"{who} is better than all {claim['rivals']} rivals{slight}, with {scores} for {which}, {rival}."
    which = "its best rival" if claim["is_best"] else "one rival"
    return f"{who} is {verdict_in_words(claim['verdict'])} {which}, {rival}{slight}, with {scores}."


def _on_column(request: Request, claim: pd.Series) -> str:
    results = request.results
    who = column_name(results, request.column)
    if is_of_encodings(results):
        who = f"the position encoding {who}"
    reference, metric = column_name(results, request.reference), metric_name(results, results.primary)
    return f"{who} is {verdict_in_words(claim['verdict'])} {reference} in {metric}{_averaged_over_rows(request)}."


def _averaged_over_rows(request: Request) -> str:
    """Return the words that say so, if the claim is a mean over several rows of a grid."""
    results = request.results
    if not request.is_on_column or len(results.grid.rows) == 1:
        return ""
    return f", averaged over {count(len(results.grid.rows), row_word(results))}"


def _on_other_cells(request: Request, claim: pd.Series) -> list[str]:
    """Name the rows in which the claim holds singly, and say how the column compares with the other columns."""
    results, sentences = request.results, []
    if rows := _significant_rows(request, request.reference, claim["verdict"]):
        sentences.append(f"Taken one by one, it is {rows}.")
    clauses = []
    others = request.grid_mean_leads[1:].query("verdict != 'undefined'")
    for verdict, columns in others.groupby("verdict")["column"]:
        names = []
        for column in columns:
            rows = _significant_rows(request, column, str(verdict))
            names.append(f"{column_name(results, column)} ({rows})" if rows else column_name(results, column))
        clauses.append(f"{verdict_in_words(str(verdict))} {listing(names)}")
    if clauses:
        sentence = f"{column_name(results, request.column)} is {', and '.join(clauses)}."
        sentences.append(f"On the mean, {sentence}" if len(results.grid.rows) > 1 else sentence)
    return sentences


def _significant_rows(request: Request, column: str, verdict: str) -> str:
    """Name the rows of a grid that by themselves have the mean's verdict against `column`, if that is a difference."""
    results, leads = request.results, request.grid_leads
    if len(results.grid.rows) == 1 or verdict not in ("better", "worse"):
        return ""
    rows = leads.loc[(leads["column"] == column) & (leads["verdict"] == verdict), "row"]
    if rows.empty:
        return f"significant for no single {row_word(results)}"
    return f"significant for {listing(row_name(results, row) for row in rows)}"


def _differences(request: Request) -> Figure:
    results = request.results
    reference = "" if request.focus else request.reference
    draw = partial(plot.differences, results, request.subject, reference=reference, margin=request.margin)
    caption = (
        f"Each mark is the lead of {side_name(results, request.lead['model'])} over one rival"
        f"{_averaged_over_rows(request)}. Lines are intervals over users and seeds, widened from 95% where a test is "
        "corrected. Filled marks are significant."
    )
    if reference and is_of_encodings(results):
        caption = f"{TERMS} {caption}"
    if meaning := definitions.meaning(results.primary):
        caption += f" {metric_name(results, results.primary)} is {meaning}."
    return Figure.drawn("differences", draw, caption + reconstructions(results, results.models))
