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
from receval_nb.report.tables import Cell, Column, Table, decimals, difference_cell, tabulate, verdict_cell
from receval_nb.results import cautions
from receval_nb.results.claims import failed_rivals
from receval_nb.results.labels import (
    ENCODINGS,
    column_name,
    metric_name,
    name_of,
    name_with_status,
    option_in_words,
    side_name,
)

_CLAIM_COLUMNS = ["dataset", "test", "claim", "metric", "difference", "low", "high", "level", "p", "verdict"]
_CLAIM_COLUMNS += ["negligible", "caution", "concerns"]
_INTERVAL = "interval over users and seeds, widened from 95% where a test is corrected"
_VERDICT_PHRASES = {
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
    blocks: list[Block] = [_claim_table(studies)]
    if lead:
        blocks.append(Text("lead", [lead]))
    if tested := list(table.dropna(subset="p")["dataset"]):
        blocks.append(_gain_plot(studies, tested))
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
    return [f"Concern on {listing(names)}: {answer}" for answer, names in places.items()]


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
        if request.deciding is None:
            continue
        concerns = ", ".join(studies.checklists[name].concerns) or "none"
        rows.append(_claim_row(studies, name, request.lead) | {"test": "", "concerns": concerns})
        if (pooled := request.lead_in_periods) is not None:
            rows.append(_claim_row(studies, name, pooled) | {"test": "in periods without later events", "concerns": ""})
    frame = pd.DataFrame(rows, columns=_CLAIM_COLUMNS)
    links = {studies.marked(name): request.link for name, request in studies.requests.items()}
    columns: list[Column] = [
        ("Study", lambda row: Cell(row.dataset, row.test, link=links[row.dataset])),
        ("Claim", lambda row: Cell(row.claim, row.metric)),
        ("Difference", lambda row: difference_cell(row, decimals(frame), marked=False)),
        ("Verdict", verdict_cell),
        ("Concerns", lambda row: Cell(row.concerns, kind="" if row.concerns == "none" else "concern")),
    ]
    caption = "The comparison that decides each study."
    if frame["low"].notna().any():
        caption += f" Under a difference stands its {_INTERVAL}."
    return tabulate("claims", caption, columns, frame)


def _claim_row(studies: Studies, dataset: str, lead: pd.Series) -> dict[Any, Any]:
    results = studies.results[dataset]
    return lead.to_dict() | {
        "dataset": studies.marked(dataset),
        "claim": f"{side_name(results, lead['model'])} against {side_name(results, lead['rival'])}",
        "metric": metric_name(results, lead["metric"]),
    }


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
    """Say on which datasets the focus wins, loses or cannot be told from its rival."""
    focus, table = studies.focus, studies.claims
    first = studies.results[table["dataset"].iloc[0]]
    rivals = {"all": "every rival", "best": "its best rival"}
    if focus in first.models:
        who = name_with_status(first, focus)
    else:
        who = column_name(first, focus)
        if any(len(studies.results[name].grid.rows) > 1 for name in table["dataset"]):
            who = f"Averaged over a grid's rows, {who}"
        rivals = dict.fromkeys(rivals, side_name(first, table["rival"].iloc[0]))
    clauses = []
    for verdict, phrase in _VERDICT_PHRASES.items():
        if datasets := [_dataset_of_claim(studies, row) for row in table.itertuples() if row.verdict == verdict]:
            clauses.append(f"{phrase.format(**rivals)} on {listing(datasets)}")
    sentences = [f"{who} {'; it '.join(clauses)}.", *_unbeaten_columns(studies)]
    text = " ".join([*sentences, "That says nothing about other datasets."])
    if late := [name for name in table["dataset"] if studies.results[name].focus != focus]:
        text += f" On {listing(late)}, the focus was chosen after the run, and p is corrected for that choice."
    return text


def _unbeaten_columns(studies: Studies) -> Iterator[str]:
    """Where a grid's column beats its reference, name the other columns that it is not shown to beat."""
    for name, request in studies.requests.items():
        if request.is_on_column and request.has_verdict and request.lead["verdict"] == "better":
            columns = request.grid_mean_leads.query("verdict != 'better'")["column"]
            if unbeaten := [column_name(request.results, column) for column in columns]:
                yield f"On {studies.marked(name)}, it is not shown to beat {listing(unbeaten)}."


def _dataset_of_claim(studies: Studies, row: Any) -> str:
    """Name a claim's dataset; and, for a loss, the rival that won."""
    name, results = studies.marked(row.dataset), studies.results[row.dataset]
    if row.verdict == "worse" and row.rival in results.models:
        return f"{name} (to {name_of(results, row.rival)})"
    return name


def _warnings(studies: Studies) -> list[str]:
    focus, names = studies.focus, studies.names
    warnings = [
        f"On {name}, {sentence}"
        for name, each in studies.results.items()
        for sentence in cautions.failed(each.failures, each.models)
    ]
    for name, request in studies.requests.items():
        warnings += [f"On {name}: {caution}" for caution in request.cautions_on("")]
    if focus and (unjudged := [name for name in studies.results if name not in set(studies.claims["dataset"])]):
        who = names.get(focus) or ENCODINGS.get(focus, focus)
        warnings.append(f"There is no verdict on {listing(unjudged)}, where {who} or its rivals did not run.")
    if focus and (missing := list(_missing(studies, names))):
        warnings.append(f"Not every model has a result on every dataset. Missing: {'; '.join(missing)}.")
    warnings += _differing_code(studies, names)
    if differing := differing_options(studies):
        warnings.append(f"The protocols differ in {listing(map(option_in_words, differing))}.")
    return warnings


def _differing_code(studies: Studies, shown: Mapping[str, str]) -> Iterator[str]:
    """Warn of each model whose code differs between the datasets."""
    datasets_by_code: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for name, results in studies.results.items():
        for model in results.models:
            provenance = results.of(model)[0].provenance
            # The hashes are of bytecode, so they can be compared only within one version of Python.
            python = provenance.get("versions", {}).get("python", "").rpartition(".")[0]
            if "code" in provenance:
                by_code = datasets_by_code.setdefault((model, results.study.measures.task, python), {})
                by_code.setdefault(provenance["code"], []).append(name)
    for (model, *_), by_code in datasets_by_code.items():
        if len(by_code) > 1:
            versions = "; ".join(f"one ran on {listing(names)}" for names in by_code.values())
            yield f"{shown[model]} has one row, but {len(by_code)} different versions of its code: {versions}."


def _missing(studies: Studies, shown: Mapping[str, str]) -> Iterator[str]:
    for alike in studies.by_task():
        for name, results in alike.results.items():
            if absent := [shown[model] for model in alike.names if model not in results.models]:
                yield f"{several(absent, 'model')} on {name}"


def _gain_plot(studies: Studies, datasets: list[str]) -> Figure:
    """Draw each difference as a share of the rival's score, so that the datasets share an axis."""
    rows = []
    for dataset in datasets:
        request = studies.requests[dataset]
        results, lead = request.results, request.lead
        rival_score = results.only(request.sides[1]).summary(results.primary)["value"].mean()
        to_percent = 100 * direction(results.primary) / (rival_score or math.nan)
        against = f"{metric_name(results, results.primary)}, against {side_name(results, lead['rival'])}"
        gain = lead[["difference", "low", "high"]] * to_percent
        rows.append([f"{studies.marked(dataset)}: {against}", *gain, emphasis(True), lead["verdict"]])
    draw = partial(
        interval_plot,
        pd.DataFrame(rows, columns=["name", "value", "low", "high", "look", "verdict"]),
        "Gain, in % of the rival's score",
        simulated=any(studies.results[name].study.origin.simulated for name in datasets),
        of_differences=True,
        step=0.5,
        name_width=28,
    )
    caption = (
        f"The gain over the rival that decides each verdict, on each dataset's primary metric, with its {_INTERVAL}. "
        "Filled marks are significant. Each dataset is tested by itself."
    )
    return Figure.drawn("conclusion", draw, caption)
