"""Asking a fitted model for scores, and checking what it returns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from receval_nb.common.arrays import Array, Ragged, count_matrix, distinct, pair_keys
from receval_nb.common.errors import InputError
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import has_own_score, needs_known_user, recommends
from receval_nb.results.run import TOP_ITEMS

_RUNS = 7
_NEIGHBOURS = 4


class Scorer:
    """Asks a fitted model for scores, and returns them checked: (B, candidates) or else (B, n_items)."""

    def __init__(self, name: str, model: Any, train: Train, depth: int = TOP_ITEMS) -> None:
        self.name = name
        #: Whether the model gives lists, and how many of a list's visible items are needed.
        self.recommends, self.depth = recommends(model), depth
        self.needs_known_user = needs_known_user(model)
        if self.needs_known_user and train.task == "click":
            raise InputError(
                f"Model {name!r} sets needs_known_user, which is for ranking: popularity is no probability of a click. "
                "Remove it, and give a new user's rows a score of your own."
            )
        self._model = model
        self.train = train
        #: Whether the model answered the last batch with a column for every item.
        self.wide = True
        #: The item vectors of a dot-product model.
        self.items: Array | None = None
        #: A function that ranks on the model's own device, if it offers one.
        self.on_device = None
        if not has_own_score(model) and not self.recommends:
            self.on_device = getattr(model, "device_ranks", lambda: None)()
            self.items = self._as_array(model.item_vectors(), "item_vectors")
            if self.items.ndim != 2 or len(self.items) != train.n_items:
                self._refuse_shape("item_vectors", self.items, f"({train.n_items}, width)")
            self.duplicates = DuplicateVectors(self.items)

    def __call__(self, batch: Queries, rows: Array | None = None) -> Array:
        """`rows` are the queries' places in their part, for messages."""
        n_items, candidates = batch.n_items, batch.candidates
        if candidates is not None and candidates.shape[1] >= n_items:
            batch = replace(batch, candidates=None)  # the two allowed widths could not be told apart
        scores = self._from_model(batch) if self.items is None else self._from_vectors(batch, self.items)
        self.wide = scores.shape[1] == n_items
        if self.wide and candidates is not None:
            scores = np.take_along_axis(scores, candidates, axis=1)
        if scores.dtype.kind == "f" and not np.isfinite(scores).all():
            row, column = np.argwhere(~np.isfinite(scores))[0]
            place = row if rows is None else rows[row]
            item = column if candidates is None else candidates[row, column]
            raise InputError(
                f"Model {self.name!r} gave the score {scores[row, column]} in row {place} (user "
                f"{self.train.user_ids[batch.users[row]]!r}, item {self.train.item_ids[item]!r}). Scores must be "
                "finite. NaN often means that training diverged; and there is no need to mask items, as the kit does."
            )
        return scores

    @property
    def is_complete(self) -> bool:
        """Whether the model says that it recommends nothing beyond its lists."""
        return getattr(self._model, "complete", False) is True

    def lists(self, batch: Queries, k: int) -> Ragged:
        """Return what `recommend` gives, without the padding: -1, or the number of items."""
        given = self._model.recommend(batch, k)
        if not isinstance(given, list | tuple):
            given = self._as_array(given, "recommend")
        rows = [self._as_array(row, "recommend") for row in given] if np.ndim(given[:1]) == 2 else []
        if len(rows) != len(batch) or any(row.ndim != 1 or (row.size and row.dtype.kind not in "iu") for row in rows):
            raise InputError(f"Model {self.name!r}: recommend must return a row of item numbers for each query.")
        rows = [row[(row != -1) & (row != batch.n_items)][:k].astype(np.int64) for row in rows]
        lists = Ragged.from_lengths(np.concatenate(rows), np.array([len(row) for row in rows]))
        if ((lists.values < 0) | (lists.values > batch.n_items)).any():
            raise InputError(f"Model {self.name!r} recommends an item outside 0 to {batch.n_items - 1}. Leave it out.")
        if len(distinct(pair_keys(lists.owners, lists.values, batch.n_items))) < len(lists.values):
            raise InputError(f"Model {self.name!r} recommends an item twice for one query. Keep the first.")
        return lists

    def vectors(self, batch: Queries) -> Array:
        assert self.items is not None
        vectors = self._as_array(self._model.query_vectors(batch), "query_vectors")
        if vectors.shape != (len(batch), self.items.shape[1]):
            self._refuse_shape("query_vectors", vectors, f"({len(batch)}, {self.items.shape[1]})")
        return vectors

    @property
    def has_parts(self) -> bool:
        """Whether the model offers `score_parts`."""
        return self._offers("score_parts")

    @property
    def has_direct_ranks(self) -> bool:
        """Whether the model offers `direct_ranks`, as `recent_popularity` does."""
        return self._offers("direct_ranks")

    def direct_ranks(self) -> Any:
        """Return the model's function that ranks targets without scores. It is called as `on_device` is."""
        return self._model.direct_ranks()

    def _offers(self, shortcut: str) -> bool:
        """A subclass that only replaces `score` has outdated the shortcuts that it inherits."""
        layers = [getattr(self._model, "__dict__", {}), *map(vars, type(self._model).__mro__)]
        return shortcut in next((own for own in layers if "score" in own or shortcut in own), ())

    def parts(self, batch: Queries) -> tuple[Array, sparse.csr_array] | None:
        """Return what `score_parts` gives, if it is finite."""
        shared, own = self._model.score_parts(batch)
        shared = self._as_array(shared, "score_parts")
        if shared.shape != (batch.n_items,) or not sparse.issparse(own) or own.shape != (len(batch), batch.n_items):
            raise InputError(
                f"Model {self.name!r}: score_parts must return an array of shape ({batch.n_items},) and a sparse "
                f"matrix of shape ({len(batch)}, {batch.n_items})."
            )
        own = sparse.csr_array(own)
        if not np.abs(shared).max() + own.data.max(initial=0) - float(own.data.min(initial=0)) < 2**53:  # NaN too
            return None
        if not np.array_equal(shared + own[:1].toarray(), self._from_model(batch.take(slice(1)))):
            raise InputError(f"Model {self.name!r}: the sum of score_parts is not what score gives. Make them agree.")
        return shared.astype(np.float64) if shared.dtype.kind != "f" else shared, own

    def _from_model(self, batch: Queries) -> Array:
        if self.recommends:  # only the checks ask for these scores
            lists = self.lists(batch, min(self.depth, batch.n_items))
            return count_matrix(lists.owners, lists.values, (len(batch), batch.n_items), lists.ages + 1.0).toarray()
        scores = self._as_array(self._model.score(batch), "score")
        widths = [batch.n_items] + ([] if batch.candidates is None else [batch.candidates.shape[1]])
        if scores.ndim < 2 and scores.size == len(batch) and 1 in widths:
            scores = scores.reshape(-1, 1)
        elif len(batch) == 1 and scores.ndim == 1 and scores.size in widths:  # the model squeezed a batch of one
            scores = scores[None]
        if scores.shape not in [(len(batch), width) for width in widths]:
            self._refuse_shape("score", scores, " or ".join(f"({len(batch)}, {width})" for width in widths))
        return scores

    def _from_vectors(self, batch: Queries, items: Array) -> Array:
        vectors = self.vectors(batch)
        if batch.candidates is None:
            return self.duplicates.put_back(vectors @ items.T, self.duplicates.scores(vectors))
        return np.einsum("bd,bcd->bc", vectors, items[batch.candidates])

    def _as_array(self, result: Any, method: str) -> Array:
        if hasattr(result, "detach"):  # a torch tensor, perhaps on a GPU or in a type that NumPy lacks
            result = result.detach().cpu()
            result = result.float() if "bfloat" in str(result.dtype) else result
        try:
            array = result.toarray() if sparse.issparse(result) else np.asarray(result)
        except ValueError:
            array = np.array(None)
        if array.dtype.kind not in "biuf":
            raise InputError(f"Model {self.name!r}: {method} returned {result!r:.60}. Return an array of numbers.")
        return array

    def _refuse_shape(self, method: str, array: Array, expected: str) -> None:
        raise InputError(
            f"Model {self.name!r}: {method} returned shape {array.shape}, not {expected}. "
            "Items are numbered from 0, and padding has no place in the result."
        )


