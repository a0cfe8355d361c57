"""A published file of negatives for each user."""

from typing import Any

import numpy as np

from receval_nb.common.arrays import Ragged
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count
from receval_nb.datasets.dataset import Dataset
from receval_nb.io.columns import Role
from receval_nb.io.described import described
from receval_nb.io.formats import read_table
from receval_nb.io.lines import are_sequences, read_sequences
from receval_nb.io.lists import spread
from receval_nb.io.sources import Source


def read_candidates(given: Any, data: Dataset, asked: np.ndarray) -> tuple[Ragged, tuple[Source, ...]]:
    """Each user's items, from lines of `user item item ...` or a table. All the `asked` users must have some."""
    table = read_table(
        described(given),
        {"user": Role(), "item": Role()},
        lambda text, roles, given: read_sequences(text) if _is_lines(text, roles, given) else None,
    )
    table = spread(table, spaces=None)
    users = table.coded("user").places(data.user_ids)
    items = table.coded("item").places(data.item_ids)
    remedy = "Use the data and the filter that the file was made for, often min_user_events=1 and min_item_events=1."
    table.refuse(np.isin(users, asked) & (items < 0), "item", "the item is not in the catalogue", remedy)
    known = (users >= 0) & (items >= 0)
    negatives = Ragged.from_pairs(users[known], items[known], len(data.user_ids))
    if len(missing := np.unique(asked[negatives.lengths[asked] == 0])):
        raise InputError(
            f"{table.name} has no candidates for {count(len(missing), 'user')}, such as "
            f"{examples(data.user_ids[missing])}. {remedy}"
        )
    return negatives, table.sources


def _is_lines(*arguments: Any) -> bool:
    """Here lines of one width are no table: every user has as many negatives."""
    try:
        return are_sequences(*arguments)
    except InputError:
        return True
