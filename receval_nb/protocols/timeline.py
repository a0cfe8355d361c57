"""Filtering a dataset's rows, putting them in order, and deciding which are training, validation and test."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, pair_keys, scramble
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.datasets.dataset import TEST, TRAIN, VALIDATION, Dataset, Step
from receval_nb.datasets.graph import Edges
from receval_nb.protocols.time_split import Cuts, TimeSplit, events_on_known_items

_TOO_SMALL = " If the log is too small for a time split, set holdout='last'."


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows that survive, sorted by user, any session and then time, with users and items numbered afresh.

    A moment is what a split never cuts through: one event, or all that tie in time if `grouped`.
    """

    data: Dataset
    grouped: bool
    #: For a time split: where its periods start.
    cuts: Cuts | None = None
    #: What was left out, for `Split.facts`.
    facts: Mapping[str, float] = field(default_factory=dict)
    #: The users' ids before any was left out.
    all_user_ids: pd.Index | None = None

    @property
    def advice_on_size(self) -> str:
        """The end of the error about an empty part, under a time split."""
        if not self.facts.get("cold_item_events"):
            return _TOO_SMALL if self.cuts else ""
        return (
            f" {self.facts['cold_item_events']:,} of the {self.facts['held_out_events']:,} held-out events are on "
            f"items outside the training period's catalogue; a lower min_item_events keeps more.{_TOO_SMALL}"
        )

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
        """For each event, the position of its sequence's first event on the same item."""
        keys = pair_keys(self.sequence, self.data.items, len(self.data.item_ids))
        order = np.argsort(keys, kind="stable")
        first = np.empty_like(order)
        first[order] = order[run_starts(keys[order])]
        return first


def run_starts(*columns: Array) -> Array:
    """For each row, where the run of equal rows that it belongs to starts."""
    return np.maximum.accumulate(np.where(changes(*columns), np.arange(len(columns[0])), 0))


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
) -> Timeline:
    """Filter and order. Unless `labelled`, rows that are not clicks and rows that repeat are dropped."""
    steps = list(data.origin.steps)

    def counted(rows: Array, step: str) -> Array:
        steps.append(Step.of(step, data.users[rows], data.items[rows]))
        return rows

    rows = np.arange(len(data.users))
    if not steps:
        counted(rows, "As read")
    parts = np.zeros(len(rows), dtype=np.int8) if data.parts is None else data.parts
    if not labelled:
        if data.labels is not None:
            rows = counted(rows[data.labels], "Clicked rows only")
        repeated = _repeated(data.items[rows], data.times[rows], parts[rows], data._sequence_ids[rows])
        rows = counted(rows[~repeated], "Without repeated rows")
    if float32_times:
        data = replace(data, times=data.times.astype(np.float32).astype(np.int64))
    if (
        time_split
        and not (kept := time_split.are_before_the_end(data.times[rows], data.time_unit, data.written_times)).all()
    ):
        rows = counted(rows[kept], f"Before {time_split.test_until}")
    filtered = min_user > 1 or min_item > 1
    cuts = None
    later = rows[:0]
    # Labelled rows on new items are real rows, so unless they are filtered, none is left out.
    if time_split and time_split.filter_on == "training" and (filtered or not labelled) and len(rows):
        cuts = time_split.cuts(data.times[rows], data.time_unit, data.written_times)
        is_later = data.times[rows] >= time_split.end_of_training(cuts)
        later = rows[is_later & ~(without_test & (data.times[rows] >= cuts.gap))]
        rows = counted(rows[~is_later], "The training period")
    if filtered:
        rule = "until stable" if filtering == "stable" else "once"
        rows = _filter(data, rows, min_user, min_item, repeat=filtering == "stable")
        counted(rows, f"Users with {min_user}+ and items with {min_item}+ events, {rule}")
    if not len(rows):
        sizes = "; ".join(f"{step.step}: {step.events:,}" for step in steps)
        advice = f"Lower min_user_events or min_item_events.{_TOO_SMALL if time_split else ''}"
        raise InputError(Caution(f"No events are left ({sizes}).", advice))
    facts: dict[str, float] = {}
    if len(later):
        later, facts = events_on_known_items(data.items, rows, later)
        rows = counted(np.concatenate([rows, later]), "With the later events on those items")
    elif time_split and not cuts:
        cuts = time_split.cuts(data.times[rows], data.time_unit, data.written_times)
        rows = rows[data.times[rows] < cuts.gap] if without_test else rows
    if time_split and cuts and data.edges and data.edges.times is not None:
        known = data.edges.times < time_split.end_of_training(cuts)
        data = replace(data, edges=Edges(data.edges.users[known], data.edges.friends[known], data.edges.times[known]))

    if ties == "file":
        tiebreak = rows.astype(np.uint64)
    else:
        # A hash of the ids' text, so that neither the order of rows nor that of ids has a say.
        users, items = id_hashes(data.user_ids, data.users[rows]), id_hashes(data.item_ids, data.items[rows])
        tiebreak = scramble(seed, users, items, data.times[rows])
        if data.labels is not None and labelled:
            tiebreak = scramble(tiebreak, data.labels[rows])
    sessions = []
    if data.sessions is not None:
        starts = pd.Series(data.times[rows]).groupby(data.sessions[rows]).transform("min").to_numpy()
        sessions = [data.sessions[rows], starts]
    rows = rows[np.lexsort((tiebreak, data.times[rows], parts[rows], *sessions, data.users[rows]))]
    ordered = replace(_renumbered(data, rows), origin=replace(data.origin, steps=tuple(steps)))
    return Timeline(ordered, ties == "group" or labelled, cuts, facts, data.user_ids)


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


def _renumbered(data: Dataset, rows: Array) -> Dataset:
    has_user = np.bincount(data.users[rows], minlength=len(data.user_ids)) > 0
    has_item = np.bincount(data.items[rows], minlength=len(data.item_ids)) > 0
    has_item |= data.history is not None  # supplied histories name items that no row has
    user_code, item_code = ((np.cumsum(has) - 1).astype(np.int32) for has in (has_user, has_item))

    def per_item(values: Array | None) -> Array | None:
        return values if values is None or has_item.all() else values[has_item]

    return replace(
        data,
        user_ids=data.user_ids[has_user],
        item_ids=data.item_ids[has_item],
        users=user_code[data.users[rows]],
        items=item_code[data.items[rows]],
        times=data.times[rows],
        labels=None if data.labels is None else data.labels[rows],
        parts=None if data.parts is None else data.parts[rows],
        sessions=None if data.sessions is None else data.sessions[rows],
        edges=None if data.edges is None else _surviving(data.edges, has_user, user_code),
        categories=per_item(data.categories),
        attributes=None if data.attributes is None else data.attributes.take(np.flatnonzero(has_item)),
        item_features=per_item(data.item_features),
        titles=None if data.titles is None else data.titles[has_item],
        columns=None if data.columns is None else data.columns.iloc[rows].reset_index(drop=True),
        history=None if data.history is None else data.history.select(rows),
        skipped=None if data.skipped is None else data.skipped.select(rows),
    )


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
        return line.cuts.parts(data.times)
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
    """The last `share` of each user's training moments, or sessions: at least one, but never the user's first."""
    users = line.data.users
    units = line.moment if line.data.sessions is None else line.sequence
    place = units - units[run_starts(users)]
    training = parts == TRAIN
    moments = np.zeros(len(line.data.user_ids), dtype=np.int64)
    np.maximum.at(moments, users[training], place[training] + 1)
    held = np.maximum(np.floor(share * moments + 1e-9), 1)
    return training & (place >= np.maximum(moments - held, 1)[users])
