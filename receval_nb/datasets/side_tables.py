"""The tables beside a log: friends, categories and titles."""

import warnings
from dataclasses import replace

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import DataWarning, InputError, examples
from receval_nb.common.words import count
from receval_nb.datasets.attributes import read_movielens_layout, without_placeholders
from receval_nb.datasets.dataset import Dataset, with_categories
from receval_nb.io.columns import Role
from receval_nb.io.formats import read_table
from receval_nb.io.ids import TEXT, places
from receval_nb.io.json_tables import VALUES
from receval_nb.io.list_cells import entries, one_row_each
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described


def read_friends(given: Described, users: pd.Index) -> InputTable:
    """Return a row for each link. A cell may list several friends; `users` are those of the log."""
    table = read_table(given, {"truster": Role(), "friend": Role(), "time": Role(required=False)})
    if (lists := entries(table, "friend", spaces=given.lists)) is not None:
        return one_row_each(table, "friend", lists)
    if given.lists is None and (mark := _mark_between(table.text("friend"), users)):
        lists = (
            without_placeholders(table.text("friend"))
            .str.split(mark)
            .map(lambda friends: [friend for friend in friends if friend.strip()])
        )
        return one_row_each(table, "friend", lists, mark)
    return table


def _mark_between(cells: pd.Series, users: pd.Index) -> str:
    """Return what joins several users in the cells that name no user themselves, or nothing."""
    strangers = cells[places(cells, users) < 0]
    for mark in ",;| ":
        joined = strangers[strangers.str.contains(mark, regex=False)].head(1000)
        if len(joined) and (places(joined.str.split(mark).explode().str.strip(), users) >= 0).mean() >= 0.2:
            return mark
    return ""


def add_categories(data: Dataset, given: Described) -> Dataset:
    table, by_item = _by_item(given, "category")
    data = with_categories(data, without_placeholders(by_item), table.source)
    alarms = []
    if (joined := data.category_ids[data.category_ids.str.contains("|", regex=False)]).size:
        fact = f"{count(len(joined), 'category')} join several values, such as {joined[0]!r}, and each counts as one."
        alarms.append(Caution(fact, "To give an item several, pass the table as attributes.", "data"))
        warnings.warn(alarms[0], DataWarning, stacklevel=3)
    return replace(data, origin=data.origin.adding(columns=filter(None, [table.columns_in_words()]), warnings=alarms))


def add_titles(data: Dataset, given: Described) -> Dataset:
    table, by_item = _by_item(given, "title")
    titles = by_item.reindex(data.item_ids).fillna("")
    if (titles == "").all():
        raise InputError(
            f"{table.name} gives a title to none of the items, such as {examples(data.item_ids[:3])}. "
            "Check that it belongs to this log."
        )
    origin = data.origin.adding(sources=table.sources, columns=filter(None, [table.columns_in_words()]))
    return replace(data, origin=origin, titles=pd.Index(titles.to_numpy(), dtype=TEXT))


def _by_item(given: Described, role: str) -> tuple[InputTable, pd.Series]:
    table = read_table(given, {"item": Role(), role: Role()}, read_movielens_layout if role == "title" else None)
    if table.named.get(role) == VALUES:
        last = table.frame[role].map(lambda value: (value or [""])[-1] if isinstance(value, list) else value)
        table.refuse(last.map(lambda value: isinstance(value, dict)), "item", f"the {role} is an object", "Give text.")
        table = replace(table, frame=table.frame.assign(**{role: last}))
    pairs = pd.DataFrame({"item": table.ids("item"), "value": table.text(role)}).reset_index(drop=True)
    differs = pairs["value"] != pairs.groupby("item")["value"].transform("first")
    table.refuse(differs, "item", f"the item already has another {role}", "Give each item one.")
    return table, pairs.groupby("item")["value"].first()
