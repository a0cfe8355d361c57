"""A score against one option: test scores along a grid's axis, and validation scores from tuning."""

import math
from collections.abc import Iterator

import pandas as pd

from receval_nb.plot.style import SMALL, column_look, name_columns, name_lines, report_figure, style
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.section import Figure
from receval_nb.results import Results
from receval_nb.results.labels import column_name, metric_name, name_of, option_of

_COLUMNS = ["dataset", "part", "series", "option", "setting", "metric", "value", "low", "high"]


def option_scores(studies: Studies) -> pd.DataFrame:
    rows = [
        [name, *row]
        for name, each in studies.results.items()
        for row in (*_of_grid(each), *_of_tuning(each, studies.focus))
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table[table.groupby(_COLUMNS[:4])["setting"].transform("nunique") > 1].reset_index(drop=True)


def _of_grid(results: Results) -> Iterator[list[object]]:
    for model, cell in results.cells.items():
        score = results.only([model]).summary(results.primary).iloc[0]
        for label, series in (cell, cell[::-1]):
            option, value = option_of(label) or ("", "")
            if math.isfinite(setting := pd.to_numeric(value, errors="coerce")):
                yield [results.study.stage, series, option, float(setting), *score[["metric", "value", "low", "high"]]]


def _of_tuning(results: Results, focus: str) -> Iterator[list[object]]:
    """Yield the trials of the focus if it was tuned, and else those of every tuned model."""
    if not (tuning := results.tuning):
        return
    trials = tuning.trials
    for trial in (trials[trials["model"] == focus] if focus in tuning.chosen else trials).itertuples():
        for option, setting in trial.options.items():
            if type(setting) in (int, float) and not math.isnan(trial.validation):
                yield ["validation", trial.model, option, setting, tuning.metric, trial.validation, math.nan, math.nan]


def option_figures(studies: Studies) -> list[Figure]:
    parts = option_scores(studies).groupby(["dataset", "part", "option"], sort=False)
    return [_figure(number, studies.results[key[0]], rows) for number, (key, rows) in enumerate(parts, 1)]


def _figure(number: int, results: Results, rows: pd.DataFrame) -> Figure:
    first = rows.iloc[0]
    is_grid = rows["low"].notna().all()
    name = metric_name(results, first["metric"])
    with report_figure(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        lines = {}
        settings = sorted(rows["setting"].unique())
        if is_grid:  # a grid's values are the author's steps, whatever their sizes
            rows = rows.assign(setting=rows["setting"].map(settings.index))
            name_columns(axes, [f"{setting:g}" for setting in settings])
        for place, (series, own) in enumerate(rows.sort_values("setting").groupby("series", sort=False)):
            look = column_look(str(series), results.grid_columns) if series in results.grid_columns else style(place)
            if not is_grid:
                look["linestyle"] = ""
            axes.vlines(own["setting"], own["low"], own["high"], color=look["color"], linewidth=1.2)
            shown = (column_name if is_grid else name_of)(results, str(series))
            (lines[shown],) = axes.plot(own["setting"], own["value"], markersize=5, **look)
        if not is_grid and 0 < 16 * rows["setting"].min() <= rows["setting"].max():
            axes.set_xscale("log")
        axes.set(xlabel=first["option"], ylabel=f"{first['part'].capitalize()} {name}")
        name_lines(figure, list(lines.values()), list(lines))
    how = "with 95% intervals." if is_grid else "one mark for each trial; other options varied too."
    caption = f"{first['dataset']}: {first['part']} {name} against {first['option']}, {how}"
    return Figure(f"option_{number}", figure, caption, small=True)
