"""Pictures with a line for each model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from receval_nb.common.errors import require_choice
from receval_nb.common.words import count
from receval_nb.plot.style import (
    GREY,
    PALE,
    as_time_axis,
    drawing_on,
    label_lines,
    look,
    name_columns,
    on_log_scale,
    say_why_empty,
)
from receval_nb.results import Results, curves
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.labels import group_name, metric_name, name_of, on_stage
from receval_nb.results.slices import Key

_HEIGHT = 3.2
MOST_NAMED = 6


def cutoffs(results: Results, metric: str = "", *, models: Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """Draw the scores against the cut-off, with 95% bands; or for clicks, ROC curves. It draws `results.cutoffs()`.

    Parameters
    ----------
    results
        What an experiment or `rv.score` gave.
    metric
        A ranking metric without its cut-off, such as "ndcg". By default, the primary one.
    models
        The models that get a colour and a name. The others are pale.
        By default, they are the six best, the focus and popularity.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        Where lines cross, the order of the models depends on the cut-off.
    """
    table = results.cutoffs(metric)
    with drawing_on(ax, _HEIGHT, simulated=results.study.origin.simulated) as axes:
        if results.study.measures.task == "click":
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
            axes.set(
                xlabel="False positive rate", ylabel=on_stage(results, "True positive rate"), xlim=(0, 1), ylim=(0, 1)
            )
            return _lines(axes, results, table, "false_positives", "true_positives", models, markevery=0.2)
        on_log_scale(axes, "x")
        ticks = [k for k in table["k"].unique() if k not in (3, 30)]
        axes.set_xticks(ticks, map(str, ticks))
        family = table["metric"].iloc[0].partition("@")[0]
        axes.set(xlabel="Cut-off k", ylabel=on_stage(results, metric_name(results, f"{family}@k")))
        return _lines(axes, results, table, "k", "value", models)


def calibration(results: Results, *, ax: Axes | None = None) -> Axes:
    """Draw the share of clicks against the predicted probability, for the models that give one."""
    table = curves.calibration(results)
    with drawing_on(ax, _HEIGHT, simulated=results.study.origin.simulated) as axes:
        top = min(1.05 * table[["score", "label"]].to_numpy().max(), 1.02)
        axes.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xlabel="Predicted probability", ylabel="Share of rows clicked", xlim=(0, top), ylim=(0, top))
        return _lines(axes, results, table, "score", "label", ())


def by(
    results: Results,
    key: Key,
    metric: str = "",
    *,
    groups: int = 4,
    edges: Sequence[float] | None = None,
    models: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw the scores in groups of queries, with 95% intervals, from `results.by()`.

    Parameters
    ----------
    results
        What an experiment or `rv.score` gave.
    key, metric, groups, edges
        As for `Results.by`.
    models
        The models that get a colour and a name. The others are pale.
        By default, they are the six best, the focus and popularity.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        Each group's number of users stands under its name.
    """
    table = results.by(key, metric=metric, groups=groups, edges=edges)
    users = table.groupby("group", sort=False)["users"].first()
    table = table.assign(place=users.index.get_indexer(table["group"]))
    with drawing_on(ax, _HEIGHT, simulated=results.study.origin.simulated) as axes:
        name_columns(axes, [group_name(group) for group in users.index], 14)
        sizes = zip(axes.get_xticklabels(), users, strict=True)
        axes.set_xticklabels([f"{tick.get_text()}\n{count(size, 'user')}" for tick, size in sizes], parse_math=False)
        if len(users) > MOST_NAMED:
            axes.tick_params(axis="x", labelrotation=90)
        name = key.replace("_", " ") if isinstance(key, str) else str(getattr(key, "name", None) or "group")
        axes.set_xlabel(name[:1].upper() + name[1:], parse_math=False)
        axes.set_ylabel(on_stage(results, metric_name(results, table["metric"].iloc[0])))
        return _lines(axes, results, table, "place", "value", models, are_groups=True)


