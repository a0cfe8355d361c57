"""Negative items, drawn at random."""

from collections.abc import Callable

import numpy as np

from receval_nb.common.arrays import Array, Ragged, blocks, contains, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError

_REDRAWS = 12
_NEAR = 10


def sample_negatives(
    own: Ragged, owners: Array, count: int, weights: Array, rng: np.random.Generator, name: Callable[[int], str]
) -> Array:
    """For each entry of `owners`, `count` distinct items that are not in that row of `own`.

    `own` has sorted, distinct rows. Items are drawn in proportion to `weights`, without replacement.
    `name` gives the user behind a row of `own`, for the error.
    """
    n_items = len(weights)
    drawable = weights > 0
    available = drawable.sum() - np.bincount(own.owners, drawable[own.flat], len(own)).astype(np.int64)
    if (short := owners[available[owners] < count]).size:
        worst = int(short[available[short].argmin()])
        fact = f"negatives={count} is too many: a user has only {available[worst]:,} items that can be drawn."
        raise InputError(Caution(fact, f"It is the user {name(worst)!r}. Ask for fewer negatives."))
    forbidden = pair_keys(own.owners, own.flat, n_items)
    ladder = np.cumsum(weights, dtype=np.int64)
    drawn = np.zeros((len(owners), count), dtype=np.int32)
    for block in blocks(len(owners), (1 << 21) // count):
        rows = np.arange(block.start, block.stop)
        missing = np.ones((len(rows), count), dtype=bool)
        for _ in range(_REDRAWS):
            items = drawn[rows]
            items[missing] = np.searchsorted(ladder, rng.integers(ladder[-1], size=missing.sum()), side="right")
            items.sort(axis=1)
            drawn[rows] = items
            missing = contains(forbidden, pair_keys(owners[rows, None], items, n_items))
            missing[:, 1:] |= items[:, 1:] == items[:, :-1]
            unfinished = missing.any(axis=1)
            rows, missing = rows[unfinished], missing[unfinished]
        # Rows with few items to choose from are finished one by one.
        for row, gaps in zip(rows, missing, strict=True):
            left = weights.astype(np.float64)
            left[own[owners[row]]] = left[drawn[row, ~gaps]] = 0
            drawn[row, gaps] = rng.choice(n_items, gaps.sum(), replace=False, p=left / left.sum())
    return drawn


def negatives_in_use(
    own: Ragged, users: Array, items: Array, times: Array, count: int, rng: np.random.Generator
) -> Array:
    """For each event, `count` distinct items of other events near it in time, none of them in `own[user]`.

    Near means among the 10 events on either side, for each negative; and twice as far after each few failed draws.
    """
    order = np.lexsort((rng.random(len(times)), times))
    place = np.argsort(order)
    width = int(max(own.values.max(initial=0), items.max(initial=0))) + 1
    forbidden = pair_keys(own.owners, own.flat, width)
    drawn = np.zeros((len(users), count), dtype=np.int32)
    rows = np.arange(len(users))
    missing = np.ones(drawn.shape, dtype=bool)
    for attempt in range(50 * _REDRAWS):
        reach = min(_NEAR * count << attempt // _REDRAWS, len(order))
        centres = place[rows[np.nonzero(missing)[0]]]
        chosen = drawn[rows]
        chosen[missing] = items[
            order[rng.integers((centres - reach).clip(0), (centres + reach + 1).clip(0, len(order)))]
        ]
        drawn[rows] = chosen = np.sort(chosen, axis=1)
        missing = contains(forbidden, pair_keys(users[rows, None], chosen, width))
        missing[:, 1:] |= chosen[:, 1:] == chosen[:, :-1]
        unfinished = missing.any(axis=1)
        if not unfinished.any():
            return drawn
        rows = rows[unfinished]
        missing = missing[unfinished]
    raise InputError(
        f"With sampling='time', a part has too few items in use to draw {count} that its user never chooses. "
        "Ask for fewer negatives or for sampling='uniform'; or, if the log is small, set holdout='last'."
    )
