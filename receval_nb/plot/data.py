"""Pictures of a log."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from receval_nb.common.errors import InputError
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.profile import MOST_POPULAR
from receval_nb.plot.style import (
    BLUE,
    GREY,
    ORANGE,
    SIMULATED,
    SIMULATED_LOOK,
    as_time_axis,
    drawing_on,
    magnified,
    new_figure,
    on_log_scale,
    theme,
)

#: The long tail is drawn through at most this many of its points.
_POINTS = 600


def overview(data: Dataset, *, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """Draw the shape of a log, from `data.profile()`.

    Parameters
    ----------
    data
        What `rv.read_log` or `rv.load` gave.
    ax
        An axes for each panel: six, or three for a log without times. By default, a new figure's.

    Returns
    -------
    array of Axes
        Events and new users over time, history lengths, the long tail, gaps and ties, repeats, and the turnover of the
        most popular items.
    """
    tables = data.profile()
    shown = [name for name in _PANELS if name in tables]
    if ax is None:
        figure = new_figure((10.5, 2.9 * len(shown) / 3))
        with theme():
            panels = figure.subplots(len(shown) // 3, 3).ravel()
    elif len(panels := np.ravel(np.array(ax, dtype=object))) != len(shown):
        raise InputError(f"The overview of this log has {len(shown)} panels. Give that many axes, or leave ax out.")
    for name, panel in zip(shown, panels, strict=True):
        with drawing_on(panel, 0, simulated=False):
            title, draw = _PANELS[name]
            draw(panel, tables[name])
            panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
    if data.simulated:
        panels[0].text(0.98, 0.98, SIMULATED, ha="right", va="top", transform=panels[0].transAxes, **SIMULATED_LOOK)
    return panels


def _activity(axes: Axes, table: pd.DataFrame) -> None:
    edges = np.append(table["start"], table["end"].to_numpy()[-1:])
    axes.stairs(table["events"], edges, fill=True, color=GREY, alpha=0.4, label="events")
    new_users, label = magnified(table["new_users"], table["events"].max(), "new users")
    axes.stairs(new_users, edges, color=BLUE, linewidth=1.2, label=label)
    as_time_axis(axes, table["start"], 5)
    axes.set_ylim(0, 1.35 * table["events"].max())
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.legend(loc="upper left")


def _history_lengths(axes: Axes, table: pd.DataFrame) -> None:
    on_log_scale(axes, "x", "y")
    axes.plot(table["events"], table["users"], "o", color=BLUE, markersize=3)
    axes.set(xlabel="Events of a user", ylabel="Users", xlim=(0.8, max(12, 1.3 * table["events"].max())))
    axes.set_ylim(0.8, max(12, 1.5 * table["users"].max()))


def long_tail(axes: Axes, table: pd.DataFrame) -> None:
    shown = table.iloc[np.unique(np.geomspace(1, len(table), _POINTS).round().astype(np.int64)) - 1]
    on_log_scale(axes, "x", "y")
    axes.locator_params(axis="x", numticks=5)
    axes.plot(shown["rank"], shown["events"], color=BLUE)
    axes.set(xlabel="Item, by rank in popularity", ylabel="Events", ylim=(0.8, max(12, 1.5 * table["events"].max())))


def _gaps(axes: Axes, table: pd.DataFrame) -> None:
    bars = axes.barh(table["gap"], table["share"], color=[ORANGE, *[BLUE] * (len(table) - 1)])
    axes.bar_label(bars, fmt="{:.0%}", padding=2, fontsize=9)
    axes.set(xlabel="Share of events", xlim=(0, 1.2 * table["share"].max() or 1), xticks=[])
    axes.invert_yaxis()
    axes.grid(visible=False)


def _repeats(axes: Axes, table: pd.DataFrame) -> None:
    on_log_scale(axes, "x")
    axes.plot(table["earlier_events"], table["share"], "o-", color=BLUE, markersize=3, clip_on=False)
    axes.set(xlabel="Earlier events of the user", ylim=(0, 1), xlim=(0.8, max([12, *(1.3 * table["earlier_events"])])))
    axes.yaxis.set_major_formatter("{x:.0%}")


def _turnover(axes: Axes, table: pd.DataFrame) -> None:
    axes.plot(table["start"], table["new_share"], "o-", color=BLUE, markersize=3, clip_on=False)
    as_time_axis(axes, table["start"], 5)
    axes.set(ylim=(0, 1), ylabel="New since the last point")
    axes.yaxis.set_major_formatter("{x:.0%}")


_PANELS = {
    "activity": ("Events over time", _activity),
    "history_lengths": ("History lengths", _history_lengths),
    "long_tail": ("The long tail", long_tail),
    "gaps": ("Time since a user's last event", _gaps),
    "repeats": ("Events that repeat an item", _repeats),
    "turnover": (f"Turnover of the top {MOST_POPULAR} items", _turnover),
}
