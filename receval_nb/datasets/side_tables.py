"""The tables beside a log: friends, categories and titles."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import DataWarning, InputError, examples
from receval_nb.common.words import count
from receval_nb.datasets.dataset import Dataset, with_categories
from receval_nb.datasets.item_content import read_own_layout
from receval_nb.io.columns import Role
from receval_nb.io.formats import read_table
from receval_nb.io.ids import TEXT
from receval_nb.io.json_lines import DECODER
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described
from receval_nb.io.text import TextFile


def read_friends(given: Described) -> InputTable:
    return read_table(given, {"truster": Role(), "friend": Role(), "time": Role(required=False)})


def add_categories(data: Dataset, given: Described) -> Dataset:
    table, by_item = _by_item(given, "category")
    data = with_categories(data, by_item, table.source)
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
    def as_mapping(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
        if role == "title" and not text.file.matches(r".*\.json"):
            return read_own_layout(text, roles, given)
        if not text.file.matches(r".*\.json") or re.search(r"\}\s*,?\s*\{", text.content):
            return None
        try:
            listed = DECODER.decode(text.content).items()
            last = [(item, value[-1] if isinstance(value, list) else value) for item, value in listed if value]
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{text.file} must map each item to a {role} or a list of them ({error}).") from None
        return InputTable(pd.DataFrame(last, columns=["item", role]).astype(TEXT), str(text.file), text.file.source)

    table = read_table(given, {"item": Role(), role: Role()}, as_mapping)
    pairs = pd.DataFrame({"item": table.ids("item"), "value": table.text(role)}).reset_index(drop=True)
    differs = pairs["value"] != pairs.groupby("item")["value"].transform("first")
    table.refuse(differs, "item", f"the item already has another {role}", "Give each item one.")
    return table, pairs.groupby("item")["value"].first()
