"""Lists as generative models write them: codes in place of items, repeats, and codes that name no item."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import COUNTED, Caution
from receval_nb.common.errors import InputError, examples, require_choice
from receval_nb.common.words import count, share
from receval_nb.io.json_tables import read_document
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import single_file
from receval_nb.io.text import decode
from receval_nb.predictions.repeats import (
    REPEAT_REMEDY,
    copies_of_whole_lists,
    entries_of,
    has_several_lists,
    refuse_mixed_lists,
)
from receval_nb.predictions.truth import Truth

#: The prefix of the placeholder items that take up a place in a list and earn nothing.
WASTED = "<wasted-"


@dataclass(frozen=True, eq=False)
class ListRules:
    """The options `codes`, `duplicates` and `invalid` of `rv.score`. `items_of` maps each code to its items."""

    items_of: pd.Series | None
    duplicates: str
    invalid: str

    @classmethod
    def of(cls, codes: Any, duplicates: str, invalid: str) -> "ListRules":
        require_choice("duplicates", duplicates, ("refuse", "first"))
        require_choice("invalid", invalid, ("refuse", "miss"))
        return cls(None if codes is None else _read_codes(codes), duplicates, invalid)

    def apply(self, table: InputTable, truth: Truth) -> tuple[InputTable, list[Caution]]:
        """Replace codes by their items, and repeated or invalid entries by placeholders that earn nothing.

        Return the new table, and cautions that say how many entries were affected.
        """
        if self.items_of is None and self.duplicates == self.invalid == "refuse" and not has_several_lists(table):
            return table, []
        if truth.study.measures.task == "click":
            raise InputError("codes, duplicates and invalid are for ranked lists, and this truth has labels.")
        rows = entries_of(table)
        rows["entry"] = (
            table.ids("item").to_numpy(object) if self.items_of is None else _normalised_codes(rows["entry"])
        )
        refuse_mixed_lists(table, rows)
        facts = []
        if self.duplicates == "first" and (copies := copies_of_whole_lists(rows)).any():
            facts.append(f"{count(rows['query'][copies].nunique(), 'list')} came twice, and counted once.")
            table, rows = table.take(~copies), rows[~copies].reset_index(drop=True)
        is_repeat = rows.sort_values("place", kind="stable").duplicated(["query", "entry"]).sort_index().to_numpy()
        if self.duplicates == "refuse":
            table.refuse(is_repeat, "item", "the item comes twice for one query", REPEAT_REMEDY)
        is_invalid = self._invalid(table, truth, rows["entry"]) & ~is_repeat
        for marked, what in ((is_repeat, "repeat an earlier one"), (is_invalid, "name no item")):
            if marked.any():
                facts.append(f"{share(int(marked.sum()), len(rows), 'entry')} {what}, and waste their place.")
        is_wasted = is_repeat | is_invalid
        wasted = rows[is_wasted].groupby("query").cumcount()
        rows.loc[is_wasted, "entry"] = [f"{WASTED}{number}>" for number in wasted]
        items = rows["entry"]
        if self.items_of is not None:
            shared = self.items_of.index.duplicated(keep=False)
            if shared.any():
                facts.append(f"{share(int(shared.sum()), len(shared), 'item')} share their code, and tie under it.")
            items = rows.join(self.items_of.rename("item"), on="entry")["item"].fillna(items)
        expanded = table.take(items.index.to_numpy())
        frame = expanded.frame.assign(item=items.to_numpy(object))
        return replace(expanded, frame=frame), [Caution(fact, question="data", kind=COUNTED) for fact in facts]

    def _invalid(self, table: InputTable, truth: Truth, entries: pd.Series) -> Array:
        known = truth.items if self.items_of is None else self.items_of.index
        if known is None:
            return np.zeros(len(entries), dtype=bool)
        is_invalid = ~entries.isin(known).to_numpy()
        if is_invalid.all():
            raise InputError(
                f"No entry of {table.name} names an item. It has {examples(entries.unique()[:3])}, and those that "
                f"are known are like {examples(known[:3])}. Write both the same way."
            )
        if self.invalid == "refuse":
            remedy = "Check the ids. To let such an entry hold its place and earn nothing, set invalid='miss'."
            table.refuse(is_invalid, "item", "the entry names no item", remedy)
        return is_invalid

    def for_catalogue(self, truth: Truth) -> "ListRules":
        """Return the rules without the codes of items that the split has filtered out."""
        if self.items_of is None:
            return self
        if missing := set(truth.answers["item"]) - set(self.items_of):
            raise InputError(
                f"codes has no code for {count(len(missing), 'target item')}, such as {examples(sorted(missing))}. It "
                f"names {examples(self.items_of[:3])}. Write the truth in item ids, and map each of them to its code."
            )
        return self if truth.items is None else replace(self, items_of=self.items_of[self.items_of.isin(truth.items)])


def _read_codes(given: Any) -> pd.Series:
    """Return the items, indexed by their codes.

    `given` maps each item to its code or to the code's tokens, or is a JSON file of such a mapping.
    """
    if isinstance(given, str | os.PathLike):
        file = single_file(given)
        given = read_document(decode(file, file.read(text=False), None))
    if not isinstance(given, Mapping | pd.Series) or not len(given):
        raise InputError(
            "codes must map each item to its code, like {'7': ['<a_1>', '<b_4>']}, or be such a JSON file."
        )
    tokens = [list(code) if pd.api.types.is_list_like(code) else [code] for _, code in given.items()]
    is_nested = any(pd.api.types.is_list_like(token) for code in tokens for token in code)
    if is_nested or any(isinstance(code, Mapping) for _, code in given.items()):
        raise InputError("A code must be text, a number or a flat list of tokens, and codes holds nested ones.")
    codes = pd.Series([" ".join(map(str, code)) for code in tokens])
    return pd.Series([str(item) for item, _ in given.items()], index=_normalised_codes(codes).to_numpy(object))


def _normalised_codes(codes: pd.Series) -> pd.Series:
    """Normalise codes: tokens in angle brackets are joined directly, and any others by one space.

    >>> _normalised_codes(pd.Series(["[1, 23]", "['<a_1>', '<b_2>']"])).tolist()
    ['1 23', '<a_1><b_2>']
    """
    spaced = codes.str.replace(r"""[\s,\[\]()'"]+""", " ", regex=True).str.strip()
    return spaced.str.replace("> <", "><", regex=False).astype(object)
