"""BERT4Rec."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array, Ragged
from receval_nb.common.option_types import Count, Share
from receval_nb.common.references import reference
from receval_nb.models.neural.sasrec import Transformer
from receval_nb.nn.batches import Batch, Packing
from receval_nb.nn.layers import Attention, Dropout, Network, embedding, feed_forward, linear
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class BERT4Rec(Transformer):
    """Attention in both directions, trained to fill in masked items (Sun et al., 2019).

    A window in which no item was drawn has its newest masked. A query is its history followed by a mask.
    An epoch sees only `mask_rate` of the targets, so every preset gives it more epochs and patience.
    """

    PUBLISHED = ModelInfo(
        "BERT4Rec",
        reference("sun2019"),
        "It is attention in both directions, trained to fill in masked items.",
        ["Its output layer lacks the authors' bias for each item."],
    )
    STANDARD: ClassVar[dict[str, Any]] = {"epochs": 72, "patience": 72, "validate_every": 9, "mask_rate": 0.3}
    PAPER: ClassVar[dict[str, Any]] = {"heads": 2, "epochs": 200, "patience": 20, "windows": "newest"}

    SEARCH: ClassVar[dict[str, Any]] = Transformer.SEARCH | {"mask_rate": [0.15, 0.3, 0.45, 0.6]}

    mask_rate: Share = 0.2
    dropout: Share = 0.1
    epochs: Count = 120
    patience: Count = 12

    def build(self, train: Train) -> Network:
        return _Masked(self, train)


class _Masked(Network):
    shifted = False
    item_tables = ("tokens",)

    def __init__(self, options: BERT4Rec, train: Train) -> None:
        super().__init__()
        width = options.width
        blocks = range(options.blocks)
        self.mask = train.n_items
        self.mask_rate = options.mask_rate
        self.length = options.history_length(train)
        self.tokens, self.ages = embedding(train.n_items + 1, width), embedding(options.length, width)
        self.attentions = nn.ModuleList(Attention(width, options.heads, options.dropout) for _ in blocks)
        self.feeds = nn.ModuleList(feed_forward(width, 4 * width, nn.GELU(), options.dropout) for _ in blocks)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 * options.blocks + 1))
        self.head = nn.Sequential(linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.dropout = Dropout(options.dropout)

    def forward(self, batch: Batch) -> Tensor:
        ages = batch.lengths[batch.window] - 1 - batch.positions
        packing = Packing(batch, causal=False)
        x = self.tokens(batch.tensor(batch.items))
        if batch.columns:  # a masked event is a target, so its columns are hidden with it
            x = torch.where(batch.tensor(batch.items == self.mask)[:, None], x, self.with_columns(x, batch))
        x = self.dropout(self.norms[-1](x + self.ages(batch.tensor(ages))))
        for i, (attention, feed) in enumerate(zip(self.attentions, self.feeds, strict=True)):
            x = self.norms[2 * i](x + self.dropout(attention(x, x, packing)))
            x = self.norms[2 * i + 1](x + feed(x))
        return x

    def item_vectors(self) -> Tensor:
        return self.tokens.weight[:-1]

    def query_vectors(self, batch: Batch) -> Tensor:
        def extended(values: Array, last: int) -> Ragged:
            return Ragged.from_lengths(np.insert(values, batch.last + 1, last), batch.lengths + 1).tail(self.length)

        items = extended(batch.items, self.mask)
        columns = {name: extended(values, 0).flat for name, values in batch.columns.items()}
        return self.head(
            super().query_vectors(replace(batch, items=items.flat, lengths=items.lengths, columns=columns))
        )

    def step(self, batch: Batch) -> tuple[Tensor, Array, Tensor, float]:
        hidden = (torch.rand(len(batch.items)) < self.mask_rate).numpy()
        hidden[batch.last[np.bincount(batch.window, hidden) == 0]] = True
        chosen = np.flatnonzero(hidden)
        x = self(replace(batch, items=np.where(hidden, self.mask, batch.items)))
        return self.head(x.index_select(0, batch.tensor(chosen))), chosen, self.item_vectors(), 0.0
