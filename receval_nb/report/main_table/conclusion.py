"""One conclusion over the datasets: where the focus wins, loses or cannot be told apart."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.common.words import listing, several
from receval_nb.metrics.definitions import direction
from receval_nb.plot.style import emphasis, interval_plot
from receval_nb.report.checklist_answers import QUESTIONS, STATUSES
from receval_nb.report.main_table.paper_tables import differing_options
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.scores import unadjusted
from receval_nb.report.tables import Cell, Column, Table, decimals, difference_cell, tabulate, verdict_cell
from receval_nb.results import cautions
from receval_nb.results.claims import failed_rivals
from receval_nb.results.labels import ENCODINGS, column_name, metric_name, name_of, option_in_words, side_name, titled

_CLAIM_COLUMNS = ["dataset", "test", "claim", "metric", "difference", "low", "high", "p", "verdict"]
_CLAIM_COLUMNS += ["negligible", "caution", "concerns"]
_STANDINGS = {
    "better": "beats {all}",
    "worse": "loses",
    "equivalent": "is equivalent to {best}",
    "inconclusive": "cannot be told from {best}",
    "undefined": "has no verdict",
}


def conclusion_section(studies: Studies) -> Section:
    table, checklists = studies.claims, studies.checklists
    lead = _verdicts(studies) if len(table) else ""
    warnings = _warnings(studies)
    blocks: list[Block] = [
        _claim_table(studies),
        *([Text("lead", [lead])] if lead else []),
        *([_gain_plot(studies, tested)] if len(tested := table.dropna(subset="p")) else []),
    ]
    blocks += [_checklist_table(studies), Text("list", _concerns(studies)), Text("warnings", warnings)]
    rows = [{"dataset": name, **row} for name, each in checklists.items() for row in each.rows]
    return Section(
        "finding",
        "Conclusion",
        blocks,
        shown=len(blocks),
        record={"finding": lead, "warnings": warnings, "checklists": rows},
    )


def _concerns(studies: Studies) -> list[str]:
    """Return a line for each concern, with all the datasets that share it."""
    places: dict[str, list[str]] = {}
    for name, checklist in studies.checklists.items():
        for answer in checklist.concerns.values():
            places.setdefault(answer, []).append(name)
    return [f"Concern on {listing(names)}: {said}" for said, names in places.items()]


def concern_notes(studies: Studies) -> list[str]:
    """Return the note under the main table. It names the concerns, which the conclusion spells out."""
    failed = {name: failed_rivals(each, studies.focus) for name, each in studies.results.items()}
    notes = [f"No claim on {name}, where {listing(models)} failed." for name, models in failed.items() if models]
    concerns = [f"{name} ({', '.join(each.concerns)})" for name, each in studies.checklists.items() if each.concerns]
    return notes + ([f"The reports raise concerns on {'; '.join(concerns)}."] if concerns else [])


def _claim_table(studies: Studies) -> Table:
    """Make a line for each dataset's claim, and one for its pooled periods."""
    rows = []
    for name, request in studies.requests.items():
        results, concerns = request.results, studies.checklists[name].concerns
        for claim, test in ((request.claim, ""), (request.pooled_periods, "in periods without later events")):
            for row in claim.to_dict("records"):
                who, rival = (side_name(results, row[side]) for side in ("model", "rival"))
                said = {"claim": f"{who} against {rival}", "concerns": "" if test else ", ".join(concerns) or "none"}
                shown = {"dataset": studies.marked(name), "test": test, "metric": metric_name(results, row["metric"])}
                rows.append(row | said | shown)
    frame = pd.DataFrame(rows, columns=_CLAIM_COLUMNS)
    links = {studies.marked(name): request.link for name, request in studies.requests.items()}
    columns: list[Column] = [
        ("Dataset", lambda row: Cell(row.dataset, row.test, link=links[row.dataset])),
        ("Claim", lambda row: Cell(row.claim, row.metric)),
        ("Difference", lambda row: difference_cell(row, decimals(frame), marked=False)),
        ("Verdict", verdict_cell),
        ("Concerns", lambda row: Cell(row.concerns, kind="concern" * (row.concerns != "none"))),
    ]
    caption = "Each study's claim, by the comparison that decides it, with its 95% interval over users and seeds."
    return tabulate("claims", caption + unadjusted(frame), columns, frame)


def _checklist_table(studies: Studies) -> Table:
    checklists = studies.checklists
    frame = pd.DataFrame({"dataset": name, **row} for name, each in checklists.items() for row in each.rows)
    frame = frame.drop(columns="advice", errors="ignore")
    statuses = [[each.answers[question].status for each in checklists.values()] for question in QUESTIONS]
    rows = [
        [Cell(question), *(Cell(status, kind=status.replace(" ", "-")) for status in own)]
        for question, own in zip(QUESTIONS.values(), statuses, strict=True)
    ]
    caption = f"Six questions on each dataset. {STATUSES} The CSV file has every answer."
    return Table("checklist", caption, ["Question", *(studies.marked(name) for name in checklists)], rows, frame)


