"""Pictures that set models side by side."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from receval_nb.plot.style import column_look, drawing_on, interval_plot, look, name_rows, say_why_empty, shortened
from receval_nb.results import Margin, Results
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.labels import column_name, metric_name, name_of, on_stage, row_name, side_name
from receval_nb.results.targets import hit_cutoff

_LONGEST_NAME = 44
#: With more models than this, the cells of `agreement` have no room for numbers.
_MOST_WITH_NUMBERS = 8


def scores(results: Results, metric: str = "", *, ax: Axes | None = None) -> Axes:
    """Draw each model's score with its 95% interval, from `results.summary()`.

    Parameters
    ----------
    results
        What an experiment or `rv.score` gave.
    metric
        By default, the primary one.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        The best model is at the top, and the focus is bold.
    """
    table = results.summary(metric or results.primary).set_index("model")
    models = in_order_of_score(results, metric := table["metric"].iloc[0])
    rows = table.loc[models].assign(
        name=[name_of(results, each) for each in models], look=[look(results, each) for each in models]
    )
    axes = _intervals(results, rows, on_stage(results, metric_name(results, metric)), ax, of_differences=False)
    for tick, model in zip(axes.get_yticklabels(), models, strict=True):
        is_judged = results.focus in (model, *results.cells.get(model, ())[1:])
        tick.set_fontweight("bold" if is_judged else "normal")
    return axes


def differences(
    results: Results, focus: str = "", *, reference: str = "", margin: Margin = None, ax: Axes | None = None
) -> Axes:
    """Draw the focus minus each rival, from `results.leads()`.

    Parameters
    ----------
    results
        What an experiment or `rv.score` gave.
    focus, reference, margin
        As for `Results.leads`.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        A filled mark is significant. Intervals are corrected as the verdicts are, so just those exclude zero.
    """
    table = results.leads(focus, reference=reference, margin=margin).sort_values("difference")
    if table.empty:
        with drawing_on(ax, 0.6, simulated=False) as axes:
            return say_why_empty(axes, "There is no rival to compare with.")
    is_column = bool(reference) or table["model"].iloc[0] not in results.models
    looks = [column_look(each, results.grid_columns) if is_column else look(results, each) for each in table["rival"]]
    rows = table.assign(
        name=[side_name(results, each) for each in table["rival"]], value=table["difference"], look=looks
    )
    label = f"{metric_name(results, results.primary)} of {side_name(results, table['model'].iloc[0])} minus the rival's"
    return _intervals(results, rows, on_stage(results, label), ax, of_differences=True)


def grid(results: Results, column: str = "", *, margin: Margin = None, ax: Axes | None = None) -> Axes:
    """Draw one column of a grid minus each other, in each row, from `results.grid.leads()`.

    Parameters
    ----------
    results
        Results that hold a grid.
    column
        By default, the focus, or else the last column.
    margin
        As for `Results.compare`.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        Lines are 95% intervals. A filled mark is significant after Holm's correction over all.
    """
    columns = results.grid.columns
    column = column or (results.focus if results.focus in columns else columns[-1])
    table = results.grid.leads(column, margin=margin)
    names = [f"{row_name(results, row.row)}: {column_name(results, row.column)}" for row in table.itertuples()]
    rows = table.assign(name=names, value=table["difference"], look=[look(results, each) for each in table["baseline"]])
    label = f"{metric_name(results, results.primary)} of {column_name(results, column)} minus the other's"
    return _intervals(results, rows, on_stage(results, label), ax, of_differences=True)


def _intervals(results: Results, rows: pd.DataFrame, label: str, ax: Axes | None, *, of_differences: bool) -> Axes:
    return interval_plot(
        rows.assign(name=[shortened(name, _LONGEST_NAME) for name in rows["name"]]),
        label,
        simulated=results.study.origin.simulated,
        of_differences=of_differences,
        step=0.24 if len(rows) <= 30 else 0.16,
        name_width=_LONGEST_NAME,
        ax=ax,
    )


def agreement(results: Results, *, ax: Axes | None = None) -> Axes:
    """Draw, for each pair of models, the hits that only one has and those that they share, from `results.agreement()`.

    Parameters
    ----------
    results
        What an experiment or `rv.score` gave.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        A cell counts the hits of its row's model that its column's model lacks. Where a weak model's cell under the
        best one is dark, a blend of the two may gain.
    """
    models = in_order_of_score(results)
    has_numbers = len(models) <= _MOST_WITH_NUMBERS
    with drawing_on(
        ax, 1.0 + len(models) * (0.45 if has_numbers else 0.22), simulated=results.study.origin.simulated
    ) as axes:
        if len(models) < 2:
            return say_why_empty(axes, "There is no pair of models.")
        table = results.agreement().set_index(["model", "other"])
        only, both = (table[name].unstack().loc[models, models].to_numpy() for name in ("only_model", "both"))
        image = axes.imshow(only, cmap="Blues", vmin=0, aspect="auto")
        if has_numbers:
            for row, column in np.argwhere(~np.isnan(only)):
                colour = "white" if only[row, column] > 0.6 * np.nanmax(only) else "black"
                counts = f"{only[row, column]:,.0f}\n({both[row, column]:,.0f})"
                axes.text(column, row, counts, ha="center", va="center", color=colour, fontsize=9)
        else:
            axes.figure.colorbar(image, ax=axes)
        name_rows(
            axes, [f"{shortened(name_of(results, each), 30)}  {place}" for place, each in enumerate(models, 1)], 40
        )
        axes.set_xticks(range(len(models)), map(str, range(1, len(models) + 1)), fontsize=9 if has_numbers else 7)
        axes.grid(visible=False)
        hits = "clicks found" if results.study.measures.task == "click" else f"hits at {hit_cutoff(results)}"
        label = on_stage(results, f"{hits} by the row's model alone".capitalize())
        axes.set_xlabel(f"{label}\n(and by both)" if has_numbers else label)
    return axes
