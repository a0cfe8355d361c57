"""Baselines that count. Where counts tie, the more popular item comes first."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array, count_matrix, scramble
from receval_nb.common.errors import InputError
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.runs.interface import Validate


@dataclass
class Random:
    """Uniform random scores: the level of chance."""

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        self._seed = seed

    def score(self, queries: Queries) -> Array:
        # A hash rather than a generator, so that a query's scores do not depend on its batch.
        query = scramble(self._seed, queries.users, queries.times, queries.lengths)
        items = np.arange(queries.n_items) if queries.candidates is None else queries.candidates
        return (scramble(query[:, None] + items.astype(np.uint64)) >> np.uint64(11)).astype(np.int64) / 2**53


@dataclass
class Popularity:
    """An item's number of training events."""

    deterministic = True

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        self._popularity = np.bincount(train.items, minlength=train.n_items).astype(np.float64)

    def score(self, queries: Queries) -> Array:
        return queries.pick(self._popularity)

    def _then_popularity(self, counts: sparse.csr_array, queries: Queries) -> Array:
        return queries.pick(counts * (self._popularity.max() + 1)) + queries.pick(self._popularity)


@dataclass
class Markov(Popularity):
    """How often an item directly followed the user's last item in training."""

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        same_user = train.users[1:] == train.users[:-1]
        shape = (train.n_items + 1, train.n_items)  # the last row serves an empty history
        self._transitions = count_matrix(train.items[:-1][same_user], train.items[1:][same_user], shape)

    def score(self, queries: Queries) -> Array:
        return self._then_popularity(
            self._transitions[queries.sequences.tail(1).padded(queries.n_items)[:, 0]], queries
        )


@dataclass
class OwnHistory(Popularity):
    """How often the user chose the item before. Meaningful only where seen items are not hidden."""

    def score(self, queries: Queries) -> Array:
        return self._then_popularity(queries.history_counts(), queries)


@dataclass
class Friends(Popularity):
    """How often the user's friends chose the item before the query's time."""

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if not len(train.friends):
            raise InputError(
                "The friends model needs friend links, and this data has none. Add them, or drop the model."
            )
        super().fit(train, seed=seed, validate=validate)

    def score(self, queries: Queries) -> Array:
        events = queries.friend_events()
        return self._then_popularity(count_matrix(events.query, events.item, (len(queries), queries.n_items)), queries)
