"""What the models recommend, apart from whether it is right."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from receval_nb import stats
from receval_nb.common.arrays import Array, count_matrix, distinct
from receval_nb.common.errors import InputError, require_int
from receval_nb.metrics.click_metrics import ratio_by_user
from receval_nb.protocols.item_vectors import squared_lengths
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import Ranks, Run

DIVERSITY_AT = 10


def top_items(results: Outcomes, k: int) -> pd.DataFrame:
    popularity = _popularity(results, k)
    tables = []
    for run in results.runs:
        listed = _listed(run, k)
        query, place = np.nonzero(listed >= 0)
        columns = {"model": run.model, "seed": run.seed, "query": query, "user": results.user_ids[results.users[query]]}
        columns |= {"rank": place + 1, "item": popularity.index[listed[query, place]]}
        if results.traits and results.traits.titles is not None:
            columns["title"] = results.traits.titles[listed[query, place]]
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def beyond_accuracy(results: Outcomes, k: int) -> pd.DataFrame:
    counts = _popularity(results, k).to_numpy()
    rows = []
    if results.study.sampled:
        raise InputError("Lists of sampled candidates say nothing about the catalogue. Leave negatives unset.")
    by_item = {
        "novelty": -np.log2((counts + 1) / (counts.sum() + len(counts))),
        "popularity_bias": counts >= np.sort(counts)[-math.ceil(len(counts) / 10)],
    }
    for model in (model for model in results.models if _has_an_order(results.of(model)[0])):
        lists = [_listed(run, k) for run in results.of(model)]
        covered = np.mean([len(distinct(listed[listed >= 0])) for listed in lists]) / len(counts)
        rows.append([model, f"coverage@{k}", covered, math.nan, math.nan])
        for name, values in by_item.items():
            own = stats.interval([_mean_by_user(listed, values, results) for listed in lists])
            rows.append([model, f"{name}@{k}", *np.clip([own.difference, own.low, own.high], 0, values.max())])
        rows.append([model, f"gini@{k}", np.mean([_gini(each, len(counts)) for each in lists]), math.nan, math.nan])
        if k == DIVERSITY_AT and None not in (known := [run.diversity for run in results.of(model)]):
            rows.append([model, f"diversity@{k}", np.mean(np.array(known)), math.nan, math.nan])
    return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])


def diversity(run: Run, vectors: Sequence[Any]) -> float | None:
    """Return one minus the mean cosine of two items' content within a top-10 list, averaged over the lists."""
    listed = _listed(run, DIVERSITY_AT)
    lists, places = np.nonzero(listed >= 0)
    membership = count_matrix(lists, listed[lists, places], (len(listed), vectors[0].shape[0])).astype(np.float32)
    sizes = np.bincount(lists, minlength=len(listed))
    # The sum of the products of all pairs is the squared length of the vectors' sum, less their own squared lengths.
    products = sum(squared_lengths(membership @ each) - membership @ squared_lengths(each) for each in vectors)
    has_pairs = sizes > 1
    return float(1 - (products / np.maximum(sizes * (sizes - 1), 1))[has_pairs].mean()) if has_pairs.any() else None


def _has_an_order(run: Run) -> bool:
    """Whether a run orders the items at all. One that ties them all, as `random` does, has no meaningful list."""
    assert isinstance(run.outcome, Ranks)
    return bool((run.outcome.tied + 1 != run.outcome.candidates[run.outcome.query]).any())


def _gini(listed: Array, n_items: int) -> float:
    """Return the Gini index of how often each item is listed.

    >>> _gini(np.array([[0, 1], [2, 3]]), 4), _gini(np.array([[0], [0]]), 4)
    (0.0, 0.75)
    """
    counts = np.sort(np.bincount(listed[listed >= 0], minlength=n_items))
    return float((2 * np.arange(1, n_items + 1) - n_items - 1) @ counts / (n_items * max(counts.sum(), 1)))


def _mean_by_user(listed: Array, values: Array, results: Outcomes) -> Array:
    shown, users = listed >= 0, results.users
    totals, sizes = np.bincount(users, (values[listed] * shown).sum(1)), np.bincount(users, shown.sum(1))
    if results.study.measures.average == "users":
        return ratio_by_user(totals / np.maximum(sizes, 1), np.sign(sizes))
    return ratio_by_user(totals, sizes)


def _listed(run: Run, k: int) -> Array:
    assert isinstance(run.outcome, Ranks)
    return run.outcome.top_items[:, :k]


def _popularity(results: Outcomes, k: int) -> pd.Series:
    if require_int("k", k, 1) > results.longest_list > 0:
        raise InputError(
            f"These runs keep each query's top {results.longest_list} items, so k cannot be {k}. Choose a smaller one."
        )
    if not results.longest_list:
        raise InputError("Only next-item results that were made on a Split keep their lists. These have none.")
    assert results.traits is not None
    return results.traits.popularity
