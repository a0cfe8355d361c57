"""Which held-out events become the targets of next-item queries, and why the others do not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from receval_nb.common.arrays import Array, Ragged, changes, distinct, ranges, run_starts, scramble
from receval_nb.protocols.account import Fate
from receval_nb.protocols.timeline import Timeline, id_hashes


@dataclass(frozen=True, eq=False)
class Targets:
    """The queries of one part, and the `Fate` of each event of the timeline. Only that part's fates have a meaning."""

    line: Timeline
    #: For each query, the events that it may ask about. Its history ends where they start.
    spans: Ragged
    fates: Array

    @classmethod
    def of(cls, line: Timeline, parts: Array, part: int, *, rule: str, drops_repeats: bool) -> "Targets":
        """`rule` is "last", "first", "all", "together", or "given": together, unless nothing comes before the part."""
        moment_starts = run_starts(line.moment)
        starts = moment_starts
        if rule in ("together", "given"):
            part_starts = run_starts(line.sequence, parts)
            starts = np.where((part_starts > line.history_start) | (rule == "together"), part_starts, moment_starts)
        has_history = line.inputs_before[starts] > line.inputs_before[line.history_start]
        is_predicted = np.ones(len(parts), dtype=bool) if line.is_predicted is None else line.is_predicted
        is_end = np.roll(changes(line.sequence, parts) if rule in ("together", "given") else changes(line.moment), -1)
        ends = np.flatnonzero(is_end & (parts == part) & has_history)
        predicted_before = np.concatenate([[0], np.cumsum(is_predicted)])
        ends = ends[predicted_before[ends + 1] > predicted_before[starts[ends]]]
        if rule in ("first", "last"):
            is_first = changes(line.sequence[ends])
            ends = ends[is_first if rule == "first" else np.roll(is_first, -1)]
        spans = Ragged(line.data.items, starts[ends], ends + 1)

        fates = np.full(len(parts), Fate.OTHER_TARGET, dtype=np.int8)
        fates[ranges(spans.start, spans.stop)] = Fate.SCORED
        if drops_repeats:
            fates[(line.first_choice < starts) & ~line.is_miss] = Fate.HIDDEN_REPEAT
        fates[~has_history] = Fate.NO_EARLIER_EVENT
        if line.arrivals is not None:
            fates[line.arrivals[line.data.items] >= line.data.times[starts]] = Fate.NEW_ITEM
        fates[~is_predicted] = Fate.OTHER_KIND
        return cls(line, spans, fates)

    @cached_property
    def events(self) -> Array:
        """The position of each entry of `spans.flat`."""
        return ranges(self.spans.start, self.spans.stop)

    @property
    def users(self) -> Array:
        return self.line.data.users[self.spans.start]

    @property
    def is_scored(self) -> Array:
        """For each entry of `spans.flat`, whether it is a target."""
        return self.fates[self.events] == Fate.SCORED

    @property
    def is_repeat(self) -> Array:
        """For each entry of `spans.flat`, whether its item is in the query's history."""
        is_earlier = self.line.first_choice[self.events] < self.spans.start[self.spans.owners]
        return is_earlier & ~self.line.is_miss[self.events]

    @property
    def has_target(self) -> Array:
        return np.bincount(self.spans.owners, self.is_scored, len(self.spans)) > 0

    def only(self, is_kept: Array, fate: Fate) -> "Targets":
        """Keep the marked queries. The targets of the others get this fate."""
        fates = self.fates.copy()
        fates[self.events[self.is_scored & ~is_kept[self.spans.owners]]] = fate
        return Targets(self.line, self.spans.select(is_kept), fates)

    def without_empty_queries(self) -> "Targets":
        return Targets(self.line, self.spans.select(self.has_target), self.fates)

    def of_some_users(self, most: int | None, seed: int) -> "Targets":
        """Keep a sample of the users who have a target. The draw goes by their ids."""
        if not most or len(asked := distinct(self.users[self.has_target])) <= most:
            return self
        drawn = asked[np.argsort(scramble(seed, id_hashes(self.line.data.user_ids, asked)))[:most]]
        return self.only(np.isin(self.users, drawn), Fate.SAMPLE)

    def capped(self, most: int | None, seed: int) -> "Targets":
        """Keep at most this many queries of each user. The draw goes by the user's id, and by no other user's data."""
        users = self.users
        if not most or np.bincount(users).max(initial=0) <= most:
            return self
        turns = np.arange(len(users)) - run_starts(users)
        order = np.lexsort((scramble(seed, id_hashes(self.line.data.user_ids, users), turns), users))
        is_kept = np.zeros(len(users), dtype=bool)
        is_kept[order[turns < most]] = True
        return self.only(is_kept, Fate.CAP)
