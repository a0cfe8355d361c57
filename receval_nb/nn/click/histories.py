"""The histories of a batch of click rows, without padding."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from receval_nb.common.arrays import Array, Ragged, changes, ranges
from receval_nb.nn.batches import Batch


class Histories:
    """Neighbouring rows with one history, such as a click and its negative, share it, so it is encoded once.

    `events` holds the distinct histories that are not empty. `filled` (R,) marks the rows that have one.
    `times` are those of the lists' entries and of the rows. With them, only rows of one time share a history.
    `columns` have a value for each of the lists' entries, and rows share a history only if those agree too.
    """

    def __init__(
        self,
        lists: Ragged,
        device: torch.device,
        times: tuple[Array, Array] | None = None,
        columns: Mapping[str, Array] | None = None,
    ) -> None:
        self.lengths, flat, self.owners = lists.lengths, lists.flat, lists.owners
        differs = flat != flat[np.maximum(np.arange(len(flat)) - self.lengths[self.owners], 0)]
        self.filled = self.lengths > 0
        new = (np.diff(self.lengths, prepend=-1) != 0) | (np.bincount(self.owners, differs, len(lists)) > 0)
        new &= self.filled
        event_times, self._row_times = times or (np.zeros_like(flat), np.zeros(len(lists), dtype=np.int64))
        differs = event_times != event_times[np.maximum(np.arange(len(flat)) - self.lengths[self.owners], 0)]
        new |= self.filled & (changes(self._row_times) | (np.bincount(self.owners, differs, len(lists)) > 0))
        for values in (columns or {}).values():
            differs = values != values[np.maximum(np.arange(len(flat)) - self.lengths[self.owners], 0)]
            new |= np.bincount(self.owners, differs, len(lists)) > 0
        kept = new[self.owners]
        own = {name: values[kept] for name, values in (columns or {}).items()}
        self.events = Batch(np.flatnonzero(new), self.lengths[new], flat[kept], event_times[kept], device, columns=own)
        self.tensor = self.events.tensor
        self.longest = int(self.lengths.max(initial=0))
        #: (R,) Each row's newest event; for a row without a history, any number.
        self.newest = np.append(self.events.last, 0)[np.cumsum(new) - 1]
        #: (P,) Each pair's event. Pairs run row by row, oldest event first.
        self.paired = ranges(self.newest + 1 - self.lengths, self.newest + 1)

    @cached_property
    def ages(self) -> Tensor:
        """(T,) 0 for a history's newest event."""
        events = self.events
        return self.tensor(events.lengths[events.window] - 1 - events.positions)

    def times(self) -> Tensor:
        """Return each event's time (T,), counted from that of its row, and so not above 0."""
        return self.tensor(self.events.times - self._row_times[self.events.users][self.events.window])

    def gaps(self) -> Tensor:
        """Return the time from each pair's event to its row: (R, 1, 1, L), as int64."""
        return self.spread(-self.times().index_select(0, self.event)[:, None])

    @cached_property
    def row(self) -> Tensor:
        """(P,) Each pair's row."""
        return self.tensor(self.owners)

    @cached_property
    def event(self) -> Tensor:
        return self.tensor(self.paired)

    @cached_property
    def visible(self) -> Tensor:
        """(R, 1, 1, L) Which slots of `spread` hold a pair."""
        return self.tensor(np.arange(self.longest) < self.lengths[:, None])[:, None, None]

    @cached_property
    def _slots(self) -> Tensor:
        return self.tensor(self.owners * self.longest + self.events.positions[self.paired])

    def spread(self, logits: Tensor) -> Tensor:
        """Return `logits` (P, heads) as (R, heads, 1, L). Only these single numbers are ever padded."""
        rows = len(self.lengths)
        heads = logits.shape[1]
        placed = logits.new_zeros(rows * self.longest, heads).index_copy(0, self._slots, logits)
        return placed.view(rows, self.longest, heads).transpose(1, 2)[:, :, None]

    def collect(self, weights: Tensor) -> Tensor:
        """Return `weights` as they were before `spread`."""
        return weights[:, :, 0].transpose(1, 2).reshape(-1, weights.shape[1]).index_select(0, self._slots)

    def pooled(self, values: Tensor) -> Tensor:
        """Return each row's sum (R, D) of its pairs' `values` (P, D)."""
        return values.new_zeros(len(self.lengths), values.shape[1]).index_add(0, self.row, values)
