"""Negative items, drawn at random."""

import numpy as np

from receval_nb.common.arrays import Array, Ragged, blocks, contains, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError

_REDRAWS = 12
_NEAR = 10


def can_draw(own: Ragged, owners: Array, users: Array, count: int, weights: Array) -> Array:
    """For each entry of `owners`, whether `count` items of positive weight lie outside that row of `own`.

    A few of the `users`, such as a crawler, may have seen nearly every item. If most have, `count` is refused.
    """
    drawable = weights > 0
    available = (drawable.sum() - np.bincount(own.owners, drawable[own.flat], len(own)).astype(np.int64))[owners]
    by_user = available[np.unique(users, return_index=True)[1]]
    if len(by_user) and (usual := int(np.median(by_user))) < count:
        fact = f"negatives={count} is too many: half of the users have at most {usual:,} items that can be drawn."
        raise InputError(Caution(fact, "Ask for fewer negatives." if usual else "Use a log with more items."))
    return available >= count


def sample_negatives(own: Ragged, owners: Array, count: int, weights: Array, rng: np.random.Generator) -> Array:
    """For each entry of `owners`, `count` distinct items that are not in that row of `own`.

    `own` has sorted, distinct rows. Items are drawn in proportion to `weights`, without replacement.
    Each row must leave enough items; see `can_draw`.
    """
    n_items = len(weights)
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
        _draw_one_by_one(drawn, rows, missing, own.select(owners), weights, rng)
    return drawn


def negatives_in_use(
    own: Ragged,
    owners: Array,
    users: Array,
    items: Array,
    times: Array,
    wanted: Array,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """For each event that is `wanted`, `count` distinct items of other users' events near it in time.

    None is in the event's row of `own`, which `owners` gives, and which holds its own item.
    Near means among the 10 events on either side, for each negative; and twice as far after each few failed draws.
    """
    order = np.lexsort((rng.random(len(times)), times))
    place = np.argsort(order)
    width = int(max(own.values.max(initial=0), items.max(initial=0))) + 1
    forbidden = pair_keys(own.owners, own.flat, width)
    drawn = np.zeros((len(users), count), dtype=np.int32)
    rows = np.flatnonzero(wanted)
    missing = np.ones((len(rows), count), dtype=bool)
    for attempt in range(50 * _REDRAWS):
        reach = min(_NEAR * count << attempt // _REDRAWS, len(order))
        asking = rows[np.nonzero(missing)[0]]
        centres = place[asking]
        chosen = drawn[rows]
        near = order[rng.integers((centres - reach).clip(0), (centres + reach + 1).clip(0, len(order)))]
        chosen[missing] = items[np.where(users[near] == users[asking], asking, near)]  # its own item is drawn again
        drawn[rows] = chosen = np.sort(chosen, axis=1)
        missing = contains(forbidden, pair_keys(owners[rows, None], chosen, width))
        missing[:, 1:] |= chosen[:, 1:] == chosen[:, :-1]
        unfinished = missing.any(axis=1)
        rows, missing = rows[unfinished], missing[unfinished]
        if not len(rows):
            break
    _draw_one_by_one(drawn, rows, missing, own.select(owners), np.bincount(items, minlength=width), rng)
    return drawn[wanted]


def _draw_one_by_one(
    drawn: Array, rows: Array, missing: Array, barred: Ragged, weights: Array, rng: np.random.Generator
) -> None:
    """Fill the `missing` places of these rows of `drawn`. They have so few items to choose from that redraws fail."""
    for row, gaps in zip(rows, missing, strict=True):
        left = weights.astype(np.float64)
        left[barred[row]] = left[drawn[row, ~gaps]] = 0
        drawn[row, gaps] = rng.choice(len(left), gaps.sum(), replace=False, p=left / left.sum())
