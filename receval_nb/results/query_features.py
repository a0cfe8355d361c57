"""The features of test queries and items that results keep, so that they can be grouped without the split."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.io.times import as_dates
from receval_nb.protocols.fold import Fold

_OF_EVERY_EVENT = ("query", "item", "time")


@dataclass(frozen=True, eq=False, repr=False)
class QueryFeatures:
    #: A row per test query: history_length, item_popularity and, where they apply, friend_count and cold_user.
    queries: pd.DataFrame
    #: Each item's training events, indexed by its id.
    popularity: pd.Series
    #: Each item's title, if the data has any.
    titles: pd.Index | None = None
    #: Each query's target, as a position in `popularity`; or None, if a query has several.
    targets: Array | None = None
    #: The ids of all users that were read, tested or not. A report that is saved without ids may quote none.
    all_user_ids: pd.Index | None = None
    #: A row for each target or click row: query, item, any time, and the columns of its event and its user.
    events: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"<QueryFeatures of {len(self.queries):,} queries: {', '.join(self.queries)}>"

    @classmethod
    def of(cls, fold: Fold) -> "QueryFeatures":
        """Return the features of a split's test queries."""
        train, queries, targets = fold.train, fold.scored.queries, fold.scored.targets
        counts = np.bincount(train.items, minlength=train.n_items)
        sizes = np.ones(len(queries)) if targets is None else fold.scored.all_targets.lengths  # misses included
        if targets is None:
            target_counts: Array = counts[queries.items]
        else:
            target_counts = np.bincount(targets.owners, counts[targets.flat], len(targets)) / sizes
        columns = {"history_length": queries.lengths, "item_popularity": target_counts}
        if len(followers := train.friend_index.edges.users):
            columns["friend_count"] = np.bincount(followers, minlength=train.n_users)[queries.users]
        if (cold := ~np.isin(queries.users, train.users)).any():
            columns["cold_user"] = cold
        items = queries.items if targets is None else targets.flat
        single = items if len(items) == len(queries) and sizes.max() == 1 else None
        popularity = pd.Series(counts, index=train.item_ids)
        return cls(
            pd.DataFrame(columns),
            popularity,
            fold.data.titles,
            single,
            fold.line.all_user_ids,
            _events_of(fold),
        )

    @property
    def target_rows(self) -> pd.DataFrame | None:
        """A row for each target. Results that were stored without `events` have only the query and the item."""
        if self.events is not None or self.targets is None:
            return self.events
        return pd.DataFrame({"query": np.arange(len(self.targets)), "item": self.popularity.index[self.targets]})

    @property
    def columns(self) -> list[str]:
        """The names of the columns of events and users."""
        return [] if self.events is None else [name for name in self.events if name not in _OF_EVERY_EVENT]

    def with_columns(self, names: Collection[str]) -> "QueryFeatures":
        """Return the features without any other column of events or users."""
        if self.events is None:
            return self
        return replace(self, events=self.events.drop(columns=[name for name in self.columns if name not in names]))

    def only(self, queries: Array) -> "QueryFeatures":
        """Return the features of the queries that are marked True."""
        targets = None if self.targets is None else self.targets[queries]
        events = self.events
        if events is not None:
            events = events[queries[events["query"]]].reset_index(drop=True)
            events["query"] = (np.cumsum(queries) - 1)[events["query"]]
        return replace(self, queries=self.queries[queries].reset_index(drop=True), targets=targets, events=events)


def _events_of(fold: Fold) -> pd.DataFrame | None:
    """Return a row for each scored event, with its time and the columns of the event and its user."""
    scored, data = fold.scored, fold.line.data
    if scored.events is None:
        return None
    rows, ids = scored.events.flat, fold.train.item_ids
    items = ids[scored.queries.items] if scored.targets is None else scored.target_ids(ids)
    table = pd.DataFrame({"query": scored.events.owners, "item": items})
    if data.time_unit != "position":
        table["time"] = as_dates(data.times[rows], data.time_unit)
    for columns, own in ((data.event_columns, rows), (data.columns, rows), (data.user_columns, data.users[rows])):
        for name, column in () if columns is None else columns.items():
            label = f"{name}_column" if name in _OF_EVERY_EVENT else str(name)
            if label not in table:
                table[label] = column.array.take(own)
    return table
