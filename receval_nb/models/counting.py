"""Baselines that count. Where counts tie, the more popular item comes first."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array, count_matrix, scramble
from receval_nb.common.errors import InputError
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import Validate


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
        self._step = self._popularity.max() + 1

    def score(self, queries: Queries) -> Array:
        shared, own = self.score_parts(queries)
        return queries.pick(own) + queries.pick(shared) if own.nnz else queries.pick(shared)

    def score_parts(self, queries: Queries) -> tuple[Array, sparse.csr_array]:
        return self._popularity, self._counts(queries) * self._step

    def _counts(self, queries: Queries) -> sparse.csr_array:
        """What comes before popularity."""
        return sparse.csr_array((len(queries), queries.n_items))


@dataclass
class Markov(Popularity):
    """How often an item directly followed the user's last item in training."""

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        same_user = train.users[1:] == train.users[:-1]
        shape = (train.n_items + 1, train.n_items)  # the last row serves an empty history
        self._transitions = count_matrix(train.items[:-1][same_user], train.items[1:][same_user], shape)

    def _counts(self, queries: Queries) -> sparse.csr_array:
        return self._transitions[queries.sequences.tail(1).padded(queries.n_items)[:, 0]]


@dataclass
class OwnHistory(Popularity):
    """How often the user chose the item before. Meaningful only where seen items are not hidden."""

    def _counts(self, queries: Queries) -> sparse.csr_array:
        return queries.history_counts()


@dataclass
class Friends(Popularity):
    """How often the user's friends chose the item before the query's time."""

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if not len(train.friends):
            raise InputError(
                "The friends model needs friend links, and this data has none. Add them, or drop the model."
            )
        super().fit(train, seed=seed, validate=validate)

    def _counts(self, queries: Queries) -> sparse.csr_array:
        events = queries.friend_events()
        return count_matrix(events.query, events.item, (len(queries), queries.n_items))
