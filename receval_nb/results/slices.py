"""Scores and verdicts within groups of test queries."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples, require_int
from receval_nb.io.ids import TEXT
from receval_nb.results.cautions import ENOUGH_USERS
from receval_nb.results.comparisons import Margin, judged, pair_of
from receval_nb.results.outcomes import Outcomes

#: The name of a trait, or a value for each user's id.
Key: TypeAlias = str | pd.Series | Mapping[Any, Any]

MISSING = "(no value)"
_MOST_GROUPS = 30


def by(results: Outcomes, key: Key, baseline: str, metric: str, groups: int, margin: Margin) -> pd.DataFrame:
    scores, pairs = [], []
    for name, part in split_up(results, key, groups).items():
        scores.append(part.summary(metric).assign(group=name, users=len(part.user_ids), baseline=baseline))
        for model in (model for model in part.models if model != baseline):
            pair = pair_of(part, model, baseline, metric, margin)
            pairs.append(pair._replace(values=testable(part, pair.values)))
    table = pd.concat(scores, ignore_index=True)
    tests = judged(results, pairs, metric).set_axis(table.index[table["model"] != baseline])
    table = table[["group", "users", "model", "metric", "value", "low", "high", "baseline"]].join(
        tests.drop(columns=["negligible", "margin"]).rename(
            columns={"low": "difference_low", "high": "difference_high"}
        )
    )
    return table.assign(verdict=table["verdict"].astype(object).fillna("baseline").astype(TEXT))


def testable(part: Outcomes, values: Array) -> Array:
    """NaN in a group too small for a verdict, where a few equal values would pass for certainty."""
    return values if len(part.user_ids) >= ENOUGH_USERS else values * np.nan


def split_up(results: Outcomes, key: Key, groups: int) -> dict[str, Outcomes]:
    """Numbers are cut into at most `groups` ranges of about equal size. Other values each make a group."""
    require_int("groups", groups, 2)
    values = results.trait(key) if isinstance(key, str) else _of_users(results, key)
    known = values.notna().to_numpy()
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        marks = _ranges(values.to_numpy(float, na_value=np.nan), known, groups)
    else:
        names = values.astype(object).map(str)
        if len(found := sorted(names[known].unique())) > _MOST_GROUPS:
            raise InputError(f"The column has {len(found):,} different values, too many for groups. Merge them first.")
        marks = {name: known & (names == name).to_numpy() for name in found}
    if not known.all():
        marks[MISSING] = marks.get(MISSING, False) | ~known
    return {name: results.where(mark) for name, mark in marks.items()}


def _ranges(values: Array, known: Array, groups: int) -> dict[str, Array]:
    """
    >>> list(_ranges(np.array([1, 1, 1, 1, 2, 3, 8, 9.0]), np.ones(8, bool), 4))
    ['1', '2 to 3', '8 to 9']
    """
    levels = np.unique(values[known])
    tops = (
        levels if len(levels) <= groups else np.quantile(values[known], np.arange(1, groups) / groups, method="lower")
    )
    group = np.searchsorted(np.unique(tops), values)
    marks = {}
    for number in np.unique(group[known]):
        mark = known & (group == number)
        ends = [f"{end:,.6g}" if abs(end) < 1e6 else f"{end:,.15g}" for end in (values[mark].min(), values[mark].max())]
        name = " to ".join(dict.fromkeys(ends))
        marks[f"{name} ({number + 1})" if name in marks else name] = mark
    return marks


def own_column(key: Any) -> pd.Series:
    """A user's own column, indexed by ids as text."""
    if not isinstance(key, pd.Series | Mapping):
        raise InputError(
            f"Group by a name, such as 'history_length', or by a Series indexed by user id, not a {type(key).__name__}."
        )
    column = pd.Series(key)
    column.index = column.index.map(str)
    if column.index.has_duplicates:
        twice = column.index[column.index.duplicated()].unique()
        raise InputError(f"The column has several values for {examples(twice)}. Give one value for each user.")
    return column


def _of_users(results: Outcomes, key: Any) -> pd.Series:
    column = own_column(key)
    values = column.reindex(results.user_ids)
    if values.isna().all():
        raise InputError(
            f"The column has a value for no test user. It names {examples(column.index[:3])}, and the test users are "
            f"like {examples(results.user_ids[:3])}. Index it by user id."
        )
    return values.iloc[results.users].reset_index(drop=True)
