"""Across datasets: scores in groups of queries, and what the lists hold."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.plot.style import SMALL, name_columns, name_lines, report_figure, style
from receval_nb.report.main_table.studies import Studies, with_datasets
from receval_nb.report.section import Figure, Section
from receval_nb.report.sections.scores import marks_explained
from receval_nb.report.sections.slices import LIST_METRICS, list_terms
from receval_nb.report.tables import ABSENT, Cell, Column, Table, decimals, numeric, score_cell, tabulate
from receval_nb.results import Results
from receval_nb.results.labels import group_name, metric_name


def group_section(studies: Studies, name: str, table: pd.DataFrame) -> Section:
    shown = studies.names
    places = studies.digits or decimals(table)
    slug = "_".join(["groups", *re.findall("[a-z0-9]+", name.lower())])

    def group(part: pd.DataFrame) -> Cell:
        first = part.iloc[0]
        return Cell(group_name(first["group"]), count(int(first["users"]), "user"))

    def scores_of(model: str) -> Column:
        def cell(part: pd.DataFrame) -> Cell:
            if model not in part.index:
                return ABSENT
            row = part.loc[model]
            return replace(score_cell(row, places), verdict=row["verdict"])

        return shown[model], cell

    def dataset(part: pd.DataFrame) -> Cell:
        first = part.iloc[0]
        return Cell(studies.marked(first["dataset"]), metric_name(studies.results[first["dataset"]], first["metric"]))

    parts = [part.set_index("model") for _, part in table.groupby(["dataset", "group"], sort=False)]
    columns = [("Dataset", dataset), (name.capitalize(), group), *map(scores_of, table["model"].unique())]
    against = listing(dict.fromkeys(shown[model] for model in table["baseline"]))
    caption = f"Scores by {name}, with 95% intervals.{marks_explained(against)} A group of under 30 users gets no mark."
    figures = [
        _figure(f"{slug}_{number}", studies.results[str(own)], name, rows, shown, list(table["model"].unique()))
        for number, (own, rows) in enumerate(table.groupby("dataset", sort=False), 1)
    ]
    return Section(slug, f"By {name}", [tabulate(slug, caption, columns, studies.with_marks(table), parts), *figures])


def _figure(
    slug: str, results: Results, name: str, rows: pd.DataFrame, shown: Mapping[str, str], models: list[str]
) -> Figure:
    metric = metric_name(results, rows["metric"].iloc[0])
    with report_figure(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        lines = {}
        for model, own in rows.groupby("model", sort=False):
            look: dict[str, Any] = style(models.index(str(model))) | {"linestyle": ""}
            x = np.arange(len(own)) + 0.6 * ((models.index(str(model)) + 0.5) / len(models) - 0.5)
            axes.vlines(x, own["low"], own["high"], color=look["color"], linewidth=1.4)
            (lines[shown[str(model)]],) = axes.plot(x, own["value"], markersize=4.5, **look)
        name_columns(axes, list(map(group_name, rows["group"].unique())))
        axes.set_xlabel(name.capitalize(), parse_math=False)
        axes.set_ylabel(metric)
        name_lines(figure, list(lines.values()), list(lines))
    return Figure(slug, figure, f"{rows['dataset'].iloc[0]}: {metric} by {name}, with 95% intervals.", small=True)


def list_measures(studies: Studies, k: int) -> pd.DataFrame:
    """Return `Results.beyond_accuracy` for each dataset that has its top `k`."""
    listed = {name: each for name, each in studies.results.items() if each.longest_list >= k and not each.study.sampled}
    if not listed:
        return pd.DataFrame(columns=["dataset", "model", "metric", "value", "low", "high"])
    return with_datasets((name, results.beyond_accuracy(k)) for name, results in listed.items())


def list_table(studies: Studies, table: pd.DataFrame) -> Table | None:
    if table.empty:
        return None
    parts = list(table.groupby(["dataset", "metric"], sort=False))
    kinds = [LIST_METRICS[metric.partition("@")[0]] for (_, metric), _ in parts]
    cells = [
        {row.model: numeric(format(row.value, written)) for row in part.itertuples()}
        for (_, part), (_, written) in zip(parts, kinds, strict=True)
    ]
    rows = [
        [Cell(shown), *(column.get(model, ABSENT) for column in cells)]
        for model, shown in studies.names.items()
        if model in set(table["model"])
    ]
    groups = [
        ("", 1),
        *((studies.marked(str(name)), part["metric"].nunique()) for name, part in table.groupby("dataset", sort=False)),
    ]
    caption = list_terms(table)
    return Table(
        "beyond_accuracy",
        caption,
        ["Model", *(heading for heading, _ in kinds)],
        rows,
        studies.with_marks(table),
        groups=groups,
    )
