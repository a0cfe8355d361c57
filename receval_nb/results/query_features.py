"""The features of test queries and items that groups and lists need, so that results can outlive their split."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.protocols.fold import Fold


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

    def __repr__(self) -> str:
        return f"<QueryFeatures of {len(self.queries):,} queries: {', '.join(self.queries)}>"

    @classmethod
    def of(cls, fold: Fold) -> "QueryFeatures":
        """Return the features of a split's test queries."""
        train, queries, targets = fold.train, fold.scored.queries, fold.scored.targets
        counts = np.bincount(train.items, minlength=train.n_items)
        sizes = np.ones(len(queries)) if targets is None else fold.scored.all_targets.lengths  # misses included
        columns = {
            "history_length": queries.lengths,
            "item_popularity": counts[queries.items]
            if targets is None
            else np.bincount(targets.owners, counts[targets.flat], len(targets)) / sizes,
        }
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
        )

    def only(self, queries: Array) -> "QueryFeatures":
        """Return the features of the queries that are marked True."""
        targets = None if self.targets is None else self.targets[queries]
        return replace(self, queries=self.queries[queries].reset_index(drop=True), targets=targets)