def _verdicts(studies: Studies) -> str:
    focus, table = studies.focus, studies.claims
    first = studies.results[table["dataset"].iloc[0]]
    rivals = {"all": "every rival", "best": "its best rival"}
    if focus in first.models:
        who = titled(first, focus)
    else:
        is_mean = any(len(studies.results[name].grid.rows) > 1 for name in table["dataset"])
        who = "Averaged over a grid's rows, " * is_mean + column_name(first, focus)
        rivals = dict.fromkeys(rivals, side_name(first, table["rival"].iloc[0]))
    parts = []
    for verdict, words in _STANDINGS.items():
        if places := [_where(studies, row) for row in table.itertuples() if row.verdict == verdict]:
            parts.append(f"{words.format(**rivals)} on {listing(places)}")
    said = f"{who} {'; it '.join(parts)}. That says nothing about other datasets."
    if late := [name for name in table["dataset"] if studies.results[name].focus != focus]:
        said += f" On {listing(late)}, the focus was chosen after the run, and p is corrected for that choice."
    return said


def _where(studies: Studies, row: Any) -> str:
    name, results = studies.marked(row.dataset), studies.results[row.dataset]
    return (
        f"{name} (to {name_of(results, row.rival)})" if row.verdict == "worse" and row.rival in results.models else name
    )


def _warnings(studies: Studies) -> list[str]:
    focus, table, shown = studies.focus, studies.claims, studies.names
    said = [
        f"On {name}, {sentence}"
        for name, each in studies.results.items()
        for sentence in cautions.failed(each.failures, each.models)
    ]
    said += [f"On {name}: {caution}" for name, each in studies.requests.items() for caution in each.cautions_on("")]
    if focus and (unjudged := [name for name in studies.results if name not in set(table["dataset"])]):
        who = shown.get(focus) or ENCODINGS.get(focus, focus)
        said.append(f"There is no verdict on {listing(unjudged)}, where {who} or its rivals did not run.")
    if focus and (missing := list(_missing(studies, shown))):
        said.append(f"Not every model has a result on every dataset. Missing: {'; '.join(missing)}.")
    said += _differing_code(studies, shown)
    if differing := differing_options(studies):
        said.append(f"The protocols differ in {listing(map(option_in_words, differing))}.")
    return said


def _differing_code(studies: Studies, shown: Mapping[str, str]) -> Iterator[str]:
    """Name each model whose row joins runs of different code. Only hashes made by one version of Python compare."""
    places: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for name, results in studies.results.items():
        for model in results.models:
            noted = results.of(model)[0].provenance
            python = noted.get("versions", {}).get("python", "").rpartition(".")[0]
            if "code" in noted:
                places.setdefault((model, results.study.measures.task, python), {}).setdefault(
                    noted["code"], []
                ).append(name)
    for (model, *_), by_code in places.items():
        if len(by_code) > 1:
            versions = "; ".join(f"one ran on {listing(names)}" for names in by_code.values())
            yield f"{shown[model]} has one row, but {len(by_code)} different versions of its code: {versions}."


def _missing(studies: Studies, shown: Mapping[str, str]) -> Iterator[str]:
    for alike in studies.by_task():
        for name, results in alike.results.items():
            if absent := [shown[model] for model in alike.names if model not in results.models]:
                yield f"{several(absent, 'model')} on {name}"


def _gain_plot(studies: Studies, table: pd.DataFrame) -> Figure:
    """Draw each difference as a share of the rival's score, so that the datasets share an axis."""
    rows = []
    for row in table.itertuples():
        results = studies.results[row.dataset]
        in_column = [model for model, (_, column) in results.cells.items() if column == row.rival]
        rivals = [row.rival] if row.rival in results.models else in_column
        scale = 100 * direction(row.metric) / (results.only(rivals).summary(row.metric)["value"].mean() or math.nan)
        against = f"{metric_name(results, row.metric)}, against {side_name(results, row.rival)}"
        name = f"{studies.marked(row.dataset)}: {against}"
        rows.append([name, row.difference * scale, row.low * scale, row.high * scale, emphasis(True), row.verdict])
    draw = partial(
        interval_plot,
        pd.DataFrame(rows, columns=["name", "value", "low", "high", "look", "verdict"]),
        "Gain, in % of the rival's score",
        simulated=any(studies.results[name].study.origin.simulated for name in table["dataset"]),
        of_differences=True,
        step=0.5,
        name_width=28,
    )
    caption = (
        "The gain over the rival that decides each verdict, on each dataset's primary metric, with its 95% interval "
        "over users and seeds. Filled marks are significant. Each dataset is tested by itself."
    )
    return Figure.drawn("conclusion", draw, caption)
