"""DiffNet."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.nn.batches import Batch
from receval_nb.nn.layers import (
    Dropout,
    NeighbourSum,
    Network,
    UserVectors,
    embedding,
    linear,
    trained_users,
    training_links,
)
from receval_nb.nn.ranker import Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class DiffNet(Ranker):
    """Tastes diffused over the friend graph, plus the mean of the user's items (Wu et al., 2019).

    It has no side features here, and each layer adds to its input. In training, the mean leaves out the
    target, which a test query's history does not hold either.
    """

    PUBLISHED = ModelInfo(
        "DiffNet",
        reference("wu2019"),
        "It spreads users' tastes over the friend graph.",
        ["It has no side features, and each layer adds to its input."],
    )
    PAPER: ClassVar[dict[str, Any]] = {"loss": "bpr", "dropout": 0.0}

    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {"layers": [1, 2, 3]}

    reads_friends: ClassVar[bool] = True

    layers: Count = 2

    def build(self, train: Train) -> Network:
        return _Diffusion(self, train)


class _Diffusion(Network):
    shifted = False

    def __init__(self, options: DiffNet, train: Train) -> None:
        super().__init__()
        links = training_links(train, "diffnet")
        width = options.width
        self.friends = NeighbourSum(links[:, 0], links[:, 1], (train.n_users, train.n_users))
        self.users = UserVectors(trained_users(train, shifted=False), embedding(train.n_users, width).weight)
        self.items = embedding(train.n_items, width)
        self.layers = nn.ModuleList(linear(2 * width, width) for _ in range(options.layers))
        self.dropout = Dropout(options.dropout)

    def forward(self, batch: Batch) -> Tensor:
        tastes = self.users.table()
        for layer in self.layers:
            tastes = tastes + layer(torch.cat([self.friends.mean(tastes), tastes], dim=1)).tanh()
        window = batch.tensor(batch.window)
        own = self.items(batch.tensor(batch.items))
        sums = own.new_zeros(len(batch.users), own.shape[1]).index_add(0, window, own).index_select(0, window)
        counts = batch.tensor(batch.lengths[batch.window])[:, None]
        mean = (sums - own) / (counts - 1).clamp(min=1) if self.training else sums / counts
        return self.dropout(tastes.index_select(0, batch.tensor(batch.users[batch.window])) + mean)
