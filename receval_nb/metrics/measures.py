"""Which metrics a study reports, and by which definitions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from receval_nb.common.errors import InputError, require_choice, require_int
from receval_nb.common.words import listing
from receval_nb.metrics.click import GAUC_WEIGHTS
from receval_nb.metrics.ranking import RECIPES

RANKING = {"recall": "Recall", "ndcg": "NDCG", "mrr": "MRR"}
CLICK = {"auc": "AUC", "gauc": "gAUC", "logloss": "Logloss"}


@dataclass(frozen=True, kw_only=True)
class Measures:
    """
    >>> Measures(task="ranking", cutoffs=(5,)).names
    ['recall@5', 'ndcg@5', 'mrr@5']
    """

    task: str
    cutoffs: tuple[int, ...] = ()
    primary: str = ""
    recipe: str = "paper"
    gauc_weights: str = "rows"

    def __post_init__(self) -> None:
        require_choice("recipe", self.recipe, RECIPES)
        require_choice("gauc_weights", self.gauc_weights, GAUC_WEIGHTS)
        usual = "auc"
        if self.task == "ranking":
            object.__setattr__(self, "cutoffs", clean_cutoffs(self.cutoffs))
            usual = f"recall@{10 if 10 in self.cutoffs else self.cutoffs[0]}"
        object.__setattr__(self, "primary", str(self.primary or usual).lower())
        require_choice("metric", self.primary, self.names)

    @property
    def names(self) -> list[str]:
        return list(CLICK) if self.task == "click" else [f"{m}@{k}" for k in self.cutoffs for m in RANKING]

    def parse(self, metric: str) -> tuple[str, int]:
        """The metric's family and cut-off; the cut-off of a click metric is 0."""
        if self.task == "click":
            require_choice("metric", metric, list(CLICK))
            return metric, 0
        if not (match := re.fullmatch(r"(recall|ndcg|mrr)@([1-9]\d*)", metric)):
            raise InputError(f"{metric!r} is not a ranking metric. Write it like recall@10, ndcg@20 or mrr@5.")
        return match[1], int(match[2])

    def describe(self) -> str:
        """The sentences of the methods paragraph that define the metrics."""
        primary = f"{label(self.primary)} is the primary metric."
        literal = self.recipe == "spec"
        if self.task == "ranking":
            ndcg = " NDCG follows the STEN spec's literal recipe and is not cut at k." if literal else ""
            return (
                f"We report Recall, NDCG and MRR at {listing(self.cutoffs)}; {primary} "
                f"Tied scores earn the metric's mean over all orders of the tie.{ndcg}"
            )
        weights = "equally" if self.gauc_weights == "equal" else f"by their {self.gauc_weights}"
        rules = (
            "Following the CAPE spec's literal recipe, a tie counts as a loss and one-class users enter gAUC as 0."
            if literal
            else "A tie counts one half, and users with one class are left out of gAUC."
        )
        return (
            f"We report pooled AUC, gAUC with users weighted {weights}, and logloss with probabilities "
            f"clipped at 1e-7; {primary} {rules}"
        )


def clean_cutoffs(cutoffs: Iterable[int] | int) -> tuple[int, ...]:
    given = list(cutoffs) if isinstance(cutoffs, Iterable) and not isinstance(cutoffs, str) else [cutoffs]
    if not given:
        raise InputError("cutoffs is empty. Give at least one, such as [10, 20].")
    return tuple(sorted({require_int("Each cut-off", k, 1) for k in given}))


def label(metric: str) -> str:
    """
    >>> label("ndcg@10"), label("gauc")
    ('NDCG@10', 'gAUC')
    """
    family, at, k = metric.partition("@")
    return (RANKING | CLICK)[family] + at + k


def direction(metric: str) -> int:
    """1 if higher is better, -1 if lower is."""
    return -1 if metric == "logloss" else 1
