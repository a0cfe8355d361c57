"""Noticing whether a model reads the links between friends, which may have been made after a query."""

from dataclasses import dataclass, fields, replace
from typing import Any

from receval_nb.protocols.friends import FriendIndex
from receval_nb.protocols.inputs import Queries
from receval_nb.protocols.split import Split


@dataclass
class FriendReads:
    has_read: bool = False

    def watching(self, split: Split) -> Split:
        """Return the same split, but that any reading of its links sets `has_read`."""
        own = split.train.friend_index
        if not len(own.edges.users):
            return split
        index = _Watched(**{field.name: getattr(own, field.name) for field in fields(own)}, reads=self)

        def watched(queries: Queries) -> Queries:
            return replace(queries, friend_index=index)

        rows = None if split.train.rows is None else watched(split.train.rows)
        validation, test = (replace(part, queries=watched(part.queries)) for part in (split.validation, split.test))
        return replace(
            split, train=replace(split.train, friend_index=index, rows=rows), validation=validation, test=test
        )


@dataclass(frozen=True, eq=False, repr=False)
class _Watched(FriendIndex):
    reads: FriendReads

    def __getattribute__(self, name: str) -> Any:
        if name == "edges":
            self.reads.has_read = True
        return super().__getattribute__(name)
