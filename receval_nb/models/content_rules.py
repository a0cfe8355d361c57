"""A cheap baseline that uses items' attributes and features."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Amount, Count
from receval_nb.models.counting import SequentialRules
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo, Validate
from receval_nb.protocols.item_vectors import content_vectors, squared_lengths


@dataclass(kw_only=True)
class ContentRules(SequentialRules):
    """Sequential rules, raised for the items whose content is like that of the user's last ones.

    A query's profile sums the content of its last `recent` items, the k-th newest with the weight 1 / k. With c the
    squared cosine of profile and item (0 if the cosine is negative), and n the item's training events:

        score = rules × (1 + `boost` c) + `prior` c (n + 1) ** 0.25
    """

    model_info = ModelInfo(
        "Content rules",
        summary="It is sequential rules, raised for items whose attributes or features are like the user's last ones.",
        is_strong_baseline=True,
    )
    SEARCH: ClassVar[dict[str, Any]] = SequentialRules.SEARCH | {
        "boost": {"low": 0.0, "high": 4.0},
        "prior": {"low": 0.01, "high": 0.3, "log": True},
    }

    recent: Count = 10
    boost: Amount = 1.0
    prior: Amount = 0.06
    content = True

    def obstacle(self, train: Train) -> str:
        if train.has_content:
            return ""
        return (
            "Content rules need the items' attributes or features, and this data has none. Add them, or drop the model."
        )

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if obstacle := self.obstacle(train):
            raise InputError(obstacle)
        super().fit(train, seed=seed, validate=validate)
        self._vectors = content_vectors(train)
        self._priors = self.prior * (np.bincount(train.items, minlength=train.n_items) + 1) ** 0.25

    def score(self, queries: Queries) -> Array:
        likeness = np.square(self._cosines(queries).clip(min=0))
        rules = queries.pick(self._votes(queries))
        return (
            rules * (1 + self.boost * likeness) + likeness * queries.pick(self._priors) + queries.pick(self._fallback)
        )

    def _cosines(self, queries: Queries) -> Array:
        recent = replace(queries, sequences=queries.sequences.tail(self.recent))
        weights = recent.weighted_history((1 / (recent.sequences.ages + 1)).astype(np.float32))
        profiles = [weights @ vectors for vectors in self._vectors]
        lengths = np.sqrt(np.maximum(sum(map(squared_lengths, profiles)), 1e-12))
        pairs = zip(profiles, self._vectors, strict=True)
        return sum(_products(profile, vectors, queries.candidates) for profile, vectors in pairs) / lengths[:, None]


def _products(profiles: Any, vectors: Any, candidates: Array | None) -> Array:
    if candidates is not None:
        return np.column_stack([(profiles * vectors[items]).sum(axis=1) for items in candidates.T])
    return (vectors @ (profiles.toarray() if sparse.issparse(profiles) else profiles).T).T
