"""What the checks share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.protocols.split import Split
from receval_nb.results import Margin, Results
from receval_nb.results.cautions import ENOUGH_USERS
from receval_nb.results.claims import CLAIM, can_claim
from receval_nb.results.comparisons import in_order_of_score

OWN = "as reported"


class Plan(NamedTuple):
    """The splits that a check will score, by their names; and why each of the rest cannot be tried."""

    splits: dict[str, Split]
    skipped: dict[str, str]


def cause_of(error: InputError) -> str:
    """Return why a split cannot be made, without the advice on it."""
    return Caution.of(error.faults[0]).fact.rstrip(".")


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    #: Its key in `Results.checks`.
    NAME: ClassVar[str]

    #: The study's own results.
    own: Results
    #: The results under each of the check's conditions.
    results: Mapping[str, Results]
    #: Why each other condition could not be tried.
    skipped: Mapping[str, str]

    @classmethod
    def of(cls, results: Results) -> Self | None:
        """Return this check of the results, if it was asked for."""
        ran = results.checks.get(cls.NAME)
        return ran and cls(results, ran.results, ran.skipped)

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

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
