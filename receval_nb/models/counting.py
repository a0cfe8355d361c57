"""Baselines that score by counting events. Where counts tie, the more popular item comes first."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array, count_matrix
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Amount, Count, Positive, check_options
from receval_nb.common.references import reference
from receval_nb.models.event_kinds import KindWeights
from receval_nb.models.recent_counts import Window
from receval_nb.models.recent_ranks import RecentRanks
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo, Validate

#: The most events of one user that count, where the work would grow with their square.
LONGEST = 2000
_KIND_POWERS = {"low": 0.0, "high": 2.0}


@dataclass
class Random:
    """A random ranking, in expectation: all items tie, and a tie earns a metric's mean over all orders."""

    model_info = ModelInfo("Random", summary="Its score is the expected one of a random order of the items.")
    deterministic = True

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        pass

    def score(self, queries: Queries) -> Array:
        return queries.pick(self.score_parts(queries)[0])

    def score_parts(self, queries: Queries) -> tuple[Array, sparse.csr_array]:
        return np.full(queries.n_items, 0.5), sparse.csr_array((len(queries), queries.n_items))


@dataclass
class RetrieverOrder:
    """Keeps the retriever's order of the candidates. Under `rerank`, it gives the retriever's own row of results."""

    model_info = ModelInfo(summary="It is the retriever's own order of the candidates.")
    deterministic = True

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        pass

    def score(self, queries: Queries) -> Array:
        assert queries.retriever_ranks is not None
        return -queries.retriever_ranks


@dataclass
class Popularity:
    """An item's number of training events."""

    model_info = ModelInfo("Popularity", summary="It counts each item's training events.")
    deterministic = True

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        self._popularity = np.bincount(train.items, minlength=train.n_items).astype(np.float64)
        self._step = self._popularity.max() + 1

    def score(self, queries: Queries) -> Array:
        shared, own = self.score_parts(queries)
        return queries.pick(own) + queries.pick(shared) if own.nnz else queries.pick(shared)

    def score_parts(self, queries: Queries) -> tuple[Array, sparse.csr_array]:
        return self._popularity, self._counts(queries) * self._step

    def _counts(self, queries: Queries) -> sparse.csr_array:
        """Return the counts that subclasses rank by. Popularity only breaks their ties."""
        return sparse.csr_array((len(queries), queries.n_items))


@dataclass
class Markov(Popularity):
    """How often an item directly followed the user's last item in training."""

    model_info = ModelInfo("Markov", summary="It counts how often an item directly followed the user's last one.")

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        same = train.sequence_of[1:] == train.sequence_of[:-1]
        shape = (train.n_items + 1, train.n_items)  # the last row serves an empty history
        self._transitions = count_matrix(train.items[:-1][same], train.items[1:][same], shape)

    def _counts(self, queries: Queries) -> sparse.csr_array:
        return self._transitions[queries.sequences.tail(1).padded(queries.n_items)[:, 0]]


@dataclass(kw_only=True)
class OwnHistory(Popularity):
    """How often the user chose the item before. Meaningful only where the history's items are not all hidden.

    The k-th newest event has the weight k ** -`fading`, times that of its kind; see `KindWeights` for `kind_power`.
    """

    model_info = ModelInfo("Own history", summary="It counts how often the user chose an item before.")
    SEARCH_UNDER_PREDICT: ClassVar[dict[str, Any]] = {"fading": {"low": 0.0, "high": 3.0}, "kind_power": _KIND_POWERS}

    fading: Amount = 0.0
    kind_power: Amount = 0.0

    def __post_init__(self) -> None:
        check_options(self)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        self._kinds = KindWeights(train, self.kind_power)

    def _counts(self, queries: Queries) -> sparse.csr_array:
        if not self.fading and not self.kind_power:
            return queries.history_counts()
        weights = (queries.sequences.ages + 1.0) ** -self.fading * self._kinds.of_histories(queries)
        # Whole numbers, since popularity breaks ties with steps under 1.
        return queries.weighted_history(np.ceil(1e6 * weights))


@dataclass(kw_only=True)
class Friends(Popularity):
    """How often the user's friends chose the item, among each one's `longest` newest events before the query."""

    reads_friends = True
    model_info = ModelInfo("Friends", summary="It counts how often the user's friends chose an item before the query.")

    longest: Count | None = LONGEST

    def __post_init__(self) -> None:
        check_options(self)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if not len(train.friends):
            raise InputError(
                "The friends model needs friend links, and this data has none. Add them, or drop the model."
            )
        super().fit(train, seed=seed, validate=validate)

    def _counts(self, queries: Queries) -> sparse.csr_array:
        events = queries.friend_events(per_friend=self.longest)
        return count_matrix(events.query, events.item, (len(queries), queries.n_items))


