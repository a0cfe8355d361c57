"""Pictures of a split."""

import numpy as np
from matplotlib.axes import Axes

from receval_nb.io.times import as_dates
from receval_nb.plot.style import BLUE, GREY, ORANGE, PALE, as_time_axis, drawing_on, magnified, name_rows
from receval_nb.protocols.fold import Fold

_COLOURS = {"train": PALE, "validation": "#f3cf8e", "gap": GREY, "test": "#9ccbe6"}


def timeline(split: Fold, *, ax: Axes | None = None) -> Axes:
    """Draw each part's events over time, with the cuts and the scored targets, from `split.timeline()`.

    Parameters
    ----------
    split
        A split, or its `validation_fold`.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        Parts are stacked. Where one stands on another, models train on events that are later than some targets.
    """
    table, unit = split.timeline(), split.data.time_unit
    with drawing_on(ax, 2.8, simulated=split.data.simulated) as axes:
        below: np.ndarray | float = 0.0
        for part, rows in table.groupby("part", sort=False):
            edges = np.append(rows["start"], rows["end"].to_numpy()[-1:])
            widths = np.diff(edges)
            heights = rows["events"].to_numpy() * (np.median(widths) / widths)  # a step beside a cut has another width
            edges = edges - 0.5 if unit == "position" else edges
            if part == "scored":
                shown, label = magnified(heights, np.max(below), f"scored {split.study.stage} events")
                is_to_scale = np.array_equal(shown, heights)  # otherwise an area would pass for a share of the part
                axes.stairs(
                    shown, edges, fill=is_to_scale, color=BLUE, linewidth=0 if is_to_scale else 1.2, label=label
                )
            else:
                axes.stairs(below + heights, edges, baseline=below, fill=True, color=_COLOURS[str(part)], label=part)
                below = below + heights
        for cut in as_dates(np.array(list(split.cuts.values())), unit):
            axes.axvline(cut, color="black", linewidth=0.9, linestyle="--", gid="cut")
        as_time_axis(axes, table["start"])
        if unit == "position":
            axes.set_xlabel("Place from the end of a user's history")
            axes.locator_params(axis="x", integer=True)
        axes.set(ylabel="Events after the filter", ylim=(0, None))
        axes.yaxis.set_major_formatter("{x:,.10g}")
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1 + 0.1 * split.data.simulated),
            ncols=4,
            borderaxespad=0,
            columnspacing=1,
            handlelength=1,
        )
    return axes


def funnel(split: Fold, *, ax: Axes | None = None) -> Axes:
    """Draw where the held-out events go, from `split.funnel()`.

    Parameters
    ----------
    split
        A split, or its `validation_fold`.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    Axes
        Each step's bar is what it takes from the events that are left. Steps that take nothing are not drawn.
    """
    table = split.funnel().query("events > 0")
    events, total = table["events"].to_numpy(), table["events"].iloc[0]
    left = np.append(0, total - np.cumsum(events[1:]))
    with drawing_on(ax, 0.8 + 0.3 * len(table), simulated=split.data.simulated) as axes:
        bars = axes.barh(range(len(table)), events, left=left, color=[PALE, *[ORANGE] * (len(table) - 2), BLUE])
        axes.bar_label(bars, [f"{each:,} ({each / total:.1%})" for each in events], padding=3, fontsize=9)
        name_rows(axes, list(table["step"]))
        axes.set(xlabel=f"{split.study.stage.capitalize()} events", xlim=(0, 1.35 * total))
        axes.xaxis.set_major_formatter("{x:,.10g}")
    return axes
