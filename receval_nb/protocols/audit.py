"""The audit of a split: could a gain be a leak, or an artefact of the data?"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, distinct, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.graph import GRAPH_CHECK, NOISE, graph_overlap
from receval_nb.datasets.id_order import rising_share
from receval_nb.protocols.account import STEPS, Fate, Rows, events_to_predict, losses
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.shared_options import Protocol
from receval_nb.protocols.timeline import Timeline

#: Under this share, a fault is too rare to flag.
_NOTABLE = 0.01
#: From this share on, some faults become warnings.
MANY = 0.05
#: Past this share, what is usual in a log is the rule, and so a concern.
MOST = 0.5
_NO_TIMES = "The data has no times, only each user's order."
_NO_GRAPH = "There is no friend graph."
_FUTURE = "training events later than test events"
_SORTED_TIES = "ties that follow item-id order"
_SHARED_ROWS = "rows shared between parts"
_BACKWARDS = "held-out events before their input"
LATE_LINKS = "friendships undated or made after the query"
REPEATS = "targets already in the history"
COLD_TARGETS = "cold targets"
COLD_USERS = "cold users"
TIED_TARGETS = "targets tied in time with the input"
UNSCORED = "events that cannot be scored"
EARLY_ITEMS = "items in the catalogue before their first event"
_CERTAIN_ITEMS = "rare items in a log that came filtered"
#: The checks that are about leaks. The others are about the data.
_LEAKS = (_FUTURE, _SORTED_TIES, _SHARED_ROWS, _BACKWARDS, LATE_LINKS, EARLY_ITEMS, _CERTAIN_ITEMS)


class Check(NamedTuple):
    """`status` is "warning", which the report's opening states in full; "caution"; "clear"; or "not applicable"."""

    check: str
    status: str
    share: float | None
    found: str
    advice: str = ""


def caution_of(check: Mapping[str, Any]) -> Caution:
    """Return what a row of the audit found, as a caution."""
    return Caution(check["found"], check["advice"], "leaks" if check["check"] in _LEAKS else "data", check["check"])


class Audit(pd.DataFrame):
    """A row for each `Check`. A notebook shows its sentences whole, where pandas would cut the advice off."""

    def _repr_html_(self) -> str:
        return self.to_html(index=False, na_rep="", float_format="{:.1%}".format)


def target_facts(train: Train, items: Array, times: Array, repeated: Array, tied: Array | None) -> dict[str, float]:
    """Counts over the test targets. Each has an item and a time, and may be `repeated`, or `tied` with its input."""
    facts: dict[str, float] = {
        "targets": len(items),
        "repeated_targets": int(repeated.sum()),
        "cold_targets": int((~np.isin(items, train.items)).sum()),
    }
    if tied is not None:
        facts["tied_targets"] = int(tied.sum())
    if train.time_unit != "position":
        later = len(train.times) - np.searchsorted(np.sort(train.times), times, side="right")
        facts |= {
            "later_training_share": float(later.mean() / len(train.times)),
            "most_later_training_events": int(later.max()),
        }
    return facts


def catalogue_facts(
    protocol: Protocol, line: Timeline, data: Dataset, train: Train, scored_times: Array
) -> dict[str, float]:
    """Count the items whose place in the catalogue says something of the future.

    Under other holdouts, training itself holds the future. Labelled rows, and negatives by time, use no catalogue.
    """
    uses_catalogue = train.task == "ranking" or (protocol.negatives and getattr(protocol, "sampling", "") != "time")
    if protocol.holdout not in ("time", "given") or data.time_unit == "position" or not uses_catalogue:
        return {}
    has_event = np.bincount(data.items[data.times < scored_times.min()], minlength=train.n_items) > 0
    has_event[train.items] = True
    training_period = data.times <= train.times.max()
    is_rare = np.bincount(data.items[training_period], minlength=train.n_items) < line.earlier_filter
    return {
        "early_items": 0 if line.arrivals is not None else int((~has_event).sum()),
        "earlier_item_filter": line.earlier_filter,
        "items_under_earlier_filter": int(is_rare.sum()),
    }


def audit(
    protocol: Protocol, data: Dataset, train: Train, queries: Queries, facts: Mapping[str, float], funnel: Rows
) -> list[Check]:
    return [
        _future(facts),
        *_catalogue(facts, train.n_items),
        _unscored(funnel),
        _repeats(protocol, facts),
        _tied(protocol, data, facts),
        _sorted_ties(protocol, data),
        _cold(facts, funnel),
        _cold_users(facts),
        *_supplied_parts(data),
        _late_links(protocol, train, queries),
        _graph(train),
    ]


def _check(
    name: str, value: float, found: str, advice: str, *, flagged: bool | None = None, serious: bool = False
) -> Check:
    if value >= _NOTABLE if flagged is None else flagged:
        return Check(name, "warning" if serious else "caution", value, found, advice)
    return Check(name, "clear", value, found)


