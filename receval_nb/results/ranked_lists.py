"""The targets' ranks in lists of items, whether a model recommended them or a file holds them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, pair_keys, ranges
from receval_nb.metrics.ranking_metrics import UNRANKED
from receval_nb.results.run import TOP_ITEMS


class Lists(NamedTuple):
    """A row for each listed item. `query` is the query's position among the test queries, or -1 if it is unknown."""

    query: Array
    item: Array
    score: Array
    #: From 1, if the file states them.
    positions: Array | None = None

    def take(self, rows: Array) -> "Lists":
        if rows.dtype == bool and rows.all():
            return self
        positions = None if self.positions is None else self.positions[rows]
        return Lists(self.query[rows], self.item[rows], self.score[rows], positions)

    def disagree(self) -> bool:
        """Whether an item has a later position than another of its query, and yet a higher score."""
        assert self.positions is not None
        order = np.lexsort((-self.score, self.positions, self.query))
        order = order[self.query[order] >= 0]
        return bool(((np.diff(self.score[order]) > 0) & (np.diff(self.query[order]) == 0)).any())

    def gaps(self) -> Array | None:
        """Count the positions that the file skips before each row. Return None if it skips none."""
        if self.positions is None or not len(self.query):
            return None
        starts = np.flatnonzero(changes(self.query))
        if self.positions[starts].max() <= 1 and np.diff(self.positions).max(initial=0) <= 1:
            return None
        places = np.arange(1, len(self.query) + 1) - np.repeat(starts, np.diff(starts, append=len(self.query)))
        ties = np.flatnonzero(changes(self.query, self.score))
        sizes = np.diff(ties, append=len(places))
        # Tied items may all state their tie's first, mean or last position.
        stated = np.minimum.reduceat(self.positions, ties)
        gaps = np.where(stated < places[ties] + sizes, 0, np.floor(stated) - places[ties]).astype(np.int64)
        return np.repeat(gaps, sizes) if gaps.any() else None

    def best_first(self) -> "Lists":
        """Sort the rows by query and falling score. Most files are sorted already, and are then not copied."""
        starts = changes(self.query)
        together = changes(np.sort(self.query[starts])).all()
        falling = ((self.score[1:] <= self.score[:-1]) | starts[1:]).all()
        return self if together and falling else self.take(np.lexsort((-self.score, self.query)))


class Placed(NamedTuple):
    #: For each target, the listed items above it, or `UNRANKED` if it is not listed; and those that tie with it.
    above: Array
    tied: Array
    #: For each query, the length of its list, and its first `TOP_ITEMS` items, padded with -1.
    lengths: Array
    top_items: Array


def place_targets(lists: Lists, targets: Array, n_queries: int, n_items: int) -> Placed:
    """Find the targets, given as `pair_keys` of query and item, in lists that have each query's best item first.

    Here `lists.positions` has, for each row, the number of unlisted items above it.
    """
    starts = np.flatnonzero(changes(lists.query))
    first, lengths = np.zeros((2, n_queries), dtype=np.int64)
    first[lists.query[starts]], lengths[lists.query[starts]] = starts, np.diff(starts, append=len(lists.query))
    row = _rows_of(targets, lists, n_items)
    ties = np.append(np.flatnonzero(changes(lists.query, lists.score)), len(lists.query))
    tie = np.searchsorted(ties, row, side="right") - 1
    above = ties[tie] - first[targets // n_items]
    if lists.positions is not None:
        above = above + np.append(lists.positions, 0)[row]
    tied = np.where(row < 0, 0, ties[tie + 1] - ties[tie] - 1)
    top = np.full((n_queries, TOP_ITEMS), -1, dtype=np.int32)
    top[np.arange(TOP_ITEMS) < lengths[:, None]] = lists.item[ranges(first, first + lengths.clip(max=TOP_ITEMS))]
    return Placed(np.where(row < 0, UNRANKED, above), tied, lengths, top)


def _rows_of(wanted: Array, lists: Lists, width: int) -> Array:
    """Return the row of each `wanted` target, or -1 if it is not listed.

    For speed, a bit mask for each query first drops the rows whose item differs from all targets in its last five bits.
    """
    masks = np.zeros(int(max(wanted.max() // width, lists.query.max(initial=0))) + 1, dtype=np.int32)
    np.bitwise_or.at(masks, wanted // width, np.int32(1) << (wanted % width & 31).astype(np.int32))
    rows = np.flatnonzero((masks[lists.query] >> (lists.item & 31) & 1).astype(bool))
    return np.append(rows, -1)[pd.Index(pair_keys(lists.query[rows], lists.item[rows], width)).get_indexer(wanted)]
