"""Ranks for scores that are a row shared by all queries, plus a sparse row for each. No dense row is built."""

import numba
import numpy as np

from receval_nb.common.arrays import Array, Ragged
from receval_nb.protocols.inputs import Queries
from receval_nb.results.run import TOP_ITEMS
from receval_nb.scoring.dense_ranks import Ranked, hidden
from receval_nb.scoring.scorer import Scorer

#: The rows of a sparse matrix or of a `Ragged`: where each starts, and after the last, and their items.
Rows = tuple[Array, Array]


class Parts:
    """Targets are ranked in the shared row alone, and the counts are then corrected for each query's own items."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._shared = np.zeros(0)

    def rank(self, batch: Queries, targets: Ragged, seen: Ragged | None) -> Ranked | None:
        """None unless the model's parts are finite."""
        if (parts := self._scorer.parts(batch)) is None:
            return None
        shared, own = parts
        kind = np.result_type(shared, own.dtype, np.float32)
        if not np.array_equal(shared, self._shared):
            self._shared = shared.astype(kind)
            self._order = np.argsort(-shared, kind="stable")
            self._ascending = self._shared[self._order[::-1]]
        barred = hidden(seen, targets)
        rows = (own.indptr.astype(np.int64), own.indices), _rows(barred), _rows(targets)
        above, tied, top = _count(self._shared, self._ascending, self._order, np.asarray(own.data, kind), *rows)
        return above, tied, len(shared) - barred.lengths, top


def _rows(lists: Ragged) -> Rows:
    return np.append(0, np.cumsum(lists.lengths)), lists.flat.astype(np.int64)


@numba.njit(nogil=True)
def _count(
    shared: Array, ascending: Array, order: Array, values: Array, own: Rows, barred: Rows, targets: Rows
) -> tuple[Array, Array, Array]:
    """Return each target's counts and each query's list. In NumPy, sorting the rows outlasts the model."""
    above, tied = np.zeros(len(targets[1]), np.int64), np.zeros(len(targets[1]), np.int64)
    top = np.full((len(own[0]) - 1, TOP_ITEMS), -1)
    best = np.empty(TOP_ITEMS)
    # The items that the query in hand changes: each one's score before and after, and its place among them or -1.
    items, before, after = np.empty(len(shared), np.int32), np.empty_like(shared), np.empty_like(shared)
    slots = np.full(len(shared), -1, np.int32)
    for query in range(len(top)):
        size = 0
        for place in range(own[0][query], own[0][query + 1]):
            item = own[1][place]
            if slots[item] < 0:
                slots[item], items[size], before[size], after[size] = size, item, shared[item], shared[item]
                size += 1
            after[slots[item]] += values[place]
        for item in barred[1][barred[0][query] : barred[0][query + 1]]:
            if slots[item] < 0:
                slots[item], items[size], before[size] = size, item, shared[item]
                size += 1
            after[slots[item]] = -np.inf
        for place in range(targets[0][query], targets[0][query + 1]):
            target = targets[1][place]
            bar = shared[target] if slots[target] < 0 else after[slots[target]]
            not_above = np.searchsorted(ascending, bar, side="right")
            higher, same = len(shared) - not_above, not_above - np.searchsorted(ascending, bar) - 1
            for slot in range(size):
                higher += int(after[slot] > bar) - int(before[slot] > bar)
                same += int(after[slot] == bar) - int(before[slot] == bar)
            above[place], tied[place] = higher, same
        best[:] = -np.inf
        for slot in range(size):
            if after[slot] > best[-1]:
                _enter(items[slot], after[slot], best, top[query])
        for item in order:
            if shared[item] <= best[-1]:
                break
            if slots[item] < 0:
                _enter(np.int32(item), shared[item], best, top[query])
        for slot in range(size):
            slots[items[slot]] = -1
    return above, tied, top


@numba.njit(nogil=True)
def _enter(item: np.int32, score: float, best: Array, top: Array) -> None:
    place = len(best) - 1
    while place > 0 and score > best[place - 1]:
        best[place], top[place] = best[place - 1], top[place - 1]
        place -= 1
    best[place], top[place] = score, item
