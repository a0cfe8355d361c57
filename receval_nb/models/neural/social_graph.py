"""The graph layer of the STEN reconstruction: user and item vectors refined over friends and choices."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array, Ragged, contains
from receval_nb.nn.batches import as_tensor
from receval_nb.nn.layers import NeighbourSum, linear, training_links
from receval_nb.nn.sparse_pairs import Pairs
from receval_nb.protocols.inputs import Train

_HOPS = 2


class SocialGraph(nn.Module):
    """Two hops. Users attend to at most `friends` of their friends, drawn once, and average their items.

    A training target must not shape the vectors that predict it, since a test target cannot. So the
    choices of the batch's users are left out, and a user's own vector takes in friends but not items.
    """

    def __init__(self, train: Train, width: int, friends: int) -> None:
        super().__init__()
        links = training_links(train, "sten")
        links = links[np.lexsort((torch.rand(len(links)).numpy(), links[:, 0]))]
        drawn = Ragged.from_lengths(links[:, 1], np.bincount(links[:, 0], minlength=train.n_users)).tail(friends)
        # The draw is saved with the weights, which suit no other.
        self.register_buffer("follower", as_tensor(drawn.owners))
        self.register_buffer("followed", as_tensor(drawn.flat))
        self._links: Pairs | None = None
        self._on_host: list[Array] = []
        self.items_of = NeighbourSum(train.users, train.items, (train.n_users, train.n_items))
        self.users_of = NeighbourSum(train.items, train.users, (train.n_items, train.n_users))
        self.attend = nn.ModuleList(linear(width, 2, bias=False) for _ in range(_HOPS))
        self.from_friends, self.from_items, self.from_users = (
            nn.ModuleList(linear(width, width, bias=False) for _ in range(hops)) for hops in (_HOPS, _HOPS - 1, _HOPS)
        )

    def train(self, mode: bool = True) -> "SocialGraph":
        self._links = None  # loaded weights bring another draw
        self._on_host = []
        return super().train(mode)

    def forward(self, users: Tensor, items: Tensor, left_out: Array | None) -> tuple[Tensor, Tensor]:
        """Users (U, D) and items (N, D), refined. The choices of the users `left_out` are not used.

        Only those users, if any are named, get the last hop: the others' vectors are not needed.
        """
        present = users.new_ones(len(users), 1)
        if left_out is not None:
            present[as_tensor(left_out, users.device)] = 0
        social = self._heard(0, users, None)
        chosen = self.from_items[0](self.items_of.mean(items) * present)
        refined = users + _Tanh.apply(social + chosen)
        # Each map comes before its mean, and both hops share one pass over the choices.
        offered = torch.cat([self.from_users[0](users), self.from_users[1](refined)], dim=1)
        first, second = _Tanh.apply(self.users_of.mean(offered, present)).chunk(2, dim=1)
        if left_out is None:
            return users + _Tanh.apply(social) + _Tanh.apply(self._heard(1, refined, None)), items + first + second
        asked = np.unique(left_out)
        rows = as_tensor(asked, users.device)
        gained = _Tanh.apply(social.index_select(0, rows)) + _Tanh.apply(self._heard(1, refined, asked))
        return users.index_add(0, rows, gained), items + first + second

    def _heard(self, hop: int, users: Tensor, asked: Array | None) -> Tensor:
        """What each user, or each of the sorted ones `asked`, takes from their friends."""
        self._on_host = self._on_host or [self.get_buffer(name).cpu().numpy() for name in ("follower", "followed")]
        follower, followed = self._on_host
        size = len(users if asked is None else asked)
        if asked is None:
            links = self._links = self._links or Pairs(follower, followed, (size, size), users.device)
        else:
            kept = contains(asked, follower)
            follower = follower[kept]
            links = Pairs(np.searchsorted(asked, follower), followed[kept], (size, len(users)), users.device)
        asking, offered = self.attend[hop](users).unbind(1)
        logits = asking.index_select(0, as_tensor(follower, users.device)) + offered.index_select(0, links.columns)
        weights = grouped_softmax(nn.functional.leaky_relu(logits, 0.2), links.rows, size, null_slot=False)
        return self.from_friends[hop](links.sums(weights, users))


class _Tanh(torch.autograd.Function):
    """Through the sigmoid, which is several times as fast on some processors."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(y := (2 * x).sigmoid_().mul_(2).sub_(1))
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)


def grouped_softmax(logits: Tensor, group: Tensor, n_groups: int, *, null_slot: bool) -> Tensor:
    """Softmax within each group. With `null_slot`, each group has one more entry, of logit 0."""
    top = logits.new_zeros(n_groups).scatter_reduce(0, group, logits.detach(), "amax", include_self=null_slot)
    raised = (logits - top.index_select(0, group)).exp()
    totals = ((-top).exp() if null_slot else torch.zeros_like(top)).index_add(0, group, raised)
    return raised / totals.index_select(0, group)
