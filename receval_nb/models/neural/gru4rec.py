"""GRU4Rec."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.nn.batches import Batch
from receval_nb.nn.layers import Dropout, Network, embedding, linear
from receval_nb.nn.ranker import Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class GRU4Rec(Ranker):
    """A GRU over the history (Hidasi et al., 2016), trained on windows, with one item table for input and output."""

    PUBLISHED = ModelInfo(
        "GRU4Rec",
        reference("hidasi2016"),
        "It is a recurrent network over the history.",
        ["It trains on windows of a history with the kit's losses, and has one item table for input and output."],
    )
    PAPER: ClassVar[dict[str, Any]] = {"windows": "newest"}

    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {"layers": [1, 2], "width": [64, 128]}

    layers: Count = 1

    def build(self, train: Train) -> Network:
        return _Recurrent(self, train)


class _Recurrent(Network):
    def __init__(self, options: GRU4Rec, train: Train) -> None:
        super().__init__()
        width = options.width
        self.items = embedding(train.n_items, width)
        self.dropout = Dropout(options.dropout)
        self.scale = width**0.5
        self.gru = nn.GRU(width, width, options.layers)
        self.out = linear(width, width, std=width**-0.5)

    def forward(self, batch: Batch) -> Tensor:
        # torch's packed form lists every window's first event, then every second one, longest window first.
        order = np.lexsort((batch.window, -batch.lengths[batch.window], batch.positions))
        x = self.with_columns(self.items(batch.tensor(batch.items)), batch)
        inputs = self.dropout(x.index_select(0, batch.tensor(order)) * self.scale)
        states, _ = self.gru(PackedSequence(inputs, torch.from_numpy(np.bincount(batch.positions))))
        return self.out(self.dropout(states.data.index_select(0, batch.tensor(np.argsort(order)))))
