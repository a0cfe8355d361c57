"""Filtering a dataset's rows, putting them in order, and deciding which are training, validation and test."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, distinct, pair_keys, run_starts, scramble
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.datasets.dataset import FILTERED, TEST, TRAIN, VALIDATION, Dataset, Step
from receval_nb.datasets.graph import Edges
from receval_nb.protocols.account import Fate, Rows, funnel_rows, summary_rows
from receval_nb.protocols.catalogue import earlier_item_filter, kept_rows
from receval_nb.protocols.column_inputs import Predict, predicted_events
from receval_nb.protocols.time_split import Cuts, TimeSplit

_TOO_SMALL = " If the log is too small for a time split, set holdout='last'."


class LeftOut(NamedTuple):
    """The held-out events that are not on a timeline. Their users and items are numbered as they were read."""

    users: Array
    items: Array
    times: Array
    fates: Array


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows that survive, sorted by user, any session and then time, with users and items numbered afresh.

    A moment is what a split never cuts through: one event, or all that tie in time if `grouped`.
    """

    data: Dataset
    grouped: bool
    #: The users' ids before any was left out, and the position among them of each remaining user.
    all_user_ids: pd.Index
    user_numbers: Array
    #: The limit of a filter on items that the log had been through when it was read, or 0.
    earlier_filter: int
    #: For a time split: where its periods start, their sizes before the filter, and what it leaves out.
    cuts: Cuts | None = None
    periods: Rows = ()
    left_out: LeftOut | None = None
    #: Marks the events of the training period whose user the filter removed.
    is_filtered: Array | None = None
    #: Under `new_items="rank"`, the time of each item's first event.
    arrivals: Array | None = None
    #: Under `new_items="miss"`, the ids of the items outside the catalogue. Their numbers follow the catalogue's.
    miss_ids: pd.Index | None = None
    #: Under `predict`, marks the events of the predicted kind.
    is_predicted: Array | None = None

    @property
    def advice_on_size(self) -> str:
        """The end of the error about an empty part, under a time split."""
        if self.left_out is None or not len(self.left_out.users):
            return _TOO_SMALL if self.cuts else ""
        return (
            f" {len(self.left_out.users):,} held-out events are on items outside the training period's catalogue; a "
            f"lower min_item_events keeps more.{_TOO_SMALL}"
        )

    @cached_property
    def is_miss(self) -> Array:
        """For each event, whether its item is outside the catalogue. Such an event is in no history."""
        return self.data.items >= len(self.data.item_ids)

    @cached_property
    def inputs_before(self) -> Array:
        """For each position, the number of earlier events that are not misses."""
        return np.concatenate([[0], np.cumsum(~self.is_miss)])

    def on_catalogue(self, parts: Array) -> tuple[Dataset, Array]:
        """Return the data and its parts, without the misses."""
        if self.miss_ids is None:
            return self.data, parts
        return _with_rows(self.data, np.flatnonzero(~self.is_miss)), parts[~self.is_miss]

    def summary(self, parts: Array, stage: int) -> Rows:
        """Return the size of each part. A split for validation says nothing of the test."""
        if self.cuts is None:
            rows = np.flatnonzero(parts <= stage)
            return summary_rows(self.data, rows, parts[rows])
        if stage == TEST:
            return self.periods
        earlier = self.periods[:2]
        return tuple({**row, "share": row["events"] / sum(each["events"] for each in earlier)} for row in earlier)

    def funnel(self, parts: Array, stage: int, fates: Array) -> Rows:
        """Return the funnel of one part, given the fate of each of its events that are on the timeline."""
        users, fates = self.user_numbers[self.data.users[parts == stage]], fates[parts == stage]
        if self.cuts and self.left_out is not None:
            is_own = self.cuts.parts(self.left_out.times) == stage
            users, fates = np.append(users, self.left_out.users[is_own]), np.append(fates, self.left_out.fates[is_own])
        return funnel_rows(users, fates)

    @cached_property
    def moment(self) -> Array:
        """Each event's moment, numbered from 0 across all users."""
        data = self.data
        if not self.grouped:
            return np.arange(len(data.users))
        return np.cumsum(changes(self.sequence, data.times, *([] if data.parts is None else [data.parts]))) - 1

    @cached_property
    def sequence(self) -> Array:
        """For each event, the number of the sequence that its history comes from: its session, or else its user."""
        return self.data.users if self.data.sessions is None else np.cumsum(changes(self.data.sessions)) - 1

    @cached_property
    def history_start(self) -> Array:
        """For each event, the position of its sequence's first."""
        return run_starts(self.sequence)

    @cached_property
    def first_choice(self) -> Array:
        """For each event, the position of its sequence's first event on the same item.

        Under `predict`, only events of the predicted kind count. Without one, the position is past the end.
        """
        keys = pair_keys(self.sequence, self.data.items, int(self.data.items.max()) + 1)
        order = np.argsort(keys, kind="stable")
        if self.is_predicted is not None:
            order = np.lexsort((~self.is_predicted, keys))
        first = np.empty_like(order)
        first[order] = order[run_starts(keys[order])]
        if self.is_predicted is not None:
            first[~self.is_predicted[first]] = len(first)
        return first


