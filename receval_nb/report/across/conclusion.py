"""One conclusion over the datasets: where the focus wins, loses or cannot be told apart."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.common.words import listing, several
from receval_nb.metrics.definitions import direction
from receval_nb.report.across.paper_tables import differing_options, marked, names_in
from receval_nb.report.across.studies import CLAIMED, OneDataset
from receval_nb.report.checklist_answers import QUESTIONS, Checklist
from receval_nb.report.labels import ENCODINGS, column_name, metric_name, name_of, option_in_words, titled
from receval_nb.report.plotting import emphasis, interval_plot
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.tables import Cell, Table
from receval_nb.results import Results, cautions
from receval_nb.results.comparisons import in_order_of_score

Studies = Mapping[str, OneDataset]
_STANDINGS = {
    "better": "beats {all}",
    "worse": "loses",
    "equivalent": "is equivalent to {best}",
    "inconclusive": "cannot be told from {best}",
    "undefined": "has no score",
}


def claims(studies: Studies, focus: str) -> pd.DataFrame:
    rows = {name: claim for name, each in studies.items() if (claim := each.claim(focus)) is not None}
    return pd.DataFrame([[name, *claim] for name, claim in rows.items()], columns=["dataset", *CLAIMED])


def conclusion_section(
    studies: Studies, focus: str, table: pd.DataFrame, checklists: Mapping[str, Checklist]
) -> Section:
    lead = _verdicts(studies, focus, table) if len(table) else _leaders(studies)
    warnings = _warnings(studies, focus, table)
    blocks: list[Block] = [Text("lead", [lead]), *([_gain_plot(studies, table)] if len(table) else [])]
    blocks += [_checklist_table(studies, checklists), Text("warnings", warnings)]
    rows = [{"dataset": name, **row} for name, each in checklists.items() for row in each.rows]
    return Section(
        "finding",
        "Conclusion",
        blocks,
        shown=len(blocks),
        record={"finding": lead, "warnings": warnings, "checklists": rows},
    )


def concern_notes(checklists: Mapping[str, Checklist]) -> list[str]:
    """Return a line for each concern, with all the datasets that share it."""
    places: dict[str, list[str]] = {}
    for name, checklist in checklists.items():
        for question, answer in checklist.concerns.items():
            places.setdefault(f"{QUESTIONS[question]} {answer}", []).append(name)
    return [f"Concern on {listing(names)}. {said}" for said, names in places.items()]


def _checklist_table(studies: Studies, checklists: Mapping[str, Checklist]) -> Table:
    frame = pd.DataFrame({"dataset": name, **row} for name, each in checklists.items() for row in each.rows)
    frame = frame.drop(columns="advice", errors="ignore")
    statuses = [[each.answers[question].status for each in checklists.values()] for question in QUESTIONS]
    rows = [
        [Cell(question), *(Cell(status, kind=status.replace(" ", "-")) for status in own)]
        for question, own in zip(QUESTIONS.values(), statuses, strict=True)
    ]
    caption = (
        "Six questions on each dataset. The concerns are spelt out under the main table, and the CSV file has "
        "every answer."
    )
    return Table("checklist", caption, ["Question", *(marked(name, studies[name]) for name in checklists)], rows, frame)


def _verdicts(studies: Studies, focus: str, table: pd.DataFrame) -> str:
    first = studies[table["dataset"].iloc[0]].results
    rivals = {"all": "every rival", "best": "its best rival"}
    if focus in first.models:
        who = titled(first, focus)
    else:
        who = f"Averaged over a grid's rows, {column_name(first, focus)}"
        rivals = dict.fromkeys(rivals, _rival_name(first, table["rival"].iloc[0]))
    parts = []
    for verdict, words in _STANDINGS.items():
        if places := [_where(studies[row.dataset], row) for row in table.itertuples() if row.verdict == verdict]:
            parts.append(f"{words.format(**rivals)} on {listing(places)}")
    return f"{who} {'; it '.join(parts)}. That says nothing about other datasets."


def _rival_name(results: Results, rival: str) -> str:
    return name_of(results, rival) if rival in results.models else column_name(results, rival)


def _where(study: OneDataset, row: Any) -> str:
    name = marked(row.dataset, study)
    is_loss = row.verdict == "worse" and row.rival in study.results.models
    return f"{name} (to {name_of(study.results, row.rival)})" if is_loss else name


def _leaders(studies: Studies) -> str:
    bests = [
        f"{name_of(each.results, in_order_of_score(each.results)[0])} on {marked(name, each)}"
        for name, each in studies.items()
    ]
    return (
        f"The best primary score is that of {listing(bests)}. With no model named as the focus, the main table "
        "tests none."
    )


def _warnings(studies: Studies, focus: str, table: pd.DataFrame) -> list[str]:
    shown = names_in(studies)
    said = [
        f"On {name}, {sentence}"
        for name, each in studies.items()
        for sentence in cautions.failed(each.results.failures, each.results.models)
    ]
    said += [
        f"On {name}: {caution}"
        for name, each in studies.items()
        for caution in cautions.warnings(each.results, partial(name_of, each.results))
        if not caution.question
    ]
    if focus and (unjudged := [name for name in studies if name not in set(table["dataset"])]):
        who = shown.get(focus) or ENCODINGS.get(focus, focus)
        said.append(f"There is no verdict on {listing(unjudged)}, where {who} or its rivals did not run.")
    if missing := list(_missing(studies, shown)):
        said.append(f"Not every model has a result on every dataset. Missing: {'; '.join(missing)}.")
    said += _differing_code(studies, shown)
    if differing := differing_options(studies):
        said.append(f"The protocols differ in {listing(map(option_in_words, differing))}.")
    return said


def _differing_code(studies: Studies, shown: Mapping[str, str]) -> Iterator[str]:
    """Name each model whose row joins runs of different code. Only hashes made by one version of Python compare."""
    places: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for name, study in studies.items():
        for model in study.results.models:
            noted = study.results.of(model)[0].provenance
            python = noted.get("versions", {}).get("python", "").rpartition(".")[0]
            if "code" in noted:
                places.setdefault((model, study.task, python), {}).setdefault(noted["code"], []).append(name)
    for (model, *_), by_code in places.items():
        if len(by_code) > 1:
            versions = "; ".join(f"one ran on {listing(names)}" for names in by_code.values())
            yield f"{shown[model]} has one row, but {len(by_code)} different versions of its code: {versions}."


def _missing(studies: Studies, shown: Mapping[str, str]) -> Iterator[str]:
    for name, study in studies.items():
        field = dict.fromkeys(
            model for each in studies.values() if each.task == study.task for model in each.results.models
        )
        if absent := [shown[model] for model in field if model not in study.results.models]:
            yield f"{several(absent, 'model')} on {name}"


def _gain_plot(studies: Studies, table: pd.DataFrame) -> Figure:
    """Draw each difference as a share of the rival's score, so that the datasets share an axis."""
    rows = []
    for row in table.itertuples():
        results = studies[row.dataset].results
        in_column = [model for model, (_, column) in results.cells.items() if column == row.rival]
        rivals = [row.rival] if row.rival in results.models else in_column
        scale = 100 * direction(row.metric) / (results.only(rivals).summary(row.metric)["value"].mean() or math.nan)
        against = f"{metric_name(results, row.metric)}, against {_rival_name(results, row.rival)}"
        name = f"{marked(row.dataset, studies[row.dataset])}: {against}"
        rows.append([name, row.difference * scale, row.low * scale, row.high * scale, emphasis(True), row.verdict])
    figure, _ = interval_plot(
        pd.DataFrame(rows, columns=["name", "value", "low", "high", "look", "verdict"]),
        "Gain, in % of the rival's score",
        simulated=any(studies[name].results.study.origin.simulated for name in table["dataset"]),
        of_differences=True,
        step=0.5,
        name_width=28,
    )
    caption = (
        "The gain over the rival that decides each verdict, on each dataset's primary metric, with its 95% interval "
        "over users and seeds. Filled marks are significant. Each dataset is tested by itself."
    )
    return Figure("conclusion", figure, caption)
