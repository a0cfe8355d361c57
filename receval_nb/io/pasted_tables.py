"""Tables as people copy them from papers, read as grids of text. No row is taken to be the header yet."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.columns import Role
from receval_nb.io.delimited import SEPARATORS, split_cells
from receval_nb.io.formats import Tabular, read_table
from receval_nb.io.sources import File, Source
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described, described
from receval_nb.io.text import TextFile, decode

#: Rows of cells. The rows may differ in length.
Grid = list[list[str]]
#: Whether a cell is one of the headings that the caller looks for.
IsHeading = Callable[[str], bool]

_MARKDOWN_RULE = r"(?m)^(?=.*\|)(?=.*-)[ \t|:-]+$"
_LATEX_ROW = r"\\begin\s*\{(tabular|longtable|tblr|NiceTabular)|&.*\\\\"


def read_grids(table: Tabular, is_heading: IsHeading) -> tuple[str, list[Grid]]:
    """Return a name for messages, and each table that the source holds. The source may be the table's own text."""
    given = described(table)
    if isinstance(given.source, str) and ("\n" in given.source or "\\begin{" in given.source):
        text = decode(File(Path("The pasted text")), given.source.encode(), "utf-8")
        return str(text.file), _text_grids(text, given.sep, is_heading)
    if isinstance(given.source, pd.DataFrame):
        return "The DataFrame", [_frame_grid(given.source)]
    grids: list[Grid] = []

    def keep_grids(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable:
        grids.extend(_text_grids(text, given.sep, is_heading))
        return InputTable(pd.DataFrame(index=[0]), str(text.file), text.file.source)

    read = read_table(given, {}, keep_grids)
    return read.name, grids or [_frame_grid(read.others.reset_index(drop=True))]


def _frame_grid(frame: pd.DataFrame) -> Grid:
    """Convert a frame to a grid, with a header row for each level of its columns.

    The index becomes the first columns, unless it only numbers the rows.
    """
    levels = frame.columns.nlevels
    headings = [list(map(str, frame.columns.get_level_values(level))) for level in range(levels)]
    columns = [frame.iloc[:, place] for place in range(frame.shape[1])]
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        names = ["" if name is None else str(name) for name in frame.index.names]
        headings = [[""] * len(names) + row for row in headings[:-1]] + [names + headings[-1]]
        columns = [frame.index.get_level_values(level).to_series() for level in range(len(names))] + columns
    source = Source("DataFrame", 0, "", "")
    cells = [InputTable(column.to_frame("cell"), "", source).text("cell") for column in columns]
    return headings + [list(row) for row in zip(*cells, strict=True)]


def _text_grids(text: TextFile, sep: str | None, is_heading: IsHeading) -> list[Grid]:
    if sep is None and re.search(_LATEX_ROW, text.content):
        from receval_nb.io.latex_tables import latex_grids  # slow to import

        return latex_grids(text.content)
    if sep is None and re.search(_MARKDOWN_RULE, text.content):
        return _markdown_grids(text)
    return [_delimited_grid(text, sep or _separator(text, is_heading))]


def _separator(text: TextFile, is_heading: IsHeading) -> str:
    """Return the separator that gives the most headings. Spaces count only if no other gives more than one."""

    def headings(separator: str) -> int:
        lines = [line.split(separator) for line in text.head() if separator in line]
        return len({(cell, line.index(cell)) for line in lines for cell in line if is_heading(cell)})

    best = max((each for each in SEPARATORS if each != " "), key=headings)
    return best if headings(best) > 1 or headings(" ") < 2 else " "


def _delimited_grid(text: TextFile, separator: str) -> Grid:
    rows = split_cells(text, separator).to_numpy().tolist()
    rows = [row for row in rows if not row[0].startswith("```")]  # the fence around a table that was copied from a chat
    if separator == " " and len({sum(map(bool, row)) for row in rows} - {0}) > 1:
        raise InputError(
            f"{text.file} has only spaces between its cells, and its lines differ in their number of words, so the "
            "columns are unclear. Put a tab or a comma between the cells."
        )
    return rows


def _markdown_grids(text: TextFile) -> list[Grid]:
    import mistune  # slow to import

    # Only the tables are kept, with a blank line for each other line, since a table cannot interrupt a paragraph.
    lines = [line.strip() if "|" in line else "" for line in text.content.split("\n")]
    blocks: Any = mistune.create_markdown(renderer="ast", plugins=["table"])("\n".join(lines))
    if broken := [block for block in blocks if block["type"] not in ("table", "blank_line") and _has_cells(block)]:
        raise InputError(
            f"{text.file} has a Markdown table whose rows differ in their number of cells: "
            f"{_plain_text([broken[0]]):.60}... Give every row as many bars as the line of dashes has."
        )
    tables = [block["children"] for block in blocks if block["type"] == "table"]
    return [[list(_cells(row)) for row in (head, *body["children"])] for head, body in tables]


def _has_cells(block: Mapping[str, Any]) -> bool:
    return _plain_text([block]).count("|") > 2


def _cells(row: Mapping[str, Any]) -> Iterator[str]:
    return (_plain_text(cell["children"]).strip() for cell in row["children"])


def _plain_text(tokens: Iterable[Mapping[str, Any]]) -> str:
    """Return the text of Markdown tokens.

    An HTML tag becomes "^" or a space, so that the footnote in `0.12<sup>1</sup>` is not read as a digit.
    """
    pieces = []
    for token in tokens:
        if token["type"] == "inline_html":
            pieces.append("^" if token["raw"] in ("<sup>", "<sub>") else " ")
        else:
            pieces.append(token.get("raw") or _plain_text(token.get("children", [])))
    return "".join(pieces)
