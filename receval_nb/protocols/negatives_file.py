"""Negative items, read from a published file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from receval_nb.common.arrays import Array, Ragged, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count
from receval_nb.datasets.dataset import Dataset
from receval_nb.io.columns import Role
from receval_nb.io.formats import read_table
from receval_nb.io.line_layouts import are_sequences, read_sequences
from receval_nb.io.list_cells import PLACE, spread
from receval_nb.io.sources import Source
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described, described
from receval_nb.io.text import TextFile

_ROLES = {"user": Role(), "item": Role(required=False), "negatives": Role(required=False)}
_SAME_DATA = "Use the data and the filter that the file was made for, often min_user_events=1 and min_item_events=1."


def read_candidates(
    given: Any, data: Dataset, asked: Array, targets: tuple[Array, Array]
) -> tuple[Ragged, tuple[Source, ...]]:
    """Return each user's negatives, and their files. `targets` are the users and items of the test's answers."""
    try:
        table = _read(described(given))
        return _by_user(table, data, asked, targets), table.sources
    except InputError as error:  # a report gives the fact, if another protocol is skipped for it
        raise InputError(Caution("The file of candidates cannot be used.", str(error))) from None


def _read(given: Described) -> InputTable:
    """Return a row for each user and item. A column of negatives takes the place of the held-out item beside it."""
    table = read_table(given, _ROLES, _as_lines)
    if "negatives" not in table and "item" not in table:
        raise InputError(
            f"{table.name} has no column of items; its header is {examples(table.header, 12)}. Name it with "
            "rv.columns(file, negatives=...)."
        )
    if "negatives" not in table:
        return table if PLACE in table else spread(table, spaces=given.lists)
    frame = table.frame[["user", "negatives"]].rename(columns={"negatives": "item"})
    lists = spread(replace(table, frame=frame, named={"item": table.named["negatives"]}), spaces=given.lists)
    if PLACE in lists:
        remedy = "Give the test file alone, with one row for each user."
        table.refuse(table.ids("user").duplicated(), "user", "the user already has a list of negatives", remedy)
    return lists


def _as_lines(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
    try:
        is_lines = are_sequences(text, roles, given)
    except InputError:  # here, lines of one width are no table: every user has as many negatives
        is_lines = True
    return read_sequences(text) if is_lines else None


def _by_user(table: InputTable, data: Dataset, asked: Array, targets: tuple[Array, Array]) -> Ragged:
    users = table.coded("user").places(data.user_ids)
    items = table.coded("item").places(data.item_ids)
    table.refuse(np.isin(users, asked) & (items < 0), "item", "the item is not in the catalogue", _SAME_DATA)
    known = (users >= 0) & (items >= 0)
    listed = Ragged.from_pairs(users[known], items[known], len(data.user_ids))
    if len(missing := np.unique(asked[listed.lengths[asked] == 0])):
        raise InputError(
            f"{table.name} has no candidates for {count(len(missing), 'user')}, such as "
            f"{examples(data.user_ids[missing])}. {_SAME_DATA}"
        )
    width = len(data.item_ids)
    is_negative = ~np.isin(pair_keys(listed.owners, listed.flat, width), pair_keys(*targets, width))
    if len(unopposed := np.setdiff1d(targets[0], listed.owners[is_negative])):
        unused = f" It also has the columns {examples(table.others, 12)}." if len(table.others.columns) else ""
        raise InputError(
            f"{table.name} lists only the target, and no negative, for {count(len(unopposed), 'user')}, so no model "
            f"could miss.{unused} Name the column of negatives with rv.columns(file, negatives=...)."
        )
    return listed
