"""Which metrics an experiment reports, and by which definitions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice, require_int
from receval_nb.common.words import listing
from receval_nb.metrics import definitions
from receval_nb.metrics.click_metrics import GAUC_WEIGHTS
from receval_nb.metrics.ranking_metrics import RECIPES

_AVERAGES = {
    "users": "A score is the mean over users of each user's mean over their queries, so each user counts once.",
    "queries": "A score is the mean over all queries, so a user counts by their number of queries.",
}

#: The cut-off of "mrr", the one ranking metric that may have none.
UNCUT = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Measures:
    """The metrics that a study reports, with their cut-offs and the options that define them.

    >>> Measures(task="ranking", cutoffs=(5,), families=("recall", "ndcg")).names
    ['recall@5', 'ndcg@5']
    """

    task: str
    cutoffs: tuple[int, ...] = ()
    primary: str = ""
    recipe: str = "paper"
    gauc_weights: str = "rows"
    #: The metrics that are reported, without their cut-offs: the usual ones, unless set. Results store it.
    families: tuple[str, ...] = ()
    #: Of NDCG: "binary", or "graded" by the truth's relevance.
    gains: str = "binary"
    #: A ranking score is the mean over all "queries", or the mean over "users" of each one's mean.
    average: str = "queries"

    def __post_init__(self) -> None:
        require_choice("recipe", self.recipe, RECIPES)
        require_choice("gauc_weights", self.gauc_weights, GAUC_WEIGHTS)
        require_choice("average", self.average, ("users", "queries") if self.task == "ranking" else ("queries",))
        families = self.families or [name for name in self._offered if definitions.record(name).usual]
        primary_family = definitions.canonical(str(self.primary)).partition("@")[0]
        if primary_family in self._offered:
            families = [*families, primary_family]
        families = list(dict.fromkeys(families))
        for family in families:
            require_choice("A metric", family, self._offered)
        object.__setattr__(self, "families", tuple(families))
        usual = "auc"
        if self.task == "ranking":
            object.__setattr__(self, "cutoffs", clean_cutoffs(self.cutoffs))
            usual = f"recall@{10 if 10 in self.cutoffs else self.cutoffs[0]}"
            if primary_family in self._offered and (own := re.fullmatch(r"\w+@([1-9]\d*)", str(self.primary))):
                object.__setattr__(self, "cutoffs", clean_cutoffs([*self.cutoffs, int(own[1])]))
        object.__setattr__(self, "primary", definitions.canonical(str(self.primary or usual)))
        require_choice("metric", self.primary, self.names)

    @property
    def names(self) -> list[str]:
        if self.task == "click":
            return list(self.families)
        names = [f"{family}@{k}" for k in self.cutoffs for family in self.families]
        if self.primary == "mrr":
            names.append("mrr")
        return names

    def parse(self, metric: str) -> tuple[str, int]:
        """The metric's family and cut-off; the cut-off of a click metric is 0."""
        if self.task == "click":
            require_choice("metric", metric, self._offered)
            return metric, 0
        if metric.lower() == "mrr":
            return "mrr", UNCUT
        if not (match := re.fullmatch(rf"({'|'.join(self._offered)})@([1-9]\d*)", definitions.canonical(metric))):
            raise InputError(
                f"{metric!r} is not a ranking metric. Write it like recall@10; there are {listing(self._offered)}."
            )
        return match[1], int(match[2])

    def by_user(self, metric: str, outcome: Any, users: Array) -> Array:
        """Return a value for each user, whose mean is the metric.

        `users` gives the user of each query, numbered from 0 without gaps.
        """
        if self.average == "users":
            return self.own_scores(metric, outcome, users)
        inputs = self._inputs(metric, outcome, users)
        return definitions.record(metric).by_user(inputs)

    def own_scores(self, metric: str, outcome: Any, users: Array) -> Array:
        """The metric on each user's own queries; or NaN, where those do not define it."""
        inputs = self._inputs(metric, outcome, users)
        totals, weights = definitions.record(metric).totals(inputs)
        return np.divide(totals, weights, out=np.full(len(totals), np.nan), where=weights > 0)

    def _inputs(self, metric: str, outcome: Any, users: Array) -> definitions.MetricInputs:
        return definitions.MetricInputs(outcome, users, self.parse(metric)[1], self.recipe, self.gauc_weights)

    def describe(self) -> str:
        """The sentences of the methods paragraph that define the metrics."""
        weights = "equally" if self.gauc_weights == "equal" else f"by their {self.gauc_weights}"
        reported = map(definitions.record, self.families)
        names = listing(metric.phrase.format(weights=weights) or metric.label for metric in reported)
        if self.task == "ranking":
            names += f" at {listing(self.cutoffs)}"
            rules = f"{_AVERAGES[self.average]} Tied scores earn the metric's mean over all orders of the tie."
            if self.gains == "graded":
                rules += " An item's gain in NDCG is its grade of relevance."
            if self.recipe == "spec":
                rules += " NDCG is not cut at k."
        elif self.recipe == "spec":
            rules = "A tie counts as a loss and one-class users enter gAUC as 0."
        else:
            rules = "A tie counts one half, and users with one class are left out of gAUC."
        return f"We report {names}; {definitions.label(self.primary)} is the primary metric. {rules}"

    @property
    def _offered(self) -> list[str]:
        return [metric.name for metric in definitions.METRICS if metric.task == self.task]


def clean_cutoffs(cutoffs: Iterable[int] | int) -> tuple[int, ...]:
    given = list(cutoffs) if isinstance(cutoffs, Iterable) and not isinstance(cutoffs, str) else [cutoffs]
    if not given:
        raise InputError("cutoffs is empty. Give at least one, such as [10, 20].")
    return tuple(sorted({require_int("Each cut-off", k, 1) for k in given}))
