"""The definition of each metric. Results, tests and reports learn all about a metric from its `Metric` record."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.metrics import click_metrics, ranking_metrics


class MetricInputs(NamedTuple):
    """What a metric is computed from: a run's outcome, each query's user, and the options. `k` is 0 for clicks."""

    outcome: Any
    users: Array
    k: int
    recipe: str
    gauc_weights: str


@dataclass(frozen=True)
class Metric:
    """A metric's definition, and what a report says of it."""

    name: str
    label: str
    #: "ranking" or "click".
    task: str
    #: For each user, their own score times their weight, and that weight. The metric is the ratio of the two sums.
    totals: Callable[[MetricInputs], tuple[Array, Array]]
    #: For a metric that is no such ratio: a value for each user, whose mean is the metric.
    pooled: Callable[[MetricInputs], Array] | None = None
    #: 1 if higher is better, -1 if lower is.
    direction: int = 1
    bounds: tuple[float, float] = (0, 1)
    #: The default margin of equivalence: in the metric's units or, if `relative`, as a share of the baseline's score.
    margin: float = 0.001
    relative: bool = False
    #: How the methods paragraph names it, if not by its label.
    phrase: str = ""
    #: Whether every report has it. The others are computed on request, and reported if one of them is primary.
    usual: bool = True
    #: What it is, for a reader who does not know it.
    meaning: str = ""
    #: The key of its source in references.bib.
    citation: str = ""

    def by_user(self, inputs: MetricInputs) -> Array:
        """Return a value for each user, whose mean is the metric and whose spread gives its standard error."""
        return self.pooled(inputs) if self.pooled else click_metrics.ratio_by_user(*self.totals(inputs))


def _ranking_metric(name: str, label: str, by_query: Callable[..., Array], meaning: str, **options: Any) -> Metric:
    def totals(inputs: MetricInputs) -> tuple[Array, Array]:
        ranks = inputs.outcome
        chosen = {"recipe": inputs.recipe, "gains": ranks.gains} if by_query is ranking_metrics.ndcg else {}
        values = by_query(ranks.above, ranks.tied, k=inputs.k, query=ranks.query, **chosen)
        return np.bincount(inputs.users, values), np.bincount(inputs.users)

    return Metric(name, label, "ranking", totals, margin=0.01, relative=True, meaning=meaning, **options)


def _auc(inputs: MetricInputs) -> Array:
    return click_metrics.auc_by_user(inputs.outcome.labels, inputs.outcome.scores, inputs.users, recipe=inputs.recipe)


def _gauc(inputs: MetricInputs) -> tuple[Array, Array]:
    rows = inputs.outcome
    return click_metrics.weighted_aucs(rows.labels, rows.scores, inputs.users, inputs.gauc_weights, inputs.recipe)


def _impression_auc(inputs: MetricInputs) -> tuple[Array, Array]:
    rows = inputs.outcome
    if rows.impressions is None:
        raise InputError("gAUC by impression needs a truth whose query column groups the rows. Use gauc.")
    _, first, impressions = np.unique(rows.impressions, return_index=True, return_inverse=True)
    totals, weights = _gauc(inputs._replace(users=impressions))
    return np.bincount(inputs.users[first], totals), np.bincount(inputs.users[first], weights)


def _logloss(inputs: MetricInputs) -> tuple[Array, Array]:
    return click_metrics.summed_losses(inputs.outcome.labels, inputs.outcome.scores, inputs.users)


METRICS = (
    _ranking_metric(
        "recall", "Recall", ranking_metrics.recall, "the share of held-out items that a model ranks in its top {k}"
    ),
    _ranking_metric(
        "ndcg",
        "NDCG",
        ranking_metrics.ndcg,
        "the credit for held-out items in the top {k}: 1 at the top, and less further down",
        citation="jarvelin2002",
    ),
    _ranking_metric(
        "mrr", "MRR", ranking_metrics.mrr, "one over the place of the first held-out item, if that is in the top {k}"
    ),
    _ranking_metric(
        "hit", "HR", ranking_metrics.hit, "the share of lists with a held-out item in their top {k}", usual=False
    ),
    _ranking_metric(
        "precision",
        "Precision",
        ranking_metrics.precision,
        "the share of the top {k} that are held-out items",
        usual=False,
    ),
    _ranking_metric(
        "map",
        "MAP",
        ranking_metrics.average_precision,
        "the mean precision at each held-out item in the top {k}",
        usual=False,
    ),
    _ranking_metric(
        "capped_recall",
        "Capped recall",
        ranking_metrics.capped_recall,
        "the held-out items in the top {k}, as a share of as many as would fit there",
        usual=False,
    ),
    _ranking_metric(
        "capped_map",
        "Capped MAP",
        ranking_metrics.capped_average_precision,
        "the precision at each held-out item in the top {k}, summed, over as many as would fit there",
        usual=False,
    ),
    Metric(
        "auc",
        "AUC",
        "click",
        _gauc,
        pooled=_auc,
        phrase="pooled AUC",
        meaning="the chance that a click scores above a non-click",
        citation="delong1988",
    ),
    Metric(
        "gauc",
        "gAUC",
        "click",
        _gauc,
        phrase="gAUC (users weighted {weights})",
        meaning="the chance that a user's click scores above their non-click",
        citation="zhou2018",
    ),
    Metric("impression_auc", "gAUC by impression", "click", _impression_auc, usual=False),
    Metric(
        "logloss",
        "Logloss",
        "click",
        _logloss,
        direction=-1,
        bounds=(0, np.inf),
        meaning="the error of the predicted probabilities, so lower is better",
        phrase="logloss (probabilities clipped at 1e-7)",
    ),
)


def canonical(metric: str) -> str:
    """Return a metric's name in lower case, with HR@k written as hit@k.

    >>> canonical("HR@10")
    'hit@10'
    """
    return re.sub("^hr@", "hit@", metric.lower())


def record(metric: str) -> Metric:
    """The record of a metric, which may be named with its cut-off."""
    return next(each for each in METRICS if each.name == canonical(metric).partition("@")[0])


def meaning(metric: str) -> str:
    """Return what a metric is, for a reader who does not know it."""
    if metric == "mrr":
        return "one over the place of the first held-out item"
    return record(metric).meaning.format(k=metric.partition("@")[2])


def label(metric: str) -> str:
    """Return a metric's name as tables and figures show it.

    >>> label("ndcg@10"), label("gauc")
    ('NDCG@10', 'gAUC')
    """
    return record(metric).label + "".join(metric.partition("@")[1:])


def direction(metric: str) -> int:
    return record(metric).direction
