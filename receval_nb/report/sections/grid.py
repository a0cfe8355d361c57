"""The sections on a grid of models, such as backbones by position encodings."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap

from receval_nb.common.words import count, listing
from receval_nb.report.basis import Basis
from receval_nb.report.names import column_name, is_of_encodings, metric_name, reconstructions, row_name, row_word
from receval_nb.report.plotting import GREY, canvas, column_look, name_columns, name_lines, name_rows
from receval_nb.report.section import Block, Claim, Figure, Section
from receval_nb.report.sections.finding import difference_in_words, standing
from receval_nb.report.sections.scores import (
    HOLM,
    difference_cell,
    marks_explained,
    score_cells,
    unadjusted,
    verdict_cell,
)
from receval_nb.report.tables import Cell, Table, decimals, number, p_value
from receval_nb.results import Results

_TERMS = (
    "A backbone is a network that reads a user's history. A position encoding tells it where in that history each "
    "item stands."
)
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

    def claim(self) -> Claim:
        results = self.results
        focus, reference = column_name(self.focus), column_name(self.reference)
        mean = self.means[self.means["column"] == self.focus].iloc[0]
        places = decimals(self.effects)
        who = f"the position encoding {focus}" if is_of_encodings(results) else focus
        averaged = f", averaged over {count(len(self.best), row_word(self.results))}" if len(self.best) > 1 else ""
        said = (
            f"On {results.study.title}, {who} is {standing(mean['verdict'])} {reference} in "
            f"{metric_name(results, results.primary)}{averaged} ({difference_in_words(mean, places)})."
        )
        best = self.best.iloc[0]
        if len(self.best) > 1 and len(results.grid.columns) > 2:
            wins = self.best.loc[self.best["verdict"] == "better", "row"]
            losses = self.best.loc[self.best["verdict"] == "worse", "row"]
            said += f" It is shown to beat the best other one on {self._rows(wins)}"
            said += f", and to lose on {self._rows(losses)}." if len(losses) else "."
        elif len(self.best) == 1 and best["column"] != self.reference:
            rival = f"{column_name(best['column'])} ({difference_in_words(best, places)})"
            said += f" It is {standing(best['verdict'])} its best rival, {rival}."
        return Claim(said, mean["difference"], mean["verdict"])

    def _rows(self, rows: pd.Series) -> str:
        return listing(row_name(self.results, row) for row in rows) if len(rows) else f"no {row_word(self.results)}"

    def section(self) -> Section:
        primary, *others = map(self._scores, self._metrics())
        shown: list[Block] = [primary, self._effects(), self._best()]
        if is_of_encodings(self.results):
            shown.insert(0, _TERMS)
        return Section(
            "grid",
            "Position encodings" if is_of_encodings(self.results) else "The grid",
            [*shown, self._heat_map(), self._lengths(), *others],
            claim=self.claim(),
            shown=len(shown),
            more="The verdicts drawn, the gain by history length, and other metrics",
        )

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
            rows.append(
                [
                    Cell(row_name(self.results, row)),
                    *(replace(cells[model], kind=kinds[model].kind) for model in models),
                ]
            )
        caption = f"Test {metric_name(self.results, metric)}, with 95% intervals. Each row's best is bold."
        if metric == self.results.primary:
            caption += " All cells share their users, so differences may be known better than these intervals suggest."
        header = [row_word(self.results).capitalize(), *map(column_name, grid.columns)]
        return self._table(f"grid_{metric.replace('@', '_at_')}", caption, header, rows, summary)

    def _effects(self) -> Table:
        places = decimals(self.effects)
        columns = list(self.effects["column"].unique())
        rows = [
            [Cell(row_name(self.results, row)), *(difference_cell(each, places) for each in part.itertuples())]
            for row, part in self.effects.groupby("row", sort=False)
        ]
        caption = (
            f"Each cell's {metric_name(self.results, self.results.primary)} minus that with "
            f"{column_name(self.reference)} in its row, with 95% intervals."
        )
        caption += (
            marks_explained(column_name(self.reference))
            + f" Seeds are paired, and the correction covers all {len(self.effects)} cells."
        )
        frame = self.effects
        if len(rows) > 1:
            rows.append([Cell("Mean"), *(difference_cell(each, places) for each in self.means.itertuples())])
            caption += " The means over the rows are a family of their own."
            frame = pd.concat([frame, self.means.drop(columns=["group", "users"]).assign(row="Mean")])
        header = [row_word(self.results).capitalize(), *map(column_name, columns)]
        return self._table("grid_effects", caption + unadjusted(frame), header, rows, frame)

    def _best(self) -> Table:
        places = decimals(self.effects)
        rows = [
            [
                Cell(row_name(self.results, each.row)),
                Cell(column_name(each.column)),
                difference_cell(each, places),
                Cell(p_value(each.p_adjusted), kind="number"),
                verdict_cell(each),
            ]
            for each in self.best.itertuples()
        ]
        caption = (
            f"{column_name(self.focus)} minus the best other column of each row. {HOLM} The rival was picked on test "
            f"scores, so that number is all {len(self.effects)}.{unadjusted(self.best)}"
        )
        return self._table(
            "grid_best",
            caption,
            [
                row_word(self.results).capitalize(),
                "Best rival",
                "Difference",
                "Holm p",
                f"Verdict on {column_name(self.focus)}",
            ],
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
            name_rows(axes, [row_name(self.results, row) for row in rows])
            name_columns(axes, list(map(column_name, columns)))
            axes.spines[:].set_visible(False)
        caption = (
            f"Verdicts against {column_name(self.reference)} in the same row, on the primary metric. "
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
                look = column_look(column, grid.columns)
                look["linestyle"] = ""
                x = np.arange(len(own)) + 0.6 * ((i + 0.5) / len(columns) - 0.5)
                axes.vlines(x, own["low"], own["high"], color=look["color"], linewidth=1.5)
                lines += axes.plot(x, own["difference"], markerfacecolor="white", **look)
                shown = own["verdict"].isin(["better", "worse"]).to_numpy()
                axes.plot(x[shown], own["difference"][shown], **look)
            name_columns(axes, list(table["group"].unique()))
            axes.set(xlabel="Items in the history", ylabel=f"Gain in {metric_name(self.results, self.results.primary)}")
            name_lines(figure, lines, list(map(column_name, columns)))
        averaged = ", averaged over the rows" if len(grid.rows) > 1 else ""
        caption = (
            f"The gain over {column_name(self.reference)} by history length{averaged}, with 95% intervals. Filled "
            "marks are significant after correction."
        )
        return Figure("grid_by_length", figure, caption)
