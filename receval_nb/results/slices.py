"""Scores and verdicts within groups of test queries."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples, require_choice, require_int
from receval_nb.io.columns import is_usual
from receval_nb.io.ids import TEXT
from receval_nb.results.cautions import ENOUGH_USERS
from receval_nb.results.comparisons import Margin, compare_pairs, pair_of
from receval_nb.results.outcomes import Outcomes

#: The name of a trait or a column, or a value for each user's id.
#: A Series whose index is named "item" has a value for each item's id.
Key: TypeAlias = str | pd.Series | Mapping[Any, Any]

#: The most ranges to cut numbers into, or the values at which new ranges start.
Groups: TypeAlias = int | Sequence[float]
MISSING = "(no value)"
_MOST_GROUPS = 30


def by(results: Outcomes, key: Key, baseline: str, metric: str, groups: Groups, margin: Margin) -> pd.DataFrame:
    scores, pairs = [], []
    for name, part in in_groups(results, key, groups).items():
        scores.append(part.summary(metric).assign(group=name, users=len(part.user_ids), baseline=baseline))
        for model in (model for model in part.models if model != baseline):
            pair = pair_of(part, model, baseline, metric, margin)
            pairs.append(pair._replace(is_testable=pair.is_testable and len(part.user_ids) >= ENOUGH_USERS))
    table = pd.concat(scores, ignore_index=True)
    tests = compare_pairs(pairs, metric).set_axis(table.index[table["model"] != baseline])
    table = table[["group", "users", "model", "metric", "value", "low", "high", "baseline"]].join(
        tests.drop(columns=["negligible", "margin"]).rename(
            columns={"low": "difference_low", "high": "difference_high"}
        )
    )
    return table.assign(verdict=table["verdict"].astype(object).fillna("baseline").astype(TEXT))


def in_groups(results: Outcomes, key: Key, groups: Groups) -> dict[str, Outcomes]:
    """Return the results in each group. Numbers are cut into ranges, and other values each make a group."""
    values = _named(results, key) if isinstance(key, str) else _of_queries(results, indexed_by_text(key))
    known = values.notna().to_numpy()
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)
        if isinstance(groups, Iterable):
            masks = _between(numbers, known, groups)
        else:
            masks = _ranges(numbers, known, require_int("groups", groups, 2))
    elif isinstance(groups, Iterable):
        raise InputError("edges cut numbers into ranges, and this grouping has no numbers. Leave edges out.")
    else:
        names = values.astype(object).map(str)
        if len(found := sorted(names[known].unique())) > _MOST_GROUPS:
            raise InputError(f"The column has {len(found):,} different values, too many for groups. Merge them first.")
        masks = {name: known & (names == name).to_numpy() for name in found}
    if not known.all():
        masks[MISSING] = masks.get(MISSING, False) | ~known
    is_by_query = len(values) == len(results.users)
    return {name: (results.where if is_by_query else results.where_targets)(mask) for name, mask in masks.items()}


def _named(results: Outcomes, name: str) -> pd.Series:
    """Return a trait, which has a value for each query; or a column, which has one for each target."""
    if results.traits and name not in (traits := [*results.traits.queries, "cold_item"]):
        require_choice("A trait or column of these queries", name, [*traits, *results.traits.columns])
        return results.target_rows[name]
    return results.trait(name)


def _between(values: Array, known: Array, edges: Sequence[float]) -> dict[str, Array]:
    """Cut values at the given edges, and return a mask for each range.

    >>> list(_between(np.array([1, 5, 19, 20.0]), np.ones(4, bool), [5, 20]))
    ['under 5', '5 to under 20', '20 or more']
    """
    given = np.array(list(edges))
    if (
        given.ndim != 1
        or not len(given)
        or given.dtype.kind not in "iuf"
        or not (np.diff(given, prepend=-np.inf) > 0).all()
    ):
        raise InputError(f"edges must be rising numbers, such as [5, 20], not {edges!r}.")
    inner = [f"{low:,g} to under {high:,g}" for low, high in itertools.pairwise(given)]
    names = [f"under {given[0]:,g}", *inner, f"{given[-1]:,g} or more"]
    group = np.searchsorted(given, values, side="right")
    return {names[number]: known & (group == number) for number in np.unique(group[known])}


def _ranges(values: Array, known: Array, groups: int) -> dict[str, Array]:
    """Cut values at their quantiles, and return a mask for each range.

    >>> list(_ranges(np.array([1, 1, 1, 1, 2, 3, 8, 9.0]), np.ones(8, bool), 4))
    ['1', '2 to 3', '8 to 9']
    """
    levels = np.unique(values[known])
    tops = (
        levels if len(levels) <= groups else np.quantile(values[known], np.arange(1, groups) / groups, method="lower")
    )
    group = np.searchsorted(np.unique(tops), values)
    masks = {}
    for number in np.unique(group[known]):
        mask = known & (group == number)
        ends = [f"{end:,.6g}" if abs(end) < 1e6 else f"{end:,.15g}" for end in (values[mask].min(), values[mask].max())]
        name = " to ".join(dict.fromkeys(ends))
        masks[f"{name} ({number + 1})" if name in masks else name] = mask
    return masks


def indexed_by_text(key: Any) -> pd.Series:
    """Validate a Series or mapping to group by, and turn the ids in its index into text."""
    if not isinstance(key, pd.Series | Mapping):
        raise InputError(
            f"Group by a name, such as 'history_length', or by a Series indexed by user id, not a {type(key).__name__}."
        )
    column = pd.Series(key)
    column.index = column.index.map(str)
    if column.index.has_duplicates:
        twice = column.index[column.index.duplicated()].unique()
        raise InputError(f"The column has several values for {examples(twice)}. Give one value for each id.")
    return column.rename_axis("item") if is_usual(column.index.name, "item") else column


def _of_queries(results: Outcomes, column: pd.Series) -> pd.Series:
    if column.index.name == "item":
        return _of_targets(results, column)
    if not is_usual(column.index.name, "user") and _looks_like_items(results, column.index):
        raise InputError(
            "The Series' index fits the items' ids better than the users'. Say which they are: "
            "series.rename_axis('item') groups by the target, and series.rename_axis('user') by the user."
        )
    return _of_users(results, column)


def _looks_like_items(results: Outcomes, ids: pd.Index) -> bool:
    """Whether the ids match the items better than the users. They can match both where both are numbered from 1."""
    if results.traits is None:
        return False
    users, items = results.user_ids, results.traits.popularity.index
    could_be_users = users.isin(ids).all() and len(ids) <= results.study.origin.steps[0].users
    user_likeness, item_likeness = (len(ids.intersection(own)) / len(ids.union(own)) for own in (users, items))
    return not could_be_users and item_likeness > user_likeness


def _of_targets(results: Outcomes, column: pd.Series) -> pd.Series:
    if "item" not in results.target_rows:
        raise InputError(
            "Grouping by item needs the targets, and these results came without them. Run the experiment again, or "
            "group by user."
        )
    items = results.target_rows["item"]
    values = column.reindex(items).reset_index(drop=True)
    if values.isna().all():
        raise InputError(
            f"The column has a value for no test target. It names {examples(column.index[:3])}, and the items are "
            f"like {examples(items[:3])}. Index it by item id."
        )
    return values


def _of_users(results: Outcomes, column: pd.Series) -> pd.Series:
    values = column.reindex(results.user_ids)
    if values.isna().all():
        raise InputError(
            f"The column has a value for no test user. It names {examples(column.index[:3])}, and the test users are "
            f"like {examples(results.user_ids[:3])}. Index it by user id."
        )
    return values.iloc[results.users].reset_index(drop=True)
