"""The report's opening: the claim in a sentence, the checklist with its concerns first, and one figure."""

import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.metrics import definitions
from receval_nb.report.checklist.questions import checklist_of
from receval_nb.report.labels import (
    column_name,
    is_of_encodings,
    metric_name,
    name_of,
    names_of,
    reconstructions,
    row_word,
    side_name,
    titled,
)
from receval_nb.report.plotting import emphasis, interval_plot
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.audit import scores_without_repeats
from receval_nb.report.sections.grid import gain_plot
from receval_nb.report.sections.scores import difference_in_words, score_cells, standing
from receval_nb.report.tables import decimals
from receval_nb.results import cautions
from receval_nb.results.claims import RIVAL_FAILED, failed_rivals
from receval_nb.results.comparisons import REPEATS_ONLY, in_order_of_score
from receval_nb.results.outcomes import ONE_SEED

_LONGEST = 44


def finding_section(request: Request) -> Section:
    results = request.results
    checklist = checklist_of(request)
    lead = f"On {results.study.title}, {_claim_in_words(request)}"
    if (ceiling := results.study.facts.get("retriever_recall")) is not None:
        lead += f" The retriever's lists have a recall of {ceiling:.4f}, which is the ceiling for every model."
    lead += _on_known_users(request)
    failed = cautions.failed(results.all_failures, results.models)
    beside_checklist = [caution for caution in request.cautions if not caution.question]
    figure = gain_plot(request) if request.column and not request.focus else _overview(request)
    blocks: list[Block] = [Text("failures", failed)] if failed else []
    blocks += [Text("lead", [lead]), Text("warnings", beside_checklist), checklist, figure]
    record = {
        "finding": lead,
        "checklist": checklist.rows,
        "caveats": list(checklist.concerns.values()),
        "warnings": list(dict.fromkeys([*failed, *request.cautions, *filter(None, [scores_without_repeats(results)])])),
        "own_warnings": [*failed, *beside_checklist],
        "failures": [failure.record for failure in results.all_failures],
    }
    return Section("finding", "Finding", blocks, shown=len(blocks), record=record)


def _claim_in_words(request: Request) -> str:
    results, claim = request.results, request.deciding
    if claim is None or claim["verdict"] == "undefined":
        model = request.focus or in_order_of_score(results)[0]
        cell = score_cells(request.summary, results.primary)[model]
        interval = f" (95% interval {cell.detail})" if cell.detail else ""
        score = f"{name_of(results, model)} has {metric_name(results, results.primary)} {cell.text}{interval}."
        return score if claim is None else f"{score} There is no claim, since {_obstacle(request, claim)}."
    said = _on_column(request, claim) if request.column and not request.focus else _on_model(request, claim)
    if request.is_focus_late:
        said += " The focus was chosen after the run."
    return said + (" That verdict rests on repeated targets." if REPEATS_ONLY in claim["caution"] else "")


def _on_known_users(request: Request) -> str:
    if request.claim_on_known_users.empty:
        return ""
    results, row = request.results, request.claim_on_known_users.iloc[0]
    helped = names_of(results, [model for model in request.compared if results.of(model)[0].needs_known_user])
    gap = difference_in_words(row, decimals(request.claim), holm=False)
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
    is_behind = claim["difference"] * definitions.direction(results.primary) <= 0
    is_named = request.focus and not request.is_focus_late
    is_corrected = has_many and is_behind if is_named else len(results.models) > 2
    gap = difference_in_words(claim, decimals(request.claim), holm=is_corrected)
    slight = ", though by a negligible amount" if claim["negligible"] else ""
    if not request.focus:
        rival = "the runner-up, " * has_many + rival
        if claim["verdict"] == "better":
            return f"{who} beats {rival}{slight}, with {scores} ({gap})."
        return f"{who} scores best, but is {standing(claim['verdict'])} {rival}, with {scores} ({gap})."
    if claim["verdict"] == "better" and has_many:
        which = "the best" if claim["is_best"] else "the least clearly beaten"
        return f"{who} is better than all {claim['rivals']} rivals{slight}, with {scores} for {which}, {rival} ({gap})."
    which = "its best rival" if claim["is_best"] else "one rival"
    return f"{who} is {standing(claim['verdict'])} {which}, {rival}{slight}, with {scores} ({gap})."


def _on_column(request: Request, claim: pd.Series) -> str:
    results = request.results
    places, rows = decimals(request.grid_leads), len(results.grid.rows)
    who = "the position encoding " * is_of_encodings(results) + column_name(results, request.column)
    averaged = f", averaged over {count(rows, row_word(results))}" if rows > 1 else ""
    said = (
        f"{who} is {standing(claim['verdict'])} {column_name(results, request.reference)} in "
        f"{metric_name(results, results.primary)}{averaged} "
        f"({difference_in_words(claim, places, holm=not request.is_column_named)})."
    )
    leads = request.grid_leads

    def singly(column: str, verdict: str) -> str:
        """A mean can rest on one row."""
        agreeing = ((leads["column"] == column) & (leads["verdict"] == verdict)).sum()
        return f"shown singly on {agreeing} of the {rows}" if rows > 1 and verdict in ("better", "worse") else ""

    said += f" That is {how}." if (how := singly(request.reference, claim["verdict"])) else ""
    parts = []
    for verdict, own in request.grid_mean_leads[1:].query("verdict != 'undefined'").groupby("verdict")["column"]:
        names = (
            column_name(results, each) + (f" ({how})" if (how := singly(each, str(verdict))) else "") for each in own
        )
        parts.append(f"{standing(str(verdict))} {listing(names)}")
    return said + (f" {'On the mean, it' if rows > 1 else 'It'} is {', and '.join(parts)}." if parts else "")


def _overview(request: Request) -> Figure:
    """Draw all scores. The models that are judged have the colour."""
    results = request.results
    models = in_order_of_score(results)
    judged = request.sides[0]
    rows = request.summary[request.summary["metric"] == results.primary].set_index("model").loc[models]
    name = metric_name(results, results.primary)
    figure, axes = interval_plot(
        rows.assign(
            name=[_shortened(name_of(results, model)) for model in models],
            look=[emphasis(model in judged) for model in models],
        ),
        name,
        simulated=results.study.origin.simulated,
        of_differences=False,
        step=0.22 if len(models) <= 30 else 0.16,
        name_width=_LONGEST,
    )
    for tick, model in zip(axes.get_yticklabels(), models, strict=True):
        tick.set_fontweight("bold" if model in judged else "normal")
    meaning = definitions.meaning(results.primary)
    has_seeds = not all(run.deterministic for run in results.runs)
    caption = (
        f"{name}{f' is {meaning}' if meaning else ''}. Lines are 95% intervals over "
        f"{count(len(results.user_ids), f'{results.study.stage} user')}"
        f"{' and over seeds, which are repeated trainings' * has_seeds}."
    )
    return Figure("overview", figure, caption + reconstructions(results, results.models))


def _shortened(name: str) -> str:
    """Return the name without its middle, if it is too long for one line."""
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 13]}…{name[-12:]}"
