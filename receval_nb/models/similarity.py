"""Baselines that relate items through the users they share, and ignore order."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array, blocks
from receval_nb.common.errors import require_int
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import Validate


@dataclass(kw_only=True)
class ItemKNN:
    """The summed cosine similarity between an item and the history's items (Deshpande and Karypis, 2004).

    Each history item votes for its `neighbours` most similar other items. Among equally similar ones,
    and among items that get no vote, the more popular come first.
    """

    neighbours: int = 100
    deterministic = True

    def __post_init__(self) -> None:
        require_int("neighbours", self.neighbours, 1)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        chosen = train.counts().sign()
        users = chosen.sum(axis=0)
        by_item = chosen.T.tocsr()
        kept = []
        for block in blocks(train.n_items, 512):
            shared = (by_item[block] @ chosen).tocoo()
            row, column = shared.coords
            similarity = np.sqrt(shared.data**2 / (users[row + block.start] * users[column])) * (
                row + block.start != column
            )
            order = np.lexsort((column, -users[column], -similarity, row))
            best = order[np.arange(len(order)) - np.searchsorted(row[order], row[order]) < self.neighbours]
            kept.append(sparse.csr_array((similarity[best], (row[best], column[best])), shape=shared.shape))
        self._similarity = sparse.vstack(kept, format="csr")
        self._fallback = users / users.max(initial=1) * 1e-9

    def score(self, queries: Queries) -> Array:
        shared, own = self.score_parts(queries)
        return queries.pick(own) + queries.pick(shared)

    def score_parts(self, queries: Queries) -> tuple[Array, sparse.csr_array]:
        return self._fallback, queries.history_counts().sign() @ self._similarity


@dataclass(kw_only=True)
class SVD:
    """PureSVD (Cremonesi, Koren and Turrin, 2010): the history, projected on the leading singular vectors.

    It uses scikit-learn's randomised solver, so it depends on the seed. A small matrix gets fewer factors.
    """

    factors: int = 64

    def __post_init__(self) -> None:
        require_int("factors", self.factors, 1)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        chosen = train.counts().sign().astype(np.float32)
        factors = max(min(self.factors, min(chosen.shape) - 1), 1)
        self._items = np.ascontiguousarray(randomized_svd(chosen, factors, random_state=seed % 2**32)[2].T)

    def query_vectors(self, queries: Queries) -> Array:
        return queries.history_counts().sign().astype(np.float32) @ self._items

    def item_vectors(self) -> Array:
        return self._items
