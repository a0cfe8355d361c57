"""Detecting histories that were sorted by item id, and so have lost the order of the user's choices."""

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.datasets.dataset import Dataset

#: The `kind` of the caution on a log that is sorted by item id, and was read with `allow_id_order=True`.
ID_ORDER = "histories in id order"
_FEWEST_PAIRS = 50
# Ids that were numbered by first appearance rise more often than not, but far less often than this.
_SORTED = 0.98


def rising_share(ids: pd.Index, earlier: Array, later: Array) -> float:
    """Return the share of pairs in which the later item has the larger id.

    Ids are compared both as text and as numbers, and the share that is further from one half is returned.
    """
    numbers = pd.to_numeric(ids.str.replace(r"^[^\d-]+", "", regex=True), errors="coerce")
    orders = [ids.argsort().argsort(), *([] if numbers.hasnans else [numbers.to_numpy()])]
    return max((float(np.mean(order[later] > order[earlier])) for order in orders), key=lambda x: abs(x - 0.5))


def check_id_order(data: Dataset, *, is_allowed: bool) -> list[Caution]:
    """Refuse a log without times that lists each user's items by id; or, if that is allowed, return a caution."""
    if data.time_unit != "position":
        return []
    order = np.lexsort((data.times, data.users))
    items = data.items[order]
    histories = [column[order] for column in (data.users, data.parts) if column is not None]
    pairs = np.flatnonzero(~changes(*histories) & changes(items))
    if len(pairs) < _FEWEST_PAIRS:
        return []
    rising = rising_share(data.item_ids, items[pairs - 1], items[pairs])
    if (value := max(rising, 1 - rising)) < _SORTED:
        return []
    fact = (
        f"The log has no times, and its histories are sorted by item id: {value:.1%} of neighbouring events have "
        f"{'rising' if rising > 0.5 else 'falling'} ids, where chance is 50%. A model can learn that sorting."
    )
    if is_allowed:
        return [Caution(fact, "Use a log with times, or in the order of the choices.", "data", ID_ORDER)]
    raise InputError(
        f"{fact} Use a log with times, or in the order of the choices. If the items really were chosen in the order "
        "of their ids, set allow_id_order=True."
    )