def arrange(
    data: Dataset,
    *,
    min_user: int,
    min_item: int,
    filtering: str,
    ties: str,
    seed: int,
    float32_times: bool,
    labelled: bool,
    time_split: TimeSplit | None,
    without_test: bool,
    predict: Predict | None,
) -> Timeline:
    """Filter and order. Unless `labelled`, rows that are not clicks and rows that repeat are dropped."""
    steps = list(data.origin.steps)

    def counted(rows: Array, step: str) -> Array:
        steps.append(Step.of(step, data.users[rows], data.items[rows]))
        return rows

    rows = np.arange(len(data.users))
    is_predicted = predicted_events(data, predict) if predict else None
    kinds = _kinds(data, predict or ())
    if not steps:
        counted(rows, "As read")
    parts = np.zeros(len(rows), dtype=np.int8) if data.parts is None else data.parts
    if not labelled:
        if data.labels is not None:
            rows = counted(rows[data.labels], "Clicked rows only")
        columns = [data.items, data.times, parts, data._sequence_ids, *kinds]
        repeated = _repeated(*(column[rows] for column in columns))
        rows = counted(rows[~repeated], "Without repeated rows")
    if float32_times:
        data = replace(data, times=data.times.astype(np.float32).astype(np.int64))
    clock = data.time_unit, data.written_times
    if time_split and not (kept := time_split.are_before_the_end(data.times[rows], *clock)).all():
        rows = counted(rows[kept], f"Before {time_split.test_until}")

    def filtered(rows: Array) -> Array:
        if min_user > 1 or min_item > 1:
            rows = _filter(data, rows, min_user, min_item, repeat=filtering == "stable")
            counted(rows, _filter_step(min_user, min_item, filtering))
        if not len(rows):
            sizes = "; ".join(f"{step.step}: {step.events:,}" for step in steps)
            advice = f"Lower min_user_events or min_item_events.{_TOO_SMALL if time_split else ''}"
            raise InputError(Caution(f"No events are left ({sizes}).", advice))
        return rows

    # Labelled rows on new items are real rows, so unless they are filtered, none is left out.
    keeps_all_items = labelled and max(min_user, min_item) == 1
    has_catalogue = time_split and time_split.filter_on == "training" and not keeps_all_items and len(rows)
    rows = rows if has_catalogue else filtered(rows)
    cuts = left_out = None
    periods: Rows = ()
    untrained = misses = rows[:0]
    if time_split:
        cuts = time_split.cuts(data.times[rows], *clock)
        periods = summary_rows(data, rows, cuts.parts(data.times[rows]))
        rows = rows[data.times[rows] < cuts.gap] if without_test else rows
        end = time_split.end_of_training(cuts)
        if data.edges and data.edges.times is not None:
            known = data.edges.times < end
            edges = Edges(data.edges.users[known], data.edges.friends[known], data.edges.times[known])
            data = replace(data, edges=edges)
        if has_catalogue:
            training_period = counted(rows[data.times[rows] < end], "The training period")
            trained = filtered(training_period)
            later = rows[data.times[rows] >= end]
            untrained, later, misses, lost, fates = kept_rows(
                data, training_period, trained, later, time_split.new_items
            )
            if is_predicted is not None:
                fates = np.where(is_predicted[lost], fates, np.int8(Fate.OTHER_KIND))
            left_out = LeftOut(data.users[lost], data.items[lost], data.times[lost], fates)
            on_what = "" if time_split.new_items == "rank" else " on those items"
            rows = counted(np.concatenate([trained, later]), f"With the later events{on_what}")
            if len(untrained):
                rows = counted(np.concatenate([rows, untrained]), "With the histories of users who do not train")

    new_items = time_split.new_items if time_split else "drop"
    in_catalogue = np.bincount(data.items[rows], minlength=len(data.item_ids)) > 0
    rows = np.concatenate([rows, misses])
    rows = rows[_order(data, rows, parts, kinds, ties=ties, seed=seed, labelled=labelled)]
    ordered, miss_ids = _renumbered(data, rows, in_catalogue)
    return Timeline(
        replace(ordered, origin=replace(data.origin, steps=tuple(steps))),
        grouped=ties == "group" or labelled,
        all_user_ids=data.user_ids,
        user_numbers=distinct(data.users[rows]),
        earlier_filter=earlier_item_filter(data.items),
        cuts=cuts,
        periods=periods,
        left_out=left_out,
        is_filtered=np.isin(rows, untrained) if len(untrained) else None,
        arrivals=pd.Series(ordered.times).groupby(ordered.items).min().to_numpy() if new_items == "rank" else None,
        miss_ids=miss_ids if new_items == "miss" else None,
        is_predicted=None if is_predicted is None else is_predicted[rows],
    )


