"""Baselines whose scores are a linear map of the history."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from receval_nb.common.arrays import Array, blocks, count_matrix
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Count, Positive, check_options
from receval_nb.common.references import reference
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo, Validate

_BLOCK = 1024
#: A weight under this cannot change even the smallest float32 that it is added to.
_NEGLIGIBLE = 2.0**-220


@dataclass(kw_only=True)
class EASE:
    """Each item as a ridge regression on the others (Steck, 2019).

    With P the inverse of XᵀX + `penalty` I, the weight from i to j is -P[i, j] / P[j, j], and 0 from an item to itself.
    A history's event counts `recency` times as much as the one after it; at 1, each of its items counts once.
    The weights are an items-by-items matrix, so a catalogue of more than `most_items` is refused.
    """

    #: Each penalty costs a fit, and a recency costs none.
    SEARCH: ClassVar[dict[str, Any]] = {"penalty": [50.0, 300.0, 1500.0], "recency": [1.0, 0.9, 0.8, 0.6, 0.4]}
    SCORING_OPTIONS = ("recency",)

    penalty: Positive = 300.0
    recency: Positive = 1.0
    most_items: Count = 30_000
    deterministic = True

    def __post_init__(self) -> None:
        check_options(self)
        if self.recency > 1:
            raise InputError(f"recency must be a number above 0 and up to 1, not {self.recency!r}.")

    @property
    def model_info(self) -> ModelInfo:
        published = ModelInfo(
            "EASE",
            reference("steck2019"),
            "It is a ridge regression of each item on the others.",
            is_strong_baseline=True,
        )
        if self.recency == 1:
            return published
        fading = f"Steck's model ignores order. In this variant, each event weighs {self.recency:g} of the next one."
        return replace(published, name="EASE (variant)", departures=[fading])

    def obstacle(self, train: Train) -> str:
        if train.n_items <= self.most_items:
            return ""
        return (
            f"EASE needs {4 * train.n_items**2 / 1e9:,.1f} GB for {train.n_items:,} items, and its limit is "
            f"{self.most_items:,}. Raise its most_items if you have the memory, raise min_item_events, or use item_knn."
        )

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if obstacle := self.obstacle(train):
            raise InputError(obstacle)
        chosen = _chosen(train)
        if chosen.shape[0] < 0.8 * train.n_items:  # Woodbury's identity needs only the users' smaller inverse
            by_users = _inverse(chosen, self.penalty)
            by_item = chosen.T.tocsr()
            inverse = np.empty((train.n_items,) * 2, dtype=np.float32)
            for rows in blocks(train.n_items, _BLOCK):
                inverse[rows] = -(by_item @ (by_item[rows] @ by_users).T).T
            inverse[np.diag_indices_from(inverse)] += 1  # the inverse times the penalty, which cancels
        else:
            inverse = _inverse(chosen.T.tocsr(), self.penalty)
        inverse /= -inverse.diagonal().copy()
        np.fill_diagonal(inverse, 0)
        self._weights = inverse

    def score(self, queries: Queries) -> Array:
        history = self._history(queries)
        if queries.candidates is None or queries.candidates.shape[1] > 1:
            return history @ self._weights
        cells = history.tocoo()
        return np.bincount(cells.row, cells.data * self._weights[cells.col, queries.items[cells.row]], len(queries))

    def _history(self, queries: Queries) -> sparse.csr_array:
        """Return the weight of each item in each history."""
        if self.recency == 1:
            return queries.history_counts().sign().astype(np.float32)
        reach = math.ceil(math.log(_NEGLIGIBLE, self.recency))
        recent = replace(queries, sequences=queries.sequences.tail(reach))
        history = recent.weighted_history(self.recency**recent.sequences.ages).astype(np.float32)
        history.eliminate_zeros()
        return history


def _chosen(train: Train) -> sparse.csr_array:
    """Return the binary matrix of which items each user, or each session, has in training."""
    shape = len(train.sequences), train.n_items
    return count_matrix(train.sequence_of, train.items, shape).sign().astype(np.float32)


def _inverse(rows: sparse.csr_array, penalty: float) -> Array:
    """Return the inverse of `rows @ rows.T + penalty * I`, computed in place so that only one such matrix is held."""
    matrix = np.empty((rows.shape[0],) * 2, dtype=np.float32)
    columns = rows.T.tocsr()
    for block in blocks(len(matrix), _BLOCK):
        matrix[block] = (rows[block] @ columns).toarray()
    matrix[np.diag_indices_from(matrix)] += penalty
    factor, failed = lapack.spotrf(matrix.T, overwrite_a=True)
    if failed:
        raise InputError(f"EASE cannot invert its matrix with penalty={penalty:g}. Raise the penalty.")
    matrix = lapack.spotri(factor, overwrite_c=True)[0].T
    for block in blocks(len(matrix), _BLOCK):  # LAPACK fills one triangle
        matrix[block, block.start :] += np.tril(matrix[block.start :, block], -1).T
    return matrix


@dataclass(kw_only=True)
class SVD:
    """PureSVD (Cremonesi, Koren and Turrin, 2010): the history, projected on the leading singular vectors.

    It uses scikit-learn's randomised solver, so it depends on the seed. A small matrix gets fewer factors.
    """

    model_info = ModelInfo(
        "SVD",
        reference("cremonesi2010"),
        "It projects the user's history on the leading singular vectors of the training data.",
    )
    SEARCH: ClassVar[dict[str, Any]] = {"factors": {"low": 4, "high": 512, "log": True}}

    factors: Count = 64

    def __post_init__(self) -> None:
        check_options(self)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        chosen = _chosen(train)
        factors = max(min(self.factors, min(chosen.shape) - 1), 1)
        self._items = np.ascontiguousarray(randomized_svd(chosen, factors, random_state=seed % 2**32)[2].T)

    def query_vectors(self, queries: Queries) -> Array:
        return queries.history_counts().sign().astype(np.float32) @ self._items

    def item_vectors(self) -> Array:
        return self._items
