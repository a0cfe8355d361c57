"""The section on a grid of models, such as backbones by position encodings."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from receval_nb.common.words import count
from receval_nb.metrics.definitions import meaning
from receval_nb.report.labels import column_name, is_of_encodings, metric_name, reconstructions, row_name, row_word
from receval_nb.report.plotting import GREY, canvas, column_look, emphasis, interval_plot, name_columns, name_lines
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.scores import HOLM, marks_explained, score_cells, unadjusted
from receval_nb.report.tables import (
    HOLM_P,
    Cell,
    Column,
    Table,
    decimals,
    difference_cell,
    looked_up,
    tabulate,
    verdict_cell,
)
from receval_nb.results import Results

_TERMS = "A backbone is a network that reads a user's history, and a position encoding tells it where each item stands."


def grid_section(request: Request) -> Section | None:
    if not request.column:
        return None
    results = request.results
    metrics = dict.fromkeys([results.primary, *(results.metrics if results.study.measures.task == "click" else [])])
    shown = list(filter(None, [_effect_table(request), _other_table(request), _best_rival_table(request)]))
    folded: list[Block] = [_score_table(results, metric) for metric in metrics]
    return Section(
        "grid",
        "Position encodings" if is_of_encodings(results) else "The grid",
        [*shown, *folded, *([_length_plot(request)] if len(request.grid_by_length) else [])],
        shown=len(shown),
        more="All scores, and the gain by history length",
    )


def gain_plot(request: Request) -> Figure:
    """Draw each column's mean gain. It opens the report."""
    results, means = request.results, request.grid_means
    metric, reference = metric_name(results, results.primary), column_name(results, request.reference)
    names = [column_name(results, column) for column in means["column"]]
    looks = [emphasis(column == request.column) for column in means["column"]]
    figure, _ = interval_plot(
        means.assign(name=names, value=means["difference"], look=looks),
        f"{metric} minus that of {reference}",
        simulated=results.study.origin.simulated,
        of_differences=True,
        step=0.3,
        name_width=24,
    )
    rows = len(results.grid.rows)
    averaged = f", averaged over {count(rows, row_word(results))}" if rows > 1 else ""
    caption = (
        f"{f'{_TERMS} ' * is_of_encodings(results)}Each mark is the difference from {reference}{averaged}, with its "
        f"95% interval over {count(len(results.user_ids), f'{results.study.stage} user')} and over seeds. "
        "Filled marks are significant. "
        f"{metric} is {meaning(results.primary)}."
    )
    return Figure("grid_means", figure, caption + reconstructions(results, results.cells))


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


def _effect_table(request: Request) -> Table:
    """With one row, its differences are the means, which the claim rests on."""
    results, effects = request.results, request.grid_effects
    reference = column_name(results, request.reference)
    caption = (
        f"Each cell's {metric_name(results, results.primary)} minus that with {reference} in its row, with 95% "
        f"intervals.{marks_explained(reference)} Seeds are paired."
    )
    means = request.grid_means.drop(columns=["group", "users"])
    frame = means.assign(row=results.grid.rows[0])
    if len(results.grid.rows) > 1:
        caption += f" The correction covers all {len(effects)} cells, and the means over the rows apart from them."
        frame = pd.concat([effects, means.assign(row="Mean")])
    if request.is_column_named:
        caption += (
            f" The claim on {column_name(results, request.column)} was named beforehand, and needs no correction."
        )
    places = decimals(effects)
    columns: list[Column] = [
        (
            column_name(results, str(column)),
            looked_up({each.row: difference_cell(each, places) for each in part.itertuples()}),
        )
        for column, part in frame.groupby("column", sort=False)
    ]
    return _by_row(results, "grid_effects", caption + unadjusted(frame), columns, frame, list(frame["row"].unique()))


def _other_table(request: Request) -> Table | None:
    results, tests = request.results, request.grid_other_means
    if tests.empty:
        return None
    other = column_name(results, request.other_reference)
    columns: list[Column] = [
        ("Column", lambda row: column_name(results, row.column)),
        ("Difference", lambda row: difference_cell(row, decimals(request.grid_effects))),
        HOLM_P,
    ]
    caption = (
        f"Each column's mean {metric_name(results, results.primary)} minus that with {other}, with 95% "
        f"intervals.{marks_explained(other)}{unadjusted(tests)}"
    )
    return tabulate("grid_other_means", caption, columns, tests)


def _best_rival_table(request: Request) -> Table:
    results, tests = request.results, request.grid_best
    who = column_name(results, request.column)
    best = {each.row: each for each in tests.itertuples()}
    columns: list[Column] = [
        ("Best rival", lambda row: column_name(results, best[row].column)),
        ("Difference", lambda row: difference_cell(best[row], decimals(request.grid_effects), marked=False)),
        (HOLM_P[0], lambda row: HOLM_P[1](best[row])),
        (f"Verdict on {who}", lambda row: verdict_cell(best[row])),
    ]
    caption = (
        f"{who} minus the best other column of each row. {HOLM} The rival was picked on these scores, so that number "
        f"is all {len(request.grid_effects)}.{unadjusted(tests)}"
    )
    return _by_row(results, "grid_best", caption, columns, tests, list(best))


def _length_plot(request: Request) -> Figure:
    results, table = request.results, request.grid_by_length
    columns = list(table["column"].unique())
    with canvas((5.6, 2.8), simulated=results.study.origin.simulated) as (figure, axes):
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
        axes.set(xlabel="Items in the history", ylabel=f"Gain in {metric_name(results, results.primary)}")
        name_lines(figure, lines, [column_name(results, column) for column in columns])
    averaged = ", averaged over the rows" if len(results.grid.rows) > 1 else ""
    caption = (
        f"The gain over {column_name(results, request.reference)} by history length{averaged}, with 95% intervals. "
        "Filled marks are significant after correction."
    )
    return Figure("grid_by_length", figure, caption)
