"""The look that all figures share. Nothing here changes the user's own settings."""

import copy
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

import matplotlib.style
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font, get_font_names
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from receval_nb.results import Results
from receval_nb.results.labels import ENCODINGS

GREY = "#5b6470"
SMALL = (4.0, 3.0)
#: The width of a figure that fills the page or a notebook's cell, in inches.
WIDE = 7.0
PALE = "#c9ced6"
_is_for_report = ContextVar("is_for_report", default=False)
#: One column of a two-column paper, in inches.
COLUMN = 3.33
SIMULATED = "SIMULATED DATA"
SIMULATED_LOOK: dict[str, Any] = {"color": "#a33b00", "fontsize": 9, "fontweight": "bold"}
#: seaborn's palette for colour-blind readers, with its pink and its yellow made dark enough for white paper.
_PALETTE = ["#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"]
_PALETTE += ["#ca9161", "#9c2f6f", "#949494", "#7a7300", "#56b4e9"]
BLUE, ORANGE = _PALETTE[:2]
_MARKERS = "osD^vPX<>*h"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
#: Of the palette's colours: as they are, darker, lighter.
_SHADES = (1, 0.55, 1.3)
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")


@cache
def _settings() -> dict[Any, Any]:
    fonts = ["DejaVu Sans", *(font for font in _FALLBACK_FONTS if font in get_font_names())]
    own = {"font.family": fonts, "font.size": 10, "grid.color": "#e6e9ee", "pdf.fonttype": 42, "text.usetex": False}
    own |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "legend.fontsize": 8.5}
    return dict(matplotlib.style.library["seaborn-v0_8-whitegrid"]) | own | {"axes.prop_cycle": cycler(color=_PALETTE)}


@contextmanager
def theme() -> Iterator[None]:
    with matplotlib.rc_context(_settings()):
        yield


@contextmanager
def for_report() -> Iterator[None]:
    """Keep new figures out of pyplot, which would show them and hold on to them."""
    token = _is_for_report.set(True)
    try:
        yield
    finally:
        _is_for_report.reset(token)


def new_figure(size: tuple[float, float]) -> Figure:
    if _is_for_report.get():
        return Figure(figsize=size, layout="constrained")
    from matplotlib import pyplot  # slow to import

    return pyplot.figure(figsize=size, layout="constrained")


@contextmanager
def drawing_on(axes: Axes | None, height: float, *, simulated: bool, width: float = WIDE) -> Iterator[Axes]:
    """Draw in the kit's look on the user's axes, or else on a new figure of this size in inches."""
    figure = new_figure((width, height)) if axes is None else None  # outside the theme, since it may load a backend
    with theme():
        axes = figure.add_subplot() if figure else axes
        assert axes is not None
        axes.tick_params(length=0, grid_color=_settings()["grid.color"])  # ticks are made when the figure is shown
        axes.grid(visible=True)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        if simulated:
            axes.set_title(SIMULATED, loc="right", **SIMULATED_LOOK)
        yield axes


@contextmanager
def report_figure(size: tuple[float, float], *, simulated: bool) -> Iterator[tuple[Figure, Axes]]:
    """Draw on a new figure that only a report shows."""
    with for_report(), drawing_on(None, size[1], simulated=simulated, width=size[0]) as axes:
        yield cast(Figure, axes.figure), axes


def magnified(values: Any, largest_other: float, label: str) -> tuple[Any, str]:
    """Multiply counts by a power of ten, if they would vanish beside the others. The label then says so.

    >>> magnified(np.array([1, 3]), 500, "users")[1], magnified(np.array([1, 300]), 500, "users")[1]
    ('users × 100', 'users')
    """
    factor = 10 ** max(int(np.log10(largest_other / max(values.max(), 1))), 0)
    return values * factor, f"{label} × {factor:,}" if factor > 1 else label


def say_why_empty(axes: Axes, reason: str) -> Axes:
    axes.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set_axis_off()
    return axes


def as_time_axis(axes: Axes, times: pd.Series, most_ticks: int = 8) -> None:
    if pd.api.types.is_datetime64_any_dtype(times):
        locator = AutoDateLocator(minticks=2, maxticks=most_ticks)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        axes.set_xlabel("Date (UTC)")
    else:
        axes.set_xlabel("Order in time")


def label_lines(axes: Axes, lines: Mapping[str, Line2D], values: Sequence[Any]) -> None:
    """Name each line to the right of the axes, at the height of its value, or as near as there is room."""
    low, high = axes.get_ylim()
    heights = dict(zip(lines, ((np.nan_to_num(values) - low) / (high - low)).clip(0.02), strict=True))
    names, gap = sorted(heights, key=heights.__getitem__), min(0.075, 1 / len(lines))
    room_below = gap * np.arange(len(names))
    lowest = np.maximum.accumulate(np.array([heights[name] for name in names]) - room_below)
    for name, height in zip(names, np.minimum(lowest, 0.98 - room_below[-1]) + room_below, strict=True):
        line = lines[name]
        axes.plot(
            1.02,
            height,
            transform=axes.transAxes,
            clip_on=False,
            color=line.get_color(),
            marker=line.get_marker(),
            markersize=4,
            scalex=False,
            scaley=False,
        )
        axes.text(
            1.045,
            height,
            shortened(name, 30),
            transform=axes.transAxes,
            va="center",
            color=line.get_color(),
            fontsize=9,
            parse_math=False,
        )


def shortened(name: str, longest: int) -> str:
    """Return the name without its middle, if it is too long for one line."""
    return name if len(name) <= longest else f"{name[: longest - 13]}…{name[-12:]}"