class DuplicateVectors:
    """The items that share their vector with another. Each such vector is scored once, for all its items.

    They must tie, but on many processors a matrix product rounds by a column's place.
    """

    def __init__(self, items: Array) -> None:
        ends = pd.Index(items[:, :1].sum(axis=1) + 1j * items[:, -1:].sum(axis=1))
        suspects = np.flatnonzero(ends.duplicated(keep=False))
        suspects = suspects[items[suspects].any(axis=1)]  # zeros score 0 anywhere
        self._vectors, self._group = np.unique(items[suspects], axis=0, return_inverse=True)
        self._items = suspects

    def scores(self, vectors: Array) -> Array:
        return vectors @ self._vectors.T

    def put_back(self, table: Array, scores: Array, first: int = 0) -> Array:
        """Put `scores` into a table whose columns are the items from `first` on."""
        start, stop = np.searchsorted(self._items, [first, first + table.shape[1]])
        table[:, self._items[start:stop] - first] = scores[:, self._group.ravel()[start:stop]]
        return table


def spare_queries(part_size: int) -> int:
    """Return how many queries all checks of a run may ask on top of the study's, since a model may be costly."""
    return max(part_size // 10, 20)


def sample_rows(queries: Queries) -> Array:
    """Return a few rows to test a model on. They come in runs of neighbours, so that a click meets its negative."""
    starts = np.linspace(0, len(queries) - 1, _RUNS).astype(np.int64)
    return np.unique((starts[:, None] + np.arange(_NEIGHBOURS)).clip(max=len(queries) - 1))


def agree(a: Array, b: Array) -> bool:
    """Whether they are equal but for rounding, which differs with the shape of a matrix product."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    return bool(np.abs(a - b).max() <= 1e-4 * np.ptp(a) + 1e-6 * np.abs(a).max())
