"""Finding users' ids in what an author has written, so that a report without ids is not saved with one."""

import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, examples
from receval_nb.io.columns import is_usual

#: A decimal number, a run of letters and digits, or one other character. An id is one or more whole tokens.
_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|[^\W_]+|\S")
_SHORT_NUMBER = re.compile(r"#?\d[\d.,]{0,5}|.")
_AFTER_USER = re.compile(r"\buser(?:[ _]id)?[ :=#'\"]+$", re.IGNORECASE)
#: Words that most texts on a study use. In a log of user names, some user may be called by any of them.
_WORDS_OF_THE_FIELD = frozenset(
    re.split(" ", "data event events item items known median model score share target targets test training user users")
)


class UserIds:
    """The ids of a log's users.

    An id that is a short number or a common word cannot be told from the rest of a text. It counts as an id only
    after the word "user", or in a table's column of users.

    >>> ids = UserIds(["ann@example.org", "17"])
    >>> ids.found_in("17 events by ann@example.org."), ids.found_in("The case of user 17")
    (['ann@example.org'], ['17'])
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._longest = max(map(len, self._ids), default=0)

    def require_absent(self, content_by_place: Mapping[str, Any]) -> None:
        """Raise an error that names each place which holds a user's id."""
        faults = [
            f"A user's id is in {place}: {examples(found)}."
            for place, content in content_by_place.items()
            if (found := self.found_in(content))
        ]
        if faults:
            raise InputError(" ".join([*faults, "Take it out; or, to keep all ids in the report, set ids=True."]))

    def found_in(self, content: Any) -> list[str]:
        """Return the ids in a text or a frame, or in any list or mapping of these."""
        return list(dict.fromkeys(self._in_content(content)))

    def _in_content(self, content: Any) -> Iterator[str]:
        if isinstance(content, str):
            yield from self._in_text(content)
        elif isinstance(content, pd.DataFrame):
            for heading, column in content.items():
                yield from self._in_content(heading)
                yield from self._in_column(column, is_of_users=is_usual(heading, "user") or heading == "friend")
        elif isinstance(content, Mapping):
            yield from self._in_content(list(content.items()))
        elif isinstance(content, list | tuple):
            for part in content:
                yield from self._in_content(part)

    def _in_column(self, column: pd.Series, *, is_of_users: bool) -> Iterator[str]:
        for cell in dict.fromkeys(map(_as_text, column.dropna())):
            if is_of_users and cell in self._ids:
                yield cell
            else:
                yield from self._in_text(cell)

    def _in_text(self, text: str) -> Iterator[str]:
        tokens = [token.span() for token in _TOKEN.finditer(text)]
        for first, (start, _) in enumerate(tokens):
            for _, stop in tokens[first : first + self._longest]:
                words = text[start:stop]
                if words in self._ids and (not _is_ordinary(words) or _AFTER_USER.search(text[:start])):
                    yield words


def _as_text(cell: Any) -> str:
    """pandas turns a column of whole numbers into floats as soon as one is missing."""
    is_whole = isinstance(cell, numbers.Real) and not isinstance(cell, bool) and float(cell).is_integer()
    return str(int(cell)) if is_whole else str(cell)


def _is_ordinary(words: str) -> bool:
    return bool(_SHORT_NUMBER.fullmatch(words)) or words.lower() in _common_words()


@cache
def _common_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

    return ENGLISH_STOP_WORDS | _WORDS_OF_THE_FIELD
