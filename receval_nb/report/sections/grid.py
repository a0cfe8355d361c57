"""The sections on a grid of models, such as backbones by position encodings."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap

from receval_nb.common.words import listing
from receval_nb.report.basis import Basis
from receval_nb.report.plotting import GREY, canvas, name_columns, name_lines, name_rows, style
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.finding import difference_in_words, standing
from receval_nb.report.sections.scores import (
    difference_cell,
    marks_explained,
    metric_name,
    reconstructions,
    score_cells,
    verdict_cell,
)
from receval_nb.report.tables import Cell, Table, decimals, number, p_value
from receval_nb.results import Results

_COLOURS = {
    "better": "#8ec6e6",
    "worse": "#f2b57c",
    "equivalent": "#c9ced6",
    "inconclusive": "#f5f6f8",
    "undefined": "white",
}


def grid_section(basis: Basis) -> Section | None:
    if not (reference := basis.reference):
        return None
    focus = basis.focus_column or [column for column in basis.results.grid.columns if column != reference][-1]
    compute = partial(basis.ledger.compute, margin=basis.margin)
    return _GridComparisons(
        basis.results,
        reference,
        focus,
        effects=compute("grid_effects", "grid.effects", reference=reference),
        best=compute("grid_best", "grid.against_best", column=focus),
        means=compute("grid_means", "grid.gains", reference=reference),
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

    def headline(self) -> str:
        results = self.results
        own = self.effects[self.effects["column"] == self.focus]
        where = f"On {results.study.title}, in {metric_name(results, results.primary)}, {self.focus}"
        if len(own) == 1:
            (plain, best) = (table.iloc[0] for table in (own, self.best))
            places = decimals(self.effects)
            gap = difference_in_words(plain, places)
            said = f"{where} is {standing(plain['verdict'])} {self.reference} ({gap})"
            if best["column"] == self.reference:
                return f"{said}."
            rival = f"its best rival, {best['column']} ({difference_in_words(best, places)})"
            return f"{said}, and {standing(best['verdict'])} {rival}."
        return f"{where} is {_tally(own, self.reference)}. It is {_tally(self.best, 'its best rival')}."

    def section(self) -> Section:
        blocks: list[Block] = [self._heat_map(), self._effects(), self._best(), self._lengths()]
        blocks += [self._scores(metric) for metric in self._metrics()]
        gain = self.means.loc[self.means["column"] == self.focus, "difference"]
        return Section("grid", "The grid", blocks, claim=self.headline(), difference=next(iter(gain), None))

    def _metrics(self) -> list[str]:
        others = self.results.metrics if self.results.study.measures.task == "click" else []
        return list(dict.fromkeys([self.results.primary, *others]))

    def _table(self, name: str, caption: str, header: list[str], rows: list[list[Cell]], frame: pd.DataFrame) -> Table:
        caption += reconstructions(self.results, self.results.cells)
        return Table(name, caption, header, rows, frame)

    def _scores(self, metric: str) -> Table:
        grid = self.results.grid
        summary = self.results.only(self.results.cells).summary(metric)
        cells = score_cells(summary, metric)
        rows = []
        for row in grid.rows:
            models = [grid.models[row, column] for column in grid.columns]
            kinds = score_cells(summary[summary["model"].isin(models)], metric)
            rows.append([Cell(row), *(replace(cells[model], kind=kinds[model].kind) for model in models)])
        caption = f"Test {metric_name(self.results, metric)}, with 95% intervals. Each row's best is bold."
        if metric == self.results.primary:
            caption += " All cells share their users, so differences are known far better than these intervals suggest."
        header = [metric_name(self.results, metric), *grid.columns]
        return self._table(f"grid_{metric.replace('@', '_at_')}", caption, header, rows, summary)

    def _effects(self) -> Table:
        places = decimals(self.effects)
        columns = list(self.effects["column"].unique())
        rows = [
            [Cell(row), *(difference_cell(each, places) for each in part.itertuples())]
            for row, part in self.effects.groupby("row", sort=False)
        ]
        caption = (
            f"Each cell's {metric_name(self.results, self.results.primary)} minus that of {self.reference} in its "
            "row, with 95% intervals."
        )
        caption += (
            marks_explained(self.reference)
            + f" Seeds are paired, and the correction covers all {len(self.effects)} cells."
        )
        frame = self.effects
        if len(rows) > 1:
            rows.append([Cell("Mean"), *(difference_cell(each, places) for each in self.means.itertuples())])
            caption += " The means over the rows are a family of their own."
            frame = pd.concat([frame, self.means.drop(columns=["group", "users"]).assign(row="Mean")])
        return self._table("grid_effects", caption, [f"Against {self.reference}", *columns], rows, frame)

    def _best(self) -> Table:
        places = decimals(self.effects)
        rows = [
            [
                Cell(each.row),
                Cell(each.column),
                difference_cell(each, places),
                Cell(p_value(each.p_adjusted), kind="number"),
                verdict_cell(each),
            ]
            for each in self.best.itertuples()
        ]
        caption = (
            f"{self.focus} minus the best other column of each row. That rival was picked on test scores, so the "
            f"correction covers all {len(self.effects)} possible rivals. The intervals are not adjusted."
        )
        return self._table(
            "grid_best",
            caption,
            ["", "Best rival", "Difference", "Holm p", f"Verdict on {self.focus}"],
            rows,
            self.best,
        )

    def _heat_map(self) -> Figure:
        rows = self.results.grid.rows
        columns = list(self.effects["column"].unique())
        places = decimals(self.effects)
        with canvas((5.6, 0.6 + 0.5 * len(rows)), simulated=self.results.study.origin.simulated) as (figure, axes):
            codes = np.zeros((len(rows), len(columns)))
            for each in self.effects.itertuples():
                y, x = rows.index(each.row), columns.index(each.column)
                codes[y, x] = list(_COLOURS).index(each.verdict)
                axes.text(
                    x,
                    y,
                    f"{each.verdict}\n{number(each.difference, places, signed=True)}",
                    ha="center",
                    va="center",
                    fontsize=9,
                )
            edges = (np.arange(size + 1) - 0.5 for size in codes.shape[::-1])
            palette = ListedColormap(list(_COLOURS.values()))
            axes.pcolormesh(
                *edges, codes, cmap=palette, vmin=-0.5, vmax=len(_COLOURS) - 0.5, edgecolor="white", linewidth=2
            )
            name_rows(axes, rows)
            name_columns(axes, columns)
            axes.spines[:].set_visible(False)
        caption = (
            f"Verdicts against {self.reference} in the same row, on {metric_name(self.results, self.results.primary)}. "
            f"Equivalent means shown to lie within {self.effects['margin'].median():.2g}."
        )
        return Figure("grid_verdicts", figure, caption)

    def _lengths(self) -> Figure:
        table, grid = self.by_length, self.results.grid
        columns = list(table["column"].unique())
        with canvas((5.6, 2.8), simulated=self.results.study.origin.simulated) as (figure, axes):
            axes.axhline(0, color=GREY, linewidth=0.8)
            lines = []
            for i, column in enumerate(columns):
                own = table[table["column"] == column]
                look = style(self.results.models.index(grid.models[grid.rows[0], column]))
                x = np.arange(len(own)) + 0.6 * ((i + 0.5) / len(columns) - 0.5)
                axes.vlines(x, own["low"], own["high"], color=look["color"], linewidth=1.5)
                lines += axes.plot(x, own["difference"], linestyle="", markerfacecolor="white", **look)
                shown = own["verdict"].isin(["better", "worse"]).to_numpy()
                axes.plot(x[shown], own["difference"][shown], linestyle="", **look)
            name_columns(axes, list(table["group"].unique()))
            axes.set(xlabel="Items in the history", ylabel=f"Gain in {metric_name(self.results, self.results.primary)}")
            name_lines(figure, lines, columns)
        averaged = ", averaged over the rows" if len(grid.rows) > 1 else ""
        caption = (
            f"The gain over {self.reference} by history length{averaged}, with 95% intervals. Filled marks are "
            "significant after correction."
        )
        return Figure("grid_by_length", figure, caption)


def _tally(table: pd.DataFrame, against: str) -> str:
    """Such as "better than none for din and bst, and not clearly different for dien"."""
    groups = (
        table.assign(words=table["verdict"].map(standing))
        .sort_values("words", kind="stable")
        .groupby("words", sort=False)
    )
    parts = [
        (f"{words.rpartition(' ')[0]}" if i else f"{words} {against}")
        + " for "
        + (f"all {len(table)} rows" if len(part) == len(table) else listing(part["row"]))
        for i, (words, part) in enumerate(groups)
    ]
    return "; ".join(parts)
