"""The look that all figures share. Nothing here touches pyplot or the user's own settings."""

import copy
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib.style
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font, get_font_names
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from receval_nb.report.labels import ENCODINGS
from receval_nb.results import Results

GREY = "#5b6470"
SMALL = (4.0, 3.0)
#: One column of a two-column paper, in inches.
COLUMN = 3.33
SIMULATED = "SIMULATED DATA"
SIMULATED_LOOK: dict[str, Any] = {"color": "#a33b00", "fontsize": 9, "fontweight": "bold"}
#: seaborn's palette for colour-blind readers, with its pink and its yellow made dark enough for white paper.
_PALETTE = ["#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"]
_PALETTE += ["#ca9161", "#9c2f6f", "#949494", "#7a7300", "#56b4e9"]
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
def canvas(size: tuple[float, float], *, simulated: bool) -> Iterator[tuple[Figure, Axes]]:
    with theme():
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.add_subplot()
        if simulated:
            axes.set_title(SIMULATED, loc="right", **SIMULATED_LOOK)
        yield figure, axes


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
    rows: pd.DataFrame, label: str, *, simulated: bool, of_differences: bool, step: float, name_width: int
) -> tuple[Figure, Axes]:
    """Draw a value and its interval for each row: name, value, low, high, look, and for differences the verdict.

    A difference's mark is filled if it is significant. `step` is a row's height in inches.
    """
    with canvas((4.6, 0.7 + 0.3 * of_differences + step * len(rows)), simulated=simulated) as (figure, axes):
        if of_differences:
            axes.axvline(0, color=GREY, linewidth=0.8)
        for place, row in enumerate(rows.itertuples()):
            is_filled = not of_differences or row.verdict in ("better", "worse")
            axes.plot([row.low, row.high], [place, place], color=row.look["color"], linewidth=2)
            face = row.look["color"] if is_filled else "white"
            axes.plot(row.value, place, markerfacecolor=face, markersize=6, **row.look)
        name_rows(axes, list(rows["name"]), name_width)
        axes.set_xlabel(textwrap.fill(label, 30), parse_math=False)
    return figure, axes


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
    axes.locator_params(axis="x", nbins=4)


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
    """Only a word of over 22 letters is broken."""
    longest = min(max(map(len, name.split()), default=1), 22)
    return textwrap.fill(name, max(width, longest), max_lines=3, placeholder="…", break_on_hyphens=False)
