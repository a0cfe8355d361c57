"""TiSASRec."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.models.neural.sasrec import CausalStack, Transformer
from receval_nb.nn.batches import Batch, Packing
from receval_nb.nn.layers import Attention, Network, embedding, typical_gap
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class TiSASRec(Transformer):
    """SASRec whose keys and values carry positions and time intervals (Li, Wang and McAuley, 2020).

    An interval is counted in the user's shortest positive gap, and capped at `span`. That gap is taken from
    the window's events up to the query, not from later ones, so that training stays causal.
    """

    PUBLISHED = ModelInfo(
        "TiSASRec",
        reference("li2020"),
        "It is SASRec with the time intervals between events.",
        [
            "Intervals are scaled by the shortest gap up to the query, and not by that of the whole history.",
            "The authors' dropout on the intervals' vectors is left out.",
        ],
    )
    PAPER_DEPARTURES = (
        "Its paper preset lacks the authors' L2 penalty on the embeddings, and Adam's second beta is 0.999 where "
        "theirs is 0.98.",
    )
    PAPER: ClassVar[dict[str, Any]] = {"loss": "bce", "dropout": 0.2, "span": 256, "windows": "newest"}

    SEARCH: ClassVar[dict[str, Any]] = Transformer.SEARCH | {"span": [16, 64, 256]}

    span: Count = 64

    def build(self, train: Train) -> Network:
        typical_gap(train, "tisasrec")  # refuses data without times
        return _TimedStack(self, train)


class _TimedStack(CausalStack):
    def __init__(self, options: TiSASRec, train: Train) -> None:
        super().__init__(options, train, [_TimedAttention(options) for _ in range(options.blocks)], None)
        self.span = options.span
        self.key_positions, self.value_positions = (embedding(options.length, options.width) for _ in range(2))
        self.key_intervals, self.value_intervals = (embedding(options.span + 1, options.width) for _ in range(2))

    def context(self, batch: Batch, packing: Packing) -> tuple[Any, ...]:
        gaps = packing.gaps().abs()
        never = torch.iinfo(torch.int64).max
        to_nearest = torch.where(gaps > 0, gaps, never).amin(-1)
        shortest = torch.where(packing.visible, to_nearest[..., None, :], never).amin(-1, keepdim=True)
        positions = batch.tensor(batch.positions)
        added = self.dropout(self.key_positions(positions)), self.dropout(self.value_positions(positions))
        return (
            (added, (gaps // shortest).clamp(max=self.span), self.key_intervals.weight, self.value_intervals.weight),
        )


class _TimedAttention(Attention):
    """Interval vectors are applied through their table, so no (L, L, D) tensor is made."""

    def __init__(self, options: TiSASRec) -> None:
        super().__init__(options.width, options.heads, options.dropout)

    def forward(self, queries: Tensor, x: Tensor, packing: Packing, timing: Any) -> Tensor:  # type: ignore[override]
        (key_positions, value_positions), intervals, *tables = timing
        flat = self.query(queries), self.key(x) + key_positions, self.value(x) + value_positions
        query, key, value = (packing.spread(each, self.heads) for each in flat)
        key_table, value_table = (table.view(len(table), self.heads, -1).transpose(0, 1) for table in tables)
        intervals = intervals.expand(-1, self.heads, -1, -1)
        query = query / math.sqrt(query.shape[-1])
        by_interval = query @ key_table.transpose(-1, -2)
        weights = self.weights(query @ key.transpose(-1, -2) + by_interval.gather(-1, intervals), packing)
        pooled = torch.zeros_like(by_interval).scatter_add(-1, intervals, weights)
        return self.out(packing.collect(weights @ value + pooled @ value_table))
