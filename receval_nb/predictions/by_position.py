"""Predictions without ids, whose rows are matched to the truth's by their position."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import COUNTED, Caution
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count
from receval_nb.io.columns import Role, is_usual, key
from receval_nb.io.delimited import read_delimited
from receval_nb.io.table import InputTable
from receval_nb.io.text import TextFile

BY_POSITION = Caution("its rows were matched to the truth's by their position.", question="data", kind=COUNTED)
_IDS = ("user", "query", "item")


def read_bare_numbers(text: TextFile, role: str) -> InputTable | None:
    """Read a file with one number on each line and no header. Return None for any other."""
    if not all(re.fullmatch(r"\s*([-+.\d][-+.\deE]*)?\s*", line) for line in text.head()):
        return None
    return read_delimited(text, {role: Role(0)})


def named_if_alone(table: InputTable, role: str) -> InputTable:
    """Give the role to the only column of an array or a Series, which has no name."""
    if table.header != ("0",) or role in table:
        return table
    return replace(table.other("0", role), others=pd.DataFrame())


def has_ids(table: InputTable, truth: InputTable) -> bool:
    """Whether the two tables have the columns that match their rows in any order."""
    by_item = "item" in table and "item" in truth.named and ("user" in table or "query" in table)
    return by_item or ("query" in table and "query" in truth.named and truth.frame["query"].is_unique)


def with_ids(table: InputTable, truth: InputTable) -> InputTable:
    """Return the table with the ids of the truth's rows. Every column that the two share must agree."""
    if len(table) != len(truth):
        raise InputError(
            f"{table.name} has {count(len(table), 'row')} and the truth {len(truth):,}. Without ids, rows are matched "
            "by position: give one score for each row of the truth, in its order, or add user and item columns to both."
        )
    _require_same_rows(table, _columns(table), truth, _columns(truth))
    ids = {role: truth.frame[role].array for role in _IDS if role in truth}
    return replace(table, frame=table.frame.drop(columns=list(_IDS), errors="ignore").assign(**ids))


def with_row_numbers(table: InputTable) -> InputTable:
    """Return the table with each row's number as its user."""
    return replace(table, frame=table.frame.assign(user=np.arange(len(table))))


def require_a_list_for_each_row(table: InputTable, truth: InputTable, *, has_lists: bool) -> None:
    """Refuse ranked predictions that cannot be matched by position to a `truth` that names no user or query."""
    if "user" in table or "query" in table or not has_lists or len(table) != len(truth):
        raise InputError(
            f"{truth.name} has no user column; its header is {examples(truth.header, 12)}. Name it with "
            "rv.columns(file, user=...), or give its position from 0 if there is no header. To match rows by position "
            f"instead, give predictions without ids, with one list for each of the truth's {count(len(truth), 'row')}; "
            f"{table.name} has {count(len(table), 'row')}."
        )
    # The truth's item is the target and the table's is the list, so columns are paired by their names and not by role.
    theirs = {key(name): truth.other(name, "other") for name in truth.others}
    theirs |= {key(truth.named[role]): _column_of(truth, role) for role in truth.named if role in truth}
    _require_same_rows(table, {key(name): table.other(name, "other") for name in table.others}, truth, theirs)


def _require_same_rows(
    table: InputTable, ours: Mapping[str, InputTable], truth: InputTable, theirs: Mapping[str, InputTable]
) -> None:
    """Raise unless the columns that the table (`ours`) and the truth (`theirs`) share are equal row by row.

    A column that only the table has is refused too if it could hold ids.
    """
    for name, column in ours.items():
        if name in theirs:
            remedy = "Put the rows in the truth's order, or name the ids in both with rv.columns(file, query=...)."
            problem = f"{column.named['other']!r} differs from the same row of the truth"
            column.refuse(_normalised(column) != _normalised(theirs[name]), "other", problem, remedy)
        elif _may_be_ids(column):
            raise InputError(
                f"{table.name} has the column {column.named['other']!r}, and the truth {examples(truth.header, 12)}. "
                "If it holds ids, name it in both with rv.columns(file, user=..., item=...) or query=...; if not, "
                "remove it, so that rows are matched by position."
            )


def _columns(table: InputTable) -> Mapping[str, InputTable]:
    """Return the columns that may tell rows apart, by their role or else their name."""
    found = {"label" if is_usual(name, "label") else key(name): table.other(name, "other") for name in table.others}
    for role in (*_IDS, "label"):
        if role in table.named:
            found[role] = _column_of(table, role)
    return found


def _column_of(table: InputTable, role: str) -> InputTable:
    return replace(table, frame=table.frame[role].to_frame("other"), named={"other": table.named[role]})


def _normalised(column: InputTable) -> Array:
    return column.text("other").str.removesuffix(".0").to_numpy(object)


def _may_be_ids(column: InputTable) -> bool:
    """Whether a column could hold ids: it is not scores, zeros and ones, a constant, or the row numbers."""
    cells = pd.Series(_normalised(column))
    is_numbered = any(list(cells) == [str(start + row) for row in range(len(cells))] for start in (0, 1))
    return not (
        is_numbered or cells.nunique() == 1 or cells.str.fullmatch(r"-?\d*[.,]\d+([eE].\d+)?|\de-\d+|[01]").all()
    )
