"""Friends' training events, cut at a query's time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from receval_nb.common.arrays import Array, Ragged, distinct, pair_keys, ranges
from receval_nb.common.errors import InputError
from receval_nb.datasets.graph import Edges


@dataclass(frozen=True, eq=False, repr=False)
class FriendEvents:
    """One entry per event, grouped by query, then by friend, then oldest first."""

    query: Array
    friend: Array
    item: Array
    time: Array

    def __repr__(self) -> str:
        return f"<FriendEvents: {len(self.query):,}, each with its query, friend, item and time>"


@dataclass(frozen=True, eq=False, repr=False)
class FriendIndex:
    """Links sorted by user, and training events sorted by user and time."""

    edges: Edges
    users: Array
    items: Array
    times: Array
    time_unit: str

    def __repr__(self) -> str:
        return f"<FriendIndex: {len(self.edges.users):,} links>"

    @cached_property
    def _search(self) -> tuple[Array, Array]:
        clock = distinct(self.times)
        return clock, pair_keys(self.users, np.searchsorted(clock, self.times), len(clock) + 1)

    def events(self, users: Array, times: Array, per_friend: int | None, max_friends: int | None) -> FriendEvents:
        query, event = self.places(users, times, per_friend, max_friends)
        return FriendEvents(query, self.users[event], self.items[event], self.times[event])

    def places(self, users: Array, times: Array, per_friend: int | None, most: int | None) -> tuple[Array, Array]:
        """Return each event's query, and its place in this index."""
        if self.time_unit == "position" and len(self.edges.users):
            raise InputError("This log has no times, so what friends chose before a query is unknown. Add times.")
        first, last = (np.searchsorted(self.edges.users, users, side=side) for side in ("left", "right"))
        link = ranges(first, last)
        query = np.repeat(np.arange(len(users)), last - first)
        if self.edges.times is not None:
            made = self.edges.times[link] <= times[query]
            link, query = link[made], query[made]

        clock, keys = self._search
        friend = self.edges.friends[link]
        start = np.searchsorted(self.users, friend)
        stop = np.searchsorted(keys, pair_keys(friend, np.searchsorted(clock, times)[query], len(clock) + 1))
        kept = np.flatnonzero(stop > start)
        if most is not None:
            kept = kept[np.lexsort((-self.times[stop[kept] - 1], query[kept]))]
            place = np.arange(len(kept)) - np.searchsorted(query[kept], query[kept])
            kept = np.sort(kept[place < most])
        spans = Ragged(self.items, start[kept], stop[kept]).tail(per_friend)
        return query[kept][spans.owners], ranges(spans.start, spans.stop)
