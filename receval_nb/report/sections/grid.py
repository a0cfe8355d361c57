"""The section on a grid of models, such as backbones by position encodings."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from receval_nb import plot
from receval_nb.plot.style import GREY, WIDE, column_look, name_columns, name_lines, report_figure
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.scores import note_on_intervals, score_cells
from receval_nb.report.tables import (
    Cell,
    Column,
    Table,
    cell_lookup,
    decimals,
    difference_cell,
    tabulate,
)
from receval_nb.results import Results
from receval_nb.results.labels import column_name, is_of_encodings, metric_name, reconstructions, row_name, row_word

TERMS = "A backbone is a network that reads a user's history, and a position encoding tells it where each item stands."


def grid_section(request: Request) -> Section | None:
    if not request.column:
        return None
    results = request.results
    metrics = dict.fromkeys([results.primary, *(results.metrics if results.study.measures.task == "click" else [])])
    blocks: list[Block] = [_lead_table(request)]
    if len(results.grid.rows) > 1:
        blocks.append(_lead_plot(request))
    blocks += [_score_table(results, metric) for metric in metrics]
    if len(request.grid_by_length):
        blocks.append(_length_plot(request))
    return Section(
        "grid",
        "Position encodings" if is_of_encodings(results) else "The grid",
        blocks,
        shown=1,
        more="All scores, and the gain by history length",
    )


def _by_row(
    results: Results, name: str, caption: str, columns: list[Column], frame: pd.DataFrame, rows: list[str]
) -> Table:
    """Make a table with a line for each of the grid's rows, and for any other in `rows`."""
    names = {row: row_name(results, row) for row in results.grid.rows}
    first: Column = row_word(results).capitalize(), lambda row: names.get(row) or str(row)
    return tabulate(name, caption + reconstructions(results, results.cells), [first, *columns], frame, rows)


def _score_table(results: Results, metric: str) -> Table:
    grid = results.grid
    summary = results.only(results.cells).summary(metric)
    cells = score_cells(summary, metric)

    def cell(column: str, row: str) -> Cell:
        in_row = summary["model"].isin([grid.models[row, each] for each in grid.columns])
        model = grid.models[row, column]
        return replace(cells[model], kind=score_cells(summary[in_row], metric)[model].kind)

    caption = f"{metric_name(results, metric)}, with 95% intervals. Each row's best is bold."
    if metric == results.primary:
        caption += " All cells share their users, so differences may be known better than these intervals suggest."
    columns: list[Column] = [(column_name(results, column), partial(cell, column)) for column in grid.columns]
    return _by_row(results, f"grid_{metric.replace('@', '_at_')}", caption, columns, summary, grid.rows)


def _lead_table(request: Request) -> Table:
    results, leads, means = request.results, request.grid_leads, request.grid_mean_leads
    who = column_name(results, request.column)
    caption = (
        f"The {metric_name(results, results.primary)} of {who} minus that of each other column, with 95% intervals: "
        f"{who} is ▲ better, ▼ worse or ≈ equivalent, after correction for multiple tests. Seeds are paired."
    )
    frame = leads
    if len(results.grid.rows) > 1:
        caption += f" The correction covers all {len(leads)} cells, and the means apart from them."
        frame = pd.concat([leads, means.assign(row="Mean")])
    if request.is_column_named:
        caption += f" The claim against {column_name(results, request.reference)} was named beforehand, and needs none."
    columns: list[Column] = [
        (
            column_name(results, str(column)),
            cell_lookup({each.row: difference_cell(each, decimals(leads)) for each in part.itertuples()}),
        )
        for column, part in frame.groupby("column", sort=False)
    ]
    return _by_row(
        results, "grid_leads", caption + note_on_intervals(frame), columns, frame, list(frame["row"].unique())
    )


def _lead_plot(request: Request) -> Figure:
    caption = "The same differences, with 95% intervals. Filled marks are significant after correction."
    return Figure.drawn(
        "grid_leads", partial(plot.grid, request.results, request.column, margin=request.margin), caption
    )


def _length_plot(request: Request) -> Figure:
    results, table = request.results, request.grid_by_length
    columns, reference = list(table["column"].unique()), column_name(results, request.reference)
    with report_figure((WIDE, 2.8), simulated=results.study.origin.simulated) as (figure, axes):
        axes.axhline(0, color=GREY, linewidth=0.8)
        lines = []
        for i, column in enumerate(columns):
            own = table[table["column"] == column]
            look = column_look(column, results.grid_columns)
            look["linestyle"] = ""
            x = np.arange(len(own)) + 0.6 * ((i + 0.5) / len(columns) - 0.5)
            axes.vlines(x, own["low"], own["high"], color=look["color"], linewidth=1.5)
            lines += axes.plot(x, own["difference"], markerfacecolor="white", **look)
            shown = own["verdict"].isin(["better", "worse"]).to_numpy()
            axes.plot(x[shown], own["difference"][shown], **look)
        name_columns(axes, list(table["group"].unique()))
        axes.set_xlabel("Items in the history")
        axes.set_ylabel(f"Gain in {metric_name(results, results.primary)} over\n{reference}", parse_math=False)
        name_lines(figure, lines, [column_name(results, column) for column in columns])
    averaged = ", averaged over the rows" if len(results.grid.rows) > 1 else ""
    caption = (
        f"The gain over {reference} by history length{averaged}, with 95% intervals. "
        "Filled marks are significant after correction."
    )
    return Figure("grid_by_length", figure, caption)
