"""Counting models that exploit one artefact of a split. Each is set against a model that does not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from receval_nb.common.arrays import Array, count_matrix
from receval_nb.models.counting import Markov, Popularity, RecentPopularity, SequentialRules
from receval_nb.models.neighbours import best_in_rows
from receval_nb.models.recent_counts import Window
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import Validate

_STRONGEST = 50


@dataclass(kw_only=True)
class PopularityOnBothSides(RecentPopularity):
    """Popularity in a window on both sides of the query's time."""

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        self._after = Window(train.items, -train.times, train.n_items, self.half_life)  # with the clock turned round

    def score(self, queries: Queries) -> Array:
        return super().score(queries) + self._after.counts(1 - queries.times, queries.candidates)


@dataclass(kw_only=True)
class RulesByTime(SequentialRules):
    """Each item's strongest sequential rules, weighed by how much of an item's popularity falls near the query's time.

    Near means before it, and with `both_sides` also after it. Without a `half_life`, the rules are not weighed.
    """

    half_life: float | None = None
    both_sides: bool = False

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        self._rules = best_in_rows(self._rules, _STRONGEST, np.arange(train.n_items))
        self._counts = np.bincount(train.items, minlength=train.n_items)
        if self.half_life:
            self._before = Window(train.items, train.times, train.n_items, self.half_life)
            self._after = Window(train.items, -train.times, train.n_items, self.half_life)

    def _votes(self, queries: Queries) -> sparse.csr_array:
        votes = super()._votes(queries)
        if not self.half_life:
            return votes
        cells = votes.tocsc()  # in order of item, the counts are found several times as fast
        items = np.repeat(np.arange(queries.n_items), np.diff(cells.indptr))
        times = queries.times[cells.indices]
        near = self._before.counts(times, items[:, None])
        if self.both_sides:
            near += self._after.counts(1 - times, items[:, None])
        cells.data *= np.sqrt((near[:, 0] + 1) / (self._counts[items] * self.half_life + 1))
        return cells.tocsr()


@dataclass
class UnderMinimum(Popularity):
    """Popularity that favours the items which must have held-out events.

    The filter kept items with `minimum` events. One with fewer in training must have the rest in validation or test,
    and gets `weight` for each.
    """

    minimum: int
    weight: float

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        self._popularity += self.weight * np.maximum(self.minimum - self._popularity, 0)


@dataclass
class LeastPopular(Popularity):
    """The least popular item first."""

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        self._popularity = -self._popularity


@dataclass
class NextId(Markov):
    """Markov, after the `ahead` ids that follow the highest one so far.

    So far means in the history, and in training `by` the "users" with lower ids or at earlier "times".
    """

    by: str
    ahead: int

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        self._places = number_order(train.item_ids)
        self._by_place = np.argsort(self._places)
        self._users = number_order(train.user_ids) if self.by == "users" else None
        moments = train.times if self._users is None else self._users[train.users]
        order = np.argsort(moments)
        self._moments = moments[order]
        self._highest = np.append(-1, np.maximum.accumulate(self._places[train.items[order]]))
        self._lead = self._transitions.max() + 1

    def _counts(self, queries: Queries) -> sparse.csr_array:
        moments = queries.times if self._users is None else self._users[queries.users]
        highest = self._highest[np.searchsorted(self._moments, moments)]
        np.maximum.at(highest, queries.sequences.owners, self._places[queries.sequences.flat])
        counts = super()._counts(queries)
        for step in range(1, self.ahead + 1):
            rows = np.flatnonzero(highest + step < queries.n_items)
            guessed = count_matrix(rows, self._by_place[highest[rows] + step], counts.shape)
            counts = counts + guessed * self._lead * (self.ahead + 1 - step)
        return counts


def are_numbered(ids: pd.Index) -> bool:
    return bool(ids.str.fullmatch(r"\D*[0-9]{1,18}").all())


def number_order(ids: pd.Index) -> Array:
    """Each id's place in the order of the numbers that they end in.

    >>> number_order(pd.Index(["i10", "i9", "i11"])).tolist()
    [1, 0, 2]
    """
    numbers = ids.str.replace(r"\D", "", regex=True).astype("int64").to_numpy()
    return np.argsort(np.argsort(numbers, kind="stable"))