@dataclass
class Votes:
    """Base class of models in which a query gives votes to a few items. The other items follow by popularity."""

    deterministic = True

    def __post_init__(self) -> None:
        check_options(self)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        self._fallback = np.bincount(train.items, minlength=train.n_items) / len(train.items) * 1e-9

    def score(self, queries: Queries) -> Array:
        return queries.pick(self._votes(queries)) + queries.pick(self._fallback)

    def score_parts(self, queries: Queries) -> tuple[Array, sparse.csr_array]:
        return self._fallback, sparse.csr_array(self._votes(queries))

    def _votes(self, queries: Queries) -> sparse.csr_array | Array:
        raise NotImplementedError


@dataclass(kw_only=True)
class SequentialRules(Votes):
    """How often an item came soon after the history's last items (our variant of Ludewig and Jannach, 2018).

    A pair of one user's events at a distance d up to `reach` counts 1 / √d, and `backward` times that in reverse.
    With n an item's count, a rule is divided by √(n + 11) for its cause, and by (n + 11) ** `damping` for its effect.
    The query's last `reach` events vote, the k-th newest with the weight k ** -`fading`.

    Under `predict`, a pair whose effect is not of the predicted kind counts `other_effects` times as much, and a vote
    is weighed by its event's kind; see `KindWeights` for `kind_power`.
    """

    model_info = ModelInfo(
        "Sequential rules (variant)",
        reference("ludewig2018"),
        "It counts how often an item came soon after the user's last ones.",
        [
            "Ludewig and Jannach's rules count forward pairs at 1/distance, from the last item alone. This variant "
            "counts pairs at one over the root of the distance, and by default also counts backward pairs, damps "
            "popular items, and lets several recent items vote."
        ],
        is_strong_baseline=True,
    )
    SEARCH: ClassVar[dict[str, Any]] = {
        "reach": [3, 10, 20, 40],
        "backward": {"low": 0.0, "high": 1.0},
        "damping": {"low": 0.0, "high": 0.5},
        "fading": {"low": 0.0, "high": 2.0},
    }

    SEARCH_UNDER_PREDICT: ClassVar[dict[str, Any]] = {"other_effects": [0.0, 0.1, 1.0], "kind_power": _KIND_POWERS}
    SCORING_OPTIONS = ("fading",)

    reach: Count = 20
    backward: Amount = 0.25
    damping: Amount = 0.25
    fading: Amount = 1.0
    other_effects: Amount = 1.0
    kind_power: Amount = 0.0

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        super().fit(train, seed=seed, validate=validate)
        shape = (train.n_items, train.n_items)
        self._kinds = KindWeights(train, self.kind_power)
        as_effect = None
        if train.is_predicted is not None and self.other_effects != 1:
            as_effect = np.where(train.is_predicted, 1, self.other_effects)
        forward, backward = sparse.csr_array(shape), sparse.csr_array(shape)
        for distance in range(1, self.reach + 1):
            earlier = np.flatnonzero(train.sequence_of[distance:] == train.sequence_of[:-distance])
            pairs = train.items[earlier], train.items[earlier + distance]
            if as_effect is None:
                forward += count_matrix(*pairs, shape) * distance**-0.5
            else:
                forward += count_matrix(*pairs, shape, as_effect[earlier + distance]) * distance**-0.5
                backward += count_matrix(*pairs, shape, as_effect[earlier]) * distance**-0.5
        rules = forward + self.backward * (forward if as_effect is None else backward).T
        counts = np.bincount(train.items, minlength=train.n_items) + 11.0
        causes, effects = (sparse.diags_array(counts**-power) for power in (0.5, self.damping))
        self._rules = sparse.csr_array(causes @ rules @ effects)
        if self._rules.nnz > train.n_items**2 / 4:  # a dense matrix then gives the same sums several times faster
            self._rules = self._rules.toarray()

    def _votes(self, queries: Queries) -> sparse.csr_array | Array:
        recent = replace(queries, sequences=queries.sequences.tail(self.reach))
        weights = (recent.sequences.ages + 1.0) ** -self.fading * self._kinds.of_histories(queries, self.reach)
        return recent.weighted_history(weights) @ self._rules


@dataclass(kw_only=True)
class RecentPopularity:
    """An item's training events from strictly before the query, each halved in weight for every `half_life` of age.

    `half_life` is a share of the training period.
    """

    model_info = ModelInfo("Recent popularity", summary="It counts an item's earlier events, the newer ones for more.")
    SEARCH: ClassVar[dict[str, Any]] = {"half_life": {"low": 0.001, "high": 1.0, "log": True}}

    half_life: Positive = 0.02
    deterministic = True

    def __post_init__(self) -> None:
        check_options(self)

    def obstacle(self, train: Train) -> str:
        if train.time_unit != "position":
            return ""
        return "Recent popularity needs times, and this data has only each user's order. Add them, or drop the model."

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if obstacle := self.obstacle(train):
            raise InputError(obstacle)
        self._before = Window(train.items, train.times, train.n_items, self.half_life)

    def score(self, queries: Queries) -> Array:
        return self._before.counts(queries.times, queries.candidates)

    def direct_ranks(self) -> RecentRanks:
        """Return a function that ranks targets as `score` does, without scoring every item."""
        return RecentRanks(self._before)
