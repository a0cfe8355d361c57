"""Keeping ids out of the text that users and their models write, for a report that is saved without ids."""

import re
from functools import cached_property
from typing import Any

import pandas as pd

HIDDEN = "[id]"
#: A table's columns of these names hold ids, even if those are short numbers.
ID_COLUMNS = ("user", "item", "friend", "target", "title")
_WORD = re.compile(r"""[^\s'",;()\[\]{}<>=]*[^\s'",;()\[\]{}<>=.:!?]""")
_NUMBER = re.compile(r"[\d.]{1,6}")


class IdMask:
    """Replaces each word that is an id. A short number stays, since it cannot be told from a count or a score."""

    def __init__(self, *ids: pd.Index) -> None:
        self.indexes = ids

    @cached_property
    def _ids(self) -> set[str]:
        return {each for index in self.indexes for each in index.tolist() if not _NUMBER.fullmatch(each)}

    def __call__(self, value: Any) -> Any:
        """Return text with its ids hidden. Any other value stays."""
        if not isinstance(value, str):
            return value
        return (
            HIDDEN if value in self._ids else _WORD.sub(lambda word: HIDDEN if word[0] in self._ids else word[0], value)
        )
