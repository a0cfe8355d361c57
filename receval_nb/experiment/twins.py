"""Items that share a vector must tie, but a matrix product rounds by a column's place on many processors."""

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array


class Twins:
    """The items whose vector another has too. Each such vector is scored once, for all its items."""

    def __init__(self, items: Array) -> None:
        ends = pd.Index(items[:, :1].sum(axis=1) + 1j * items[:, -1:].sum(axis=1))
        suspects = np.flatnonzero(ends.duplicated(keep=False))
        suspects = suspects[items[suspects].any(axis=1)]  # zeros score 0 anywhere
        self._vectors, self._group = np.unique(items[suspects], axis=0, return_inverse=True)
        self._items = suspects

    def scores(self, vectors: Array) -> Array:
        return vectors @ self._vectors.T

    def mend(self, table: Array, scores: Array, first: int = 0) -> Array:
        """Put `scores` into a table whose columns are the items from `first` on."""
        start, stop = np.searchsorted(self._items, [first, first + table.shape[1]])
        table[:, self._items[start:stop] - first] = scores[:, self._group.ravel()[start:stop]]
        return table
