"""`Run`: what one model and seed made of each test query. Every reported number derives from runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from receval_nb.common.arrays import Array, freeze
from receval_nb.metrics import click, ranking
from receval_nb.metrics.measures import Measures

TOP_ITEMS = 20


@dataclass(frozen=True, eq=False)
class Ranks:
    """Per target: its query, and the candidates above and tied with it. Per query: the rest.

    `top_items` is padded with -1. `candidates` is -1 where the count is unknown. `depth` is the
    largest cut-off that the ranks can answer, or None for any.
    """

    query: Array
    above: Array
    tied: Array
    candidates: Array
    top_items: Array
    depth: int | None = None

    def __post_init__(self) -> None:
        freeze(self)

    def only(self, queries: Array) -> "Ranks":
        """The outcome of the queries that are marked True."""
        kept = queries[self.query]
        query = (np.cumsum(queries) - 1)[self.query[kept]]
        return Ranks(
            query, self.above[kept], self.tied[kept], self.candidates[queries], self.top_items[queries], self.depth
        )

    def by_user(self, metric: str, users: Array, measures: Measures) -> Array:
        family, k = measures.parse(metric)
        if family == "ndcg":
            values = ranking.ndcg(self.above, self.tied, k=k, query=self.query, recipe=measures.recipe)
        else:
            values = {"recall": ranking.recall, "mrr": ranking.mrr}[family](
                self.above, self.tied, k=k, query=self.query
            )
        return click.ratio_by_user(np.bincount(users, values), np.bincount(users))


@dataclass(frozen=True, eq=False)
class Clicks:
    """Per row: its label and score."""

    labels: Array
    scores: Array

    def __post_init__(self) -> None:
        freeze(self)

    def by_user(self, metric: str, users: Array, measures: Measures) -> Array:
        family, _ = measures.parse(metric)
        if family == "auc":
            return click.auc_by_user(self.labels, self.scores, users, recipe=measures.recipe)
        if family == "gauc":
            return click.gauc_by_user(
                self.labels, self.scores, users, weights=measures.gauc_weights, recipe=measures.recipe
            )
        return click.logloss_by_user(self.labels, self.scores, users)


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    model: str
    seed: int
    deterministic: bool
    #: The fingerprint of the split that it was scored on.
    fingerprint: str
    outcome: Ranks | Clicks
    #: The model's class and parameters, or the file that its predictions came from.
    description: str = ""
    #: What `validate` returned to the model, call by call.
    curve: tuple[float, ...] = ()
    warnings: tuple[str, ...] = ()
    #: The name of the settings that the model started from, if it has presets.
    preset: str = ""
    #: Whether the model was rebuilt from a description, and so may differ from its authors' own.
    reconstruction: bool = False
    cached: bool = field(default=False, compare=False)


def renumbered(users: Array) -> Array:
    """Users numbered from 0 without gaps, as `by_user` needs them."""
    return (np.cumsum(np.bincount(users) > 0) - 1)[users]


def shallowest(runs: Iterable[Run]) -> int | None:
    depths = [run.outcome.depth for run in runs if isinstance(run.outcome, Ranks)]
    return min((depth for depth in depths if depth is not None), default=None)
