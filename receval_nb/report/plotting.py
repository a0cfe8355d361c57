"""The look that all figures share. Nothing here touches pyplot or the user's own settings."""

import copy
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.text import Text

GREY = "#5b6470"
SMALL = (4.0, 3.0)
#: One column of a two-column paper, in inches.
COLUMN = 3.33
SIMULATED = "SIMULATED DATA"
SIMULATED_LOOK: dict[str, Any] = {"color": "#a33b00", "fontsize": 9, "fontweight": "bold"}
_MARKERS = "osD^vPX<>*h"
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")


@cache
def _settings() -> dict[Any, Any]:
    import seaborn as sns  # slow to import

    fonts = ["DejaVu Sans", *(font for font in _FALLBACK_FONTS if font in get_font_names())]
    own = {"font.family": fonts, "font.size": 10, "grid.color": "#e6e9ee", "pdf.fonttype": 42, "text.usetex": False}
    own |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "legend.fontsize": 8.5}
    return sns.axes_style("whitegrid") | own | {"axes.prop_cycle": cycler(color=sns.color_palette("colorblind"))}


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
    """The colour and marker of the model at this place in the results, the same in every figure."""
    colours = _settings()["axes.prop_cycle"].by_key()["color"]
    return {"color": colours[index % len(colours)], "marker": _MARKERS[index % len(_MARKERS)]}


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """One row per name, from the top. Names are users' text, so `$` starts no maths."""
    axes.set_yticks(range(len(names)), [_wrapped(name) for name in names], parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    axes.locator_params(axis="x", nbins=5)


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
    return textwrap.fill(name, width, max_lines=3, placeholder="…", break_on_hyphens=False)