def _skipped(name: str, why: str) -> Check:
    return Check(name, "not applicable", None, why)


def _of_targets(facts: Mapping[str, float], fact: str) -> tuple[float, str]:
    return facts[fact] / facts["targets"], share(int(facts[fact]), int(facts["targets"]), "target")


def _future(facts: Mapping[str, float]) -> Check:
    name = _FUTURE
    if (value := facts.get("later_training_share")) is None:
        return _skipped(name, _NO_TIMES)
    found = f"On average, {value:.1%} of the training events are later than a target."
    return _check(
        name,
        value,
        found,
        "Models learn from the future. Set periods=3 to see whether the result holds without it.",
        flagged=value > 0,
    )


def _catalogue(facts: Mapping[str, float], n_items: int) -> list[Check]:
    if "early_items" not in facts:
        return []
    early, rare, limit = (
        int(facts[name]) for name in ("early_items", "items_under_earlier_filter", "earlier_item_filter")
    )
    found = f"{share(early, n_items, 'item')} are in the catalogue before their first event"
    found += ", so a model gains by favouring the items that training lacks." if early else "."
    advice = "Use a time split with filter_on='training'. To rank new items, set new_items='rank'."
    checks = [_check(EARLY_ITEMS, early / n_items, found, advice, flagged=early > 0, serious=True)]
    if limit:
        found = (
            f"The log came filtered to items with {limit} events or more. Of the catalogue, "
            f"{share(rare, n_items, 'item')} have fewer in the training period, and so are known to come again."
        )
        advice = f"Set min_item_events={limit} with new_items='drop', or use the log as it was before its filter."
        checks.append(_check(_CERTAIN_ITEMS, rare / n_items, found, advice, flagged=rare > 0, serious=True))
    return checks


def _unscored(funnel: Rows) -> Check:
    """A sample, the cap and a choice of targets take events that could have been scored, and do not count."""
    lost, events = losses(funnel), events_to_predict(funnel)
    total = sum(number for _, number in lost)
    found = f"{share(events - total, events, 'held-out event')} can be scored."
    if not lost:
        return Check(UNSCORED, "clear", 0.0, found)
    step, most = lost[0]
    found += f" The largest loss: {most:,} events {step.reason}."
    return _check(UNSCORED, total / events, found, step.advice, flagged=total / events > MOST, serious=True)


def _repeats(protocol: Protocol, facts: Mapping[str, float]) -> Check:
    value, some = _of_targets(facts, "repeated_targets")
    hidden = bool(protocol.hide_seen)
    name = REPEATS
    found = f"{some} repeat an item from the user's history"
    if hidden and protocol.repeats == "drop":
        advice = "With so many repeats, showing seen items suits this data better: set hide_seen to False."
        found += ", and are left out." if value else "."
        return _check(name, value, found, advice if value >= MANY else "", serious=value >= MANY)
    advice = (
        "Each is scored while the other seen items are hidden, so a model that favours seen items gets it "
        "for free. Set repeats to 'drop'; or, if repeats matter here, hide_seen to False."
        if hidden
        else "A model can score by repeating the history. Compare it with own_history."
    )
    return _check(name, value, f"{found}.", advice, serious=hidden)


def _tied(protocol: Protocol, data: Dataset, facts: Mapping[str, float]) -> Check:
    name = TIED_TARGETS
    if data.time_unit == "position" or "tied_targets" not in facts:
        return _skipped(name, "The histories have no times, so ties cannot be seen.")
    value, some = _of_targets(facts, "tied_targets")
    by_file = protocol.ties == "file"
    advice = (
        "The file's order decides which comes last, and a model may be learning only that order. Set ties to "
        "'shuffle' or 'group'."
        if by_file
        else "Which came first is unknown. ties='group' predicts them together."
    )
    return _check(
        name, value, f"{some} share their time with the last input event.", advice, serious=by_file and value >= MANY
    )


