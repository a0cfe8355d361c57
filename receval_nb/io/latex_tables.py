"""LaTeX's tables as grids of plain text. pylatexenc does the parsing, and nothing is compiled."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pylatexenc import latex2text, latexwalker, macrospec

#: The arguments of each environment that holds a table: "{" is a required one, and "[" an optional one.
_TABLES = {"tabular": "[{", "tabular*": "{[{", "tabularx": "{[{", "tabulary": "{[{", "longtable": "[{"}
_TABLES |= {"tblr": "[{", "NiceTabular": "[{["}
#: Macros whose last argument is text of the cell.
_WRAPPERS = {"multicolumn": "{{{", "multirow": "[{[{[{", "textcolor": "[{{", "colorbox": "[{{", "rotatebox": "[{{"}
_WRAPPERS |= {"makecell": "[{", "shortstack": "[{", "thead": "[{", "scalebox": "{[{", "resizebox": "*{{{"}
#: Macros that add no text to a cell.
_SILENT = {"cline": "{", "hhline": "{", "cmidrule": "[{", "specialrule": "{{{", "noalign": "{", "rule": "[{{"}
_SILENT |= dict.fromkeys(["toprule", "midrule", "bottomrule", "addlinespace"], "[")
_SILENT |= dict.fromkeys(["hline", "endhead", "endfirsthead", "endfoot", "centering", "bf", "bfseries"], "")
_SILENT |= dict.fromkeys(["rowcolor", "cellcolor", "color", "caption"], "[{")
_SILENT |= dict.fromkeys(["cite", "citep", "citet"], "*[[{")
_SILENT |= dict.fromkeys(["phantom", "hphantom", "label", "Xhline", "cdashline", "arrayrulecolor", "tnote"], "{")
#: Macros that set their argument apart from the digits before it.
_SMALL = {"textsuperscript": "{", "textsubscript": "{", "footnote": "[{"}
#: Stands for a change to smaller type. After a digit it starts a spread or a footnote.
_SMALLER = "\0"

_PARSING = latexwalker.get_default_latex_context_db()
_PARSING.add_context_category(
    "tables",
    prepend=True,
    macros=[macrospec.MacroSpec(name, arguments) for name, arguments in (_WRAPPERS | _SILENT | _SMALL).items()],
    environments=[macrospec.EnvironmentSpec(name, arguments) for name, arguments in _TABLES.items()],
)


def _last_argument(node: Any, l2tobj: Any) -> str:
    return l2tobj.nodelist_to_text(_arguments(node)[-1:])


_PRINTING = latex2text.get_default_latex_context_db()
_PRINTING.add_context_category(
    "tables",
    prepend=True,
    macros=[
        *(latex2text.MacroTextSpec(name, _last_argument) for name in _WRAPPERS),
        *(latex2text.MacroTextSpec(name, "") for name in _SILENT),
        *(latex2text.MacroTextSpec(name, "^") for name in _SMALL),
        *(latex2text.MacroTextSpec(name, _SMALLER) for name in ("tiny", "scriptsize", "footnotesize", "small")),
        # The library would print these in Unicode's bold and italic digits, or leave their text out.
        *(latex2text.MacroTextSpec(name, _last_argument) for name in ("mathbf", "mathit", "texttt", "textsf", "mbox")),
    ],
)
_PRINTER = latex2text.LatexNodes2Text(latex_context=_PRINTING)


def latex_grids(source: str) -> list[list[list[str]]]:
    r"""Return the rows of each table in the source, or of the source itself if it is only a table's rows.

    >>> latex_grids(r"& \multicolumn{2}{c}{Toys} \\ \hline Ours & \textbf{0.2}$^*$ & 5\% \\")
    [[['', 'Toys', 'Toys'], ['Ours', '0.2^*', '5%']]]
    """
    source = re.sub(r"(\\cmidrule\s*(\[[^]]*\])?)\s*\([^)]*\)", r"\1", source)  # the parser has no such arguments
    nodes = latexwalker.LatexWalker(source, latex_context=_PARSING).get_latex_nodes()[0]
    return [_rows(body) for body in list(_table_bodies(nodes)) or [nodes]]


def _table_bodies(nodes: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield the body of each outermost table. A nested table only breaks the lines of one cell, so it is skipped."""
    for node in nodes:
        if getattr(node, "environmentname", "") in _TABLES:
            if any(map(_ends_cell, node.nodelist)):
                yield node.nodelist
        else:
            yield from _table_bodies([*_arguments(node), *getattr(node, "nodelist", [])])


def _rows(nodes: Iterable[Any]) -> list[list[str]]:
    rows: list[list[list[Any]]] = [[[]]]
    for node in nodes:
        if getattr(node, "macroname", "") in ("\\", "tabularnewline"):
            rows.append([[]])
        elif _ends_cell(node):
            rows[-1].append([])
        else:
            rows[-1][-1].append(node)
    texts = [[text for cell in row for text in _spanned_cells(cell)] for row in rows]
    return [row for row in texts if any(row)]


def _spanned_cells(nodes: list[Any]) -> list[str]:
    """Return a cell's text once for each column that it spans. A number goes in the first of them only."""
    text = _cell_text(nodes)
    for node in nodes:
        if getattr(node, "macroname", "") == "multicolumn":
            span = _PRINTER.nodelist_to_text(_arguments(node)[:1]).strip()
            rest = "" if re.match(r"\d*\.\d", text) else text
            return [text, *[rest] * (int(span) - 1 if re.fullmatch(r"\d\d?", span) else 0)]
    return [text]


def _cell_text(nodes: list[Any]) -> str:
    r"""Return a cell as plain text. A cell with only an unknown macro, such as \ours, gives that macro's name."""
    printed = re.sub(rf"(?<=\d)\s*{_SMALLER}\s*(?=[.\d])", "^", _PRINTER.nodelist_to_text(nodes))
    macros = re.findall(r"\\([A-Za-z]+)", "".join(node.latex_verbatim() for node in nodes))
    unknown = [name for name in macros if _PRINTING.get_macro_spec(name) is None]
    return " ".join(printed.replace(_SMALLER, "").split() or unknown)


def _ends_cell(node: Any) -> bool:
    return getattr(node, "specials_chars", "") == "&"


def _arguments(node: Any) -> list[Any]:
    parsed = getattr(node, "nodeargd", None)
    return [each for each in parsed.argnlist if each is not None] if parsed else []
