"""Users without a training event. The kit answers them by popularity for a model that has nothing else to go on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.results.run import Ranks
from receval_nb.scoring.scorer import Scorer


class _ByPopularity:
    def __init__(self, train: Train) -> None:
        self._counts = np.bincount(train.items, minlength=train.n_items).astype(np.float64)

    def score(self, queries: Queries) -> Array:
        return queries.pick(self._counts)

    def score_parts(self, queries: Queries) -> tuple[Array, sparse.csr_array]:
        return self._counts, sparse.csr_array((len(queries), queries.n_items))


def popularity(train: Train, depth: int) -> Scorer:
    return Scorer("popularity", _ByPopularity(train), train, depth)


def is_of_new_user(train: Train, part: HeldOut) -> Array:
    """For each query, whether its user has no training event."""
    return np.bincount(train.users, minlength=train.n_users)[part.queries.users] == 0


def interleaved(is_new: Array, of_known: Ranks, of_new: Ranks) -> Ranks:
    """Return one outcome, from those on the queries of known users and of new ones."""
    known_rows, new_rows = np.flatnonzero(~is_new), np.flatnonzero(is_new)
    query = np.concatenate([known_rows[of_known.query], new_rows[of_new.query]]).astype(np.int32)
    by_target, by_query = np.argsort(query, kind="stable"), np.argsort(np.concatenate([known_rows, new_rows]))

    def joined(field: Callable[[Ranks], Array], order: Array) -> Array:
        return np.concatenate([field(of_known), field(of_new)])[order]

    unanswered = of_known.unanswered
    return replace(
        of_known,
        query=query[by_target],
        above=joined(lambda each: each.above, by_target),
        tied=joined(lambda each: each.tied, by_target),
        candidates=joined(lambda each: each.candidates, by_query),
        top_items=joined(lambda each: each.top_items[:, : of_known.top_items.shape[1]], by_query),
        unanswered=None if unanswered is None else np.append(unanswered, np.zeros(len(new_rows), bool))[by_query],
    )
