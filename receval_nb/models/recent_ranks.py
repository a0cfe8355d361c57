"""Ranks by recent popularity in a large catalogue, without a score for each item."""

import math

import numpy as np

from receval_nb.common.arrays import Array, Ragged, changes
from receval_nb.models.recent_counts import Window
from receval_nb.protocols.inputs import Queries

#: A float under 2 to this power rounds to 0.
_UNDERFLOW = -1075


class RecentRanks:
    """Ranks targets by their time-decayed counts, from an index that is built once.

    All counts fade at one rate, so the order of the items changes only when an event happens.

    Each event lifts its item to a level: the item's count just after the event, faded to a time that all share. The
    levels of all E events are sorted once, and an event's *place* is its position in that order. At any time, each item
    holds the place of its newest event, or none. A target's rank is the number of higher places that are held.

    Those numbers are stored at a checkpoint after every √E events, so a query costs about √E steps.
    """

    def __init__(self, window: Window) -> None:
        self._window = window
        items, times, counts = window.events()
        size = len(items)
        self._origin = np.sort(times)[size // 2]

        # A level can be far too large for a float, so it is kept as a fraction and a power of 2.
        # The remainder is taken before dividing, so that one event ties exactly with two of a half-life earlier.
        whole, rest = np.divmod(times - self._origin, window.unit)
        fractions, powers = np.frexp(counts * np.exp2(rest / window.unit))
        by_level = np.lexsort((fractions, powers + whole))
        fractions, powers = fractions[by_level], (powers + whole)[by_level]
        self._log_levels = powers + np.log2(fractions)
        #: The first place of each run of equal levels, and then E.
        self._tie_starts = np.append(np.flatnonzero(changes(powers, fractions)), size)
        self._item_at = items[by_level]
        #: Each event's place. Event -1, which stands for none, has the place -1.
        self._place_of = np.append(_inverse(by_level), -1)

        # A moment is the number of events that have happened. An event's place is held until its item's next event.
        by_time = np.argsort(times, kind="stable")
        happens = _inverse(by_time)
        is_first = changes(items)
        self._times = times[by_time]
        self._held_after = happens[by_level]
        self._held_until = np.where(np.roll(is_first, -1), size, np.roll(happens, -1))[by_level]
        #: In order of time: the place that each event takes, and the place that it frees or -1.
        self._taken = self._place_of[by_time]
        self._freed = np.where(is_first, -1, np.roll(self._place_of[:-1], 1))[by_time]

        self._step = math.isqrt(size) + 1
        self._held_from, self._leaders = self._checkpoints()

    def __call__(self, queries: Queries, targets: Ragged, hidden: Ragged, top: int) -> tuple[Array, Array, Array]:
        """Return the numbers of visible items above each target and tied with it, and each query's `top` items."""
        moments = np.searchsorted(self._times, queries.times)
        # Under this place, a count has faded so far that it is 0, like that of an item without events.
        floors = np.searchsorted(self._log_levels, (queries.times - self._origin) / self._window.unit + _UNDERFLOW)
        target_places, hidden_places = (self._places(each, queries.times) for each in (targets, hidden))
        above, tied = [], []
        lists = np.full((len(queries), top), -1)
        for query, (moment, floor) in enumerate(zip(moments.tolist(), floors.tolist(), strict=True)):
            barred = hidden_places[query]
            for place in target_places[query].tolist():
                if place < floor:
                    higher, not_lower = self._n_visible(moment, floor, barred), queries.n_items - len(barred)
                else:
                    run = np.searchsorted(self._tie_starts, place, side="right")
                    start, stop = self._tie_starts[run - 1 : run + 1].tolist()
                    higher = self._n_visible(moment, stop, barred)
                    not_lower = higher + 1 if stop - start == 1 else self._n_visible(moment, start, barred)
                above.append(higher)
                tied.append(not_lower - higher - 1)
            best = self._best_items(moment, hidden[query], top)
            lists[query, : len(best)] = best
        return np.array(above), np.array(tied), lists

    def _checkpoints(self) -> tuple[Array, list[Array]]:
        """For each checkpoint: how many places are held from each multiple of the step on, and the highest of them."""
        size, step = len(self._taken), self._step
        n_blocks = size // step + 2
        changed = np.zeros((n_blocks, n_blocks), dtype=np.int32)
        leaders = [np.zeros(0, dtype=np.int64)]
        for checkpoint, start in enumerate(range(0, size, step), 1):
            taken, freed = self._taken[start : start + step], self._freed[start : start + step]
            changed[checkpoint] += np.bincount(taken // step, minlength=n_blocks)
            changed[checkpoint] -= np.bincount(freed[freed >= 0] // step, minlength=n_blocks)
            # Levels only rise, so an item can join the leaders only by an event of its own.
            places = np.append(leaders[-1], taken)
            leaders.append(np.sort(places[self._held_until[places] >= min(start + step, size)])[-step:])
        return changed.cumsum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1], leaders

    def _places(self, items: Ragged, times: Array) -> Ragged:
        events = self._window.newest_events(items.flat, times[items.owners])
        return Ragged.from_lengths(self._place_of[events], items.lengths)

    def _n_visible(self, moment: int, lowest: int, barred: Array) -> int:
        """Return how many places from `lowest` on are held at this moment, less the `barred` ones."""
        checkpoint, block = moment // self._step, -(-lowest // self._step)
        edge, since = block * self._step, slice(checkpoint * self._step, moment)
        from_edge = self._held_from[checkpoint, block]
        from_edge += np.count_nonzero(self._taken[since] >= edge) - np.count_nonzero(self._freed[since] >= edge)
        under_edge = np.count_nonzero(self._is_held(slice(lowest, edge), moment))
        return int(from_edge + under_edge - np.count_nonzero(barred >= lowest))

    def _is_held(self, places: slice, moment: int) -> Array:
        return (self._held_after[places] < moment) & (moment <= self._held_until[places])

    def _best_items(self, moment: int, hidden: Array, top: int) -> Array:
        needed = top + len(hidden)
        if needed <= self._step:
            checkpoint = moment // self._step
            leaders, taken = self._leaders[checkpoint][-needed:], self._taken[checkpoint * self._step : moment]
            if len(leaders) == needed:
                taken = taken[taken > leaders[0]]
            places = np.append(leaders, taken)
            places = np.sort(places[self._held_until[places] >= moment])
        else:  # the query may hide all the leaders
            places = np.flatnonzero(self._is_held(slice(None), moment))
        items = self._item_at[places[::-1][:needed]]
        if len(items) < needed:  # the list is filled with items that have no event yet
            items = np.append(items, np.setdiff1d(np.arange(min(needed, self._window.n_items)), items))
        barred = set(hidden.tolist())
        return np.array([item for item in items.tolist() if item not in barred][:top])


def _inverse(order: Array) -> Array:
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions
