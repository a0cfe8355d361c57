"""The interface of a check: it plans before any training, runs after the study, and summarises its results."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Names
from receval_nb.datasets.dataset import Dataset
from receval_nb.models.lookup import ModelEntry, is_fixed, named
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.split import Split
from receval_nb.results import Margin, Results
from receval_nb.results.cautions import ENOUGH_USERS
from receval_nb.results.claims import CLAIM, can_claim
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.outcomes import Conditions

OWN = "as reported"


class Study(NamedTuple):
    """What a check plans from. Nothing has been trained yet."""

    data: Dataset | None
    split: Split
    #: The fold that the study scores: the split itself, or its validation fold.
    fold: Fold
    models: Mapping[str, ModelEntry]
    focus: str
    #: Splits the data under another protocol.
    make_split: Callable[[Any], Split]

    def named(self, names: Names) -> list[str]:
        """Return the models that have these names, or all of them for "all". An unknown name is refused."""
        return named(names, list(self.models), "A model to check")

    def fixed_among(self, models: Sequence[str]) -> dict[str, str]:
        """Return those of the models that cannot answer another split, each with the reason."""
        reason = "its predictions were made for the study's own split alone"
        return {name: reason for name in models if is_fixed(self.models[name])}


@dataclass(frozen=True)
class Plan:
    """What a check will run."""

    #: The models that were named for it.
    models: Sequence[str]
    #: The folds on which they are scored at the study's settings, by name. Folds with its training data share its fits.
    folds: Mapping[str, Fold] = field(default_factory=dict)
    #: The splits on which they are tuned and trained again, by name.
    splits: Mapping[str, Split] = field(default_factory=dict)
    #: Why each other condition cannot be tried, and why each of some models cannot take part.
    skipped: Mapping[str, str] = field(default_factory=dict)
    excluded: Mapping[str, str] = field(default_factory=dict)
    #: Whatever else the check's own `run` needs.
    details: Any = None

    @property
    def able_models(self) -> list[str]:
        return [name for name in self.models if name not in self.excluded]


class Trainer(Protocol):
    """What the experiment does for a check, once the study itself has been scored."""

    #: The study's own results, and its models at their chosen settings.
    results: Results
    models: Mapping[str, ModelEntry]

    def scored(self, name: str, fold: Fold, plan: Plan) -> Results:
        """Return the results on one of the plan's `folds`."""

    def repeated(self, name: str, split: Split, models: Sequence[str]) -> Results:
        """Tune, train and test these models on one of the plan's `splits`."""

    def trained(self, fold: Fold, models: Mapping[str, ModelEntry]) -> Results:
        """Train and score other models than the study's."""


def cause_of(error: InputError) -> str:
    """Return why a split cannot be made, without the advice on it."""
    return Caution.of(error.faults[0]).fact.rstrip(".")


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A subclass gives `NAME`, `plan` and `summary`. An instance holds what the check ran."""

    #: Its key in `Results.checks`, and the attribute of an experiment that gives it.
    NAME: ClassVar[str]

    #: The study's own results.
    own: Results
    #: The results under each of the check's conditions.
    results: Mapping[str, Results]
    #: Why each other condition could not be tried.
    skipped: Mapping[str, str]

    #: Takes a `Study` and the check's keywords, and returns a `Plan`; or None, if there is nothing to run.
    plan: ClassVar[Callable[..., Plan | None]]

    @classmethod
    def keywords(cls) -> list[str]:
        """Return the options of `rv.Experiment` that belong to this check."""
        return list(inspect.signature(cls.plan).parameters)[1:]

    @classmethod
    def run(cls, plan: Plan, trainer: Trainer) -> Conditions:
        """Return the results under each of the plan's conditions."""
        models = plan.able_models
        results: dict[str, Results] = {}
        if any(name in trainer.results.models for name in models):
            results |= {name: trainer.scored(name, fold, plan) for name, fold in plan.folds.items()}
        if models:
            results |= {name: trainer.repeated(name, split, models) for name, split in plan.splits.items()}
        return Conditions(results, {**plan.skipped, **plan.excluded})

    @classmethod
    def of(cls, results: Results) -> Self | None:
        """Return this check of the results, if it was asked for."""
        ran = results.checks.get(cls.NAME)
        return ran and cls(results, ran.results, ran.skipped)

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def tables(self, focus: str, reference: str, margin: Margin) -> dict[str, pd.DataFrame]:
        """Return the tables that a report stores and verifies, by their names."""
        return {self.NAME: self.summary()}

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)

    def _repr_html_(self) -> str:
        return f'<div class="mathjax_ignore">{self.summary().to_html(index=False)}</div>'


def claims_under(
    own: Results, conditions: Mapping[str, Results], focus: str, reference: str, margin: Margin
) -> pd.DataFrame:
    """Return the study's claim, and the same claim under each condition that has the focus and a rival.

    Without a focus, the model that leads the study's own results is followed through the other conditions.
    """
    focus = focus or (own.focus if own.focus in (*own.models, *own.grid_columns) else "")
    followed = focus or in_order_of_score(own)[0]
    rows = []
    for name, results in {OWN: own, **conditions}.items():
        if can_claim(results, judged := focus if results is own else followed):
            column = reference if judged in results.grid_columns else ""
            row = results.claim(judged, reference=column, margin=margin).iloc[0].to_dict()
            if results is not own and len(results.user_ids) < ENOUGH_USERS:
                row |= {"p": math.nan, "verdict": "undefined", "negligible": False, "caution": "too few users"}
            rows.append(row | {"condition": name, "users": len(results.user_ids)})
    return pd.DataFrame(rows, columns=["condition", "users", *CLAIM])
