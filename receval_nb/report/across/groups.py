"""Across datasets: scores in groups of queries, and what the lists hold."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.report.across.paper_tables import Studies, marked, names_in, with_marks
from receval_nb.report.across.studies import OneDataset
from receval_nb.report.labels import group_name, metric_name
from receval_nb.report.plotting import SMALL, canvas, name_columns, name_lines, style
from receval_nb.report.section import Figure, Section
from receval_nb.report.sections.scores import marks_explained, may_be_marked
from receval_nb.report.sections.slices import LIST_METRICS, list_terms
from receval_nb.report.tables import ABSENT, Cell, Column, Table, decimals, numeric, score_cell, tabulate
from receval_nb.results.slices import Key


def scores_by_group(studies: Studies, key: Key, models: Sequence[str], focus: str, **options: Any) -> pd.DataFrame:
    """Return `Results.by` for each dataset. Verdicts are on each model against the focus, or else the first."""
    tables = []
    for name, study in studies.items():
        if present := [model for model in models if model in study.results.models]:
            baseline = focus if focus in present else present[0]
            table = study.results.only(present).by(key, baseline, margin=study.request.margin, **options)
            tables.append(table.assign(dataset=name))
    table = pd.concat(tables, ignore_index=True)
    return table[["dataset", *table.columns[:-1]]]


def group_section(studies: Studies, name: str, table: pd.DataFrame, digits: int | None) -> Section:
    shown = names_in(studies)
    places = digits or decimals(table)
    slug = "_".join(["groups", *re.findall("[a-z0-9]+", name.lower())])

    def group(part: pd.DataFrame) -> Cell:
        first = part.iloc[0]
        return Cell(group_name(first["group"]), count(int(first["users"]), "user"))

    def scores_of(model: str) -> Column:
        def cell(part: pd.DataFrame) -> Cell:
            if model not in part.index:
                return ABSENT
            row = part.loc[model]
            is_marked = may_be_marked(studies[row["dataset"]].results, model, row["baseline"])
            return replace(score_cell(row, places), verdict=row["verdict"] * is_marked)

        return shown[model], cell

    def dataset(part: pd.DataFrame) -> Cell:
        first = part.iloc[0]
        study = studies[first["dataset"]]
        return Cell(marked(first["dataset"], study), metric_name(study.results, first["metric"]))

    parts = [part.set_index("model") for _, part in table.groupby(["dataset", "group"], sort=False)]
    columns = [("Dataset", dataset), (name.capitalize(), group), *map(scores_of, table["model"].unique())]
    against = listing(dict.fromkeys(shown[model] for model in table["baseline"]))
    caption = f"Scores by {name}, with 95% intervals.{marks_explained(against)} A group of under 30 users gets no mark."
    figures = [
        _figure(f"{slug}_{number}", studies[str(own)], name, rows, shown, list(table["model"].unique()))
        for number, (own, rows) in enumerate(table.groupby("dataset", sort=False), 1)
    ]
    return Section(slug, f"By {name}", [tabulate(slug, caption, columns, with_marks(studies, table), parts), *figures])


def _figure(
    slug: str, study: OneDataset, name: str, rows: pd.DataFrame, shown: Mapping[str, str], models: list[str]
) -> Figure:
    metric = metric_name(study.results, rows["metric"].iloc[0])
    with canvas(SMALL, simulated=study.results.study.origin.simulated) as (figure, axes):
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
    listed = {
        name: each.results
        for name, each in studies.items()
        if each.results.longest_list >= k and not each.results.study.sampled
    }
    tables = [results.beyond_accuracy(k).assign(dataset=name) for name, results in listed.items()]
    columns = ["dataset", "model", "metric", "value", "low", "high"]
    return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)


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
        for model, shown in names_in(studies).items()
        if model in set(table["model"])
    ]
    groups = [
        ("", 1),
        *(
            (marked(str(name), studies[str(name)]), part["metric"].nunique())
            for name, part in table.groupby("dataset", sort=False)
        ),
    ]
    caption = f"What the top-{table['metric'].iloc[0].partition('@')[2]} lists hold. {list_terms(table)}"
    return Table(
        "beyond_accuracy",
        caption,
        ["Model", *(heading for heading, _ in kinds)],
        rows,
        with_marks(studies, table),
        groups=groups,
    )
