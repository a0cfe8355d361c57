"""What the models recommend, apart from whether it is right."""

import math

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, distinct
from receval_nb.common.errors import InputError, require_int
from receval_nb.metrics.click_metrics import ratio_by_user
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import Ranks, Run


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
    for model in results.models:
        lists = [_listed(run, k) for run in results.of(model)]
        covered = np.mean([len(distinct(listed[listed >= 0])) for listed in lists]) / len(counts)
        rows.append([model, f"coverage@{k}", covered, math.nan, math.nan])
        for name, values in by_item.items():
            own = results.interval([_mean_by_user(listed, values, results.users) for listed in lists])
            rows.append([model, f"{name}@{k}", *np.clip([own.difference, own.low, own.high], 0, values.max())])
    return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])


def _mean_by_user(listed: Array, values: Array, users: Array) -> Array:
    shown = listed >= 0
    return ratio_by_user(np.bincount(users, (values[listed] * shown).sum(1)), np.bincount(users, shown.sum(1)))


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
