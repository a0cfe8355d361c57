"""The catalogue of a time split: which later events it keeps, and what it could give away."""

from typing import NamedTuple

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.datasets.dataset import Dataset
from receval_nb.protocols.account import Fate

#: A log is taken to have come filtered if this many items, or more, have exactly its least number of events.
_ITEMS_AT_THE_LIMIT = 10


class Kept(NamedTuple):
    """The rows of a log that a time split keeps beside those that train."""

    #: Rows of the training period whose user the filter removed. They stay in that user's histories.
    untrained: Array
    #: Later rows on the catalogue's items.
    later: Array
    #: Later rows on other items, which count as misses.
    misses: Array
    #: The other later rows, and the `Fate` of each.
    left_out: Array
    fates: Array


def kept_rows(data: Dataset, training_period: Array, trained: Array, later: Array, new_items: str) -> Kept:
    """Decide on the rows that do not train. `trained` are those of the `training_period` that the filter left."""
    untrained = np.setdiff1d(training_period, trained, assume_unique=True)
    if new_items == "rank":
        return Kept(untrained, later, later[:0], later[:0], np.zeros(0, dtype=np.int8))
    in_catalogue = _marked(data.items[trained], len(data.item_ids))
    is_inside = in_catalogue[data.items[later]]
    inside, outside = later[is_inside], later[~is_inside]
    untrained = untrained[in_catalogue[data.items[untrained]]]
    comes_later = _marked(data.users[later if new_items == "miss" else inside], len(data.user_ids))
    untrained = untrained[comes_later[data.users[untrained]]]
    if new_items == "miss":
        has_input = _marked(data.users[np.concatenate([trained, untrained, inside])], len(data.user_ids))
        is_asked = has_input[data.users[outside]]
        unasked = outside[~is_asked]
        return Kept(
            untrained, inside, outside[is_asked], unasked, np.full(len(unasked), Fate.NO_EARLIER_EVENT, np.int8)
        )
    is_rare = _marked(data.items[training_period], len(data.item_ids))[data.items[outside]]
    fates = np.where(is_rare, Fate.RARE_ITEM, Fate.NEW_ITEM).astype(np.int8)
    return Kept(untrained, inside, later[:0], outside, fates)


def earlier_item_filter(items: Array) -> int:
    """Return the least number of events that a log's publisher required of an item; or 0, if there is no sign of it.

    Without a filter, the items with the fewest events have one, or are few. With one, many stand right at its limit.

    >>> earlier_item_filter(np.repeat(np.arange(30), [5] * 20 + [9] * 10)), earlier_item_filter(np.arange(30))
    (5, 0)
    """
    items_by_count = np.bincount(np.bincount(items), minlength=2)
    least = 1 + int(np.argmax(items_by_count[1:] > 0))
    at_limit, just_over = np.append(items_by_count, 0)[least : least + 2]
    return least if least > 1 and at_limit >= max(_ITEMS_AT_THE_LIMIT, just_over / 2) else 0


def _marked(codes: Array, size: int) -> Array:
    return np.bincount(codes, minlength=size) > 0
