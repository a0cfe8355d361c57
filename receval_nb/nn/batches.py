"""Batches without padding: all windows' events in one flat list."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from receval_nb.common.arrays import Array, Ragged, ranges
from receval_nb.protocols.friends import FriendEvents, FriendIndex
from receval_nb.protocols.inputs import Queries, Train


@dataclass(frozen=True, eq=False)
class Batch:
    """B windows of consecutive events, T in all: `users` and `lengths` (B,), `items` and `times` (T,).

    `query_times` (T,) is the time of the query that follows each event: its own, or the next event's if the protocol
    tells the target's time. `events` is set in training: each one's place in `Train`.
    """

    users: Array
    lengths: Array
    items: Array
    times: Array
    device: torch.device
    events: Array | None = None
    query_times: Array | None = None
    friend_index: FriendIndex | None = None
    #: (T,) For each column that the network reads, each event's value; or, for a column of users, that of its user.
    columns: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of_queries(cls, queries: Queries, length: int, device: torch.device, query_time: str = "last") -> "Batch":
        """The newest `length` events of each history."""
        assert queries.sequence_times is not None
        items = queries.sequences.tail(length)
        times = queries.sequence_times.tail(length).flat
        times_of_queries = np.roll(times, -1 if query_time == "target" else 0)
        times_of_queries[np.cumsum(items.lengths) - 1] = queries.times
        return cls(
            queries.users, items.lengths, items.flat, times, device, None, times_of_queries, queries.friend_index
        )

    @classmethod
    def of_windows(cls, train: Train, windows: Ragged, device: torch.device, columns: Sequence[str] = ()) -> "Batch":
        """Windows of training events, with their values in these `columns`."""
        events = ranges(windows.start, windows.stop)
        users = train.users[windows.start]
        times_of_queries = query_times(train, events)
        items, times = train.items[events], train.times[events]
        values = {
            name: train.event_columns[name][events]
            if name in train.event_columns
            else train.user_columns[name][train.users[events]]
            for name in columns
        }
        return cls(users, windows.lengths, items, times, device, events, times_of_queries, train.friend_index, values)

    def friend_events(self, *, per_friend: int | None = None, max_friends: int | None = None) -> FriendEvents:
        """Return what `Queries.friend_events` does for `per_friend` and `max_friends`, with each event as a query."""
        assert self.friend_index and self.query_times is not None
        return self.friend_index.events(self.users[self.window], self.query_times, per_friend, max_friends)

    def tensor(self, values: Array) -> Tensor:
        """Return an array of `values` as a tensor on the batch's device."""
        return self._sent[id(values)] if id(values) in self._sent else as_tensor(values, self.device)

    @cached_property
    def _sent(self) -> dict[int, Tensor]:
        """The batch's own arrays, which go to the device in one transfer."""
        arrays = [self.items, self.positions, self.window, self.last]
        parts = as_tensor(np.concatenate(arrays), self.device).split([len(array) for array in arrays])
        return dict(zip(map(id, arrays), parts, strict=True))

    @cached_property
    def window(self) -> Array:
        """(T,) Each event's window."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def last(self) -> Array:
        """(B,) Each window's newest event."""
        return np.cumsum(self.lengths) - 1

    @cached_property
    def positions(self) -> Array:
        """(T,) Counted from each window's oldest event, so that later events do not change them."""
        return np.arange(len(self.items)) - (self.last - self.lengths + 1)[self.window]


