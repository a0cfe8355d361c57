"""The targets' ranks in recommendation lists that were made elsewhere."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, contains, pair_keys, ranges
from receval_nb.common.words import count, share
from receval_nb.io.ids import places
from receval_nb.metrics.ranking import UNRANKED
from receval_nb.predictions.truth import Truth, query_keys
from receval_nb.results.run import TOP_ITEMS, Ranks


class Lists(NamedTuple):
    """A row for each listed item. Queries are places in the truth's, or -1."""

    query: Array
    item: Array
    score: Array

    def take(self, rows: Array) -> "Lists":
        return self if rows.dtype == bool and rows.all() else Lists(*(column[rows] for column in self))

    def best_first(self) -> "Lists":
        """Each query's rows together, by falling score. Lists are mostly written that way already."""
        starts = changes(self.query)
        together = changes(np.sort(self.query[starts])).all()
        falling = ((self.score[1:] <= self.score[:-1]) | starts[1:]).all()
        return self if together and falling else self.take(np.lexsort((-self.score, self.query)))


def rank_lists(
    lists: Lists, truth: Truth, items: pd.Index, wanted: Array, *, complete: bool
) -> tuple[Ranks, list[str]]:
    """The ranks and any warnings. `wanted` has each answer's pair of query and item, as one key."""
    n_queries = len(truth.queries)
    lists = lists.take(lists.query >= 0)
    written = np.bincount(lists.query, minlength=n_queries)
    warnings = []
    if missing := int((written == 0).sum()):
        warnings.append(f"{share(missing, n_queries, 'query')} have no prediction, and count as misses.")
    lists, candidates = _visible(lists, truth, items, wanted)
    lists = lists.best_first()
    top = np.full((n_queries, TOP_ITEMS), -1, dtype=np.int32)

    starts = np.flatnonzero(changes(lists.query))
    (first, listed) = np.zeros((2, n_queries), dtype=np.int64)
    first[lists.query[starts]], listed[lists.query[starts]] = starts, np.diff(starts, append=len(lists.query))
    row = _find(wanted, lists, len(items))
    ties = np.append(np.flatnonzero(changes(lists.query, lists.score)), len(lists.query))
    tie = np.searchsorted(ties, row, side="right") - 1
    above = np.where(row < 0, UNRANKED, ties[tie] - first[truth.owners])
    tied = np.where(row < 0, 0, ties[tie + 1] - ties[tie] - 1)
    if truth.items is not None:
        top[np.arange(TOP_ITEMS) < listed[:, None]] = lists.item[ranges(first, first + listed.clip(max=TOP_ITEMS))]

    # The longest lists are taken to be cut, and shorter ones to be all that the model had to offer.
    depth = None
    partial = (written > 0) & (listed != candidates)
    if not complete and partial.any():
        longest = int(written.max())
        unanswered = truth.owners[row < 0]
        # Hiding shortens a cut list, and an unlisted target could lie anywhere past what is left of it.
        depth = int(listed[unanswered[written[unanswered] == longest]].min(initial=longest))
        if short := int((partial & (written < min(longest, TOP_ITEMS))).sum()):
            warnings.append(
                f"{count(short, 'list')} are shorter than the others; what they leave out counts as missed."
            )
    return Ranks(truth.owners, above, tied, candidates, top, depth), warnings


def _visible(lists: Lists, truth: Truth, items: pd.Index, wanted: Array) -> tuple[Lists, Array]:
    """The rows that the split's rules let in, and each query's number of candidates, or -1."""
    n_queries, width = len(truth.queries), len(items)
    if (rule := truth.seen if truth.candidates is None else truth.candidates) is None:
        return lists, np.full(n_queries, -1 if truth.items is None else width)
    named = pair_keys(places(query_keys(rule), query_keys(truth.queries)), places(rule["item"], items), width)
    named = np.setdiff1d(named, wanted) if truth.candidates is None else np.sort(named)
    among = contains(named, pair_keys(lists.query, lists.item, width))
    sizes = np.bincount(named // width, minlength=n_queries)
    return (lists.take(~among), width - sizes) if truth.candidates is None else (lists.take(among), sizes)


def _find(wanted: Array, lists: Lists, width: int) -> Array:
    """Each answer's row, or -1. Only rows whose item ends in the same bits as an answer's are looked up."""
    ends = np.zeros(int(max(wanted.max() // width, lists.query.max(initial=0))) + 1, dtype=np.int32)
    np.bitwise_or.at(ends, wanted // width, np.int32(1) << (wanted % width & 31).astype(np.int32))
    rows = np.flatnonzero((ends[lists.query] >> (lists.item & 31) & 1).astype(bool))
    return np.append(rows, -1)[pd.Index(pair_keys(lists.query[rows], lists.item[rows], width)).get_indexer(wanted)]
