"""Ranks for a dot-product model, in tiles of queries by items that are small enough for the processor's cache."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.protocols.inputs import Queries
from receval_nb.results.run import TOP_ITEMS
from receval_nb.scoring.dense_ranks import Ranked, hidden, joined
from receval_nb.scoring.scorer import DuplicateVectors, Scorer

_QUERIES, _ITEMS, _STRIP = 512, 512, 32
#: The most scores that are kept for a target because they lie within rounding of its own.
_CLOSE = 128


class Vectors:
    """Ranks by dot products in tiles. The queries are divided among as many threads as BLAS may use."""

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
        # A product's last bits can depend on its shape and place. So a target's score, which is needed before its tile
        # comes up, is only a guess. The scores that lie close to the guess are kept, and they correct the counts.
        tally = self._count(self._guess(), self._margins())
        if not tally.can_be_corrected():
            tally = self._count(tally.scores, np.zeros_like(tally.scores))
        return *tally.corrected(), tally.top

    def _guess(self) -> Array:
        owners, items = self._targets.owners, self._targets.values
        guess = np.concatenate(
            [
                self._product(self._items[items[block]])[owners[block], np.arange(block.stop - block.start)]
                for block in blocks(len(items), _ITEMS)
            ]
        )
        if self._duplicate_scores.size:  # such a target ties with many items, and its score is known already
            for target, (owner, item) in enumerate(zip(owners, items, strict=True)):
                self._duplicates.put_back(guess[None, target : target + 1], self._duplicate_scores[owner, None], item)
        return guess

    def _margins(self) -> Array:
        """Return how far from its guess each target's score is expected to lie at most, from rounding alone."""
        terms = self._vectors[self._targets.owners] * self._items[self._targets.values]
        return np.abs(terms).sum(axis=1) * (np.finfo(terms.dtype).eps * terms.shape[1] ** 0.5)

    def _count(self, guess: Array, margins: Array) -> "_Tally":
        tally = _Tally.empty(guess, margins, len(self._tile))
        stops, targets = self._targets.stop, self._targets.values.astype(np.int64)
        for first, (start, stop) in zip(itertools.count(0, _ITEMS), itertools.pairwise(self._ends)):
            tile = self._product(self._items[first : first + _ITEMS])
            self._duplicates.put_back(tile, self._duplicate_scores, first)
            tile.put(self._barred[start:stop], -np.inf)
            _add_tile(tile, first, stops, targets, *tally)
        return tally

    def _product(self, items: Array) -> Array:
        """Every product has one shape. Columns past the items are hidden."""
        if len(items) == _ITEMS:
            return np.matmul(self._vectors, items.T, out=self._tile)
        np.matmul(self._vectors, np.pad(items, ((0, _ITEMS - len(items)), (0, 0))).T, out=self._tile)
        self._tile[:, len(items) :] = -np.inf
        return self._tile


class _Tally(NamedTuple):
    """What a pass over the tiles finds for T targets of Q queries."""

    #: (T,) Each target's guessed score, and the ends of the band around it.
    guess: Array
    low: Array
    high: Array
    #: (T,) Each target's score in its tile, and the numbers of scores above its guess and equal to it.
    scores: Array
    above: Array
    equal: Array
    #: (T, _CLOSE) The other scores in the band, padded with NaN; and (T,) their number, even if they do not all fit.
    close: Array
    n_close: Array
    #: (Q, TOP_ITEMS) Each query's best scores, and their items.
    best: Array
    top: Array

    @classmethod
    def empty(cls, guess: Array, margins: Array, n_queries: int) -> "_Tally":
        low, high = (guess - margins).astype(guess.dtype), (guess + margins).astype(guess.dtype)
        above, equal, n_close = np.zeros((3, len(guess)), dtype=np.int64)
        close = np.full((len(guess), _CLOSE), np.nan, dtype=guess.dtype)
        best = np.full((n_queries, TOP_ITEMS), -np.inf, dtype=guess.dtype)
        return cls(guess, low, high, np.empty_like(guess), above, equal, close, n_close, best, np.full(best.shape, -1))

    def can_be_corrected(self) -> bool:
        """Whether every score between a target's guess and its true score is known."""
        is_covered = (self.low <= self.scores) & (self.scores <= self.high) & (self.n_close <= _CLOSE)
        return bool((is_covered | (self.scores == self.guess)).all())

    def corrected(self) -> tuple[Array, Array]:
        """Return the numbers of other items above each target's true score, and tied with it."""
        scores, guess = self.scores[:, None], self.guess[:, None]
        above = self.above + (self.close > scores).sum(axis=1) - (self.close > guess).sum(axis=1)
        above += self.equal * (self.guess > self.scores)
        equal = np.where(self.scores == self.guess, self.equal, (self.close == scores).sum(axis=1))
        return above, equal - 1


@numba.njit(nogil=True)
def _add_tile(
    tile: Array,
    first: int,
    stops: Array,
    targets: Array,
    guess: Array,
    low: Array,
    high: Array,
    scores: Array,
    above: Array,
    equal: Array,
    close: Array,
    n_close: Array,
    best: Array,
    top: Array,
) -> None:
    """Add a tile to each target's counts and to each query's sorted list. In NumPy, this outlasts the product."""
    start = 0
    for query in range(len(tile)):
        last, leaders = best[query, TOP_ITEMS - 1], np.int32(0)
        for target in range(start, stops[query]):
            floor, ceiling = low[target], high[target]
            higher, not_lower, leaders = np.int32(0), np.int32(0), np.int32(0)
            for i in range(_ITEMS):  # 32-bit sums fill a vector register twice as well
                score = tile[query, i]
                higher, not_lower = np.int32(higher + (score > ceiling)), np.int32(not_lower + (score >= floor))
                leaders = np.int32(leaders + (score > last))
            in_band = not_lower - higher
            if in_band:
                higher, same = _above_and_equal(tile[query], guess[target])
                equal[target] += same
                filled = n_close[target]
                n_close[target] += in_band - same
                if filled < n_close[target] <= close.shape[1]:
                    _keep_close(tile[query], guess[target], floor, ceiling, close[target, filled:])
            above[target] += higher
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


@numba.njit(nogil=True)
def _above_and_equal(row: Array, bar: float) -> tuple[np.int32, np.int32]:
    higher, same = np.int32(0), np.int32(0)
    for i in range(_ITEMS):
        higher, same = np.int32(higher + (row[i] > bar)), np.int32(same + (row[i] == bar))
    return higher, same


@numba.njit(nogil=True)
def _keep_close(row: Array, guess: float, floor: float, ceiling: float, room: Array) -> None:
    place = 0
    for score in row:
        if (floor <= score) & (score <= ceiling) & (score != guess):
            room[place] = score
            place += 1
