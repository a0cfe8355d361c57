"""The sections on a grid of models, such as backbones by position encodings."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap

from receval_nb.common.words import count, listing
from receval_nb.metrics.definitions import meaning
from receval_nb.report.labels import column_name, is_of_encodings, metric_name, reconstructions, row_name, row_word
from receval_nb.report.plotting import (
    GREY,
    canvas,
    column_look,
    emphasis,
    interval_plot,
    name_columns,
    name_lines,
    name_rows,
)
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.scores import (
    HOLM,
    difference_in_words,
    marks_explained,
    score_cells,
    standing,
    unadjusted,
)
from receval_nb.report.tables import (
    HOLM_P,
    Cell,
    Column,
    Table,
    decimals,
    difference_cell,
    looked_up,
    number,
    numeric,
    p_value,
    tabulate,
    two_digits,
    verdict_cell,
)
from receval_nb.results import Results

_TERMS = "A backbone is a network that reads a user's history, and a position encoding tells it where each item stands."
_COLOURS = {
    "better": "#8ec6e6",
    "worse": "#f2b57c",
    "equivalent": "#c9ced6",
    "inconclusive": "#f5f6f8",
    "undefined": "white",
}


def grid_section(request: Request) -> Section | None:
    if not (reference := request.reference_column):
        return None
    focus = request.focus_column
    # An encoding has two natural rivals: the plain learned position, and none at all.
    other = next(
        (each for each in ("none", "naive") if each in request.results.grid_columns and each not in (reference, focus)),
        "",
    )
    compute = partial(request.analyse, margin=request.margin)
    return _GridComparisons(
        request.results,
        reference,
        focus,
        effects=compute("grid_effects", "grid.effects", reference=reference),
        best=compute("grid_best", "grid.against_best", column=focus),
        means=compute("grid_means", "grid.gains", reference=reference, named=focus * request.is_column_named),
        other_means=compute("grid_other_means", "grid.gains", reference=other) if other else None,
        other=other,
        is_named=request.is_column_named,
        by_length=compute("grid_by_length", "grid.gains", reference=reference, by="history_length"),
    ).section()


@dataclass(frozen=True)
class _GridComparisons:
    """The comparisons of a grid's columns with `reference`, and of the column `focus` with its best rivals."""

    results: Results
    reference: str
    focus: str
    effects: pd.DataFrame
    best: pd.DataFrame
    means: pd.DataFrame
    by_length: pd.DataFrame
    #: A second column to compare with, or nothing; and all columns' mean gains over it.
    other: str
    other_means: pd.DataFrame | None
    is_named: bool

    def claim(self) -> str:
        results = self.results
        focus, reference = self._column(self.focus), self._column(self.reference)
        mean = self.means[self.means["column"] == self.focus].iloc[0]
        places = decimals(self.effects)
        who = f"the position encoding {focus}" if is_of_encodings(results) else focus
        averaged = f", averaged over {count(len(self.best), row_word(self.results))}" if len(self.best) > 1 else ""
        said = (
            f"On {results.study.title}, {who} is {standing(mean['verdict'])} {reference} in "
            f"{metric_name(results, results.primary)}{averaged} "
            f"({difference_in_words(mean, places, holm=not self.is_named)})."
        )
        if self.other_means is not None:
            second = self.other_means[self.other_means["column"] == self.focus].iloc[0]
            said += (
                f" It is {standing(second['verdict'])} {self._column(self.other)} "
                f"({difference_in_words(second, places)})."
            )
        return said

    def _against_the_best(self) -> str:
        best = self.best.iloc[0]
        who = self._column(self.focus)
        if len(self.best) == 1:
            gap = difference_in_words(best, decimals(self.effects))
            return f"{who} is {standing(best['verdict'])} its best rival, {self._column(best['column'])} ({gap})."
        wins, losses = (self.best.loc[self.best["verdict"] == word, "row"] for word in ("better", "worse"))
        said = f"{who} is shown to beat the best other column on {self._rows(wins)}"
        return said + (f", and to lose on {self._rows(losses)}." if len(losses) else ".")

    def _effect_plot(self) -> Figure:
        results, rows = self.results, self.means
        names = list(map(self._column, rows["column"]))
        metric = metric_name(results, results.primary)
        figure, _ = interval_plot(
            rows.assign(
                name=names, value=rows["difference"], look=[emphasis(each == self.focus) for each in rows["column"]]
            ),
            f"{metric} minus that of {self._column(self.reference)}",
            simulated=results.study.origin.simulated,
            of_differences=True,
            step=0.3,
            name_width=24,
        )
        rows_in_words = f", averaged over {count(len(self.best), row_word(results))}" if len(self.best) > 1 else ""
        caption = (
            f"{f'{_TERMS} ' * is_of_encodings(results)}Each mark is the difference from {self._column(self.reference)}"
            f"{rows_in_words}, with its 95% interval over {count(len(results.user_ids), 'test user')} and over seeds. "
            f"Filled marks are significant. {metric} is {meaning(results.primary)}."
        )
        return Figure("grid_means", figure, caption + reconstructions(results, results.cells))

    def _rows(self, rows: pd.Series) -> str:
        return listing(row_name(self.results, row) for row in rows) if len(rows) else f"no {row_word(self.results)}"

    def section(self) -> Section:
        primary, *others = map(self._score_table, self._metrics())
        shown: list[Block] = [self._effect_table(), *self._other_table(), self._against_the_best()]
        return Section(
            "grid",
            "Position encodings" if is_of_encodings(self.results) else "The grid",
            [*shown, self._best_rival_table(), primary, self._heat_map(), self._length_plot(), *others],
            claim=self.claim(),
            opening=self._effect_plot(),
            shown=len(shown),
            more="The best rival in each row, all scores, and the gain by history length",
        )

    def _metrics(self) -> list[str]:
        others = self.results.metrics if self.results.study.measures.task == "click" else []
        return list(dict.fromkeys([self.results.primary, *others]))

    def _column(self, column: str) -> str:
        return column_name(self.results, column)

    def _table(self, name: str, caption: str, columns: list[Column], frame: pd.DataFrame, rows: list[str]) -> Table:
        """Make a table with a line for each of the grid's rows, and for any other in `rows`."""
        names = {row: row_name(self.results, row) for row in self.results.grid.rows}
        first: Column = row_word(self.results).capitalize(), lambda row: names.get(row) or str(row)
        caption += reconstructions(self.results, self.results.cells)
        return tabulate(name, caption, [first, *columns], frame, rows)

    def _score_table(self, metric: str) -> Table:
        grid = self.results.grid
        summary = self.results.only(self.results.cells).summary(metric)
        cells = score_cells(summary, metric)

        def cell(column: str, row: str) -> Cell:
            in_row = summary["model"].isin([grid.models[row, each] for each in grid.columns])
            model = grid.models[row, column]
            return replace(cells[model], kind=score_cells(summary[in_row], metric)[model].kind)

        caption = f"Test {metric_name(self.results, metric)}, with 95% intervals. Each row's best is bold."
        if metric == self.results.primary:
            caption += " All cells share their users, so differences may be known better than these intervals suggest."
        columns: list[Column] = [(self._column(column), partial(cell, column)) for column in grid.columns]
        return self._table(f"grid_{metric.replace('@', '_at_')}", caption, columns, summary, grid.rows)

    def _effect_table(self) -> Table:
        reference = self._column(self.reference)
        caption = (
            f"Each cell's {metric_name(self.results, self.results.primary)} minus that with {reference} in its row, "
            f"with 95% intervals.{marks_explained(reference)} Seeds are paired, and the correction covers all "
            f"{len(self.effects)} cells."
        )
        frame = self.effects
        if len(self.results.grid.rows) > 1:
            caption += " The means over the rows are corrected apart from them."
            caption += f" That of {self._column(self.focus)} was named beforehand, and needs none." * self.is_named
            frame = pd.concat([frame, self.means.drop(columns=["group", "users"]).assign(row="Mean")])
        places = decimals(self.effects)
        columns: list[Column] = [
            (self._column(column), looked_up({each.row: difference_cell(each, places) for each in part.itertuples()}))
            for column, part in frame.groupby("column", sort=False)
        ]
        return self._table("grid_effects", caption + unadjusted(frame), columns, frame, list(frame["row"].unique()))

    def _other_table(self) -> list[Table]:
        if (tests := self.other_means) is None:
            return []
        columns: list[Column] = [
            ("Column", lambda row: self._column(row.column)),
            ("Difference", lambda row: difference_cell(row, decimals(self.effects))),
            HOLM_P,
        ]
        caption = (
            f"Each column's mean {metric_name(self.results, self.results.primary)} minus that with "
            f"{self._column(self.other)}, with 95% "
            f"intervals.{marks_explained(self._column(self.other))}{unadjusted(tests)}"
        )
        return [tabulate("grid_other_means", caption, columns, tests)]

    def _best_rival_table(self) -> Table:
        best = {each.row: each for each in self.best.itertuples()}
        columns: list[Column] = [
            ("Best rival", lambda row: self._column(best[row].column)),
            ("Difference", lambda row: difference_cell(best[row], decimals(self.effects))),
            ("Holm p", lambda row: numeric(p_value(best[row].p_adjusted))),
            (f"Verdict on {self._column(self.focus)}", lambda row: verdict_cell(best[row])),
        ]
        caption = (
            f"{self._column(self.focus)} minus the best other column of each row. {HOLM} The rival was picked on test "
            f"scores, so that number is all {len(self.effects)}.{unadjusted(self.best)}"
        )
        return self._table("grid_best", caption, columns, self.best, list(best))

    def _heat_map(self) -> Figure:
        rows = self.results.grid.rows
        columns = list(self.effects["column"].unique())
        places = decimals(self.effects)
        with canvas((5.6, 0.6 + 0.5 * len(rows)), simulated=self.results.study.origin.simulated) as (figure, axes):
            codes = np.zeros((len(rows), len(columns)))
            for each in self.effects.itertuples():
                y, x = rows.index(each.row), columns.index(each.column)
                codes[y, x] = list(_COLOURS).index(each.verdict)
                text = f"{each.verdict}\n{number(each.difference, places, signed=True)}"
                axes.text(x, y, text, ha="center", va="center", fontsize=9)
            edges = (np.arange(size + 1) - 0.5 for size in codes.shape[::-1])
            palette = ListedColormap(list(_COLOURS.values()))
            axes.pcolormesh(
                *edges, codes, cmap=palette, vmin=-0.5, vmax=len(_COLOURS) - 0.5, edgecolor="white", linewidth=2
            )
            name_rows(axes, [row_name(self.results, row) for row in rows])
            name_columns(axes, list(map(self._column, columns)))
            axes.spines[:].set_visible(False)
        caption = (
            f"Verdicts against {self._column(self.reference)} in the same row, on the primary metric. "
            f"Equivalent means shown to lie within {two_digits(self.effects['margin'].median())}."
        )
        return Figure("grid_verdicts", figure, caption)

    def _length_plot(self) -> Figure:
        table, grid = self.by_length, self.results.grid
        columns = list(table["column"].unique())
        with canvas((5.6, 2.8), simulated=self.results.study.origin.simulated) as (figure, axes):
            axes.axhline(0, color=GREY, linewidth=0.8)
            lines = []
            for i, column in enumerate(columns):
                own = table[table["column"] == column]
                look = column_look(column, grid.columns)
                look["linestyle"] = ""
                x = np.arange(len(own)) + 0.6 * ((i + 0.5) / len(columns) - 0.5)
                axes.vlines(x, own["low"], own["high"], color=look["color"], linewidth=1.5)
                lines += axes.plot(x, own["difference"], markerfacecolor="white", **look)
                shown = own["verdict"].isin(["better", "worse"]).to_numpy()
                axes.plot(x[shown], own["difference"][shown], **look)
            name_columns(axes, list(table["group"].unique()))
            axes.set(xlabel="Items in the history", ylabel=f"Gain in {metric_name(self.results, self.results.primary)}")
            name_lines(figure, lines, list(map(self._column, columns)))
        averaged = ", averaged over the rows" if len(grid.rows) > 1 else ""
        caption = (
            f"The gain over {self._column(self.reference)} by history length{averaged}, with 95% intervals. Filled "
            "marks are significant after correction."
        )
        return Figure("grid_by_length", figure, caption)
