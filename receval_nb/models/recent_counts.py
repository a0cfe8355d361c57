"""Items' popularity in the time before a query."""

import itertools

import numpy as np

from receval_nb.common.arrays import Array, distinct, pair_keys


class Window:
    """Counts of each item's events that decay exponentially with their age.

    `half_life` is a share of the period that the events span.

    The period leaves out the earliest and the latest hundredth of the events, so that a stray date does not stretch it.
    """

    def __init__(self, items: Array, times: Array, n_items: int, half_life: float) -> None:
        first, last = np.quantile(times, [0.01, 0.99])
        #: The half-life, in the unit of the times.
        self.unit = half_life * max(last - first, 1)
        self.n_items = n_items
        self._clock = distinct(times)
        by_time = np.argsort(times, kind="stable")
        self._log_items = items[by_time]
        self._log_times = times[by_time]
        by_item = by_time[np.argsort(self._log_items, kind="stable")]
        self._items = items[by_item]
        self._times = times[by_item]
        self._keys = self._key(self._items, self._times)
        self._sums = self._running_sums()

    def counts(self, times: Array, candidates: Array | None) -> Array:
        """For each time and each of its candidates, or of all items: the faded count of strictly earlier events."""
        if candidates is not None:
            return self._at(candidates, times[:, None])
        times, rows = np.unique(times, return_inverse=True)
        between = slice(*np.searchsorted(self._log_times, times[[0, -1]]))
        next_time = np.searchsorted(times, self._log_times[between], side="right")
        cells = pair_keys(next_time, self._log_items[between], self.n_items)
        table = np.zeros((len(times), self.n_items))
        np.add.at(table.ravel(), cells, self._fade(times[next_time] - self._log_times[between]))
        table[0] = self._at(np.arange(self.n_items), times[:1])
        for (earlier, later), fade in zip(itertools.pairwise(table), self._fade(np.diff(times)), strict=True):
            later += fade * earlier
        return table[rows]

    def events(self) -> tuple[Array, Array, Array]:
        """Return each event's item, its time, and its item's count just after it, in order of item and time."""
        return self._items, self._times, self._sums

    def newest_events(self, items: Array, times: Array) -> Array:
        """Return the place in `events` of each item's newest event from strictly before its time, or -1."""
        event = np.searchsorted(self._keys, self._key(items, times)) - 1
        return np.where((event >= 0) & (self._items[event] == items), event, -1)

    def _at(self, items: Array, times: Array) -> Array:
        event = self.newest_events(items, times)
        return (event >= 0) * self._sums[event] * self._fade(times - self._times[event])

    def _running_sums(self) -> Array:
        """For each event, the faded count of its item's events up to it. Each pass doubles how far back they reach."""
        sums = np.ones(len(self._items))
        step = 1
        while (same := self._items[step:] == self._items[:-step]).any():
            sums[step:] += same * sums[:-step] * self._fade(self._times[step:] - self._times[:-step])
            step *= 2
        return sums

    def _fade(self, ages: Array) -> Array:
        return np.exp2(-np.abs(ages) / self.unit)

    def _key(self, items: Array, times: Array) -> Array:
        return pair_keys(items, np.searchsorted(self._clock, times), len(self._clock) + 1)
