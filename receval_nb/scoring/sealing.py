"""The check that a model does not learn from the queries that it is asked."""

import numpy as np

from receval_nb.common.arrays import Array, scramble
from receval_nb.protocols.held_out import HeldOut


def watched_rows(part: HeldOut, most: int) -> Array:
    """Return a few rows of different users, at most half of the part, whose answers the other rows could improve.

    So users with several queries come first. Each gives the earliest, whose history holds no other query's answer.
    """
    _, rows, counts = np.unique(part.queries.users, return_index=True, return_counts=True)
    rows = rows[np.lexsort((scramble(rows), counts == 1))]
    return np.sort(rows[: min(most, max(len(part) // 2, 1))])
