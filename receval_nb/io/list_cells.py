"""Several items in a cell."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from receval_nb.io.columns import Role, candidates
from receval_nb.io.table import InputTable

#: The role of each item's place in its list, from 1.
PLACE = "place"
_ENTRY = r"""'([^']*)'|"([^"]*)"|([^\s,\[\]'"]+)"""
_ID = r"[\w.-]*\d[\w.-]*"
_SAMPLE = 10_000


def unnested(frame: pd.DataFrame, roles: Mapping[str, Role]) -> pd.DataFrame:
    """If the items are fields of records in lists, as Spark writes them: a row for each record, in order."""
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
    """A row for each item, if the cells of items hold lists. Lists of the same lengths in other roles go with them.

    `spaces` says whether they part items. Unset, they do if every word has a digit and cells differ in their numbers of
    words: so `The Matrix` and `SKU 7` stay whole.
    """
    items = entries(table, "item", spaces=spaces)
    mark = "" if items is not None or spaces is False else _joining_mark(table)
    if mark:
        items = table.text("item").str.split(mark)
    if items is None:
        return table
    lengths = items.map(len).to_numpy()
    rows = table.take(np.repeat(np.arange(len(table)), lengths))
    columns = {"item": items}
    for role in ("time", "score", "rank", "relevance", "label", "rating"):
        if role in table and (own := _lists_beside(table, role, mark)) is not None:
            remedy = "Give one for each item."
            table.refuse(own.map(len) != lengths, role, f"the list of {role}s is not as long as that of items", remedy)
            columns[role] = own
    flat = {role: np.array([each for cell in cells for each in cell], dtype=object) for role, cells in columns.items()}
    places = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    note = f"{table.source.name}: each cell of {table.named.get('item', 'items')!r} was read as a list of items."
    return replace(rows, frame=rows.frame.assign(**flat, **{PLACE: places}), notes=[*table.notes, note])


def _joining_mark(table: InputTable) -> str:
    """Return the comma, semicolon or bar that joins several ids in the cells of items, or nothing.

    Each id must have a digit, so titles stay whole. A pair may be one id in two parts, and "1,234" a number.
    """
    if table.frame["item"].dtype.kind != "O":
        return ""
    cells = replace(table, frame=table.frame.head(_SAMPLE)).text("item")
    is_named_so = bool(re.search("seq|list|ids$|items$", table.named.get("item", "").lower()))
    for mark in ",;|":
        sizes = cells.str.count(re.escape(mark)) + 1
        is_joined = sizes.max() > 1 and cells.str.fullmatch(rf"{_ID}(\{mark} ?{_ID})*").all()
        is_grouped = mark == "," and cells.str.fullmatch(r"\d{1,3}(,\d{3})*").all() and sizes.max() <= 4
        if is_joined and (is_named_so or (sizes.max() > 2 and not is_grouped and (mark == "," or sizes.nunique() > 1))):
            return mark
    return ""


def _lists_beside(table: InputTable, role: str, mark: str) -> pd.Series | None:
    if mark and (cells := table.text(role)).str.contains(mark, regex=False).any():
        return cells.str.split(mark)
    return entries(table, role, spaces=None if role != "score" else True)


def entries(table: InputTable, role: str, *, spaces: bool | None) -> pd.Series | None:
    """Each cell as a list; or None, if the column does not hold lists."""
    column = table.frame[role]
    if column.dtype == object and any(map(_is_list, column.head(_SAMPLE))):
        return column.map(lambda cell: list(cell) if _is_list(cell) else [] if pd.isna(cell) else [cell])
    if column.dtype.kind != "O":
        return None
    sample = replace(table, frame=table.frame.head(_SAMPLE)).text(role)
    if (sample != "").any() and sample.str.fullmatch(r"(?s)(\[.*\])?").all() and spaces is not False:
        text = table.text(role)
        table.refuse(
            text.str.contains(r"\s\.\.\.[\s,]"), role, "the list was cut short as it was printed", "Save it whole."
        )
        return text.map(lambda cell: ["".join(groups) for groups in re.findall(_ENTRY, cell)]).astype(object)
    if spaces is None:
        spaces = table.named.get(role, "").endswith("_seq") or _are_spaced_ids(sample)
    return table.text(role).str.split() if spaces else None


def _are_spaced_ids(cells: pd.Series) -> bool:
    if not cells.str.contains(" ", regex=False).any() or cells.str.fullmatch(r"\d{1,3}( \d{3})?").all():  # 18 308
        return False
    return (
        cells.str.fullmatch(r"([\w.-]*\d[\w.-]* *)*").all() and cells[cells != ""].str.split().str.len().nunique() > 1
    )


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)
