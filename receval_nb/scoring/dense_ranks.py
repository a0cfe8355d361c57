"""Ranks from a block of scores, with a row for each query."""

from collections.abc import Iterable

import numpy as np

from receval_nb.common.arrays import Array, Ragged, contains, pair_keys
from receval_nb.metrics.ranking_metrics import UNRANKED
from receval_nb.results.run import TOP_ITEMS

Ranked = tuple[Array, Array, Array, Array]


def rank_block(
    scores: Array, targets: Ragged, seen: Ragged | None, candidates: Array | None, *, listed: bool = True
) -> Ranked:
    """Rank the targets in one block of scores. The top items are found only with `listed`.

    >>> history, target = (Ragged.from_lengths(np.array([item]), np.array([1])) for item in (0, 2))
    >>> [part.tolist() for part in rank_block(np.array([[9, 5, 1, 1]]), target, history, None)[:3]]
    [[1], [1], [3]]
    """
    table = _comparable(scores)
    owners = targets.owners
    columns = targets.flat
    if candidates is not None:
        columns = (candidates[owners] == columns[:, None]).argmax(axis=1)
        table[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = -np.inf
    target_scores = table[owners, columns]
    if seen is not None:
        table[seen.owners, seen.flat] = -np.inf
        table[owners, columns] = target_scores

    above, tied = np.empty((2, len(owners)), dtype=np.int64)
    for i, (row, score) in enumerate(zip(owners, target_scores, strict=True)):
        above[i] = np.count_nonzero(table[row] > score)
        tied[i] = np.count_nonzero(table[row] == score) - 1
    if candidates is not None:
        was_missed = candidates[owners, columns] != targets.flat  # by a retriever
        above[was_missed], tied[was_missed] = UNRANKED, 0
        counts = np.isfinite(table).sum(axis=1)
    else:
        counts = table.shape[1] - hidden(seen, targets).lengths

    if not listed:
        return above, tied, counts, np.zeros((len(table), 0), dtype=np.int32)
    best = _top_columns(table)
    items = best if candidates is None else np.take_along_axis(candidates, best, axis=1)
    top = np.full((len(table), TOP_ITEMS), -1)
    top[:, : best.shape[1]] = np.where(np.isinf(np.take_along_axis(table, best, axis=1)), -1, items)
    return above, tied, counts, top


def joined(pieces: Iterable[Ranked]) -> Ranked:
    above, tied, counts, top = (np.concatenate(column, dtype=np.int32) for column in zip(*pieces, strict=True))
    return above, tied, counts, top


def hidden(seen: Ragged | None, targets: Ragged) -> Ragged:
    """Each query's distinct seen items, less its targets."""
    seen = targets if seen is None else seen
    owners, items = seen.owners, seen.flat
    width = int(max(items.max(initial=0), targets.flat.max(initial=0))) + 1
    kept = ~contains(np.sort(pair_keys(targets.owners, targets.flat, width)), pair_keys(owners, items, width))
    return Ragged.from_pairs(owners[kept], items[kept], len(targets))


def _comparable(scores: Array) -> Array:
    """A float copy in the same order, with the same ties. Integers too large for a float become ranks."""
    if scores.dtype.kind in "iu" and max(abs(int(scores.min())), int(scores.max())) > 2**53:
        from scipy.stats import rankdata  # slow to import

        return rankdata(scores, axis=1).astype(np.float64)
    return np.array(scores, dtype=np.promote_types(scores.dtype, np.float32), order="C")


def _top_columns(table: Array, groups: int = 16) -> Array:
    """Each row's best columns, best first. Which of several tied columns is listed is arbitrary."""
    rows, width = table.shape
    columns = np.broadcast_to(np.arange(width), table.shape)
    if (stride := width // groups) > TOP_ITEMS:
        # The k best scores lie in the k groups with the best maxima, which are far cheaper to find.
        maxima = table[:, : groups * stride].reshape(rows, groups, stride).max(axis=1)
        chosen = np.argpartition(maxima, -TOP_ITEMS, axis=1)[:, -TOP_ITEMS:, None] + stride * np.arange(groups)
        columns = np.hstack([chosen.reshape(rows, -1), columns[:, groups * stride :]])
    order = np.argsort(-np.take_along_axis(table, columns, axis=1), axis=1)[:, :TOP_ITEMS]
    return np.take_along_axis(columns, order, axis=1)
