"""The targets' ranks in recommendation lists that were made elsewhere."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, contains, pair_keys, ranges
from receval_nb.common.cautions import Caution
from receval_nb.io.ids import places
from receval_nb.metrics.ranking_metrics import UNRANKED
from receval_nb.predictions.truth import Truth, query_keys
from receval_nb.results.list_depth import list_depth, shorter_lists
from receval_nb.results.run import TOP_ITEMS, Ranks

_ENOUGH_TO_DOUBT = 10
_SKIPPED_POSITIONS = Caution(
    "its ranks skip positions, and what is not listed was taken to fill them.",
    "If the ranks give only an order, set ranks='order'.",
    "data",
)
_ONLY_ANSWERS = Caution(
    "it lists nothing but the right answers, so it cannot miss.",
    "If it holds the targets' ranks or scores alone, give their positions in the whole ranking as the column 'rank'.",
    "leaks",
)


class Lists(NamedTuple):
    """A row for each listed item. Queries are places in the truth's, or -1."""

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
        """For each row, the positions before its own that no row holds; or None, if there are no such gaps."""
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
        """Each query's rows together, by falling score. Lists are mostly written that way already."""
        starts = changes(self.query)
        together = changes(np.sort(self.query[starts])).all()
        falling = ((self.score[1:] <= self.score[:-1]) | starts[1:]).all()
        return self if together and falling else self.take(np.lexsort((-self.score, self.query)))


def rank_lists(
    lists: Lists, truth: Truth, items: pd.Index, wanted: Array, *, complete: bool
) -> tuple[Ranks, list[Caution]]:
    """The ranks and any warnings. `wanted` has each answer's pair of query and item, as one key."""
    n_queries = len(truth.queries)
    lists = lists.take(lists.query >= 0)
    written = np.bincount(lists.query, minlength=n_queries)
    warnings = []
    lists = lists.best_first()
    gaps = lists.gaps()
    reach = written
    if gaps is not None:
        warnings.append(_SKIPPED_POSITIONS)
        skipped = np.zeros(n_queries, dtype=np.int64)
        np.maximum.at(skipped, lists.query, gaps)
        reach = written + skipped
    n_written = len(lists.query)
    lists, candidates = visible(lists._replace(positions=gaps), truth, items, wanted)
    top = np.full((n_queries, TOP_ITEMS), -1, dtype=np.int32)

    starts = np.flatnonzero(changes(lists.query))
    first, listed = np.zeros((2, n_queries), dtype=np.int64)
    first[lists.query[starts]], listed[lists.query[starts]] = starts, np.diff(starts, append=len(lists.query))
    row = _find(wanted, lists, len(items))
    ties = np.append(np.flatnonzero(changes(lists.query, lists.score)), len(lists.query))
    tie = np.searchsorted(ties, row, side="right") - 1
    above = np.where(row < 0, UNRANKED, ties[tie] - first[truth.owners])
    tied = np.where(row < 0, 0, ties[tie + 1] - ties[tie] - 1)
    if lists.positions is not None:
        above = np.where(row < 0, UNRANKED, above + np.append(lists.positions, 0)[row])
    elif (row >= 0).sum() == n_written >= _ENOUGH_TO_DOUBT:
        warnings.append(_ONLY_ANSWERS)
    if truth.items is not None and gaps is None:
        top[np.arange(TOP_ITEMS) < listed[:, None]] = lists.item[ranges(first, first + listed.clip(max=TOP_ITEMS))]

        top[top >= len(truth.items)] = -1  # a wasted place
    # The longest lists are taken to be cut, and shorter ones to be all that the model had to offer.
    depth = None
    partial = (written > 0) & (listed != candidates)
    if not complete and partial.any():
        longest = int(reach.max())
        missed = truth.owners[row < 0]
        # Hiding shortens a cut list, and an unlisted target could lie anywhere past what is left of it.
        known_to = (listed + reach - written)[missed[reach[missed] == longest]]
        depth, undecided = list_depth(known_to, longest, n_queries, int((row >= 0).sum()))
        warnings += undecided
        if gaps is None and (short := int((partial & (written < min(longest, TOP_ITEMS))).sum())):
            warnings.append(shorter_lists(short))
    unanswered = None if written.all() else written == 0
    return Ranks(truth.owners, above, tied, candidates, top, depth, unanswered=unanswered), warnings


def visible(lists: Lists, truth: Truth, items: pd.Index, wanted: Array) -> tuple[Lists, Array]:
    """The rows that the split's rules let in, and each query's number of candidates, or -1."""
    n_queries, width = len(truth.queries), len(items)
    catalogue = width if truth.items is None else len(truth.items)  # any further items only hold a place
    if (rule := truth.seen if truth.candidates is None else truth.candidates) is None:
        return lists, np.full(n_queries, -1 if truth.items is None else catalogue)
    named = pair_keys(places(query_keys(rule), query_keys(truth.queries)), places(rule["item"], items), width)
    named = np.setdiff1d(named, wanted) if truth.candidates is None else np.sort(named)
    among = contains(named, pair_keys(lists.query, lists.item, width))
    sizes = np.bincount(named // width, minlength=n_queries)
    if truth.candidates is None:
        return lists.take(~among), catalogue - sizes
    return lists.take(among | (lists.item >= catalogue)), sizes


def _find(wanted: Array, lists: Lists, width: int) -> Array:
    """Each answer's row, or -1. Only rows whose item ends in the same bits as an answer's are looked up."""
    ends = np.zeros(int(max(wanted.max() // width, lists.query.max(initial=0))) + 1, dtype=np.int32)
    np.bitwise_or.at(ends, wanted // width, np.int32(1) << (wanted % width & 31).astype(np.int32))
    rows = np.flatnonzero((ends[lists.query] >> (lists.item & 31) & 1).astype(bool))
    return np.append(rows, -1)[pd.Index(pair_keys(lists.query[rows], lists.item[rows], width)).get_indexer(wanted)]
