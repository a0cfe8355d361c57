"""STEN's graph layer (its equations 5 to 9): users attend to their friends, and items to related items."""

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array, Ragged
from receval_nb.nn.sparse_pairs import Pairs
from receval_nb.protocols.inputs import Train


class GraphAttention(nn.Module):
    """h_i = tanh(Σ_j a_ij W h_j + b), where a_ij is the softmax over j of LeakyReLU(v · [W h_i ; W h_j])."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.map = nn.Linear(width, width, bias=False)
        self.attend = nn.Linear(width, 2, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def weights(self, table: Tensor, nodes: Tensor, neighbours: Pairs) -> Tensor:
        """Return a_ij (P,). Row r of `neighbours` belongs to the table's row `nodes[r]`."""
        asking, offered = (table @ (self.attend.weight @ self.map.weight).T).unbind(1)
        logits = asking.index_select(0, nodes).index_select(0, neighbours.rows)
        logits = nn.functional.leaky_relu(logits + offered.index_select(0, neighbours.columns), 0.2)
        return grouped_softmax(logits, neighbours.rows, len(nodes), null_slot=False)

    def forward(self, table: Tensor, nodes: Tensor, neighbours: Pairs) -> Tensor:
        weights = self.weights(table, nodes, neighbours)
        if len(nodes) < len(table):  # W is linear, so it goes where there are fewer rows
            return (self.map(neighbours.sums(weights, table)) + self.bias).tanh()
        return neighbours.sums(weights, self.map(table) + self.bias).tanh()  # the weights sum to 1


def with_itself(nodes: Array, neighbours: Array, size: int) -> Ragged:
    """Return each node's distinct neighbours plus a self-loop, without which isolated nodes would share one vector."""
    own = np.arange(size)
    return Ragged.from_pairs(np.append(nodes, own), np.append(neighbours, own), size)


def related_items(train: Train, links: Array, order: int, walks: int, rng: np.random.Generator) -> Ragged:
    """Return the items at the ends of random walks from each item, through a chain of `order` users who are friends."""
    users_of = Ragged.from_pairs(train.items, train.users, train.n_items)
    friends_of = Ragged.from_pairs(links[:, 0], links[:, 1], train.n_users)
    items_of = Ragged.from_pairs(train.users, train.items, train.n_users)
    starts = at = np.repeat(np.arange(train.n_items), walks)
    for steps in (users_of, *[friends_of] * (order - 1), items_of):
        goes_on = steps.lengths[at] > 0
        starts, at = starts[goes_on], at[goes_on]
        at = steps.values[rng.integers(steps.start[at], steps.stop[at])]
    return with_itself(starts, at, train.n_items)


def grouped_softmax(logits: Tensor, group: Tensor, n_groups: int, *, null_slot: bool) -> Tensor:
    """Softmax within each group. With `null_slot`, each group has one more entry, of logit 0."""
    top = logits.new_zeros(n_groups).scatter_reduce(0, group, logits.detach(), "amax", include_self=null_slot)
    # The floor keeps the exponentials clear of subnormal numbers, which are very slow.
    raised = (logits - top.index_select(0, group)).clamp(min=-40).exp()
    totals = ((-top).exp() if null_slot else torch.zeros_like(top)).index_add(0, group, raised)
    return raised / totals.index_select(0, group)
