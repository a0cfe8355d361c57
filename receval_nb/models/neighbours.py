"""Baselines that look for the nearest items, or the nearest sessions."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array, Ragged, blocks, count_matrix
from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.models.counting import LONGEST, Votes
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo, Validate


@dataclass(kw_only=True)
class ItemKNN(Votes):
    """The summed cosine similarity between an item and the history's items (Deshpande and Karypis, 2004).

    Each history item votes for its `neighbours` most similar other items. Among equally similar ones,
    and among items that get no vote, the more popular come first. Similarity counts each user's `longest` newest
    events, since the work grows with the square of that number.
    """

    model_info = ModelInfo(
        "ItemKNN", reference("deshpande2004"), "It sums an item's cosine similarity to the user's items."
    )
    SEARCH: ClassVar[dict[str, Any]] = {"neighbours": {"low": 10, "high": 1000, "log": True}}

    neighbours: Count = 100
    longest: Count | None = LONGEST

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        chosen = _chosen(train.sequences.tail(self.longest), train.n_items)
        users = chosen.sum(axis=0)
        by_item = chosen.T.tocsr()
        precedence = np.argsort(np.argsort(-users, kind="stable"))
        kept = []
        for block in blocks(train.n_items, 512):
            shared = by_item[block] @ chosen
            row = np.repeat(np.arange(block.start, block.stop), np.diff(shared.indptr))
            shared.data = np.sqrt(shared.data**2 / (users[row] * users[shared.indices])) * (row != shared.indices)
            kept.append(best_in_rows(shared, self.neighbours, precedence))
        self._similarity = sparse.vstack(kept, format="csr")
        self._fallback = users / users.max(initial=1) * 1e-9

    def _votes(self, queries: Queries) -> sparse.csr_array:
        return queries.history_counts().sign() @ self._similarity


@dataclass(kw_only=True)
class SessionKNN(Votes):
    """The items of the most similar other histories, with recent events counting more (Ludewig and Jannach, 2018).

    This is their V-SkNN. Of the query's last `length` events, the one k steps back weighs (length - k) / length in the
    similarity. The `neighbours` most similar users vote for their items, by their similarity over 1 + the steps back to
    the newest shared item. An item leads only to its `sample` most recent users, as in Kersbergen et al. (2022).
    """

    model_info = ModelInfo(
        "SessionKNN",
        reference("ludewig2018"),
        "The users with the most similar histories vote for their items, as in V-SkNN.",
        ["In a log without sessions, a user's whole history stands for one."],
        is_strong_baseline=True,
    )
    SEARCH: ClassVar[dict[str, Any]] = {
        "neighbours": {"low": 20, "high": 1000, "log": True},
        "length": [3, 5, 10, 20, 40],
    }

    SCORING_OPTIONS = ("neighbours", "length")

    neighbours: Count = 200
    length: Count = 10
    sample: Count = 1000

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        self._is_by_user = train.sessions is None
        self._items_of = _chosen(train.sequences.tail(LONGEST), train.n_items)
        ends = np.append(0, train.times)[train.sequences.stop]
        self._precedence = np.argsort(np.argsort(-ends.astype(np.float64), kind="stable"))
        self._users_of = best_in_rows(self._items_of.T.tocsr(), self.sample, self._precedence).astype(np.complex128)

    def _votes(self, queries: Queries) -> sparse.csr_array:
        recent = queries.sequences.tail(min(self.length, 1000))
        # Each item counts once, at its newest place.
        _, newest = np.unique((recent.owners * queries.n_items + recent.flat)[::-1], return_index=True)
        rows, items, ages = (each[::-1][newest] for each in (recent.owners, recent.flat, recent.ages))

        # One product gives two sums for each user. The real part is the similarity. The imaginary part is a sum of
        # powers of 2, whose leading bit is that of the newest shared item.
        weights = (self.length - ages) / self.length + 1j * np.exp2(-ages.astype(np.float64))
        matches = count_matrix(rows, items, (len(queries), queries.n_items), weights) @ self._users_of
        similarity = matches.data.real.copy()
        if self._is_by_user:  # a user is no neighbour of their own
            similarity *= matches.indices != np.repeat(queries.users, np.diff(matches.indptr))
        _zero_all_but_best(similarity, matches, self.neighbours, self._precedence)
        matches.data[similarity == 0] = 0
        matches.eliminate_zeros()
        matches.sort_indices()
        closeness = 1 / (2 - np.frexp(matches.data.imag)[1])
        votes = sparse.csr_array((matches.data.real * closeness, matches.indices, matches.indptr), matches.shape)
        return votes @ self._items_of


def best_in_rows(matrix: sparse.csr_array, most: int, precedence: Array) -> sparse.csr_array:
    """Each row's largest entries. Among equal ones, the columns of lowest `precedence` stay.

    >>> best_in_rows(sparse.csr_array([[1.0, 2, 1, 1], [0, 3, 0, 0]]), 2, np.array([2, 3, 0, 1])).toarray().tolist()
    [[0.0, 2.0, 1.0, 0.0], [0.0, 3.0, 0.0, 0.0]]
    """
    kept = matrix.copy()
    _zero_all_but_best(kept.data, kept, most, precedence)
    kept.eliminate_zeros()
    return kept.sorted_indices()


def _zero_all_but_best(entries: Array, layout: sparse.csr_array, most: int, precedence: Array) -> None:
    """Set all but the `most` largest entries of each row to 0, in place.

    `entries` is arranged as `layout.data` is. Among equal entries, the columns of lowest `precedence` stay.
    """
    for start, stop in itertools.pairwise(layout.indptr.tolist()):
        if stop - start > most:
            values = entries[start:stop]
            bar = np.partition(values, -most)[-most]
            tied = np.flatnonzero(values == bar)
            room = most - np.count_nonzero(values > bar)
            values[tied[np.argsort(precedence[layout.indices[start:stop][tied]])[room:]]] = 0
            values *= values >= bar


def _chosen(sequences: Ragged, n_items: int) -> sparse.csr_array:
    return count_matrix(sequences.owners, sequences.flat, (len(sequences), n_items)).sign()
