"""When the events of each part happened."""

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.datasets.dataset import FILTERED, PART_NAMES, TRAIN
from receval_nb.datasets.profile import equal_steps
from receval_nb.io.times import as_dates

_STEPS = 60
#: A log without times is shown by this many of each user's last events.
_LAST_EVENTS = 30


def events_over_time(times: Array, parts: Array, scored: Array, cuts: list[int], unit: str) -> pd.DataFrame:
    """Count each part's events, and the `scored` ones, in equal steps. The edge nearest to a cut moves onto it."""
    if unit == "position":
        edges = np.arange(max(times.min(), -_LAST_EVENTS), 1)
    else:
        edges = equal_steps(np.append(times, scored), _STEPS)
        is_kept = (np.abs(edges[:, None] - cuts) >= (edges[1] - edges[0]) / 2).all(axis=1)
        is_kept[[0, -1]] = True
        edges = np.union1d(edges[is_kept], np.array(cuts, dtype=np.int64))
    parts = np.where(parts == FILTERED, TRAIN, parts)
    groups = {PART_NAMES[part]: times[parts == part] for part in np.flatnonzero(np.bincount(parts))}
    steps = {"start": as_dates(edges[:-1], unit), "end": as_dates(edges[1:], unit)}
    tables = [
        pd.DataFrame({"part": part, **steps, "events": np.diff(np.searchsorted(np.sort(own), edges))})
        for part, own in (groups | {"scored": scored}).items()
    ]
    return pd.concat(tables, ignore_index=True)


def places_from_the_end(users: Array) -> Array:
    """Return -1 for each user's last event, -2 for the one before it, and so on. The events are sorted by user."""
    return np.arange(len(users)) - np.cumsum(np.bincount(users))[users]
