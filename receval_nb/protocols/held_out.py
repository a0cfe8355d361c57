"""`HeldOut`: the validation or test part of a split."""

from dataclasses import dataclass, replace

import pandas as pd

from receval_nb.common.arrays import Array, Ragged, freeze
from receval_nb.protocols.inputs import Queries


@dataclass(frozen=True, eq=False, repr=False)
class HeldOut:
    """Queries and their answers. Only batches taken from `queries` ever reach a model.

    Ranking has `targets`, and `seen` if seen items are hidden; clicks have `labels`.
    """

    queries: Queries
    targets: Ragged | None = None
    seen: Ragged | None = None
    labels: Array | None = None
    #: Where seen items are hidden: whether each query has a target that was seen, and so was spared.
    spared: Array | None = None
    #: Under `new_items="rank"`: the items that have had no event before each query's target, and are no candidates.
    unavailable: Ragged | None = None
    #: Under `new_items="miss"`: each query's targets outside the catalogue, numbered from `n_items` on; and their ids.
    misses: Ragged | None = None
    miss_ids: pd.Index | None = None
    #: For each of `all_targets`, or each click row, the position of its event on the fold's timeline.
    events: Ragged | None = None

    def __post_init__(self) -> None:
        freeze(self)

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def all_targets(self) -> Ragged:
        """Each query's targets in the catalogue, and then those outside it."""
        assert self.targets is not None
        return self.targets if self.misses is None else self.targets.followed_by(self.misses)

    def target_ids(self, item_ids: pd.Index) -> pd.Index:
        """Return the id of each entry of `all_targets.flat`, given the catalogue's ids."""
        return (item_ids if self.miss_ids is None else item_ids.append(self.miss_ids))[self.all_targets.flat]

    def hidden(self, rows: Array | slice = slice(None)) -> Ragged | None:
        """Return the items that these queries do not rank unless they are targets; or None, if they rank all."""
        seen, unavailable = (None if each is None else each.select(rows) for each in (self.seen, self.unavailable))
        if seen is None or unavailable is None:
            return unavailable if seen is None else seen
        return seen.followed_by(unavailable)

    def select(self, rows: Array) -> "HeldOut":
        """The chosen queries, with their answers."""
        return replace(
            self,
            queries=self.queries.take(rows),
            targets=None if self.targets is None else self.targets.take(rows),
            seen=None if self.seen is None else self.seen.select(rows),
            labels=None if self.labels is None else self.labels[rows],
            spared=None if self.spared is None else self.spared[rows],
            unavailable=None if self.unavailable is None else self.unavailable.select(rows),
            misses=None if self.misses is None else self.misses.take(rows),
            events=None if self.events is None else self.events.take(rows),
        )

    def __repr__(self) -> str:
        if self.labels is not None:
            return f"<HeldOut: {len(self):,} rows, {self.labels.sum():,} clicks>"
        return f"<HeldOut: {len(self):,} queries, {self.all_targets.lengths.sum():,} targets>"
