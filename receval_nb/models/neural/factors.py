"""Matrix factorisation, without and with the last item."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from receval_nb.common.references import reference
from receval_nb.nn.batches import Batch
from receval_nb.nn.layers import Dropout, Network, embedding
from receval_nb.nn.ranker import Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class BPR(Ranker):
    """BPR-MF (Rendle et al., 2009): a vector for each user and item. Its loss defines it, in every preset."""

    PUBLISHED = ModelInfo("BPR", reference("rendle2009"), "It learns a vector for each user and each item.")
    PAPER: ClassVar[dict[str, Any]] = {"loss": "bpr", "dropout": 0.0}

    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {"width": [32, 64, 128]}

    loss: Any = "bpr"

    def build(self, train: Train) -> Network:
        return _Factors(self, train)


@dataclass(kw_only=True)
class FPMC(Ranker):
    """FPMC (Rendle et al., 2010): a user's taste plus a transition from the last item, each `width` wide."""

    PUBLISHED = ModelInfo("FPMC", reference("rendle2010"), "It adds a user's taste to a transition from the last item.")
    PAPER: ClassVar[dict[str, Any]] = {"loss": "bpr", "dropout": 0.0}

    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {"width": [32, 64, 128]}

    def build(self, train: Train) -> Network:
        return _Transitions(self, train)


class _Factors(Network):
    shifted = False

    def __init__(self, options: Ranker, train: Train) -> None:
        super().__init__()
        self.users, self.items = embedding(train.n_users, options.width), embedding(train.n_items, options.width)
        self.dropout = Dropout(options.dropout)

    def forward(self, batch: Batch) -> Tensor:
        return self.dropout(self.users(batch.tensor(batch.users[batch.window])))


class _Transitions(_Factors):
    shifted = True
    item_tables = ("items", "previous")

    def __init__(self, options: Ranker, train: Train) -> None:
        super().__init__(options, train)
        self.previous = self.items
        self.items = embedding(train.n_items, 2 * options.width)

    def forward(self, batch: Batch) -> Tensor:
        return torch.cat([super().forward(batch), self.dropout(self.previous(batch.tensor(batch.items)))], dim=1)
