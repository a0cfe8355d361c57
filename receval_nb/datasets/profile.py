"""The shape of a log, as small tables."""

import itertools

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, pair_keys, run_starts
from receval_nb.io.times import PER_SECOND, as_dates

#: The log's span is cut into this many equal steps: for its activity, and for its most popular items.
_ACTIVITY_STEPS, _TURNOVER_STEPS = 60, 12
MOST_POPULAR = 50
#: Each range of gaps, with the number of seconds at which it ends.
_GAPS = {"< 1 min": 60, "< 1 hour": 3_600, "< 1 day": 86_400, "< 1 week": 604_800, "< 30 days": 2_592_000}


def profile(users: Array, items: Array, times: Array, time_unit: str) -> dict[str, pd.DataFrame]:
    """Return the tables that `Dataset.profile` describes."""
    order = np.lexsort((times, users))
    users, items, times = users[order], items[order], times[order]
    is_first = changes(users)
    tables = {
        "history_lengths": history_lengths(users),
        "long_tail": long_tail(items),
        "repeats": _repeats(users, items),
    }
    if time_unit != "position":
        tables["activity"] = _activity(times, is_first, time_unit)
        tables["gaps"] = _gaps(np.diff(times)[~is_first[1:]], time_unit)
        tables["turnover"] = _turnover(items, times, time_unit)
    return tables


def history_lengths(users: Array) -> pd.DataFrame:
    lengths, counts = np.unique(np.bincount(users), return_counts=True)
    return pd.DataFrame({"events": lengths[lengths > 0], "users": counts[lengths > 0]})


def long_tail(items: Array) -> pd.DataFrame:
    counts = np.sort(np.bincount(items))[::-1]
    return pd.DataFrame({"rank": np.arange(1, np.count_nonzero(counts) + 1), "events": counts[counts > 0]})


def equal_steps(times: Array, steps: int) -> Array:
    """Return the starts of about this many equal steps that cover the times, and the end of the last.

    >>> equal_steps(np.array([10, 11, 15]), 3).tolist(), equal_steps(np.array([7]), 3).tolist()
    ([10, 12, 14, 16], [7, 8])
    """
    first, span = int(times.min()), int(times.max()) - int(times.min()) + 1
    # A step is a whole number of the clock's ticks. Otherwise a log of whole days has more days in some steps.
    tick = max(int(np.gcd.reduce(times - first)), 1)
    width = -(-span // (steps * tick)) * tick
    return first + width * np.arange(-(-span // width) + 1)


def _activity(times: Array, is_first: Array, unit: str) -> pd.DataFrame:
    edges = equal_steps(times, _ACTIVITY_STEPS)
    step = (times - edges[0]) // (edges[1] - edges[0])
    counts = {"events": np.bincount(step), "new_users": np.bincount(step[is_first], minlength=len(edges) - 1)}
    return pd.DataFrame({"start": as_dates(edges[:-1], unit), "end": as_dates(edges[1:], unit), **counts})


def _gaps(gaps: Array, unit: str) -> pd.DataFrame:
    limits = {name: seconds * PER_SECOND[unit] for name, seconds in _GAPS.items()} if unit in PER_SECOND else {}
    names = ["tied", *limits, "longer" if limits else "later"]
    counts = np.bincount(np.searchsorted([1, *limits.values()], gaps, side="right"), minlength=len(names))
    return pd.DataFrame({"gap": names, "events": counts, "share": counts / max(len(gaps), 1)})


def _repeats(users: Array, items: Array) -> pd.DataFrame:
    is_repeat = pd.Index(pair_keys(users, items, int(items.max()) + 1)).duplicated()
    earlier_events = np.arange(len(users)) - run_starts(users)
    doublings = np.frexp(earlier_events)[1]  # 0 for a user's first event, then 1, 2 to 3, 4 to 7 and so on
    events, repeats = np.bincount(doublings)[1:], np.bincount(doublings, is_repeat)[1:].astype(np.int64)
    least = 2 ** np.arange(len(events))
    return pd.DataFrame({"earlier_events": least, "events": events, "repeats": repeats, "share": repeats / events})


def _turnover(items: Array, times: Array, unit: str) -> pd.DataFrame:
    edges = equal_steps(times, _TURNOVER_STEPS)
    step = (times - edges[0]) // (edges[1] - edges[0])
    counts = [np.bincount(items[step == number], minlength=int(items.max()) + 1) for number in range(len(edges) - 1)]
    tops = [np.argsort(-each, kind="stable")[: min(MOST_POPULAR, np.count_nonzero(each))] for each in counts]
    new = [
        1 - np.isin(now, then).mean() if len(now) and len(then) else np.nan for then, now in itertools.pairwise(tops)
    ]
    return pd.DataFrame({"start": as_dates(edges[1:-1], unit), "new_share": np.array(new, dtype=float)})
