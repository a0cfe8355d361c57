"""The study again in consecutive test periods, where no model sees a later event; and their pooled comparison."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from receval_nb.checks.check import Check, Plan, Study, cause_of, claims_under
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_int
from receval_nb.common.option_types import Names
from receval_nb.protocols.time_periods import period_protocols
from receval_nb.results import Margin, Results

POOLED = "All periods, pooled"


class Periods(Check):
    """The same models in consecutive test periods, each tuned and trained on its own past."""

    NAME = "periods"

    @staticmethod
    def plan(study: Study, *, periods: int = 0, period_models: Names = ()) -> Plan | None:
        """Split the data for consecutive test periods. A period that cannot be tested is skipped, with its reason."""
        models = study.named(period_models)
        if not require_int("periods", periods, 0):
            if models:
                raise InputError("period_models has no effect without periods. Set periods=3, or remove period_models.")
            return None
        if models and study.focus in study.models and study.focus not in models:
            raise InputError(f"The periods test the claim, so period_models needs the focus {study.focus!r}. Add it.")
        if study.fold.study.is_validation:  # the periods would read the test's events
            return None
        if study.data is None:
            raise InputError("Periods need the data. Give the experiment the Dataset that was split.")
        splits, skipped = {}, {}
        protocols = period_protocols(study.split.protocol, study.data, periods, given=study.split.given_protocol)
        for number, protocol in enumerate(protocols, 1):
            name = f"Period {number} (from {str(protocol.test_from).partition(' ')[0]})"
            try:
                splits[name] = study.make_split(protocol)
            except InputError as error:
                skipped[name] = cause_of(error)
        if not splits:
            name, reason = skipped.popitem()
            raise InputError(f"Even {name} cannot be tested: {reason}. Lower the filter, or set periods to 0.")
        models = models or list(study.models)
        return Plan(models, splits=splits, skipped=skipped, excluded=study.fixed_among(models))

    def tables(self, focus: str, reference: str, margin: Margin) -> dict[str, pd.DataFrame]:
        return {self.NAME: self.summary(focus, reference=reference, margin=margin)}

    def summary(self, focus: str = "", *, reference: str = "", margin: Margin = None) -> pd.DataFrame:
        """Test the study's claim in each period, and in all together with each user as one unit.

        Parameters
        ----------
        focus, reference, margin
            As for `Results.claim`. Without any focus, the study's best model is judged.

        Returns
        -------
        DataFrame
            condition, users, and the columns of `Results.claim`. The first row is the study's own, and the last is
            the pooled one. A period of under 30 users gets no verdict.
        """
        conditions = dict(self.results)
        if conditions and self.own.checks[self.NAME].shares_user_ids:
            conditions[POOLED] = self.pooled
        return claims_under(self.own, conditions, focus, reference, margin)

    @property
    def pooled(self) -> Results:
        """All periods as one set of results, in which each user is one unit."""
        return _Pooled(list(self.results.values()))


class _Pooled(Results):
    """Several periods as one set of results, as far as a claim needs them."""

    def __init__(self, periods: Sequence[Results]) -> None:
        first = periods[0]
        runs = [run for run in first.runs if all(run.model in each.models for each in periods)]
        failures = [failure for each in periods for failure in each.failures]
        super().__init__(
            first.study, first.users, first.user_ids, runs, cells=first.cells, failures=failures, focus=first.focus
        )
        self.user_ids = first.user_ids.append([each.user_ids for each in periods]).unique()
        self._periods = periods

    def values(self, model: str, metric: str) -> Array:
        return pooled_values(
            [each.values(model, metric) for each in self._periods],
            [self.user_ids.get_indexer(each.user_ids) for each in self._periods],
            [len(each.user_ids if each.study.measures.average == "users" else each.users) for each in self._periods],
        )


def pooled_values(values: Sequence[Array], users: Sequence[Array], weights: Sequence[float]) -> Array:
    """Return one seeds-by-users array, whose mean is the weighted mean of the periods' scores.

    A user's value is that mean plus the user's influence on it, summed over the periods that have them. So a user who
    recurs counts once in the variance, and a difference between the periods' levels does not count at all. `users`
    has, for each period, the number of each column's user.

    >>> pooled_values([np.array([[1.0, 0]]), np.array([[1.0, 1]])], [np.array([0, 1]), np.array([1, 2])], [1, 1])
    array([[1.125, 0.375, 0.75 ]])
    """
    everyone = 1 + max(int(each.max()) for each in users)
    pooled = np.zeros((max(map(len, values)), everyone))
    for own, places, weight in zip(values, users, np.divide(weights, sum(weights)), strict=True):
        score = own.mean(axis=1, keepdims=True)
        pooled += weight * score
        pooled[:, places] += weight * (own - score) * everyone / len(places)
    return pooled
