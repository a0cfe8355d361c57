"""Logs whose rows each come with their history, as RecBole's sequential files do."""

from dataclasses import replace

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.io.lists import entries
from receval_nb.io.table import InputTable


def with_first_histories(log: InputTable, parts: Array | None) -> tuple[InputTable, Array | None]:
    """The history of each user's first row becomes events before it, in the same part. Later ones add nothing."""
    order = np.arange(len(log)) if parts is None else np.argsort(parts, kind="stable")
    log = log.take(order)
    histories = entries(log, "history", spaces=True)
    assert histories is not None
    users = log.ids("user").to_numpy(object)
    previous = pd.Series(log.ids("item").to_numpy(object)).groupby(users).shift().to_numpy(object)
    is_first = pd.isna(previous)
    newest = np.array([str(history[-1]) if len(history) else "" for history in histories], dtype=object)
    log.refuse(
        ~is_first & (newest != previous),
        "history",
        "the history does not end with the item of the user's previous row",
        f"List each user's rows oldest first, with none missing; or set ignore=[{log.named['history']!r}].",
    )
    own = [
        [*history, item] if first else [item]
        for history, item, first in zip(histories, log.frame["item"], is_first, strict=True)
    ]
    rows = np.repeat(np.arange(len(log)), list(map(len, own)))
    longer = log.take(rows)
    items = np.array([str(item) for each in own for item in each], dtype=object)
    return replace(longer, frame=longer.frame.assign(item=items)), None if parts is None else parts[order][rows]
