"""Ranks for scores that are a row shared by all queries, plus a sparse row for each. No dense row is built."""

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array, Ragged, ranges
from receval_nb.protocols.inputs import Queries
from receval_nb.results.run import TOP_ITEMS
from receval_nb.scoring.dense_ranks import Ranked, hidden
from receval_nb.scoring.scorer import Scorer


class Parts:
    """Targets are ranked in the shared row alone, and the counts are then corrected for each query's own items."""

    def __init__(self, scorer: Scorer, *, listed: bool) -> None:
        self._listed = listed
        self._scorer = scorer
        self._shared = np.zeros(0)

    def rank(self, batch: Queries, targets: Ragged, seen: Ragged | None) -> Ranked | None:
        """None unless the model offers its scores in parts."""
        if (parts := self._scorer.parts(batch)) is None:
            return None
        (shared, own) = parts
        barred = hidden(seen, targets)
        if not np.array_equal(shared, self._shared):
            self._shared = shared.copy()
            self._order = np.argsort(-shared, kind="stable")
            self._ascending = shared[self._order[::-1]]
        special, scores = self._changed_items(own, barred)
        bars = shared[targets.flat] + own[targets.owners, targets.flat]
        below, not_above = (np.searchsorted(self._ascending, bars, side=side) for side in ("left", "right"))

        cells = special.select(targets.owners)
        places = ranges(cells.start, cells.stop)
        target = cells.owners
        now, before, bar = scores[places], shared[special.values[places]], bars[target]

        def change(compare: np.ufunc) -> Array:
            return np.subtract(*(np.bincount(target[compare(x, bar)], minlength=len(bars)) for x in (now, before)))

        above, tied = len(shared) - not_above + change(np.greater), not_above - below - 1 + change(np.equal)
        top = _top_items(special, scores) if self._listed else np.zeros((len(batch), 0), dtype=np.int32)
        return above, tied, len(shared) - barred.lengths, top

    def _changed_items(self, own: sparse.csr_array, barred: Ragged) -> tuple[Ragged, Array]:
        """Each query's own and hidden items, and enough of the shared row's best to fill its list; with scores."""
        n, width = own.shape
        sunk = barred.lengths + np.bincount(_rows(own).owners[own.data < 0], minlength=n)
        needed = np.minimum(TOP_ITEMS + sunk, width)
        leading = Ragged.from_lengths(self._order[ranges(np.zeros(n, dtype=np.int64), needed)], needed)

        def marked(rows: Ragged, mark: float) -> sparse.csr_array:
            data = np.full(len(rows.values), float(mark))
            return sparse.csr_array((data, rows.values, np.append(0, rows.stop)), shape=own.shape).sorted_indices()

        # Every entry of the union has a positive mark, so none is lost in the sum. A hidden item's mark is infinite.
        union = marked(_rows(own), 1) + marked(leading, 1) + marked(barred, np.inf)
        special = _rows(union)
        scores = self._shared[special.values] + own[special.owners, special.values]
        return special, np.where(np.isinf(union.data), -np.inf, scores)


def _rows(matrix: sparse.csr_array) -> Ragged:
    return Ragged(matrix.indices.view(), matrix.indptr[:-1].astype(np.int64), matrix.indptr[1:].astype(np.int64))


def _top_items(special: Ragged, scores: Array) -> Array:
    """Rows of like length are padded together, to the next power of two."""
    top = np.full((len(special), TOP_ITEMS), -1)
    widths = 2 ** np.ceil(np.log2(special.lengths.clip(TOP_ITEMS)))
    for width in np.unique(widths).astype(int):
        rows = np.flatnonzero(widths == width)
        places = special.start[rows, None] + np.arange(width)
        table = np.where(places < special.stop[rows, None], -scores.take(places, mode="clip"), np.inf)
        best = np.argpartition(table, TOP_ITEMS - 1, axis=1)[:, :TOP_ITEMS]
        best = np.take_along_axis(best, np.argsort(np.take_along_axis(table, best, axis=1), axis=1), axis=1)
        items = special.values.take(special.start[rows, None] + best, mode="clip")
        top[rows] = np.where(np.isinf(np.take_along_axis(table, best, axis=1)), -1, items)
    return top
