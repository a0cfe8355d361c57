"""Matrix factorisation: plain, with friends' items, and with the last item."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from receval_nb.common.arrays import Array, count_matrix
from receval_nb.common.references import reference
from receval_nb.nn.batches import Batch, as_tensor
from receval_nb.nn.layers import Dropout, Network, UserVectors, embedding, trained_users, training_links
from receval_nb.nn.ranker import Criterion, Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class BPR(Ranker):
    """BPR-MF (Rendle et al., 2009): a vector for each user and item. Its loss defines it, in every preset."""

    PUBLISHED = ModelInfo("BPR", reference("rendle2009"), "It learns a vector for each user and each item.")
    PAPER: ClassVar[dict[str, Any]] = {"loss": "bpr", "dropout": 0.0}

    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {"width": [32, 64, 128]}

    loss: Any = "bpr"
    needs_known_user = True

    def build(self, train: Train) -> Network:
        return _Factors(self, train)


@dataclass(kw_only=True)
class SBPR(BPR):
    """SBPR (Zhao, McAuley and King, 2014): a user's own items rank above their friends', and those above the rest.

    If s friends chose the item k, the loss is softplus((x_k − x_i) / (1 + s)) + softplus(x_j − x_k). A user whose
    friends chose nothing else gets BPR's.
    """

    PUBLISHED = ModelInfo(
        "SBPR",
        reference("zhao2014"),
        "It is BPR that ranks friends' items between a user's own and the rest.",
        ["Items have no bias."],
    )
    LOSSES: ClassVar[tuple[str, ...]] = ("bpr",)
    reads_friends: ClassVar[bool] = True

    def criterion(self, train: Train, rng: np.random.Generator) -> Criterion:
        links, own = training_links(train, "sbpr"), train.counts().sign()
        social = count_matrix(links[:, 0], links[:, 1], (train.n_users,) * 2) @ own
        social = (social - social * own).sorted_indices()
        known = own + social

        def loss(vectors: Tensor, items: Tensor, targets: Array, users: Array) -> Tensor:
            def scores(chosen: Array) -> Tensor:
                return (vectors * items.index_select(0, as_tensor(chosen, items.device))).sum(1)

            start, stop = social.indptr[users], social.indptr[users + 1]
            has_social = stop > start
            drawn = rng.integers(start, np.maximum(stop, start + 1))[has_social]
            middle, friends = targets.copy(), np.zeros(len(targets))
            middle[has_social], friends[has_social] = social.indices[drawn], social.data[drawn]
            others = rng.integers(len(items), size=len(targets))
            weights = np.stack([has_social, known[users, others] == 0, 1 / (1 + friends)]).astype(np.float32)
            is_social, is_unseen, closeness = as_tensor(weights, items.device)
            between = scores(middle)
            above_friends = is_social * softplus((between - scores(targets)) * closeness)
            return (above_friends + is_unseen * softplus(scores(others) - between)).mean()

        return loss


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
        is_trained = trained_users(train, shifted=self.shifted)
        self.users = UserVectors(is_trained, embedding(train.n_users, options.width).weight)
        self.items = embedding(train.n_items, options.width)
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
        tastes, previous = super().forward(batch), self.with_columns(self.previous(batch.tensor(batch.items)), batch)
        return torch.cat([tastes, self.dropout(previous)], dim=1)
