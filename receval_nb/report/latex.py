"""Text and tables as LaTeX that pdflatex compiles."""

import itertools
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

_SIGNS = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "\n": " ",
    "\r": " ",
    "\t": " ",
}
_MATHS = {"×": "times", "▲": "uparrow", "▼": "downarrow", "≈": "approx", "±": "pm", "≤": "leq", "≥": "geq", "→": "to"}
_MATHS |= {"∞": "infty", "·": "cdot", "†": "dagger"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_MATHS |= {
    unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbda', 'mda')}"): name
    for name in f"{_GREEK} omega {_CAPITALS}".split()
}
_SIGNS |= {char: f"$\\{name}$" for char, name in _MATHS.items()}
#: The characters that pdflatex can set without any package.
_PLAIN = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿĀ-ăĆ-ďĒ-ėĚ-ģĹ-ľŁ-ňŌ-ťŨ-űŴ-žµ°²³’“”…]")
# About as many characters as fit across a page in the tables' font, and in the smaller one of a main table.
_PAGE_WIDTH = 95
_MAIN_WIDTH = 108
_PAGE_LINES = 42


def unprintable(text: str) -> set[str]:
    return {char for char in text if char not in _SIGNS and not _PLAIN.match(char)}


def escape_latex(text: str) -> str:
    r"""Escape text for LaTeX. A character that pdflatex cannot set becomes its code point.

    >>> print(escape_latex("a_b & $c$ (λ=0.1) é 模"))
    a\_b \& \$c\$ ($\lambda$=0.1) é [U+6A21]
    """
    whole = unicodedata.normalize("NFC", text)
    return whole.translate(str.maketrans(_SIGNS | {char: f"[U+{ord(char):04X}]" for char in unprintable(whole)}))


def table_latex(table: Any) -> str:
    """Return a table as LaTeX, with the label `tab:` and its name.

    A table with groups of columns is set tightly, and scaled down if it is still wider than a page. Any other wide
    table wraps its cells. A table that is taller than a page continues in further tables.
    """
    columns = list(zip(*table.rows, strict=True)) or [()] * len(table.header)
    widths = [max([len(name), *map(_width, cells)]) for name, cells in zip(table.header, columns, strict=True)]
    wraps = not table.groups and sum(widths) + 3 * len(widths) > _PAGE_WIDTH
    shrinks = bool(table.groups) and sum(widths) + 1.5 * len(widths) > _MAIN_WIDTH
    aligned = "".join("r" if numeric else "l" for numeric in table.numeric)
    line_count = partial(_line_count, width=_PAGE_WIDTH * 0.8 if wraps else math.inf)
    caption_lines = (
        2 + len(table.full_caption) // _PAGE_WIDTH + sum(1 + len(note) // _MAIN_WIDTH for note in table.notes)
    )
    pages = _pages(table.rows, line_count, max(_PAGE_LINES - caption_lines, 10))
    label = "tab:" + table.name.replace("_", "-")
    lines = [rf"% Needs \usepackage{{booktabs{',graphicx' if shrinks else ''}}}"]
    for number, rows in enumerate(pages, 1):
        tabular = [
            rf"\begin{{tabular}}{{{_wrapping(table.header, columns) if wraps else aligned}}}",
            r"\toprule",
            *_groups(table.groups),
            _row(list(map(escape_latex, table.header))),
            r"\midrule",
            *(_row(list(map(_cell, row))) for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        caption = escape_latex(table.full_caption) if number == 1 else rf"Table~\ref{{{label}}}, continued."
        lines += [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}" if table.groups else r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\label{{{label}{f'-{number}' if number > 1 else ''}}}",
            *([r"\resizebox{\linewidth}{!}{%", *tabular, "}"] if shrinks else tabular),
            *(_notes(table.notes) if number == len(pages) else []),
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def _line_count(row: Sequence[Any], width: float) -> int:
    return 1 if math.isinf(width) else 2 + int(sum(map(_width, row)) // width)


def _pages(rows: Sequence[Any], line_count: Callable[[Any], int], room: int) -> list[list[Any]]:
    pages: list[list[Any]] = [[]]
    for row in rows:
        if pages[-1] and sum(map(line_count, [*pages[-1], row])) > room:
            pages.append([])
        pages[-1].append(row)
    return pages


def _notes(notes: Sequence[str]) -> list[str]:
    if not notes:
        return []
    lines = (escape_latex(note) + r"\par" for note in notes)
    return [r"\par\smallskip\parbox{\linewidth}{\footnotesize\raggedright", *lines, "}"]


def _width(cell: Any) -> float:
    """Estimate a cell's width in characters. Its detail and its spread are set in smaller type."""
    spread = 0.85 * len(cell.spread) + 1.5 if cell.spread else 0
    return len(cell.text) + len(cell.mark) + 0.8 * len(cell.detail) + spread


def _groups(groups: Sequence[tuple[str, int]]) -> list[str]:
    if not groups:
        return []
    ends = itertools.accumulate(width for _, width in groups)
    spans = [rf"\multicolumn{{{width}}}{{c}}{{{_stacked(name, 15 * width)}}}" for name, width in groups]
    rules = [
        rf"\cmidrule(lr){{{end - width + 1}-{end}}}" for (name, width), end in zip(groups, ends, strict=True) if name
    ]
    return [_row(spans), "".join(rules)]


def _stacked(name: str, width: int) -> str:
    lines = [escape_latex(line) for line in textwrap.wrap(name, width)]
    return "".join(lines) if len(lines) < 2 else r"\shortstack{" + r"\\{}".join(lines) + "}"


def _wrapping(header: Sequence[str], columns: Sequence[Sequence[Any]]) -> str:
    """Return the specification of wrapping columns that share the page's width, each as wide as its longest word."""
    words, extras = [], []
    for name, cells in zip(header, columns, strict=True):
        word = max(map(len, " ".join([name, "x", *(f"{cell.text} {cell.detail}" for cell in cells)]).split()))
        longest = max((max(len(cell.text), 0.8 * len(cell.detail)) for cell in cells), default=word)
        words.append(min(word, 32) + 3)
        extras.append(max(min(longest - word, 60), 0) / 2)
    spare = min(max(_PAGE_WIDTH - 10 - sum(words), 0) / max(sum(extras), 1), 1)
    needs = [word + spare * extra for word, extra in zip(words, extras, strict=True)]
    return "".join(rf"p{{\dimexpr{need / sum(needs) - 0.0005:.3f}\linewidth-2\tabcolsep}}" for need in needs)


def _cell(cell: Any) -> str:
    text = escape_latex(cell.text)
    if command := {"best": "textbf", "second": "underline"}.get(cell.kind):
        text = rf"\{command}{{{text}}}"
    if cell.kind == "hash":
        text = r"\allowbreak{}".join(re.findall(".{1,16}", text))
    spread = rf"{{\tiny$\pm${cell.spread}}}" if cell.spread else ""
    detail = rf" {{\scriptsize({escape_latex(cell.detail)})}}" if cell.detail else ""
    return text + escape_latex(cell.mark) + spread + detail


def _row(cells: Sequence[str]) -> str:
    row = " & ".join(cells)
    # After a line break, a leading [ or * would be read as that command's argument.
    return ("{}" if row.lstrip().startswith(("[", "*")) else "") + row + r" \\"
