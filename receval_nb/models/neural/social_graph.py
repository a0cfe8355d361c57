"""The graph layer of the STEN reconstruction: user and item vectors refined over friends and choices."""

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Ragged
from receval_nb.nn.batches import as_tensor
from receval_nb.nn.layers import NeighbourSum, linear, training_links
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
        self.items_of = NeighbourSum(train.users, train.items, (train.n_users, train.n_items))
        self.users_of = NeighbourSum(train.items, train.users, (train.n_items, train.n_users))
        self.attend = nn.ModuleList(linear(width, 2, bias=False) for _ in range(_HOPS))
        self.from_friends, self.from_items, self.from_users = (
            nn.ModuleList(linear(width, width, bias=False) for _ in range(hops)) for hops in (_HOPS, _HOPS - 1, _HOPS)
        )

    def forward(self, users: Tensor, items: Tensor, left_out: Tensor | None) -> tuple[Tensor, Tensor]:
        """Users (U, D) and items (N, D), refined. `left_out` lists the users whose choices are not used."""
        follower, followed = self.get_buffer("follower"), self.get_buffer("followed")
        own = users
        present = users.new_ones(len(users), 1)
        if left_out is not None:
            present[left_out] = 0
        for hop in range(_HOPS):
            asking, offered = self.attend[hop](users).unbind(1)
            logits = nn.functional.leaky_relu(asking.index_select(0, follower) + offered.index_select(0, followed), 0.2)
            weights = grouped_softmax(logits, follower, len(users), null_slot=False)
            heard = torch.zeros_like(users).index_add(0, follower, weights[:, None] * users.index_select(0, followed))
            social = self.from_friends[hop](heard)
            by_item = self.from_users[hop](self.users_of.mean(users, present))
            if hop < _HOPS - 1:
                users = users + (social + self.from_items[hop](self.items_of.mean(items) * present)).tanh()
            own, items = own + social.tanh(), items + by_item.tanh()
        return own, items


def grouped_softmax(logits: Tensor, group: Tensor, n_groups: int, *, null_slot: bool) -> Tensor:
    """Softmax within each group. With `null_slot`, each group has one more entry, of logit 0."""
    top = logits.new_zeros(n_groups).scatter_reduce(0, group, logits.detach(), "amax", include_self=null_slot)
    raised = (logits - top.index_select(0, group)).exp()
    totals = ((-top).exp() if null_slot else torch.zeros_like(top)).index_add(0, group, raised)
    return raised / totals.index_select(0, group)