def _sorted_ties(protocol: Protocol, data: Dataset) -> Check:
    name = _SORTED_TIES
    if data.time_unit == "position":
        return _skipped(name, _NO_TIMES)
    if protocol.ties != "file":
        how = "grouped" if protocol.ties == "group" else "shuffled"
        return _skipped(name, f"Tied events are {how}, so the file's order reaches no model.")
    tied = np.flatnonzero(~changes(data._sequence_ids, data.times) & changes(data.items))
    if not len(tied):
        return Check(name, "clear", 0.0, "No two events of a user share a time.")
    rising = rising_share(data.item_ids, data.items[tied - 1], data.items[tied])
    value = max(rising, 1 - rising)
    way = "rising" if rising >= 0.5 else "falling"
    found = (
        f"Of {count(len(tied), 'pair')} of neighbouring tied events, {value:.1%} have {way} item ids; chance is 50%."
    )
    advice = "A model can learn the file's sorting in place of behaviour. Set ties to 'shuffle' or 'group'."
    ends = np.sort([data.items[tied - 1], data.items[tied]], axis=0)
    ways = (
        pd.Series(data.items[tied] == ends[0])
        .groupby(pair_keys(ends[0], ends[1], len(data.item_ids)))
        .agg(["size", "nunique"])
    )
    recurring = ways.loc[ways["size"] > 1, "nunique"]
    if len(recurring) >= 100 and (fixed := (recurring == 1).mean()) > max(value, 0.95):
        found = (
            f"Of {count(len(recurring), 'pair')} of items that are neighbours in several ties, {fixed:.1%} always come "
            "in one order. So the order within a tie is an artefact of the file's sorting, and no choice of a user's."
        )
        return Check(name, "warning", fixed, found, advice)
    beyond_chance = value - 0.5 > max(0.1, 2 / len(tied) ** 0.5)  # four standard errors
    return _check(name, value, found, advice, flagged=beyond_chance, serious=True)


def _cold_users(facts: Mapping[str, float]) -> Check:
    cold, users = int(facts["cold_users"]), int(facts["test_users"])
    found = f"Of the users who have a query, {share(cold, users, 'user')} have no training event."
    return Check(COLD_USERS, "clear", cold / users, found)


def _cold(facts: Mapping[str, float], funnel: Rows) -> Check:
    steps = [STEPS[fate].name for fate in (Fate.RARE_ITEM, Fate.NEW_ITEM)]
    left_out, events = sum(row["events"] for row in funnel if row["step"] in steps), events_to_predict(funnel)
    if left_out and not facts["cold_targets"]:
        found = f"{share(left_out, events, 'held-out event')} are on rare or new items, and are left out."
        advice = "The scores say nothing about such items. For ranking, new_items takes them in."
        return _check(COLD_TARGETS, left_out / events, found, advice)
    value, some = _of_targets(facts, "cold_targets")
    advice = "Models that know items by id alone cannot find them. See the scores by item popularity."
    return _check(COLD_TARGETS, value, f"{some} never occur in training.", advice)


def _supplied_parts(data: Dataset) -> list[Check]:
    names = _SHARED_ROWS, _BACKWARDS
    if data.parts is None:
        return [Check(names[0], "clear", 0.0, "The kit made the split, and puts each row in one part.")]
    order = np.lexsort((data.parts, data.items, data.times, data.users))
    shared = int((~changes(data.users[order], data.times[order], data.items[order]) & changes(data.parts[order])).sum())
    backwards = len(distinct(data.users[1:][(np.diff(data._sequence_ids) == 0) & (np.diff(data.times) < 0)]))
    found = [
        f"The supplied split has {count(shared, 'row')} in more than one part.",
        f"For {count(backwards, 'user')}, the supplied split holds out events that precede their input.",
    ]
    advice = ["That is a leak. Keep each row in one part.", "Split each user's events by time."]
    shares = [shared / len(order), backwards / len(data.user_ids)]
    return [_check(*each, flagged=each[1] > 0, serious=True) for each in zip(names, shares, found, advice, strict=True)]


def _late_links(protocol: Protocol, train: Train, queries: Queries) -> Check:
    name = LATE_LINKS
    edges = train.friend_index.edges
    if not len(edges.users):
        return _skipped(name, _NO_GRAPH)
    if edges.times is None:
        advice = "Any of them may postdate a query. Add dates, or read a gain from friends as an upper bound."
        return _check(name, 1.0, f"The {count(len(edges.users), 'friend link')} have no dates.", advice)
    if protocol.holdout == "time":
        return Check(name, "clear", 0.0, "Links that were made after the training period are left out.")
    first = np.full(train.n_users, np.iinfo(np.int64).max)
    np.minimum.at(first, queries.users, queries.times)
    late = int((edges.times > first[edges.users]).sum())
    found = f"{share(late, len(edges.users), 'friend link')} were made after a query of their user."
    advice = "queries.friend_events leaves them out, but train.friends holds them. Filter it by train.friend_times."
    return _check(name, late / len(edges.users), found, advice, flagged=late > 0)


def _graph(train: Train) -> Check:
    name = GRAPH_CHECK
    edges = train.friend_index.edges
    overlap = graph_overlap(train.users, train.items, edges.users, edges.friends) if len(edges.users) else None
    if overlap is None:
        return _skipped(name, "The graph has too few links to tell." if len(edges.users) else _NO_GRAPH)
    found = f"{NOISE}: {overlap}" if overlap.like_noise else f"In training, {overlap}"
    return _check(
        name, overlap.observed, found, "Check that it belongs to this log.", flagged=overlap.like_noise, serious=True
    )