class Packing:
    """Windows packed side by side into R rows of L slots, for attention. Few slots stay empty.

    `visible` (R, 1, L, L) lets a slot see only its own window and, if `causal`, nothing later.
    """

    def __init__(self, batch: Batch, *, causal: bool) -> None:
        self.length = int(batch.lengths.max())
        first = np.zeros(len(batch.lengths), dtype=np.int64)
        used = 0
        # Each row takes the longest window left, then the shortest ones that still fit.
        waiting = deque(np.argsort(-batch.lengths, kind="stable").tolist())
        while waiting:
            end = used + self.length
            row = [waiting.popleft()]
            room = self.length - batch.lengths[row[0]]
            while waiting and batch.lengths[waiting[-1]] <= room:
                row.append(waiting.pop())
                room -= batch.lengths[row[-1]]
            first[row] = used + np.cumsum(batch.lengths[row]) - batch.lengths[row]
            used = end
        self.rows = used // self.length
        #: (T,) Each event's place among all R × L slots.
        self.slots = first[batch.window] + batch.positions
        self._batch = batch
        self._index = batch.tensor(self.slots)
        window = batch.tensor(self.place(batch.window + 1))
        same = (window[:, :, None] == window[:, None, :])[:, None]
        self.visible = same.tril() if causal else same
        self.positions = batch.tensor(self.place(batch.positions))[:, None]

    def place(self, values: Array) -> Array:
        """Return `values` (T,) as (R, L), with 0 in empty slots."""
        placed = np.zeros(self.rows * self.length, dtype=values.dtype)
        placed[self.slots] = values
        return placed.reshape(self.rows, self.length)

    def times(self) -> Tensor:
        """Return each slot's time: (R, 1, L), as int64."""
        return self._batch.tensor(self.place(self._batch.times))[:, None]

    def gaps(self, until: Array | None = None) -> Tensor:
        """Return the time from each key's event to the query's, or to its `until` (T,): (R, 1, L, L), as int64."""
        times = self._batch.tensor(self.place(self._batch.times))
        ends = times if until is None else self._batch.tensor(self.place(until))
        return (ends[:, :, None] - times[:, None, :])[:, None] * self.visible

    def spread(self, x: Tensor, heads: int = 1) -> Tensor:
        """Return `x` (T, D) as (R, `heads`, L, D / heads)."""
        placed = x.new_zeros(self.rows * self.length, x.shape[1]).index_copy(0, self._index, x)
        return placed.view(self.rows, self.length, heads, -1).transpose(1, 2)

    def collect(self, x: Tensor) -> Tensor:
        """Return `x` as it was before `spread`."""
        return x.transpose(1, 2).reshape(self.rows * self.length, -1).index_select(0, self._index)


def query_times(train: Train, events: Array) -> Array:
    """Return the time of the query that follows each of these training events."""
    if train.query_time == "last":
        return train.times[events]
    following = np.minimum(events + 1, len(train.times) - 1)
    return train.times[np.where(train.sequence_of[following] == train.sequence_of[events], following, events)]


def as_tensor(values: Array, device: torch.device | None = None) -> Tensor:
    kind = {"f": np.float32, "b": np.bool_}.get(values.dtype.kind, np.int64)
    return torch.from_numpy(values.astype(kind)).to(device, non_blocking=True)


def cut_windows(train: Train, length: int, *, shifted: bool, newest_only: bool) -> Ragged:
    """Each user's events in windows of at most `length`, counted from the newest.

    If `shifted`, each event's target is the next one, so a user's last event is in no window.
    """
    users = train.sequences
    sizes = np.maximum(users.lengths - shifted, 0)
    counts = np.minimum(sizes, 1) if newest_only else -(-sizes // length)
    back = ranges(np.zeros_like(counts), counts) * length
    stop = np.repeat(users.start + sizes, counts) - back
    return Ragged(train.items, np.maximum(stop - length, np.repeat(users.start, counts)), stop)


def cut_prefixes(train: Train, length: int, *, newest_only: bool) -> Ragged:
    """For each event but a user's first, the window of at most `length` events before it.

    With `newest_only`, a user's events are only the newest `length`.
    """
    first = train.sequences.tail(length if newest_only else None).start[train.sequence_of]
    targets = np.flatnonzero(np.arange(len(first)) > first)
    return Ragged(train.items, np.maximum(targets - length, first[targets]), targets)


def left_padded(x: Tensor, batch: Batch, length: int) -> tuple[Tensor, Tensor]:
    """From (T, D) to (B, `length`, D) with zeros on the left; and the mask (B, `length`) that is True on events."""
    mask = np.arange(length) >= length - batch.lengths[:, None]
    padded = x.new_zeros(mask.size, x.shape[1]).index_copy(0, batch.tensor(np.flatnonzero(mask)), x)
    return padded.view(*mask.shape, -1), batch.tensor(mask)
