"""What a model is given: `Train` to fit on, and `Queries` to score. docs/own-model.md has the shapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from receval_nb.common.arrays import Array, Ragged, count_matrix, freeze
from receval_nb.common.errors import InputError
from receval_nb.protocols.friends import FriendEvents, FriendIndex


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Queries:
    """A batch of B queries. Users and items are numbered from 0, and `n_items` is the padding value.

    Padding with `n_items` rather than 0 or -1 means that it can never be mistaken for a real item.
    """

    n_items: int
    #: (B,) Each query's user.
    users: Array
    #: (B,) Next item: the time of the user's last known event, or by `query_time` the target's. Click: the row's.
    times: Array
    #: Each query's earlier items, oldest first, and their times (None if the data gives none).
    sequences: Ragged
    sequence_times: Ragged | None = None
    #: Items that were shown earlier and not clicked, if the data has any.
    skipped: Ragged | None = None
    skipped_times: Ragged | None = None
    #: (B, C) The items to score, in ascending order, or None for all. Short rows repeat their last item.
    candidates: Array | None = None
    #: (B, C) Under `rerank`, each candidate's place in the retriever's list, from 1.
    retriever_ranks: Array | None = None
    friend_index: FriendIndex = field(repr=False)
    #: For each of the events' columns, its values in each history, cut exactly as `sequences` is.
    history_columns: Mapping[str, Ragged] = field(default_factory=dict)
    #: Click only: (B,) the row's own values, in the columns that the protocol's `row_columns` names.
    row_columns: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        freeze(self)

    def __len__(self) -> int:
        return len(self.users)

    def __repr__(self) -> str:
        return f"<Queries: {len(self):,}>"

    @property
    def lengths(self) -> Array:
        return self.sequences.lengths

    @property
    def items(self) -> Array:
        """(B,) The item of each click row: its one candidate."""
        if self.candidates is None or self.candidates.shape[1] != 1:
            raise InputError("Only click rows have one item each. For ranking, use candidates or pick.")
        return self.candidates[:, 0]

    @cached_property
    def history(self) -> Array:
        """(B, L) Items, padded on the left, so that `history[:, -1]` is the newest."""
        return self.sequences.padded(self.n_items)

    @cached_property
    def history_times(self) -> Array | None:
        """(B, L) The times of `history`, with 0 in the padding."""
        return None if self.sequence_times is None else self.sequence_times.padded(0)

    def history_counts(self) -> sparse.csr_array:
        """Return how often each item occurs in each history: (B, n_items)."""
        return count_matrix(self.sequences.owners, self.sequences.flat, (len(self), self.n_items))

    def weighted_history(self, weights: Array) -> sparse.csr_array:
        """Return each item's summed `weights` (B, n_items), given one for each entry of `sequences.flat`."""
        return count_matrix(self.sequences.owners, self.sequences.flat, (len(self), self.n_items), weights)

    def friend_events(self, *, per_friend: int | None = None, max_friends: int | None = None) -> FriendEvents:
        """Give friends' training events from strictly before each query's time.

        Parameters
        ----------
        per_friend, max_friends
            Keep only each friend's newest events, and the most recently active friends. Both apply after the cut in
            time, so the result never depends on what came later.

        Returns
        -------
        FriendEvents
            Flat arrays: query, friend, item and time.
        """
        return self.friend_index.events(self.users, self.times, per_friend, max_friends)

    def pick(self, scores: Array | sparse.sparray) -> Array:
        """Return what `score` should, given `scores` for all items: (n_items,) or (B, n_items), dense or sparse."""
        table: Any = (
            sparse.csr_array(scores) if sparse.issparse(scores) else np.broadcast_to(scores, (len(self), self.n_items))
        )
        if self.candidates is None:
            return table.toarray() if sparse.issparse(table) else table
        rows = np.repeat(np.arange(len(self)), self.candidates.shape[1])
        return np.asarray(table[rows, self.candidates.ravel()]).reshape(self.candidates.shape)

    def take(self, rows: Array | slice) -> "Queries":
        """Return a batch of the queries at these `rows`, which holds nothing of the others."""
        return replace(
            self,
            users=self.users[rows].copy(),
            times=self.times[rows].copy(),
            sequences=self.sequences.take(rows),
            sequence_times=None if self.sequence_times is None else self.sequence_times.take(rows),
            skipped=None if self.skipped is None else self.skipped.take(rows),
            skipped_times=None if self.skipped_times is None else self.skipped_times.take(rows),
            candidates=None if self.candidates is None else self.candidates[rows].copy(),
            retriever_ranks=None if self.retriever_ranks is None else self.retriever_ranks[rows].copy(),
            history_columns={name: values.take(rows) for name, values in self.history_columns.items()},
            row_columns={name: values[rows].copy() for name, values in self.row_columns.items()},
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Train:
    """Training data. Its E events are sorted by user, any session and time; for clicks they are the clicks."""

    #: "ranking" or "click".
    task: str
    user_ids: pd.Index
    item_ids: pd.Index
    #: (E,) each.
    users: Array
    items: Array
    times: Array
    time_unit: str
    #: The most events that a query's history holds, or None for no limit.
    context: int | None
    #: (n_items,) Each item's category, numbered from 0, or None.
    categories: Array | None
    #: (n_items, D) or None.
    item_features: Array | None
    friend_index: FriendIndex
    #: Click only: the labelled training rows, as one-candidate queries, and their (R,) labels.
    rows: Queries | None = None
    labels: Array | None = None
    #: Next item only: whether a query's time is that of the "last" known event, or of its "target".
    query_time: str = "last"
    #: Each item's attributes, numbered from 0: `attributes[item]`. None if the data has none.
    attributes: Ragged | None = None
    #: (E,) Each event's session, numbered from 0 in their order; or None, if the log has none.
    sessions: Array | None = None
    #: Each column's value for each event (E,), or for each user (n_users,). Numbers are floats, and NaN if missing.
    event_columns: Mapping[str, Array] = field(default_factory=dict)
    user_columns: Mapping[str, Array] = field(default_factory=dict)
    #: For each column of categories, those that training saw, by their numbers. The next number stands for all others.
    column_categories: Mapping[str, pd.Index] = field(default_factory=dict)
    #: Under `predict`: (E,) whether each event is of the predicted kind, and the columns that say so.
    is_predicted: Array | None = None
    predicted_by: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze(self)

    def __repr__(self) -> str:
        return f"<Train: {len(self.items):,} events, {self.n_users:,} users, {self.n_items:,} items>"

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def n_categories(self) -> int:
        return 0 if self.categories is None else int(self.categories.max()) + 1

    @property
    def n_attributes(self) -> int:
        return 0 if self.attributes is None else int(self.attributes.values.max(initial=-1)) + 1

    @property
    def has_content(self) -> bool:
        """Whether items have attributes or features."""
        return bool(self.n_attributes) or self.item_features is not None

    @property
    def sequence_of(self) -> Array:
        """(E,) Each event's row in `sequences`. Only events of one row follow each other."""
        return self.users if self.sessions is None else self.sessions

    @property
    def sequences(self) -> Ragged:
        """Each user's items, as `sequences[user]`; or each session's, if the log has sessions."""
        lengths = np.bincount(self.sequence_of, minlength=self.n_users if self.sessions is None else 0)
        return Ragged.from_lengths(self.items, lengths)

    @property
    def friends(self) -> Array:
        """(F, 2) Distinct links, as rows of (user, friend)."""
        return np.column_stack([self.friend_index.edges.users, self.friend_index.edges.friends])

    @property
    def friend_times(self) -> Array | None:
        """(F,) When each link was made, or None if links are undated."""
        return self.friend_index.edges.times

    def counts(self) -> sparse.csr_array:
        """Return how often each user chose each item: (n_users, n_items)."""
        return count_matrix(self.users, self.items, (self.n_users, self.n_items))
