"""Ranks for a dot-product model, in tiles of queries by items that are small enough for the processor's cache."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.protocols.inputs import Queries
from receval_nb.results.run import TOP_ITEMS
from receval_nb.scoring.dense_ranks import Ranked, hidden, joined
from receval_nb.scoring.scorer import DuplicateVectors, Scorer

_QUERIES, _ITEMS, _STRIP = 512, 512, 32


class Vectors:
    """It uses as many threads as the linear algebra library may, each on queries of its own."""

    def __init__(self, scorer: Scorer, items: Array, asked_at_once: int) -> None:
        self._asked_at_once = asked_at_once
        self._scorer, self._items, self._reach = scorer, np.ascontiguousarray(items), _largest(items) * items.shape[1]
        self._blas = ThreadpoolController().select(user_api="blas")

    def rank(self, batch: Queries, targets: Ragged, seen: Ragged | None) -> Ranked | None:
        """None unless the products are floats that cannot overflow."""
        pieces = (batch.take(rows) for rows in blocks(len(batch), self._asked_at_once))
        vectors = np.concatenate(
            [self._scorer.vectors(piece).copy() for piece in pieces]
        )  # a model may reuse its array
        kind = np.result_type(vectors, self._items)
        if kind not in (np.float32, np.float64) or not _largest(vectors) * self._reach < float(np.finfo(kind).max) / 2:
            return None
        self._items = self._items.astype(kind, copy=False)

        def ranked(rows: slice) -> Ranked:
            own = targets.take(rows)
            barred = hidden(None if seen is None else seen.select(rows), own)
            above, tied, top = _Tiles(
                vectors[rows].astype(kind), self._items, self._scorer.duplicates, own, barred
            ).rank()
            return above, tied, len(self._items) - barred.lengths, top

        threads = min((library["num_threads"] for library in self._blas.info()), default=1)
        with self._blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return joined(pool.map(ranked, blocks(len(targets), _QUERIES)))


def _largest(values: Array) -> float:
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


class _Tiles:
    """The scores of all items for some queries, a tile at a time."""

    def __init__(
        self, vectors: Array, items: Array, duplicates: DuplicateVectors, targets: Ragged, barred: Ragged
    ) -> None:
        self._duplicates = duplicates
        self._duplicate_scores = duplicates.scores(vectors)
        self._vectors, self._items, self._targets = vectors, items, targets
        self._tile = np.empty((len(vectors), _ITEMS), dtype=items.dtype)
        order = np.argsort(barred.flat)
        self._barred = barred.owners[order] * _ITEMS + barred.flat[order] % _ITEMS
        self._ends = np.searchsorted(barred.flat[order], np.arange(0, len(items) + _ITEMS, _ITEMS)).tolist()

    def rank(self) -> tuple[Array, Array, Array]:
        # A product's last bits can depend on its shape and place. So the targets' scores, which are needed before
        # their tiles come up, are only a guess; if the tiles disagree, the count is taken again with theirs.
        above, tied, top, scores = self._count(guess := self._guess())
        return (above, tied, top) if np.array_equal(guess, scores) else self._count(scores)[:3]

    def _guess(self) -> Array:
        owners, items = self._targets.owners, self._targets.values
        return np.concatenate(
            [
                self._product(self._items[items[block]])[owners[block], np.arange(block.stop - block.start)]
                for block in blocks(len(items), _ITEMS)
            ]
        )

    def _count(self, bars: Array) -> tuple[Array, Array, Array, Array]:
        targets, scores = (self._targets.stop, self._targets.values.astype(np.int64)), np.empty_like(bars)
        above, equal = np.zeros((2, len(bars)), dtype=np.int64)
        best = np.full((len(self._tile), TOP_ITEMS), -np.inf, dtype=bars.dtype)
        top = np.full(best.shape, -1)
        for first, (start, stop) in zip(itertools.count(0, _ITEMS), itertools.pairwise(self._ends)):
            tile = self._product(self._items[first : first + _ITEMS])
            self._duplicates.put_back(tile, self._duplicate_scores, first)
            tile.put(self._barred[start:stop], -np.inf)
            _tally(tile, first, *targets, bars, scores, above, equal, best, top)
        return above, equal - 1, top, scores

    def _product(self, items: Array) -> Array:
        """Every product has one shape. Columns past the items are hidden."""
        if len(items) == _ITEMS:
            return np.matmul(self._vectors, items.T, out=self._tile)
        np.matmul(self._vectors, np.pad(items, ((0, _ITEMS - len(items)), (0, 0))).T, out=self._tile)
        self._tile[:, len(items) :] = -np.inf
        return self._tile


@numba.njit(nogil=True)
def _tally(
    tile: Array,
    first: int,
    stops: Array,
    targets: Array,
    bars: Array,
    scores: Array,
    above: Array,
    equal: Array,
    best: Array,
    top: Array,
) -> None:
    """Add a tile to each target's counts and to each query's sorted list. In NumPy, this outlasts the product."""
    start = 0
    for query in range(len(tile)):
        last, leaders = best[query, TOP_ITEMS - 1], np.int32(0)
        for target in range(start, stops[query]):
            bar, higher, same, leaders = bars[target], np.int32(0), np.int32(0), np.int32(0)
            for i in range(_ITEMS):  # 32-bit sums fill a vector register twice as well
                score = tile[query, i]
                higher, same = np.int32(higher + (score > bar)), np.int32(same + (score == bar))
                leaders = np.int32(leaders + (score > last))
            above[target] += higher
            equal[target] += same
            if first <= targets[target] < first + _ITEMS:
                scores[target] = tile[query, targets[target] - first]
        start, strip = stops[query], 0
        while leaders:
            found = np.int32(0)
            for i in range(_STRIP):
                found = np.int32(found + (tile[query, np.uint64(strip + i)] > last))
            for i in range(strip, strip + _STRIP * (found > 0)):
                score, place = tile[query, np.uint64(i)], TOP_ITEMS - 1
                if score > best[query, place]:
                    while place > 0 and score > best[query, place - 1]:
                        best[query, place], top[query, place] = best[query, place - 1], top[query, place - 1]
                        place -= 1
                    best[query, place], top[query, place] = score, first + i
            leaders, strip = leaders - found, strip + _STRIP