def _kinds(data: Dataset, names: Iterable[str]) -> list[Array]:
    """Return a hash of each event's value in each of these columns."""
    columns = data.event_columns
    return [] if columns is None else [pd.util.hash_array(columns[name].array) for name in names]


def _filter_step(min_user: int, min_item: int, filtering: str) -> str:
    if min_user == 1:
        return f"Items with {min_item}+ events"
    return (
        f"Users with {min_user}+ and items with {min_item}+ events, {'once' if filtering == 'once' else 'until stable'}"
    )


def _order(
    data: Dataset, rows: Array, parts: Array, kinds: list[Array], *, ties: str, seed: int, labelled: bool
) -> Array:
    """Return the order of these rows by user, any session, any supplied part, and time."""
    if ties == "file":
        tiebreak = rows.astype(np.uint64)
    else:
        # A hash of the ids' text, so that neither the order of rows nor that of ids has a say.
        users, items = id_hashes(data.user_ids, data.users[rows]), id_hashes(data.item_ids, data.items[rows])
        tiebreak = scramble(seed, users, items, data.times[rows], *(kind[rows] for kind in kinds))
        if data.labels is not None and labelled:
            tiebreak = scramble(tiebreak, data.labels[rows])
    sessions = []
    if data.sessions is not None:
        starts = pd.Series(data.times[rows]).groupby(data.sessions[rows]).transform("min").to_numpy()
        sessions = [data.sessions[rows], starts]
    return np.lexsort((tiebreak, data.times[rows], parts[rows], *sessions, data.users[rows]))


def _repeated(*columns: Array) -> Array:
    """Whether each row equals an earlier one. Only rows that share a hash need the slow sort by all columns."""
    hashes = scramble(*columns)
    repeated = np.zeros(len(columns[0]), dtype=bool)
    ordered = np.sort(hashes)
    suspects = np.flatnonzero(pd.Index(hashes).isin(ordered[~changes(ordered)]))
    suspects = suspects[np.lexsort([column[suspects] for column in columns])]
    repeated[suspects] = ~changes(*(column[suspects] for column in columns))
    return repeated


def id_hashes(ids: pd.Index, codes: Array) -> Array:
    used = np.bincount(codes, minlength=len(ids)) > 0
    return pd.util.hash_array(ids[used].to_numpy(object), categorize=False)[(np.cumsum(used) - 1)[codes]]


def _filter(data: Dataset, rows: Array, min_user: int, min_item: int, *, repeat: bool) -> Array:
    def frequent(codes: Array, least: int) -> Array:
        return np.bincount(codes)[codes] >= least

    while not (keep := frequent(data.users[rows], min_user) & frequent(data.items[rows], min_item)).all():
        rows = rows[keep]
        if not repeat:
            return rows[frequent(data.users[rows], min_user)]
    return rows


