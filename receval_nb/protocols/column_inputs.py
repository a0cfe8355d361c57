"""A dataset's columns as models get them, and the events that `predict` chooses by their columns."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples, suggest
from receval_nb.common.words import listing
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.log_rows import normalised

#: For each column, the values that make an event a target.
Predict = Mapping[str, tuple[str, ...]]


class Numbered(NamedTuple):
    """Columns as arrays, and for each column of categories those that training saw, in the order of their numbers."""

    values: dict[str, Array]
    categories: dict[str, pd.Index]


def numbered(columns: pd.DataFrame | None, is_training: Array) -> Numbered:
    """Number the categories of the training rows from 0. The next number stands for all others, and for missing values.

    >>> frame = pd.DataFrame({"kind": pd.Categorical(["view", "buy", "cart", None])})
    >>> numbered(frame, np.array([True, True, False, True])).values
    {'kind': array([1, 0, 2, 2], dtype=int32)}
    """
    found = Numbered({}, {})
    for name, column in () if columns is None else columns.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.cat.codes.to_numpy()
            is_known = np.bincount(codes[is_training & (codes >= 0)], minlength=len(column.cat.categories)) > 0
            numbers = np.where(is_known, np.cumsum(is_known) - 1, is_known.sum())
            found.values[name] = np.append(numbers, is_known.sum()).astype(np.int32)[codes]
            found.categories[name] = column.cat.categories[is_known]
        else:
            found.values[name] = column.to_numpy()
    return found


def require_event_columns(data: Dataset, names: Iterable[str], option: str) -> None:
    known = [] if data.event_columns is None else list(data.event_columns)
    for name in names:
        if name not in known:
            hint = suggest(name, known) if known else ""
            raise InputError(
                f"{option} names the column {name!r}, which the data does not give to models. Read the log with "
                f"event_columns=[{name!r}]. {hint}".strip()
            )


def clean_predict(given: Any) -> Predict | None:
    """
    >>> clean_predict({"behaviour": "buy", "rating": [4, 5.0]})
    {'behaviour': ('buy',), 'rating': ('4', '5')}
    """
    if given is None or given == {}:
        return None
    if not isinstance(given, Mapping):
        raise InputError(f"predict must name a column and its values, like {{'behaviour': ['buy']}}, not {given!r}.")
    lists = {
        name: each if isinstance(each, Iterable) and not isinstance(each, str) else [each]
        for name, each in given.items()
    }
    return {str(name): tuple(map(normalised, values)) for name, values in lists.items()}


def predicted_events(data: Dataset, predict: Predict) -> Array:
    """Mark the events that have one of the wanted values in each of these columns."""
    require_event_columns(data, predict, "predict")
    assert data.event_columns is not None
    is_predicted = np.ones(len(data.users), dtype=bool)
    for name, wanted in predict.items():
        codes, present = pd.factorize(data.event_columns[name])
        texts = [normalised(value) for value in present]
        if absent := [value for value in wanted if value not in texts] if wanted else ["nothing"]:
            raise InputError(f"No event has {examples(absent)} as its {name}. Choose among {examples(texts, 12)}.")
        is_predicted &= np.append(np.isin(texts, wanted), False)[codes]
    if not is_predicted.any():
        raise InputError(f"No event is one {predict_in_words(predict)}. Allow more values in predict.")
    return is_predicted


def predict_in_words(predict: Predict) -> str:
    return listing(f"whose {name} is {' or '.join(values)}" for name, values in predict.items())


def require_no_giveaway(data: Dataset, name: str, *, has_sampled_negatives: bool) -> None:
    """Refuse a column of click rows from which a model could read the label."""
    assert data.event_columns is not None
    codes, values = pd.factorize(data.event_columns[name], use_na_sentinel=False)
    if has_sampled_negatives:
        by_item = pd.Series(codes).groupby(data.items).agg(["size", "nunique"]).query("size > 2")
        if len(values) > 1 and len(by_item) >= 10 and (by_item["nunique"] == 1).mean() > 0.9:
            raise InputError(
                f"The column {name!r} describes the item. A sampled negative would carry the clicked item's value, "
                "which gives the label away. Leave it out of row_columns, and give it as item_features or attributes."
            )
    elif data.labels is not None and len(codes) >= 20 * len(values) > 20:
        rates = pd.Series(data.labels).groupby(codes).agg(["size", "mean"])
        if rates["mean"].isin((0, 1)).all() or ((rates["mean"] == 1) & (rates["size"] >= 50)).any():
            raise InputError(
                f"A value of the column {name!r} always comes with a click, so it is not known beforehand. Leave it "
                "out of row_columns."
            )
