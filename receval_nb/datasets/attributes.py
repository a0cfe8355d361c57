"""Items' attributes, such as genres and brands. An item may have several."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Ragged
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import Dataset, encode, matched_items
from receval_nb.io.columns import Role, is_usual, key
from receval_nb.io.formats import read_table
from receval_nb.io.ids import TEXT
from receval_nb.io.list_cells import entries, printed_lists
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described, described
from receval_nb.io.text import TextFile

_PLACEHOLDERS = ("\\n", "null", "none", "nan", "n/a", "#n/a", "<na>", "set()", "(no genres listed)")
#: The flags that end each line of MovieLens 100K's u.item.
_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical "
    "Mystery Romance Sci-Fi Thriller War Western"
)
_PRINTED_LIST = r"""(?s)\[.*\]|\{.*\}|\((['"].*|.*,.*|)\)"""


def add_attributes(data: Dataset, given: Any, encoding: str | None = None) -> Dataset:
    """Return the dataset with item attributes added.

    `given` is a table with an item and its attributes in each row, or a mapping from item to attributes.
    """
    given = described(dict(given.items()) if isinstance(given, pd.Series) else given, encoding=encoding)
    chosen = given.chosen.get("attribute")
    first, *further = chosen if isinstance(chosen, list | tuple) and chosen else [chosen]
    roles = {"item": Role(), "attribute": Role(first, required=first is not None, idle=first is None)}
    given = replace(given, chosen={role: name for role, name in given.chosen.items() if role != "attribute"})
    table = read_table(given, roles, read_movielens_layout)
    if chosen is None:
        further = [name for name in table.others if is_usual(name, "attribute")]
    columns = [table] if "attribute" in table else []
    columns += [table.other(table.column_named(name), "attribute") for name in further]
    if not columns:
        raise InputError(
            f"{table.name} has no attribute column; its header is {examples(table.header, 12)}. Name one or a list "
            "with rv.columns(file, attribute=...), or give its position from 0 if there is no header."
        )
    items = table.ids("item").to_numpy()
    values = [_values(column, items, given.lists) for column in columns]
    # A brand and a category may have the same name.
    for i, column in enumerate(columns[1:], 1):
        values[i] = values[i].where(values[i] == "", f"{column.named['attribute']}: " + values[i])
    data = with_attributes(data, pd.concat(values), table.name)
    used = [column.named["attribute"] for column in columns if column is not table]
    read = replace(table, others=table.others.drop(columns=used)).columns_in_words()
    read += f" Further attributes: {examples(used, 12)}." if used else ""
    return replace(data, origin=data.origin.adding(sources=table.sources, columns=filter(None, [read])))


def with_attributes(data: Dataset, by_item: pd.Series, name: str) -> Dataset:
    """Attach attributes, given as text with an entry for each, indexed by item id."""
    items = matched_items(data, pd.Index(by_item.index, dtype=TEXT), name)
    kept = (items >= 0) & (by_item != "").to_numpy()
    if not kept.any():
        raise InputError(f"{name} gives no attribute to any item of the log. Check its column of attributes.")
    codes, ids = encode(by_item[kept])
    attributes = Ragged.from_pairs(items[kept], codes, len(data.item_ids))
    note = f"Items have {count(len(ids), 'different attribute')}."
    if missing := int((attributes.lengths == 0).sum()):
        note += f" {share(missing, len(attributes), 'item')} have none."
    return replace(data, origin=data.origin.adding(notes=[note]), attributes=attributes, attribute_ids=ids)


def without_placeholders(values: pd.Series) -> pd.Series:
    """Blank out the cells that stand for a missing value, such as "null" and "N/A"."""
    return values.where(~values.str.lower().isin(_PLACEHOLDERS), "")


def _values(column: InputTable, items: np.ndarray, lists: bool | None) -> pd.Series:
    """Return one entry per attribute in a column, indexed by item id. An item without any gets an empty entry."""
    cells = column.frame["attribute"].to_numpy(object, copy=True)
    is_text = np.array([not pd.api.types.is_list_like(cell) for cell in cells])
    text = column.take(is_text).text("attribute")
    is_printed = (text.str.fullmatch(_PRINTED_LIST) & (lists is not False)).to_numpy()
    printed, plain = (np.flatnonzero(is_text)[rows] for rows in (is_printed, ~is_printed))
    cells[printed] = printed_lists(column.take(printed), "attribute").to_numpy()
    cells[plain] = _split_cells(column.take(plain), lists).to_numpy()
    leaves = [_flattened(cell) for cell in cells]
    remedy = "Give each record a field called name, or list the attributes themselves."
    column.refuse([each is None for each in leaves], "attribute", "an attribute is a record without a name", remedy)
    by_item = pd.Series(leaves, index=items, dtype=object).explode()
    values = replace(column, frame=pd.DataFrame({"attribute": by_item.to_numpy()})).text("attribute")
    return without_placeholders(values).set_axis(by_item.index)


def _split_cells(column: InputTable, lists: bool | None) -> pd.Series:
    """Split each cell of plain text into a list of attributes.

    A "|" is always a delimiter. A comma or semicolon may be part of a name, so unless `lists` says which it is, it
    counts as a delimiter only if the pieces recur in other cells. Otherwise the column is refused as ambiguous.
    """
    text = column.text("attribute")
    mark = next((mark for mark in "|;," if text.str.contains(mark, regex=False).any()), "")
    is_brand = "brand" in key(column.named.get("attribute"))
    may_split = lists is not False and (lists or not is_brand)
    if mark in (";", ",") and may_split:
        pieces_by_cell = text.str.split(mark).map(lambda pieces: [piece.strip(" '") for piece in pieces])
        if not lists and not _pieces_recur(pieces_by_cell[~text.duplicated().to_numpy()]):
            remedy = (
                "Give rv.columns(table, lists=True) to split the cells there, or lists=False to keep each cell whole."
            )
            column.refuse(
                text.str.contains(mark), "attribute", f"{mark!r} may separate attributes, or be part of a name", remedy
            )
        return pieces_by_cell
    spaced = None if mark or not len(text) else entries(column, "attribute", spaces=lists)
    return text.str.split("|") if spaced is None else spaced


def _pieces_recur(lists: pd.Series) -> bool:
    """Whether at least half of the pieces of joined cells also come in another cell, as genres do."""
    uses = lists.explode().value_counts()
    return bool((uses[lists[lists.map(len) > 1].explode().unique()] > 1).mean() >= 0.5)


def _flattened(cell: Any) -> list[Any] | None:
    """Flatten nested lists, replacing each record (a dict) by its name. Return None if a record has no name."""
    leaves, waiting = [], [cell]
    while waiting:
        value = waiting.pop()
        if isinstance(value, Mapping):
            if not (names := [name for name in value if is_usual(name, "title") or is_usual(name, "attribute")]):
                return None
            waiting += [value[name] for name in names]
        elif pd.api.types.is_list_like(value):
            waiting.extend(value)
        else:
            leaves.append(value)
    return leaves


def read_movielens_layout(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
    """Read one of MovieLens's tables of items, which have no header. Return None for any other table."""
    if given.chosen or any(role.chosen is not None for role in roles.values()):
        return None
    lines = [line for line in text.content.split("\n") if line.strip()]
    rows: list[Any]
    if all(re.fullmatch(r"\d+::.*::[^:]*", line) for line in lines):
        rows = [
            (cells[0], "::".join(cells[1:-1]), cells[-1].split("|")) for cells in (line.split("::") for line in lines)
        ]
    elif all(re.fullmatch(r"\d+\|.*(\|[01]){19}\s*", line) for line in lines):
        rows = [(*cells[:2], _flagged_genres(cells[-19:])) for cells in (line.strip().split("|") for line in lines)]
    else:
        return None
    frame = pd.DataFrame(rows, columns=["item", "title", "attribute"], index=range(1, len(rows) + 1))
    return InputTable(frame[list(roles)], str(text.file), text.file.source)


def _flagged_genres(flags: list[str]) -> list[str]:
    return [genre for genre, flag in zip(_GENRES.split(), flags, strict=True) if flag == "1"]