def _renumbered(data: Dataset, rows: Array, in_catalogue: Array) -> tuple[Dataset, pd.Index]:
    """Return these rows with their users and the catalogue numbered from 0; and the ids of their other items."""
    has_user = np.bincount(data.users[rows], minlength=len(data.user_ids)) > 0
    has_item = in_catalogue | (data.history is not None)  # supplied histories name items that no row has
    is_outside = (np.bincount(data.items[rows], minlength=len(has_item)) > 0) & ~has_item
    user_code = (np.cumsum(has_user) - 1).astype(np.int32)
    item_code = (np.where(has_item, np.cumsum(has_item), has_item.sum() + np.cumsum(is_outside)) - 1).astype(np.int32)

    def per_item(values: Array | None) -> Array | None:
        return values if values is None or has_item.all() else values[has_item]

    renumbered = replace(
        _with_rows(data, rows),
        user_ids=data.user_ids[has_user],
        item_ids=data.item_ids[has_item],
        users=user_code[data.users[rows]],
        items=item_code[data.items[rows]],
        edges=None if data.edges is None else _surviving(data.edges, has_user, user_code),
        categories=per_item(data.categories),
        attributes=None if data.attributes is None else data.attributes.take(np.flatnonzero(has_item)),
        item_features=per_item(data.item_features),
        titles=None if data.titles is None else data.titles[has_item],
        user_columns=_frame_rows(data.user_columns, has_user),
    )
    return renumbered, data.item_ids[is_outside]


def _with_rows(data: Dataset, rows: Array) -> Dataset:
    return replace(
        data,
        users=data.users[rows],
        items=data.items[rows],
        times=data.times[rows],
        labels=None if data.labels is None else data.labels[rows],
        parts=None if data.parts is None else data.parts[rows],
        sessions=None if data.sessions is None else data.sessions[rows],
        columns=_frame_rows(data.columns, rows),
        event_columns=_frame_rows(data.event_columns, rows),
        history=None if data.history is None else data.history.select(rows),
        skipped=None if data.skipped is None else data.skipped.select(rows),
    )


def _frame_rows(frame: pd.DataFrame | None, rows: Array) -> pd.DataFrame | None:
    return None if frame is None else frame.iloc[rows].reset_index(drop=True)


def _surviving(edges: Edges, has_user: Array, code: Array) -> Edges:
    """Distinct links between two different remaining users, sorted, each at its earliest time."""
    kept = np.flatnonzero(has_user[edges.users] & has_user[edges.friends] & (edges.users != edges.friends))
    made = [] if edges.times is None else [edges.times[kept]]
    kept = kept[np.lexsort((*made, edges.friends[kept], edges.users[kept]))]
    kept = kept[changes(edges.users[kept], edges.friends[kept])]
    return Edges(code[edges.users[kept]], code[edges.friends[kept]], None if edges.times is None else edges.times[kept])


def assign_parts(line: Timeline, holdout: str, *, test_share: float, validation_share: float) -> Array:
    """Each event's part. Within a sequence, parts never go backwards."""
    data = line.data
    if line.cuts is not None:
        parts = line.cuts.parts(data.times)
        return parts if line.is_filtered is None else np.where(line.is_filtered, np.int8(FILTERED), parts)
    if holdout == "given":
        assert data.parts is not None
        parts = data.parts.copy()
        if not (parts == TEST).any() or not (parts == TRAIN).any():
            raise InputError("The supplied split needs both training and test rows. Check its parts.")
        if (parts == VALIDATION).any():
            return parts
    else:
        parts = np.full(len(data.users), TRAIN, dtype=np.int8)
        parts[_last_moments(line, parts, test_share)] = TEST
    parts[_last_moments(line, parts, validation_share)] = VALIDATION
    return parts


def _last_moments(line: Timeline, parts: Array, share: float) -> Array:
    """The last `share` of each user's training moments, or sessions: at least one, but never the user's first.

    Under `predict`, they start at the last one that has an event of the predicted kind.
    """
    users = line.data.users
    units = line.moment if line.data.sessions is None else line.sequence
    place = units - units[run_starts(users)]
    training = parts == TRAIN
    moments = np.zeros(len(line.data.user_ids), dtype=np.int64)
    counted = training if line.is_predicted is None else training & line.is_predicted
    np.maximum.at(moments, users[counted], place[counted] + 1)
    if line.is_predicted is not None:
        training &= moments[users] > 1
    held = np.maximum(np.floor(share * moments + 1e-9), 1)
    return training & (place >= np.maximum(moments - held, 1)[users])
