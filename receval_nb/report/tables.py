"""A table in its three forms: HTML to read, LaTeX to paste, and CSV at full precision."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "–": "--",
    "×": r"$\times$",
    "▲": r"$\uparrow$",
    "▼": r"$\downarrow$",
    "≈": r"$\approx$",
    "\n": " ",
    "\r": " ",
}
MARKS = {"better": "▲", "worse": "▼", "equivalent": "≈"}
# About as many characters as fit across a page in the tables' font.
_PAGE_WIDTH = 95


@dataclass(frozen=True)
class Cell:
    """`detail` is shown smaller. `kind` is "number", "best", "hash", a verdict, or empty for plain text."""

    text: str
    detail: str = ""
    kind: str = ""
    #: A verdict, which is shown as one of `MARKS` after the text.
    verdict: str = ""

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

    @property
    def full_caption(self) -> str:
        marks = {"Simulated data.": self.simulated, "Models knew the target's time.": self.knows_target_time}
        return " ".join([*(mark for mark, holds in marks.items() if holds), self.caption])

    @property
    def numeric(self) -> list[bool]:
        return [any(row[i].kind in ("number", "best") for row in self.rows) for i in range(len(self.header))]

    def csv(self) -> str:
        """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        frame = self.frame.assign(simulated=True) if self.simulated else self.frame
        if self.knows_target_time:
            frame = frame.assign(query_time="target")
        safe = frame.map(_not_a_formula).rename(columns=_not_a_formula)
        return safe.to_csv(index=False, lineterminator="\n")

    def latex(self) -> str:
        header = [Cell(name) for name in self.header]
        lines = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table*}",
            r"\centering\small",
            rf"\caption{{{escape_latex(self.full_caption)}}}",
            rf"\begin{{tabular}}{{{self._latex_columns()}}}",
            r"\toprule",
            _latex_row(header),
            r"\midrule",
            *map(_latex_row, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def _latex_columns(self) -> str:
        """If the table is too wide for a page, its columns share the page's width, and their text wraps."""
        columns = [[Cell(name), *cells] for name, *cells in zip(self.header, *self.rows, strict=True)]
        if sum(max(len(cell.text) + 0.8 * len(cell.detail) + 3 for cell in cells) for cells in columns) <= _PAGE_WIDTH:
            return "".join("r" if numeric else "l" for numeric in self.numeric)
        words = [
            max(len(word) for cell in cells for word in f"{cell.text} {cell.detail} x".split()) for cells in columns
        ]
        needs = [
            min(word, 32)
            + 3
            + min(max(max(len(cell.text), 0.8 * len(cell.detail)) for cell in cells[1:] or cells) - word, 60) / 2
            for word, cells in zip(words, columns, strict=True)
        ]
        return "".join(rf"p{{\dimexpr{need / sum(needs) - 0.0005:.3f}\linewidth-2\tabcolsep}}" for need in needs)


def _not_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell


def escape_latex(text: str) -> str:
    r"""
    >>> print(escape_latex("a_b & $c$"))
    a\_b \& \$c\$
    """
    return text.translate(str.maketrans(_LATEX))


def _latex_row(cells: Sequence[Cell]) -> str:
    written = []
    for cell in cells:
        text = rf"\textbf{{{escape_latex(cell.text)}}}" if cell.kind == "best" else escape_latex(cell.text)
        if cell.kind == "hash":
            text = r"\allowbreak{}".join(re.findall(".{1,16}", text))
        written.append(
            text + escape_latex(cell.mark) + (rf" {{\scriptsize({escape_latex(cell.detail)})}}" if cell.detail else "")
        )
    row = " & ".join(written)
    # After a line break, a leading [ or * would be read as that command's argument.
    return ("{}" if row.lstrip().startswith(("[", "*")) else "") + row + r" \\"


def decimals(rows: pd.DataFrame) -> int:
    """Enough places for two digits of the typical half-width of the rows' intervals.

    >>> decimals(pd.DataFrame({"low": [0.055], "high": [0.067]}))
    4
    """
    reach = (rows["high"] - rows["low"]) / 2
    return min(max(1 - math.floor(math.log10(reach[reach > 0].median())), 2), 6) if (reach > 0).any() else 4


def number(value: float, places: int, *, signed: bool = False) -> str:
    """
    >>> number(-0.0123, 3), number(0.5, 1, signed=True), number(math.nan, 3)
    ('−0.012', '+0.5', 'undefined')
    """
    return (
        "undefined" if math.isnan(value) else f"{value:{'+' if signed and value else ''}.{places}f}".replace("-", "−")
    )


def span(low: float, high: float, places: int, *, signed: bool = False) -> str:
    return "" if math.isnan(low) else f"{number(low, places, signed=signed)} to {number(high, places, signed=signed)}"


def p_value(p: float) -> str:
    """Rounded down near 0.05, so that the figure shown agrees with the verdict.

    >>> p_value(0.0002), p_value(0.04996), p_value(0.5)
    ('<0.001', '0.049', '0.500')
    """
    return "<0.001" if p < 0.001 else number(min(p, 0.049) if p < 0.05 else p, 3)
