"""`HeldOut`: the validation or test part of a split."""

from dataclasses import dataclass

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

    def __post_init__(self) -> None:
        freeze(self)

    def __len__(self) -> int:
        return len(self.queries)

    def select(self, rows: Array) -> "HeldOut":
        """The chosen queries, with their answers."""
        return HeldOut(
            self.queries.take(rows),
            None if self.targets is None else self.targets.take(rows),
            None if self.seen is None else self.seen.select(rows),
            None if self.labels is None else self.labels[rows],
            None if self.spared is None else self.spared[rows],
        )

    def __repr__(self) -> str:
        if self.labels is not None:
            return f"<HeldOut: {len(self):,} rows, {self.labels.sum():,} clicks>"
        assert self.targets is not None
        return f"<HeldOut: {len(self):,} queries, {self.targets.lengths.sum():,} targets>"
