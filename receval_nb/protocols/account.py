"""The account of a split: the size of each part, and what became of each held-out event."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.words import listing
from receval_nb.datasets.dataset import GAP, PART_NAMES, TEST, TRAIN, VALIDATION, Dataset, Step
from receval_nb.protocols.time_split import as_option

Rows = Sequence[Mapping[str, Any]]
ALL_EVENTS = "all events"


class Fate(IntEnum):
    """What became of a held-out event. The reasons to leave one out apply in this order."""

    OTHER_KIND = 0
    RARE_ITEM = 1
    NEW_ITEM = 2
    NO_EARLIER_EVENT = 3
    HIDDEN_REPEAT = 4
    OTHER_TARGET = 5
    SAMPLE = 6
    CAP = 7
    TOO_FEW_NEGATIVES = 8
    SCORED = 9


class FunnelStep(NamedTuple):
    name: str
    #: The end of a sentence that begins with a number of events.
    reason: str
    #: How to score those events. It is empty where the user has chosen to score fewer.
    advice: str = ""
    #: Whether every funnel has the row, also where it leaves nothing out.
    is_always_shown: bool = True


STEPS = {
    Fate.OTHER_KIND: FunnelStep("other kinds", "are of a kind that is not predicted", is_always_shown=False),
    Fate.RARE_ITEM: FunnelStep(
        "rare items",
        "are on items that the filter removed",
        "Lower min_item_events; or, for ranking, count them as misses with new_items='miss'.",
    ),
    Fate.NEW_ITEM: FunnelStep(
        "new items",
        "are on new items",
        "For ranking, new_items='rank' scores an item from its second event on, and new_items='miss' counts misses.",
    ),
    Fate.NO_EARLIER_EVENT: FunnelStep(
        "no earlier event",
        "have no earlier event to be predicted from",
        "No option scores a user's first event. If times are coarse, ties='shuffle' orders the events that share one.",
    ),
    Fate.HIDDEN_REPEAT: FunnelStep("hidden repeats", "repeat a hidden item", "To score repeats, set hide_seen=False."),
    Fate.OTHER_TARGET: FunnelStep("other targets", "are not the user's chosen target", is_always_shown=False),
    Fate.SAMPLE: FunnelStep("sample", "are of users outside the sample"),
    Fate.CAP: FunnelStep("cap", "are over the cap on a user's queries"),
    Fate.TOO_FEW_NEGATIVES: FunnelStep(
        "too few negatives", "leave too few items to draw negatives from", "Lower negatives.", is_always_shown=False
    ),
    Fate.SCORED: FunnelStep("scored", "are scored"),
}
_BY_NAME = {step.name: step for step in STEPS.values()}


def funnel_rows(users: Array, fates: Array) -> Rows:
    """Return a row for all events, and one for each fate. A user counts at the step that takes their last event.

    >>> rows = funnel_rows(np.array([7, 7, 9]), np.array([Fate.NEW_ITEM, Fate.SCORED, Fate.NEW_ITEM]))
    >>> [tuple(row.values()) for row in rows if row["events"]]
    [('all events', 3, 2), ('new items', 2, 1), ('scored', 1, 1)]
    """
    furthest = pd.Series(fates).groupby(users).max().to_numpy(np.int64)
    events, people = (np.bincount(each, minlength=len(Fate)).tolist() for each in (fates, furthest))
    steps = [
        {"step": step.name, "events": events[fate], "users": people[fate]}
        for fate, step in STEPS.items()
        if events[fate] or step.is_always_shown
    ]
    return ({"step": ALL_EVENTS, "events": len(fates), "users": len(furthest)}, *steps)


def events_to_predict(funnel: Rows) -> int:
    """Return the number of held-out events of the kind that is predicted."""
    return funnel[0]["events"] - sum(row["events"] for row in funnel if row["step"] == STEPS[Fate.OTHER_KIND].name)


def losses(funnel: Rows) -> list[tuple[FunnelStep, int]]:
    """Return the steps whose events could not be scored, each with their number, the largest first."""
    found = [(_BY_NAME[row["step"]], row["events"]) for row in funnel[1:] if row["events"]]
    return sorted((each for each in found if each[0].advice), key=lambda each: -each[1])


def funnel_in_words(funnel: Rows, stage: str) -> str:
    """Return the funnel's sentences of the methods paragraph."""
    (total, *steps, scored) = funnel
    text = (
        f"Of the {total['events']:,} {stage} events, {scored['events']:,} ({scored['events'] / total['events']:.1%}) "
        f"are scored, from {scored['users']:,} of {total['users']:,} users."
    )
    left_out = [f"{row['events']:,} {_BY_NAME[row['step']].reason}" for row in steps if row["events"]]
    return f"{text} Of the others, {listing(left_out)}." if left_out else text


def summary_rows(data: Dataset, rows: Array, parts: Array) -> Rows:
    """Return the size and span of each part, given the part of each of these rows of the data."""
    found = []
    for part in (TRAIN, VALIDATION, GAP, TEST):
        if len(own := rows[parts == part]):
            first = last = None
            if data.time_unit != "position":
                ends = int(data.times[own].min()), int(data.times[own].max())
                first, last = (as_option(end, data.time_unit, data.written_times) for end in ends)
            size = Step.of("", data.users[own], data.items[own])
            span = {"part": PART_NAMES[part], "first": first, "last": last}
            counts = {"events": size.events, "share": size.events / len(rows), "users": size.users, "items": size.items}
            found.append(span | counts)
    return tuple(found)


def periods_in_words(summary: Rows) -> str:
    """Return where a time split was cut, and the real share of each held-out period."""
    by_part = {row["part"]: row for row in summary}
    whole = "the events" if "test" in by_part else "the events before the test"
    return ", and ".join(
        f"the {part} period starts at {row['first']} ({row['share']:.1%} of {whole})"
        for part in ("validation", "test")
        if (row := by_part.get(part))
    )