def over_time(
    results: Results, metric: str = "", *, steps: int = 6, models: Sequence[str] = (), ax: Axes | None = None
) -> Axes:
    """Draw the scores through the test period, with 95% bands, from `results.over_time()`.

    Parameters
    ----------
    results
        What an experiment or `rv.score` gave.
    metric, steps
        As for `Results.over_time`.
    models
        The models that get a colour and a name. The others are pale.
        By default, they are the six best, the focus and popularity.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        Each mark stands at the median time of its step. For results without times, the axes say so.
    """
    has_times = "time" in results.target_rows
    with drawing_on(ax, _HEIGHT if has_times else 0.6, simulated=results.study.origin.simulated) as axes:
        if not has_times:
            return say_why_empty(axes, "These results have no times.")
        table = results.over_time(metric, steps=steps)
        axes.set_ylabel(on_stage(results, metric_name(results, table["metric"].iloc[0])))
        _lines(axes, results, table, "time", "value", models)
        as_time_axis(axes, table["time"], 7)
        return axes


def training(results: Results, *, models: Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """Draw the learning curve of each model's first seed, from `results.learning_curves()`.

    Parameters
    ----------
    results
        What an experiment gave.
    models
        The models that get a colour and a name. The others are pale.
        By default, they are the six best, the focus and popularity.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        The best epoch is marked. If no model has epochs, the axes say so.
    """
    table = results.learning_curves()
    with drawing_on(ax, _HEIGHT if len(table) else 0.6, simulated=results.study.origin.simulated) as axes:
        if table.empty:
            return say_why_empty(axes, "No model has a learning curve.")
        table = table[table["seed"] == table.groupby("model")["seed"].transform("first")]
        axes.set(xlabel="Epoch", ylabel=f"Validation {metric_name(results, results.primary)}")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        return _lines(axes, results, table, "epoch", "validation", models)


def _lines(
    axes: Axes,
    results: Results,
    table: pd.DataFrame,
    x: str,
    y: str,
    chosen: Sequence[str],
    *,
    are_groups: bool = False,
    **options: Any,
) -> Axes:
    """Draw a line for each model, with any interval: a band, or for groups a bar at each mark."""
    named = _named_models(results, list(table["model"].unique()), chosen)
    lines = {}
    for model, rows in table.groupby("model", sort=False):
        places, values = rows[x].to_numpy(), rows[y].to_numpy()
        if model not in named:
            axes.plot(places, values, "." if are_groups else "-", color=PALE, linewidth=0.8, zorder=1, label=model)
            continue
        own = look(results, str(model)) | options
        if "is_best" in rows:
            own["markevery"] = rows["is_best"].to_numpy()
        if are_groups:
            places = places + 0.7 * ((named.index(model) + 0.5) / len(named) - 0.5)
            axes.vlines(places, rows["low"], rows["high"], color=own["color"], linewidth=1.5)
            own["linestyle"] = ""
        elif "low" in rows:
            axes.fill_between(places, rows["low"], rows["high"], color=own["color"], alpha=0.12, linewidth=0)
        (lines[name_of(results, str(model))],) = axes.plot(
            places, values, markersize=4.5, linewidth=1.4, label=model, **own
        )
    if "low" in table and results.study.measures.task == "ranking":
        axes.set_ylim(0, None)
    if x == "false_positives":  # all ROC curves end in one point
        label_lines(axes, lines, [np.mean(np.asarray(line.get_ydata())) for line in lines.values()])
    else:
        label_lines(axes, lines, [np.asarray(line.get_ydata())[-1] for line in lines.values()])
    return axes


def _named_models(results: Results, drawn: Sequence[str], chosen: Sequence[str]) -> list[str]:
    for model in (chosen := [chosen] if isinstance(chosen, str) else chosen):
        require_choice("A model to name", model, drawn)
    ordered = [model for model in in_order_of_score(results) if model in drawn]
    wanted = chosen or [*ordered[:MOST_NAMED], results.focus, results.usual_baseline]
    return [model for model in ordered if model in wanted]
