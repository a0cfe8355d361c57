"""Reading cells that hold a list of items, and expanding them into one row per item."""

import ast
import contextlib
import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.io.columns import Role, candidates
from receval_nb.io.json_lines import DECODER
from receval_nb.io.table import InputTable

#: The role of each item's place in its list, from 1.
PLACE = "place"
_ID = r"[\w.-]*\d[\w.-]*"
_SAMPLE = 10_000


def unnested(frame: pd.DataFrame, roles: Mapping[str, Role]) -> pd.DataFrame:
    """Expand a column of lists of records, as Spark writes recommendations, into one row per record, in order.

    A frame that already has an item column, or has no such lists, is returned unchanged.
    """
    if "item" not in roles or candidates(list(frame.columns), "item", roles["item"]):
        return frame
    for name, column in frame.items():
        first = next((cell for cell in column.head(_SAMPLE) if _is_list(cell) and len(cell)), None)
        if first is not None and isinstance(first[0], Mapping):
            nested = column.explode().dropna()
            fields = pd.DataFrame(nested.tolist(), index=nested.index)
            rest = frame.drop(columns=[name, *fields], errors="ignore").loc[nested.index]
            ranks = {} if "rank" in fields or "rank" in rest else {"rank": nested.groupby(level=0).cumcount() + 1}
            return pd.concat([rest, fields], axis="columns").assign(**ranks)
    return frame


def spread(table: InputTable, *, spaces: bool | None) -> InputTable:
    """Expand cells that hold lists of items into one row per item, along with any lists of scores, times and so on.

    `spaces` says whether spaces separate items. If it is None, they do when every word has a digit and the cells differ
    in their number of words, so that `The Matrix` and `SKU 7` are not split.
    """
    items = entries(table, "item", spaces=spaces)
    mark = "" if items is not None or spaces is False else _list_delimiter(table)
    if mark:
        items = table.text("item").str.split(mark)
    return table if items is None else one_row_each(table, "item", items, mark)


def one_row_each(table: InputTable, role: str, lists: pd.Series, mark: str = "") -> InputTable:
    """Expand the `lists` of a role into one row per entry. `mark` is their delimiter, if they were plain text."""
    lengths = lists.map(len).to_numpy()
    rows = table.take(np.repeat(np.arange(len(table)), lengths))
    columns = {role: lists}
    for other in ("time", "score", "rank", "relevance", "label", "rating"):
        if other in table and (own := lists_beside(table, other, mark)) is not None:
            problem = f"the list of {other}s is not as long as that of {role}s"
            table.refuse(own.map(len) != lengths, other, problem, f"Give one for each {role}.")
            columns[other] = own
        elif other in ("score", "rank") and other in table and lengths.max() > 1:
            remedy = f"Give one {other} for each item, or none; or, if the list is one item's code, set codes."
            table.refuse(lengths > 1, role, f"a list of items has only one {other}", remedy)
    flat = {name: np.fromiter(itertools.chain.from_iterable(cells), object) for name, cells in columns.items()}
    places = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    note = f"{table.source.name}: each cell of {table.named.get(role, role)!r} was read as a list of {role}s."
    return replace(rows, frame=rows.frame.assign(**flat, **{PLACE: places}), notes=[*table.notes, note])


def _list_delimiter(table: InputTable) -> str:
    """Return the comma, semicolon or bar that joins several ids in the cells of items, or nothing.

    Each id must have a digit, so titles stay whole. A pair may be one id in two parts, and "1,234" a number.
    """
    if table.frame["item"].dtype.kind != "O":
        return ""
    cells = replace(table, frame=table.frame.head(_SAMPLE)).text("item")
    has_list_name = bool(re.search("seq|list|ids$|items$", table.named.get("item", "").lower()))
    for mark in ",;|":
        sizes = cells.str.count(re.escape(mark)) + 1
        is_joined = sizes.max() > 1 and cells.str.fullmatch(rf"{_ID}(\{mark} ?{_ID})*").all()
        has_thousands = mark == "," and cells.str.fullmatch(r"\d{1,3}(,\d{3})*").all() and sizes.max() <= 4
        looks_like_lists = sizes.max() > 2 and not has_thousands and (mark == "," or sizes.nunique() > 1)
        if is_joined and (has_list_name or looks_like_lists):
            return mark
    return ""


def lists_beside(table: InputTable, role: str, mark: str = "") -> pd.Series | None:
    """Return the lists of scores, times or the like that accompany lists of items; None if cells hold one value."""
    if mark and (cells := table.text(role)).str.contains(mark, regex=False).any():
        return cells.str.split(mark)
    is_spaced = role == "score" and table.frame[role].dtype.kind == "O" and table.text(role).str.contains(" ").any()
    return entries(table, role, spaces=True if is_spaced else None)


def entries(table: InputTable, role: str, *, spaces: bool | None) -> pd.Series | None:
    """Parse each cell of a column as a list. Return None if the column does not hold lists."""
    column = table.frame[role]
    if column.dtype == object and any(map(_is_list, column.head(_SAMPLE))):
        return column.map(_as_list)
    if column.dtype.kind != "O":
        return None
    sample = replace(table, frame=table.frame.head(_SAMPLE)).text(role)
    if (sample != "").any() and sample.str.fullmatch(r"(?s)(\[.*\])?").all() and spaces is not False:
        return printed_lists(table, role)
    if spaces is None:
        spaces = table.named.get(role, "").endswith("_seq") or _are_spaced_ids(sample)
    return table.text(role).str.split() if spaces else None


def printed_lists(table: InputTable, role: str) -> pd.Series:
    """Each cell's list, as JSON, Python or NumPy prints one. An entry may be a list or a record itself."""
    text = table.text(role).str.replace(r"np\.\w+\(([^()]*)\)", r"\1", regex=True)
    table.refuse(
        text.str.contains(r"\s\.\.\.[\s,]"), role, "the list was cut short as it was printed", "Save it whole."
    )
    mark = "," if text.str.contains(",", regex=False).any() else None
    lists = pd.Series([_parsed(cell, mark) for cell in text], index=text.index, dtype=object)
    table.refuse(lists.isna(), role, "the cell is not a valid list in JSON or Python", "Put quotes around its texts.")
    return lists


def _parsed(cell: str, mark: str | None) -> list[Any] | None:
    if not re.search(r"""['"\[({]""", cell[1:-1]):
        return [word for each in cell[1:-1].split(mark) if (word := each.strip())]
    for parse in (DECODER.decode, _python_literal):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell)
            return list(value) if isinstance(value, list | tuple | set) else [value]
    return None


def _python_literal(cell: str) -> Any:
    """Parse a list as Python or NumPy prints it. NumPy puts no commas between strings, so they are added first."""
    text = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?"""
    with_commas = re.sub(text, lambda found: f"{found[1]}," if found[2] else found[1], cell)
    return ast.literal_eval(with_commas)


def _are_spaced_ids(cells: pd.Series) -> bool:
    if not cells.str.contains(" ", regex=False).any() or cells.str.fullmatch(r"\d{1,3}( \d{3})?").all():  # 18 308
        return False
    return (
        cells.str.fullmatch(r"([\w.-]*\d[\w.-]* *)*").all() and cells[cells != ""].str.split().str.len().nunique() > 1
    )


def _as_list(cell: Any) -> list[Any]:
    if _is_list(cell):
        return list(cell)
    return [] if pd.isna(cell) else [cell]


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)