def at_column_width(figure: Figure) -> Figure:
    """A copy to include unscaled in a paper's column, with text of 6 points or more."""
    small = copy.deepcopy(figure)
    scale = max(COLUMN / figure.get_figwidth(), 0.68)
    small.set_size_inches(COLUMN, figure.get_figheight() * scale)
    for text in set(small.findobj(Text)):
        text.set_fontsize(max(float(text.get_fontsize()) * scale, 6))
    for line in set(small.findobj(Line2D)):
        line.set(linewidth=line.get_linewidth() * scale, markersize=line.get_markersize() * scale)
    for axes in small.axes:
        axes.tick_params(labelsize=10 * scale, pad=2)
    return small


def style(index: int) -> dict[str, Any]:
    """The look of a series. No two of the first 30 share a colour, nor two of the first 110 a colour and a marker."""
    turn, place = divmod(index, len(_PALETTE))
    shade = _SHADES[turn % len(_SHADES)]
    return {
        "color": tuple(part * shade if shade <= 1 else 1 - (1 - part) / shade for part in to_rgb(_PALETTE[place])),
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[turn % len(_DASHES)],
    }


def emphasis(is_judged: bool) -> dict[str, Any]:
    """Return the look of a row whose name stands beside it: only what the study judges has a colour."""
    return {"color": _PALETTE[0] if is_judged else GREY, "marker": "D" if is_judged else "o", "linestyle": "-"}


def column_look(column: str, columns: Sequence[str] = ()) -> dict[str, Any]:
    """The look of a grid's column. A built-in encoding has the same one in every report."""
    return style(list(dict.fromkeys([*ENCODINGS, *columns, column])).index(column))


def look(results: Results, model: str) -> dict[str, Any]:
    """A model's look in every figure. In a grid, the colour is its column's, and the marker and dashes its row's."""
    rows, columns = (list(dict.fromkeys(cell[axis] for cell in results.cells.values())) for axis in (0, 1))
    if model not in results.cells:
        taken = len({*ENCODINGS, *columns}) if columns else 0
        return style(taken + [each for each in results.models if each not in results.cells].index(model))
    row, column = results.cells[model]
    place = rows.index(row)
    own = {"marker": _MARKERS[place % len(_MARKERS)], "linestyle": _DASHES[place % len(_DASHES)]}
    return column_look(column, columns) | (own if len(rows) > 1 else {})


def interval_plot(
    rows: pd.DataFrame,
    label: str,
    *,
    simulated: bool,
    of_differences: bool,
    step: float,
    name_width: int,
    ax: Axes | None = None,
) -> Axes:
    """Draw a value and its interval for each row: name, value, low, high, look, and for differences the verdict.

    A difference's mark is filled if it is significant. `step` is a row's height in inches.
    """
    with drawing_on(ax, 0.75 + 0.15 * simulated + step * len(rows), simulated=simulated) as axes:
        if of_differences:
            axes.axvline(0, color=GREY, linewidth=0.8)
            # Without it, the rows would be read as the rivals' own scores, and a screen may end before the last row.
            axes.xaxis.set_label_position("top")
        for place, row in enumerate(rows.itertuples()):
            is_filled = not of_differences or row.verdict in ("better", "worse")
            axes.plot([row.low, row.high], [place, place], color=row.look["color"], linewidth=2, gid="interval")
            face = row.look["color"] if is_filled else "white"
            axes.plot(row.value, place, markerfacecolor=face, markersize=6, gid="value", **row.look)
        name_rows(axes, list(rows["name"]), name_width)
        axes.set_xlabel(textwrap.fill(label, 40), parse_math=False)
    return axes


def on_log_scale(axes: Axes, *names: str) -> None:
    """Make the axes "x" or "y" logarithmic, with plain numbers. Minor ticks and powers are slow to draw."""
    for name in names:
        axes.set(**{f"{name}scale": "log"})
        getattr(axes, f"{name}axis").set(major_formatter="{x:,.10g}", minor_locator=NullLocator())


def undrawable(text: str) -> set[str]:
    """The characters that none of the figures' fonts has."""
    fonts = [get_font(findfont(family)) for family in _settings()["font.family"]]
    return {char for char in text if not char.isspace() and not any(font.get_char_index(ord(char)) for font in fonts)}


def name_rows(axes: Axes, names: Sequence[str], width: int = 22) -> None:
    """One row per name, from the top. Names are users' text, so `$` starts no maths."""
    axes.set_yticks(range(len(names)), [_wrapped(name, width) for name in names], parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    axes.locator_params(axis="x", nbins=4, min_n_ticks=3)


def name_columns(axes: Axes, names: Sequence[str], width: int = 10) -> None:
    axes.set_xticks(range(len(names)), [_wrapped(name, width) for name in names], parse_math=False)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(axis="x", visible=False)


def name_lines(figure: Figure, lines: Sequence[Any], names: Sequence[str]) -> None:
    """A legend under the plot, which makes the figure taller by the room it needs."""
    columns = 3 if max(map(len, names)) <= 12 else 2
    labels = [_wrapped(name) for name in names]
    legend = figure.legend(lines, labels, loc="outside lower center", ncols=columns, columnspacing=1)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.set_figheight(figure.get_figheight() + 0.2 * sum(label.count("\n") + 1 for label in labels) / columns + 0.2)


def _wrapped(name: str, width: int = 22) -> str:
    """Wrap a name into at most three lines. Only a word of over 22 letters is broken."""
    longest = min(max(map(len, name.split()), default=1), 22)
    return textwrap.fill(name, max(width, longest), max_lines=3, placeholder="…", break_on_hyphens=False)
