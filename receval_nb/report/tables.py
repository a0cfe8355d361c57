"""A table in its three forms: HTML to read, LaTeX to paste, and CSV at full precision."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from receval_nb.report.latex import table_latex

_MOST_COLUMNS = 6
MARKS = {"better": "▲", "worse": "▼", "equivalent": "≈", "beats all": "*"}


@dataclass(frozen=True)
class Cell:
    """`detail` is shown smaller. `kind` is "number", "best", "second", "hash", a verdict, or empty for plain text."""

    text: str
    detail: str = ""
    kind: str = ""
    #: A verdict, which is shown as one of `MARKS` after the text.
    verdict: str = ""
    #: A standard deviation.
    spread: str = ""
    #: The id that links to this cell use.
    anchor: str = ""
    #: The address that its text links to on the page.
    link: str = ""

    @property
    def mark(self) -> str:
        return MARKS.get(self.verdict, "")


@dataclass(frozen=True, eq=False)
class Table:
    template: ClassVar[str] = "table"

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    #: The same content, tidy and unrounded.
    frame: pd.DataFrame
    simulated: bool = False
    knows_target_time: bool = False
    is_validation: bool = False
    #: Headings above the header, each with the number of columns that it spans.
    groups: Sequence[tuple[str, int]] = ()
    #: Lines under the table.
    notes: Sequence[str] = ()

    @property
    def pieces(self) -> list["Table"]:
        """The table split between its groups, into pieces that fit a page's width. Each repeats the first column."""
        pieces: list[list[tuple[str, int]]] = [[]]
        for group in self.groups[1:]:
            if pieces[-1] and sum(width for _, width in pieces[-1]) + group[1] > _MOST_COLUMNS:
                pieces.append([])
            pieces[-1].append(group)
        if len(pieces) == 1:
            return [self]
        ends = list(itertools.accumulate((sum(width for _, width in piece) for piece in pieces), initial=1))
        return [
            replace(
                self,
                header=[self.header[0], *self.header[start:stop]],
                rows=[[row[0], *row[start:stop]] for row in self.rows],
                groups=[self.groups[0], *piece],
            )
            for piece, (start, stop) in zip(pieces, itertools.pairwise(ends), strict=True)
        ]

    @property
    def full_caption(self) -> str:
        marks = {"Simulated data.": self.simulated, "Models knew the target's time.": self.knows_target_time}
        marks["On validation data."] = self.is_validation
        return " ".join([*(mark for mark, holds in marks.items() if holds), self.caption])

    @property
    def words(self) -> str:
        cells = (f"{cell.text} {cell.detail}" for row in self.rows for cell in row)
        return " ".join([self.caption, *(name for name, _ in self.groups), *self.header, *cells, *self.notes])

    @property
    def numeric(self) -> list[bool]:
        return [any(row[i].kind in ("number", "best", "second") for row in self.rows) for i in range(len(self.header))]

    def csv(self) -> str:
        """Return the frame as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        frame = self.frame.assign(simulated=True) if self.simulated else self.frame
        if self.knows_target_time:
            frame = frame.assign(query_time="target")
        if self.is_validation:
            frame = frame.assign(stage="validation")
        safe = frame.map(_not_a_formula).rename(columns=_not_a_formula)
        return safe.to_csv(index=False, lineterminator="\n")

    def latex(self) -> str:
        return table_latex(self)


#: A heading, and the function that makes the cell, or its plain text, from a row.
Column = tuple[str, Callable[[Any], Cell | str]]


def tabulate(name: str, caption: str, columns: Sequence[Column], frame: pd.DataFrame, rows: Any = None) -> Table:
    """Make a table with a line for each of `rows`: a list or a frame, and by default the `frame` of its CSV file."""
    rows = frame if rows is None else rows
    cells = [
        [cell if isinstance(cell := make(row), Cell) else Cell(cell) for _, make in columns]
        for row in (rows.itertuples() if isinstance(rows, pd.DataFrame) else rows)
    ]
    return Table(name, caption, [heading for heading, _ in columns], cells, frame)


def cell_lookup(cells: Mapping[Any, Cell], absent: Cell | None = None) -> Callable[[Any], Cell]:
    """Return a column's function that looks up each row's cell in a mapping."""
    return lambda key: cells.get(key, absent or ABSENT)


def numeric(text: str, detail: str = "") -> Cell:
    return Cell(text, detail, "number")


def count_column(name: str) -> Column:
    return name.capitalize(), lambda row: numeric(f"{getattr(row, name):,}")


def score_cell(row: Any, places: int) -> Cell:
    return numeric(number(row.value, places), span(row.low, row.high, places))


def difference_cell(row: Any, places: int, *, marked: bool = True) -> Cell:
    """Show a row's difference with its interval and, if `marked`, the sign of its verdict."""
    interval = span(row.low, row.high, places, signed=True)
    return Cell(number(row.difference, places, signed=True), interval, "number", row.verdict if marked else "")


def verdict_cell(row: Any) -> Cell:
    remarks = ["negligible" if row.negligible else "", row.caution]
    return Cell(
        "no verdict" if row.verdict == "undefined" else row.verdict, "; ".join(filter(None, remarks)), row.verdict
    )


ABSENT = numeric("–")
HOLM_P: Column = "p", lambda row: numeric(p_value(row.p_adjusted))


def _not_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell


def decimals(rows: pd.DataFrame) -> int:
    """Return the number of decimals that shows two digits of the median half-width of the rows' intervals.

    >>> decimals(pd.DataFrame({"low": [0.055], "high": [0.067]}))
    4
    """
    half_widths = (rows["high"] - rows["low"]) / 2
    if not (half_widths > 0).any():
        return 4
    places = 1 - math.floor(math.log10(half_widths[half_widths > 0].median()))
    return min(max(places, 2), 6)


def number(value: float, places: int, *, signed: bool = False) -> str:
    """Write a number with a true minus sign.

    >>> number(-0.0123, 3), number(0.5, 1, signed=True), number(math.nan, 3)
    ('−0.012', '+0.5', 'undefined')
    """
    if math.isnan(value):
        return "undefined"
    sign = "+" if signed and value else ""
    return f"{value:{sign}.{places}f}".replace("-", "−")


def two_digits(value: float) -> str:
    """Write a number with two significant digits.

    >>> two_digits(0.0000771), two_digits(0.5)
    ('0.000077', '0.5')
    """
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def span(low: float, high: float, places: int, *, signed: bool = False) -> str:
    return "" if math.isnan(low) else f"{number(low, places, signed=signed)} to {number(high, places, signed=signed)}"


def level_in_words(level: float) -> str:
    """Write a confidence level as a percentage.

    >>> level_in_words(0.95), level_in_words(1 - 0.05 / 3), level_in_words(0.9997)
    ('95%', '98.3%', '99.97%')
    """
    places = 1 if level < 0.9995 else 2
    return f"{100 * level:.{places}f}".removesuffix(".0") + "%"


def interval_in_words(lead: pd.Series, places: int) -> str:
    """Write the interval of a difference, with its level."""
    return f"{level_in_words(lead['level'])} interval {span(lead['low'], lead['high'], places, signed=True)}"


def p_value(p: float) -> str:
    """Write a p-value. One just under 0.05 is rounded down, so that it agrees with the verdict.

    >>> p_value(0.0002), p_value(0.04996), p_value(0.5)
    ('<0.001', '0.049', '0.500')
    """
    if math.isnan(p):
        return "–"
    if p < 0.001:
        return "<0.001"
    return number(min(p, 0.049) if p < 0.05 else p, 3)
