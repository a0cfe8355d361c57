"""The section on who gains: scores in groups of queries, and what the lists are made of."""

from collections.abc import Mapping

import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.report.basis import Basis
from receval_nb.report.names import metric_name, name_of, reconstructions
from receval_nb.report.section import Block, Section
from receval_nb.report.sections.scores import in_order_of_score, marks_explained
from receval_nb.report.tables import Cell, Table, decimals, number, span
from receval_nb.results import Results
from receval_nb.results.slices import Key

_MODELS_SHOWN = 4


def slices_section(basis: Basis, columns: Mapping[str, Key] | None = None) -> Section | None:
    results, ledger, baseline = basis.results, basis.ledger, basis.baseline
    traits = [] if results.traits is None else list(results.traits.queries)
    keys = {name.replace("_", " "): name for name in traits} | {str(name): key for name, key in (columns or {}).items()}
    blocks: list[Block] = []
    if keys:
        tables = [
            ledger.compute(f"by {name}", "by", key=key, baseline=baseline, margin=basis.margin).assign(by=name)
            for name, key in keys.items()
        ]
        blocks += _groups(results, pd.concat(tables, ignore_index=True), baseline, basis.focus)
    if results.longest_list and not results.study.sampled:
        k = min(results.longest_list, 10)
        blocks.append(_lists(results, ledger.compute("beyond_accuracy", "beyond_accuracy", k=k), k))
    answer = next((block for block in blocks if isinstance(block, str)), "")
    return Section("slices", "For whom?", blocks, answer=answer, record={"groupings": list(keys)}) if blocks else None


def _groups(results: Results, table: pd.DataFrame, baseline: str, focus: str) -> list[Block]:
    models = list(dict.fromkeys([baseline, focus or baseline, *in_order_of_score(results)[:_MODELS_SHOWN]]))
    places = decimals(table)
    rows = []
    for (by, group), part in table.groupby(["by", "group"], sort=False):
        cells = {
            row.model: Cell(number(row.value, places), span(row.low, row.high, places), "number", row.verdict)
            for row in part.itertuples()
        }
        rows.append(
            [Cell(f"{by}: {group}", count(int(part["users"].iloc[0]), "user")), *(cells[model] for model in models)]
        )
    caption = f"{metric_name(results, results.primary)} in each group, with 95% intervals."
    if len(results.models) > 1:
        caption += (
            marks_explained(name_of(results, baseline))
            + " Each way of grouping is corrected over all its groups and models."
        )
    if len(models) < len(results.models):
        caption += " The best models are shown, and the table's CSV file has all."
    if "item popularity" in set(table["by"]):
        caption += " An item's popularity is its number of training events."
    header = ["Group", *(name_of(results, model) for model in models)]
    shown = Table("slices", caption + reconstructions(results, models), header, rows, table)
    return [*_summed_up(results, table, baseline, focus), shown]


def _summed_up(results: Results, table: pd.DataFrame, baseline: str, focus: str) -> list[str]:
    others = [model for model in in_order_of_score(results) if model != baseline]
    if not others:
        return []
    best = focus if focus in others else others[0]
    own = table[table["model"] == best]
    losing = [f"{row.by} {row.group}" for row in own[own["verdict"] == "worse"].itertuples()]
    wins = int((own["verdict"] == "better").sum())
    said = f"{name_of(results, best)} beats {name_of(results, baseline)} in {wins} of {count(len(own), 'group')}"
    return [said + (f", and loses for {listing(losing)}." if losing else ", and loses in none.")]


def _lists(results: Results, table: pd.DataFrame, k: int) -> Table:
    rows = []
    for model in in_order_of_score(results):
        coverage, novelty, bias = table[table["model"] == model].itertuples()
        rows.append(
            [
                Cell(name_of(results, model)),
                Cell(f"{coverage.value:.1%}", kind="number"),
                Cell(number(novelty.value, 2), span(novelty.low, novelty.high, 2), "number"),
                Cell(f"{bias.value:.1%}", span(100 * bias.low, 100 * bias.high, 1), "number"),
            ]
        )
    caption = (
        f"What the top-{k} lists hold, with 95% intervals. Coverage is the share of the catalogue in any list. "
        "Novelty is the mean of −log2 of an item's share of training events. Popularity bias is the share of listed "
        "items that are among the most popular tenth. Where scores tie, the listed items are arbitrary."
    )
    header = ["Model", "Coverage", "Novelty, in bits", "Popularity bias"]
    return Table("beyond_accuracy", caption + reconstructions(results, results.models), header, rows, table)
