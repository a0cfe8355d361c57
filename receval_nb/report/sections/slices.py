"""The section on who gains: scores in groups of queries, and what the lists are made of."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.words import count
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section
from receval_nb.report.sections.scores import marks_explained, model_column
from receval_nb.report.tables import Cell, Column, Table, cell_lookup, decimals, numeric, score_cell, tabulate
from receval_nb.results import Results
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.labels import group_name, metric_name, name_of, reconstructions

_MODELS_SHOWN = 4
#: The heading of each measure of the lists, and the format of its values.
LIST_METRICS = {
    "coverage": ("Coverage", ".1%"),
    "novelty": ("Novelty, in bits", ".2f"),
    "popularity_bias": ("Popularity bias", ".1%"),
    "gini": ("Gini", ".3f"),
    "diversity": ("Diversity", ".3f"),
}


def slices_section(request: Request) -> Section | None:
    results, groups, lists = request.results, request.slices, request.beyond_accuracy
    blocks: list[Block] = [_group_table(results, groups, request.baseline, request.focus)] if len(groups) else []
    blocks += [_list_table(results, lists)] if len(lists) else []
    return Section("slices", "For whom?", blocks) if blocks else None


def _group_table(results: Results, table: pd.DataFrame, baseline: str, focus: str) -> Table:
    models = list(dict.fromkeys([baseline, focus or baseline, *in_order_of_score(results)[:_MODELS_SHOWN]]))
    places = decimals(table)

    def group(part: pd.DataFrame) -> Cell:
        first = part.iloc[0]
        return Cell(f"{first['by']}: {group_name(first['group'])}", count(int(first["users"]), "user"))

    def scores_of(model: str) -> Column:
        return name_of(results, model), lambda part: replace(
            score_cell(part.loc[model], places),
            verdict=part.at[model, "verdict"],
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
        caption += " An item's popularity is its number of training events; several targets count by their mean."
    if "cold user" in set(table["by"]):
        caption += " A cold user has no training event."
    parts = [part.set_index("model") for _, part in table.groupby(["by", "group"], sort=False)]
    caption += reconstructions(results, models)
    return tabulate("slices", caption, [("Group", group), *map(scores_of, models)], table, parts)


def _list_table(results: Results, table: pd.DataFrame) -> Table:
    def column(metric: str, rows: pd.DataFrame) -> Column:
        heading, written = LIST_METRICS[metric.partition("@")[0]]
        return heading, cell_lookup({row.model: list_cell(row, written) for row in rows.itertuples()})

    columns = [
        model_column(results),
        *(column(str(metric), rows) for metric, rows in table.groupby("metric", sort=False)),
    ]
    caption = f"{list_terms(table)} Intervals are 95%.{reconstructions(results, results.models)}"
    return tabulate("beyond_accuracy", caption, columns, table, in_order_of_score(results))


def list_cell(row: Any, written: str) -> Cell:
    return numeric(
        format(row.value, written), "" if math.isnan(row.low) else f"{row.low:{written}} to {row.high:{written}}"
    )


def list_terms(table: pd.DataFrame) -> str:
    text = (
        f"What the top-{table['metric'].iloc[0].partition('@')[2]} lists hold. "
        "Coverage is the share of the catalogue in any list. Novelty is the mean of −log2 of an item's share of "
        "training events. Popularity bias is the share of listed items that are among the most popular tenth. "
        "Gini is 0 if all items are listed equally often, and near 1 if a few fill all lists. "
    )
    if table["metric"].str.startswith("diversity").any():
        text += "Diversity is one minus the mean cosine of the content of two items in a list. "
    return text + "Where scores tie, the listed items are arbitrary."
